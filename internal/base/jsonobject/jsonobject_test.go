package jsonobject

import (
	"encoding/json"
	"testing"
)

func TestAnEditKeepsTheOtherMembersAsTheyWere(t *testing.T) {
	const kept = `"z":9007199254740993,"\u0061":"\ud83d<","n":{"x":1.50,"x":2}`
	o, err := Parse([]byte(` { "id": 1, ` + kept + `, "id": 2, "gone": [] } `))
	if err != nil || string(o.Get("id")) != "2" || o.Text("a") != "\uFFFD<" {
		t.Fatal(o, err)
	}
	edited := o.With("id", "x").Without("gone").With("n", o.Object("n")).With("new", o.Get("a"))
	if got := string(edited.JSON()); got != `{"id":"x",`+kept+`,"new":"\ud83d<"}` {
		t.Errorf("got %s", got)
	}
	if !o.Has("gone") || o.Has("new") || string(o.Get("id")) != "2" {
		t.Errorf("the original has become %s", o.JSON())
	}
}

func TestOnlyOneWholeObjectParses(t *testing.T) {
	for _, text := range []string{``, `null`, `[]`, `{`, `{"a"}`, `{"a":}`, `{"a":1,}`, `{} {}`, `{}x`} {
		if o, err := Parse([]byte(text)); err == nil || o != nil {
			t.Errorf("%s: got %s", text, o.JSON())
		}
	}
}

func TestParseAgreesWithTheStandardLibraryOnEachDamagedObject(t *testing.T) {
	const whole = ` { "a": [1, {"b":"c"}] , "d":null } `
	for i := range len(whole) {
		damaged := []string{whole[:i], whole[:i] + whole[i+1:]}
		for _, stray := range "{}[],:\"\\1x \v" {
			damaged = append(damaged, whole[:i]+string(stray)+whole[i:], whole[:i]+string(stray)+whole[i+1:])
		}
		for _, text := range damaged {
			if _, err := Parse([]byte(text)); (err == nil) != json.Valid([]byte(text)) {
				t.Errorf("%s: got %v", text, err)
			}
		}
	}
}
