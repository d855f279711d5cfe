package oncehttp_test

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/oncehttp"
)

const delivery = "Webhook-Id: msg_1"

func (s *shop) onlyRecord() api.Record {
	s.Helper()
	page, err := s.store.List(s.Context(), api.List{Namespace: "http"})
	if err != nil || len(page.Records) != 1 {
		s.Fatalf("got %+v, %v", page.Records, err)
	}
	return page.Records[0]
}

func TestARedeliveryIsReplayedWhateverItsBodyForOverThirtyDays(t *testing.T) {
	inShop(t, func(s *shop) {
		h := s.guard(oncehttp.Options{Webhook: true}, s.charge)
		s.wantFirst(s.send(h, "POST /hook", `{"attempt":1}`, delivery), "ch_1")
		s.wantReplay(s.send(h, "POST /hook", `{"attempt":2}`, delivery), "ch_1")
		if ttl := s.onlyRecord().TTL; ttl <= 30*24*time.Hour {
			s.Errorf("the TTL is %s", ttl)
		}
		s.wantRefusal(s.send(h, "POST /hook?shop=2", "", delivery), 422, "mismatch")
	})
}

func TestNoOtherRouteCanUseUpAnID(t *testing.T) {
	inShop(t, func(s *shop) {
		h := s.guard(oncehttp.Options{Webhook: true}, s.charge)
		for i, route := range []string{"POST /ping", "POST /HOOK", "POST /hook/", "POST /x/../hook", "POST /%68ook", "PUT /hook", "POST /hook"} {
			s.wantFirst(s.send(h, route, "", delivery), "ch_"+strconv.Itoa(i+1))
		}
	})
}

func TestADeliveryThatHasFailedForGoodIsAcknowledged(t *testing.T) {
	inShop(t, func(s *shop) {
		h := s.guard(oncehttp.Options{Webhook: true, Reconcile: func(w http.ResponseWriter, _ *http.Request, _ api.Record) {
			oncehttp.Report(w, oncehttp.Final)
			w.WriteHeader(http.StatusUnprocessableEntity)
		}}, s.answering(http.StatusGatewayTimeout))
		s.send(h, "POST /hook", "", delivery)
		for range 2 {
			s.wantReplay(s.send(h, "POST /hook", "", delivery), "")
		}
	})
}

func TestOnlyA2xxUsesUpADeliverysID(t *testing.T) {
	for status, want := range map[int]api.State{
		200: api.StateCommitted, 204: api.StateCommitted, 302: api.StateReleased, 307: api.StateReleased, 400: api.StateReleased,
		403: api.StateReleased, 404: api.StateReleased, 409: api.StateReleased, 500: api.StateReleased, 503: api.StateReleased,
		408: api.StateInDoubt, 499: api.StateInDoubt, 502: api.StateInDoubt, 504: api.StateInDoubt,
	} {
		inShop(t, func(s *shop) {
			got := s.send(s.guard(oncehttp.Options{Webhook: true}, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Location", "/hook/")
				w.WriteHeader(status)
			}), "POST /hook", "", delivery)
			if state := s.onlyRecord().State; state != want || got.status != status {
				s.Errorf("%d was sent as %d, and left the id %s", status, got.status, state)
			}
		})
	}
}

func TestADeliveryThatWaitsBehindAForgeryRuns(t *testing.T) {
	inShop(t, func(s *shop) {
		h := s.guard(oncehttp.Options{Webhook: true}, func(w http.ResponseWriter, r *http.Request) {
			if time.Sleep(time.Second); r.Header.Get("Signature") == "" {
				w.WriteHeader(http.StatusBadRequest)
			} else {
				s.charge(w, r)
			}
		})
		forged := s.start(h, request(s.Context(), "POST /hook", "forged", delivery))
		s.wantFirst(s.send(h, "POST /hook", "real", delivery, "Signature: good"), "ch_1")
		<-forged
	})
}

// A 410 asks a sender to disable the endpoint.
func TestADeliveryWhoseResponseIsGoneIsAcknowledged(t *testing.T) {
	inShop(t, func(s *shop) {
		h := s.guard(oncehttp.Options{Webhook: true}, s.charge)
		s.send(h, "POST /hook", "", delivery)
		key := s.onlyRecord().Key
		for _, op := range []api.Op{api.Redact{Namespace: "http", Key: key}, api.Seal{Namespace: "http", Key: strings.Replace(key, "msg_1", "msg_2", 1)}} {
			if _, err := s.store.Do(s.Context(), op); err != nil {
				s.Fatal(err)
			}
		}
		s.wantReplay(s.send(h, "POST /hook", "", delivery), "")
		s.wantReplay(s.send(h, "POST /hook", "", "Webhook-Id: msg_2"), "")
		s.wantEffects(1)
	})
}

func TestAKeyInTheBody(t *testing.T) {
	inShop(t, func(s *shop) {
		h := s.guard(oncehttp.Options{Webhook: true, KeyJSON: "/events/0/a~1b"}, func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
		with := func(id string) string { return "{ \"events\" : [{\"a/b\":" + id + "}], \"é\":1.0 }\r\n" }
		for _, same := range [][2]string{{`"évt"`, `"\u00e9vt"`}, {`9007199254740993`, `"9007199254740993"`}, {`9007199254740992`, `9007199254740992`}} {
			s.wantFirst(s.send(h, "POST /hook", with(same[0])), with(same[0]))
			s.wantReplay(s.send(h, "POST /hook", with(same[1])), with(same[0]))
		}
		for body, code := range map[string]string{
			"": "key_missing", "{}": "key_missing", "[]": "key_missing", with("null"): "key_missing", "id=1": "key_invalid", with("1") + "{}": "key_invalid",
			with("{}"): "key_invalid", with(`""`): "key_invalid", with(`"a\nb"`): "key_invalid", with(strconv.Quote(strings.Repeat("k", 256))): "key_invalid",
		} {
			s.wantRefusal(s.send(h, "POST /hook", body), 400, code)
		}
	})
	for _, opts := range []oncehttp.Options{{KeyJSON: "id"}, {KeyJSON: "$.id"}, {KeyJSON: "/id", KeyHeader: "Id"}} {
		opts.Webhook, opts.Namespace = true, "n"
		if err := opts.Check(); err == nil || !strings.Contains(err.Error(), "key JSON") {
			t.Errorf("%+v: %v", opts, err)
		}
	}
}
