package oncemcp_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/oncemcp"
)

func TestTheTraceInMetaReachesTheToolAndTheRecordButNoFingerprint(t *testing.T) {
	inShop(t, func(s *shop) {
		const first = "00-5e0c1a7d93b24f68a1c07be2d4f39a86-7c41e9b05a2d83f6-01"
		var seen trace.SpanContext
		s.after = func(ctx context.Context) error { seen = trace.SpanContextFromContext(ctx); return nil }
		c := s.connect(oncemcp.Options{})
		for _, parent := range []any{first, "00-1" + first[4:], 7} {
			meta := mcp.Meta{"traceparent": parent, "tracestate": "vendor=1"}
			if got := c.callWith(s.Context(), &mcp.CallToolParams{Meta: meta, Name: "pay", Arguments: json.RawMessage(order7("k"))}); got.IsError {
				s.Errorf("under %v: %s", parent, got.text)
			}
		}
		if s.effects.Load() != 1 || seen.TraceID().String() != first[3:35] || seen.TraceState().String() != "vendor=1" {
			s.Errorf("there were %d effects, in the trace %s", s.effects.Load(), seen.TraceID())
		}
		page, err := s.store.List(s.Context(), api.List{Namespace: "mcp", State: api.StateCommitted})
		if err != nil || len(page.Records) != 1 || page.Records[0].Traceparent != first {
			s.Errorf("the records are %+v, %v", page.Records, err)
		}
	})
}
