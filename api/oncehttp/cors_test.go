package oncehttp_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/onceward/onceward/api/oncehttp"
)

func TestAPageThatTheHandlerAllowsCanReadRefusalsAndReplays(t *testing.T) {
	s := newShop(t)
	h := s.guard(oncehttp.Options{}, func(w http.ResponseWriter, r *http.Request) {
		if origin := r.Header.Get("Origin"); strings.HasSuffix(origin, ".shop.example") {
			w.Header().Set("Access-Control-Allow-Origin", origin)
			w.Header().Set("Access-Control-Allow-Credentials", "true")
		}
		if r.Method == http.MethodPost {
			s.charge(w, r)
		}
	})
	s.send(h, "POST /charge", "", keyed, "Origin: https://a.shop.example")
	for origin, allowed := range map[string]bool{"https://a.shop.example": true, "https://b.shop.example": true, "https://other.example": false} {
		s.send(h, "OPTIONS /charge", "", "Origin: "+origin, "Access-Control-Request-Method: POST")
		replay, refusal := s.send(h, "POST /charge", "", keyed, "Origin: "+origin), s.send(h, "POST /charge", "", "Origin: "+origin)
		s.wantReplay(replay, "ch_1")
		s.wantRefusal(refusal, 400, "key_missing")
		for _, header := range []http.Header{replay.header, refusal.header} {
			readable := header.Get("Access-Control-Allow-Origin") == origin && header.Get("Access-Control-Allow-Credentials") == "true" &&
				strings.Contains(header.Get("Access-Control-Expose-Headers"), "Idempotent-Replayed")
			if readable != allowed || !allowed && header["Access-Control-Allow-Origin"] != nil || header.Get("Vary") != "Origin" {
				t.Errorf("%s got %v", origin, header)
			}
		}
	}
	if got := s.send(h, "POST /elsewhere", "", "Origin: https://a.shop.example"); got.header["Access-Control-Allow-Origin"] != nil {
		t.Errorf("what one path allows counts for another: %v", got.header)
	}
}
