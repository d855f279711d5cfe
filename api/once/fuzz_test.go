package once

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"
	"unicode/utf8"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guard/fingerprint"
)

func FuzzReplay(f *testing.F) {
	for _, result := range []string{
		`{"onceward":1,"value":{"a":[9007199254740993,1.50,1e400,"\u00e9",null]}}`, `{"onceward":1,"value":7,"error":"declined"}`,
		`{"onceward":1,"not_kept":"too long"}`, `{"onceward":2,"value":7}`, `7`,
	} {
		f.Add([]byte(result))
	}
	f.Fuzz(func(t *testing.T, result []byte) {
		end := replay[any](api.Record{Result: result})
		if !end.Replayed || (end.code == "") != (end.cause == nil) {
			t.Fatalf("got %+v", end)
		} else if end.code != "" {
			return
		}
		var stored map[string]json.RawMessage
		if err := json.Unmarshal(result, &stored); err != nil {
			t.Fatalf("got %v, and encoding/json says %v", end.Value, err)
		}
		if got, err := Fingerprint(end.Value); err != nil || got != fingerprint.JSON(stored["value"]).String() {
			t.Fatalf("%s is replayed as %#v, %v", stored["value"], end.Value, err)
		}
	})
}

func FuzzAResultIsReplayedWholeOrNotAtAll(f *testing.F) {
	f.Add("é<", []byte{0xff}, int64(9007199254740993), "")
	f.Add("\xff", []byte{}, int64(0), "declined \xff")
	f.Fuzz(func(t *testing.T, text string, data []byte, n int64, reason string) {
		type result struct {
			Text string
			Data []byte
			N    int64
		}
		value, want := result{text, data, n}, Code("")
		var failure error
		if !utf8.ValidString(text) {
			want = NotKept
		}
		if reason != "" {
			failure, want = errors.New(reason), Failed
		}
		stored := encode(value, failure)
		if end := replay[result](api.Record{Result: stored}); end.code != want || utf8.ValidString(text) && !reflect.DeepEqual(end.Value, value) {
			t.Fatalf("%s is replayed as %+v", stored, end)
		}
	})
}
