package httpapi

import (
	"strings"
	"testing"

	"github.com/onceward/onceward/api"
)

func TestALineSeparatorIsEscapedInTextAndKeptInAResult(t *testing.T) {
	record := api.Record{Key: "<a\u2028b\u2029>", State: api.StateCommitted, Result: []byte("\"c\u2028\"")}
	got := string(Marshal(AnswerOf(api.Answer{Outcome: api.Replay, Record: record})))
	if !strings.Contains(got, `"key":"<a\u2028b\u2029>"`) || !strings.Contains(got, "\"result\":\"c\u2028\"") {
		t.Errorf("got %+q", got)
	}
}
