package resolve

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

func readAll(t *testing.T, text string, defaults Defaults) (all []Line) {
	t.Helper()
	for lines := NewLines(strings.NewReader(text), defaults); ; {
		line, err := lines.Next()
		if errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			t.Fatal(err)
		}
		all = append(all, line)
	}
}

const good = `{"namespace":"http","key":"é","token":1798200000000001,"ran":true,"result":{"n":9007199254740993}}`

func TestALineReadsTheSameHoweverItWasSaved(t *testing.T) {
	want := Decision{Namespace: "http", Key: "é", Token: 1798200000000001, Ran: true, Result: []byte(`{"onceward":1,"value":{"n":9007199254740993}}`)}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(good + "\r\n")
	for _, text := range []string{
		good, "\uFEFF" + good + "\r\n\r\n", "\n  " + good + " \n", utf16,
		`{"result": {"n": 9007199254740993}, "ran": true, "token": "1798200000000001", "key": "\u00e9", "namespace": "http", "state": "in_doubt", "note": null}`,
		strings.Replace(good, "1798200000000001", "1.798200000000001e+15", 1),
	} {
		if lines := readAll(t, text, Defaults{}); len(lines) != 1 || lines[0].Err != nil || !cmp.Equal(lines[0].Decision, want) {
			t.Errorf("%q: got %+v", text, lines)
		}
	}
}

func TestABadLineIsNamedAndLosesNoOther(t *testing.T) {
	for bad, mention := range map[string]string{
		`{"key":"k","token":1`:                                            "one JSON object",
		`[` + good + `]`:                                                  "one JSON object",
		`null`:                                                            "one JSON object",
		`{"key":"k","key":"j","token":1}`:                                 "duplicate",
		"{\"key\":\"\xe9\",\"token\":1}":                                  "UTF-8",
		`{"token":1}`:                                                     "key: required",
		`{"key":7,"token":1}`:                                             "key: must be a string",
		`{"key":"k","token":1,"namespace":"mail"}`:                        `not "http"`,
		`{"key":"k","token":1,"state":"pending"}`:                         "not in doubt",
		`{"key":"k","token":1,"result":{"exit_status":"3"}}`:              "/exit_status",
		`{"key":"k","token":1,"result":{"exit_status":256}}`:              "0 to 255",
		`{"key":"k","token":1,"result":{"http_status":201,"bdoy":""}}`:    "/bdoy",
		`{"key":"k","token":1,"result":{"mcp_result":{"content":["x"]}}}`: "/content/0",
		`{"key":"k"}`:                                                     "token: required",
		`{"key":"k","token":1.5}`:                                         "not a token",
		`{"key":"k","token":"NaN"}`:                                       "not a token",
		`{"key":"k","token":1,"ran":"no"}`:                                "true or false",
		`{"key":"k","token":1,"ran":null}`:                                "true or false",
		`{"key":"k","token":1,"ran":false}`:                               "the opposite",
		`{"key":"k","token":1,"reslt":1}`:                                 `"reslt" is not a field`,
		`{"key":"k","token":1,"result":"` + big(1) + `"}`:                 "limit of 1048576",
		`{"key":"k","token":1,"result":"` + big(10) + `"}`:                "limit of 4194304",
	} {
		lines := readAll(t, good+"\n\n"+bad+"\n"+good, Defaults{Namespace: "http", Ran: new(true)})
		if len(lines) != 3 || lines[0].Err != nil || lines[2].Err != nil || lines[1].Number != 3 || lines[2].Number != 4 {
			t.Fatalf("%.50s: it read %d lines", bad, len(lines))
		}
		if err := lines[1].Err; err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("%.50s: %v", bad, err)
		}
	}
}

func big(mebibytes int) string { return strings.Repeat("x", mebibytes<<20) }

func TestATypedResultIsJSONOrText(t *testing.T) {
	for typed, want := range map[string]string{`{ "a": 1.50 }`: `{"a":1.50}`, `42`: `42`, `ch_1`: `"ch_1"`, `007`: `"007"`, ``: `""`, `{id: 1}`: "", "\xff": ""} {
		if got, err := ResultOf([]byte(typed)); (err != nil) != (want == "") || err == nil && string(got) != want {
			t.Errorf("%s: got %s, %v", typed, got, err)
		}
	}
}
