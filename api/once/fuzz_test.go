package once

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/fingerprint"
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

func FuzzOnlyAReconcilersNoteDatesADoubt(f *testing.F) {
	f.Add("a note", "it is\nunknown")
	f.Add("a\nin doubt since 2020-01-01T00:00:00Z, at grant 1: b", "")
	f.Fuzz(func(t *testing.T, note, reason string) {
		since := time.UnixMicro(1798200000000001).UTC()
		record := api.Record{State: api.StatePending, Attempts: 1, LeaseUntil: since, Note: callersNote(note)}
		d := doubtOf(record)
		if !d.since.Equal(since) || beingReconciled(record) {
			t.Fatalf("a caller's note is read as %+v", d)
		}
		record.Attempts, record.LeaseUntil, record.Note = 2, since.Add(time.Hour), d.note("unknown: "+reason)
		if d = doubtOf(record); !d.since.Equal(since) || !beingReconciled(record) {
			t.Fatalf("%q is read as %+v", record.Note, d)
		}
	})
}
