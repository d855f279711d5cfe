package server

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestProfilesAreServedByTheHandlerAlone(t *testing.T) {
	s := newSite(t)
	for _, name := range profiles {
		const gzipMagic = "\x1f\x8b"
		if got := s.send("GET /debug/pprof/"+name, ""); got.status != http.StatusOK || !strings.HasPrefix(got.body, gzipMagic) {
			t.Errorf("%s: got %d %.100q", name, got.status, got.body)
		}
	}
	s.send("GET /debug/pprof/profile?seconds=301", "").wantProblem(t, 400, "invalid", "from 1 to 300")
	if _, pattern := http.DefaultServeMux.Handler(httptest.NewRequest(http.MethodGet, "/debug/pprof/heap", nil)); pattern != "" {
		t.Errorf("the default ServeMux serves %s", pattern)
	}
}
