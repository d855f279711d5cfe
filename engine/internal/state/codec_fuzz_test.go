package state

import (
	"bytes"
	"encoding/base64"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
)

func FuzzDecodeRecord(f *testing.F) {
	encode := func(record rules.Record) []byte {
		var s StoredRecord
		s.set(&record)
		value, _ := s.MarshalVT() // the generated code cannot fail
		return value
	}
	f.Add(encode(rules.Record{State: api.StatePending, Step: "s", Token: 7, Attempts: 2, Attempt: "a", TakenOver: true, Deadline: 9}))
	f.Add(encode(rules.Record{State: api.StateCommitted, Fingerprint: "f", Note: "é", Result: []byte{0xff}, TTL: time.Hour, StepFreed: true}))
	f.Add(encode(rules.Record{State: api.StateSealed, Traceparent: traces[1]}))
	f.Add([]byte("\x08\x05"))
	f.Fuzz(func(t *testing.T, value []byte) {
		name := rules.Name{Namespace: "n", Key: "k"}
		record, err := decodeRecord(name, value)
		if err != nil {
			return
		}
		if record.Name != name || !slices.Contains(states[1:], record.State) {
			t.Fatalf("got %+v", record)
		}
		record.TTL = record.TTL.Truncate(time.Microsecond) // one that no operation could store may have wrapped
		if again, err := decodeRecord(name, encode(record)); err != nil || !cmp.Equal(again, record, cmpopts.EquateEmpty()) {
			t.Fatalf("%+v came back as %+v, %v", record, again, err)
		}
	})
}

func FuzzDecodeMeta(f *testing.F) {
	value, _ := meta{Position: Position{Index: 7, Clock: 9}, lastToken: 8, sweptTo: 5}.encode()
	f.Add(value)
	f.Add([]byte("\x08\x7f"))
	f.Fuzz(func(t *testing.T, value []byte) {
		m, err := decodeMeta(value)
		if err != nil {
			return
		}
		value, _ = m.encode()
		if again, err := decodeMeta(value); !reflect.DeepEqual(again, m) || err != nil {
			t.Fatalf("%+v came back as %+v, %v", m, again, err)
		}
	})
}

func FuzzACursorStaysInItsListing(f *testing.F) {
	f.Add("n", "pay", false, []byte("n\x00pay-7"), "")
	f.Add("n", "", false, []byte("other\x00k"), "")
	f.Add("", "", true, []byte("n\x00k"), "=")
	f.Fuzz(func(t *testing.T, namespace, prefix string, all bool, start []byte, more string) {
		if strings.Contains(namespace, "\x00") { // validation refuses it
			return
		}
		list := api.List{Namespace: namespace, Prefix: prefix, AllNamespaces: all, Cursor: base64.RawURLEncoding.EncodeToString(start) + more}
		from, to, err := listBounds(recordSpace, list)
		if err != nil {
			return
		}
		name, _ := parseName(from[1:])
		if space(from[0]) != recordSpace || bytes.Compare(from, to) >= 0 || !all && (name.Namespace != namespace || !strings.HasPrefix(name.Key, prefix)) {
			t.Fatalf("it would list from %q to %q", from, to)
		}
	})
}
