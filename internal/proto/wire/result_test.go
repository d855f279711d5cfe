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
