package wire

import (
	"bytes"
	"testing"

	"github.com/onceward/onceward/api"
)

func TestAReplyLeavesOutOnlyTheResultsThatWereSent(t *testing.T) {
	sent, stored := bytes.Repeat([]byte("s"), 1000), []byte("an earlier result")
	ops := []api.Op{api.Commit{Result: sent}, api.Mark{Result: sent}, api.Mark{Result: sent}, api.Claim{}}
	want := [][]byte{sent, stored, nil, stored}
	var requests []Request
	var results []api.Result
	for i, op := range ops {
		requests = append(requests, Request{Op: op})
		results = append(results, api.Result{Answer: api.Answer{Record: api.Record{Result: want[i]}}})
	}
	reply := EncodeResults(results, requests)
	got, err := DecodeResults(reply, ops)
	if err != nil || len(reply) >= len(sent) {
		t.Fatalf("the reply has %d bytes: %v", len(reply), err)
	}
	for i := range got {
		if !bytes.Equal(got[i].Record.Result, want[i]) {
			t.Errorf("%d: got %.20q, want %.20q", i, got[i].Record.Result, want[i])
		}
	}
}

func TestOnlyAResultThatIsMostOfItsBatchSharesItsMemory(t *testing.T) {
	large, small := bytes.Repeat([]byte("l"), 1000), []byte("s")
	buf := EncodeBatch([]api.Op{api.Commit{Key: "a", Result: large, Note: "n"}, api.Commit{Key: "b", Result: small}})
	requests, err := DecodeBatch(buf)
	if err != nil {
		t.Fatal(err)
	}
	clear(buf)
	first, second := requests[0].Op.(api.Commit), requests[1].Op.(api.Commit)
	if first.Result[0] != 0 || cap(first.Result) != len(large) || first.Key+first.Note != "an" || !bytes.Equal(second.Result, small) {
		t.Errorf("got %.20q and %q", first.Result, second.Result)
	}
}
