package wire

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward/api"
)

func FuzzDecodeBatch(f *testing.F) {
	f.Add(EncodeBatch([]api.Op{
		api.Claim{Namespace: "n", Key: "k", Step: "s", Fingerprint: api.Empty, Lease: time.Second, TTL: time.Hour, Attempt: "a", Takeover: 7},
		api.Commit{Key: "k", Token: 7, Result: []byte{0xff}, FreeStep: true, Note: "é"},
	}))
	f.Add(EncodeBatch([]api.Op{api.Lookup{Step: "s", Wait: time.Second}, api.Release{Key: "k"}, api.Seal{Key: "k"}, api.Mark{Key: "k"}}))
	f.Add([]byte("\x0a\x04\x08\x01\x08\x02\x0a\x04\x08\x01\x1a\x00\x0a\x00"))
	f.Fuzz(func(t *testing.T, body []byte) {
		requests, err := DecodeBatch(body)
		if err != nil {
			return
		}
		var reference Batch
		parsed := proto.Unmarshal(body, &reference) == nil // it refuses all for one bad operation
		if len(requests) > api.MaxBatchOps || parsed && len(requests) != len(reference.Ops) {
			t.Fatalf("got %d operations, and the library %d", len(requests), len(reference.Ops))
		}
		for i, request := range requests {
			if (request.Op == nil) == (request.Err == nil) {
				t.Fatalf("got %+v", request)
			} else if request.Err != nil {
				continue
			}
			if parsed && !cmp.Equal(request.Op, reference.Ops[i].API()) {
				t.Fatalf("got %+v, and the library %v", request.Op, reference.Ops[i])
			}
			again, err := DecodeBatch(EncodeBatch([]api.Op{request.Op}))
			if err != nil || !cmp.Equal(again, []Request{request}, cmpopts.EquateEmpty()) {
				t.Fatalf("%+v came back as %+v, %v", request.Op, again, err)
			}
		}
	})
}

func FuzzDecodeResults(f *testing.F) {
	now := time.UnixMicro(1798200000000001)
	record := api.Record{Namespace: "n", Key: "k", State: api.StateCommitted, Token: 7, Result: []byte{0xff}, TTL: time.Hour, ExpiresAt: now}
	f.Add(EncodeResults([]api.Result{{Answer: api.Answer{Outcome: api.Replay, Record: record, Now: now}}, {Err: TooManyOps()}, {}}, nil), uint8(3))
	f.Add([]byte("\x0a\x00\x10\x01"), uint8(1))
	f.Fuzz(func(t *testing.T, body []byte, count uint8) {
		results, err := DecodeResults(body, make([]api.Op, count))
		if err != nil {
			return
		}
		if len(results) != int(count) {
			t.Fatalf("got %d results", len(results))
		}
		if again, err := DecodeResults(EncodeResults(results, nil), make([]api.Op, count)); err != nil || !cmp.Equal(again, results, cmpopts.EquateEmpty()) {
			t.Fatalf("%+v came back as %+v, %v", results, again, err)
		}
	})
}
