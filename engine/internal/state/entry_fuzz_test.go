package state

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
)

func FuzzDecodeEntry(f *testing.F) {
	entry := Entry{Stamp: 1798200000000001, Sweep: 100, Batches: [][]api.Op{
		{api.Claim{Namespace: "n", Key: "k", Lease: time.Second, Note: api.Empty}, api.Lookup{Step: "s"}},
		{api.Commit{Key: "k", Token: 7, Result: []byte{0xff}}},
	}}
	for entry.Version = range rules.Latest + 2 {
		f.Add(entry.Encode())
	}
	f.Add(Entry{Version: rules.Version2, First: true, Resume: true}.Encode())
	f.Add(append(Entry{}.Encode(), 0x78, 1))
	f.Fuzz(func(t *testing.T, data []byte) {
		entry, err := DecodeEntry(7, data, rules.Latest)
		if err != nil {
			return
		}
		if again, err := DecodeEntry(7, entry.Encode(), rules.Latest); err != nil || entry.Index != 7 || !cmp.Equal(again, entry, cmpopts.EquateEmpty(), cmpopts.IgnoreUnexported(Entry{})) {
			t.Fatalf("%+v came back as %+v, %v", entry, again, err)
		}
	})
}
