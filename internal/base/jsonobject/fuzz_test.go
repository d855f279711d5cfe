package jsonobject

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
)

func FuzzParse(f *testing.F) {
	for _, data := range []string{` { "id": 1, "\u0069d": "\ud83d<", "n": {"x":1.50,"x":[2]} } `, "{\"\xff\":\"\xff\"}", `{"a":1,}`, `{} {}`, `null`} {
		f.Add([]byte(data))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var want, edited map[string]json.RawMessage
		valid := json.Unmarshal(data, &want) == nil && want != nil
		o, err := Parse(data)
		if (err == nil) != valid {
			t.Fatalf("got %v, and encoding/json disagrees", err)
		} else if err != nil {
			return
		}
		for name, value := range want {
			var text string
			_ = json.Unmarshal(value, &text) // any other value is ""
			if !bytes.Equal(o.Get(name), value) || o.Text(name) != text {
				t.Fatalf("%q is %s, or %q; want %s", name, o.Get(name), o.Text(name), value)
			}
		}
		want["id"] = []byte("7")
		delete(want, "n")
		got := o.With("id", 7).Without("n").JSON()
		if err := json.Unmarshal(got, &edited); err != nil || !reflect.DeepEqual(edited, want) {
			t.Fatalf("an edit gave %s, %v", got, err)
		}
	})
}
