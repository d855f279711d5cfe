package oncehttp_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/oncehttp"
	"github.com/onceward/onceward/internal/testing/spans"
)

const callersTrace = "00-5e0c1a7d93b24f68a1c07be2d4f39a86-7c41e9b05a2d83f6-01"

func TestARequestsSpanIsAChildOfTheProgramsOwnAndHasTheOutcome(t *testing.T) {
	inShop(t, func(s *shop) {
		r := spans.NewRecorder(s.TB)
		sending := func(handler http.HandlerFunc, route string, header ...string) func(context.Context) {
			return func(ctx context.Context) {
				serve(s.guard(oncehttp.Options{}, handler), request(ctx, route+spans.Secret, spans.Secret, append(header, "Traceparent: "+callersTrace)...))
			}
		}
		r.Want("request:run(do:run(claim:claimed effect commit:ok))", sending(s.charge, "POST /", keyed+spans.Secret))
		r.Want("request:replay(do:replay>do:run(claim:replay>do:run))", sending(s.charge, "POST /", keyed+spans.Secret))
		r.Want("request:doubt!in_doubt(do:doubt!in_doubt(claim:claimed effect abandon:ok))", sending(s.answering(500), "POST /", keyed))
		r.Want("request:refusal!key_missing", sending(s.charge, "POST /"))
		r.Want("", sending(s.charge, "GET /"))
	})
}

func TestWithNoProviderTheRecordKeepsTheCallersTrace(t *testing.T) {
	inShop(t, func(s *shop) {
		h := s.guard(oncehttp.Options{}, s.charge)
		s.send(h, "POST /charge", "", keyed, "Traceparent: "+callersTrace)
		s.send(h, "POST /charge", "", keyed+"2", "Traceparent: malformed")
		if retry := s.send(h, "POST /charge", "", keyed, "Traceparent: 00-1"+callersTrace[4:]); !retry.replayed() {
			s.Errorf("a retry in another trace got %v", retry)
		}
		page, err := s.store.List(s.Context(), api.List{Namespace: "http", State: api.StateCommitted})
		if err != nil || len(page.Records) != 2 || page.Records[0].Traceparent != callersTrace || page.Records[1].Traceparent != "" {
			s.Errorf("the records are %+v, %v", page.Records, err)
		}
	})
}
