package httpapi

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
)

func FuzzFillingTheGapsGivesWhatTheEncoderWould(f *testing.F) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for _, result := range []string{``, `0`, `{` + gap + `}`, `1],[2`, ` 1`, "\xff", nested(9996), nested(9997)} {
		f.Add([]byte(result), gap)
	}
	f.Fuzz(func(t *testing.T, result []byte, note string) {
		with := api.Answer{Outcome: api.Replay, Record: api.Record{State: api.StateCommitted, Note: note, Result: result}}
		without := api.Answer{Outcome: api.Mismatch, Record: api.Record{State: api.StateCommitted, Key: note}}
		refusal := fault.Invalid("%s", note)

		got := bytes.Join(EncodeAnswer(with, func() Encoded { return Encode(result) }), nil)
		if want := Marshal(AnswerOf(with)); !bytes.Equal(got, want) {
			t.Errorf("got %.300s, want %.300s", got, want)
		}
		results := []api.Result{{Err: refusal}, {Answer: with}, {Answer: without}, {Answer: with}}
		got = bytes.Join(EncodeResults(results, func(i int) Encoded { return Encode(results[i].Record.Result) }), nil)
		want := Marshal(Results{[]Result{
			{Error: new(ProblemOf(refusal))}, {Answer: new(AnswerOf(with))}, {Answer: new(AnswerOf(without))}, {Answer: new(AnswerOf(with))},
		}})
		if !bytes.Equal(got, want) || !json.Valid(got) {
			t.Errorf("got %.300s, want %.300s", got, want)
		}
	})
}

func TestALargeResultIsNotCopiedIntoItsReply(t *testing.T) {
	result := []byte(`"` + strings.Repeat("x", maxCopiedBytes) + `"`)
	answer := api.Answer{Outcome: api.OK, Record: api.Record{State: api.StateCommitted, Result: result}}
	if pieces := EncodeAnswer(answer, func() Encoded { return Encode(result) }); len(pieces) != 3 || &pieces[1][0] != &result[0] {
		t.Errorf("got %.40q", pieces)
	}
}
