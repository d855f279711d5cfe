package proxy

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/api/oncehttp"
	"github.com/onceward/onceward/cmd/onceward/internal/reconciler"
)

func TestARetryGetsTheSameWhetherItOrAWorkerHasReconciled(t *testing.T) {
	t.Parallel()
	for answer, want := range map[string][2]string{
		`{"verdict":"done","result":{"id":"ch_1"}}`:                        {"200", `{"id":"ch_1"}`},
		`{"verdict":"done","result":{}}`:                                   {"200", `{}`},
		`{"verdict":"done","result":{"http_status":201,"body":"ch_1"}}`:    {"201", "ch_1"},
		`{"verdict":"done"}`:                                               {"410", `"not_kept"`},
		`{"verdict":"final","result":"declined"}`:                          {"422", "declined"},
		`{"verdict":"final","result":{"http_status":402,"body":"no way"}}`: {"402", "no way"},
		`{"verdict":"final"}`:                                              {"422", `"failed"`},
		`{"verdict":"not_run"}`:                                            {"409", `"in_doubt"`}, // The settling delay has not passed.
		`nonsense`:                                                         {"409", `"in_doubt"`},
	} {
		var runs atomic.Int64
		service := serve(t, func(http.ResponseWriter, *http.Request) { runs.Add(1); panic(http.ErrAbortHandler) })
		find := reconciler.Reconciler(func(context.Context, []byte) ([]byte, error) { return []byte(answer), nil }).Find
		p := newTestProxy(t, service.URL, Config{Reconcile: find})
		p.want(p.post("background"), "502", "upstream_failed")
		worker, err := once.NewWorker(p.store, once.WorkerOptions{Namespace: "http", Logger: slog.New(slog.DiscardHandler)}, find)
		if err != nil {
			t.Fatal(err)
		}
		worker.Key(t.Context(), "all/background")
		p.want(p.post("retry"), "502", "upstream_failed")
		for _, key := range []string{"background", "retry", "retry"} {
			p.want(p.post(key), want[0], want[1])
		}
		if runs.Load() != 2 {
			t.Errorf("%s: there were %d runs", answer, runs.Load())
		}
	}
}

func TestNoCallerReachesAReconcilerThatTheServiceServes(t *testing.T) {
	t.Parallel()
	service := serve(t, func(http.ResponseWriter, *http.Request) {})
	u, _ := url.Parse(strings.Replace(service.URL, "127.0.0.1", "localhost", 1) + "/api/reconcile")
	p := newTestProxy(t, service.URL+"/api", Config{ReconcileURL: u})
	for path, want := range map[string]string{
		"/reconcile": "404", "/Reconcile/": "404", "//x/../reconcile": "404", "/%72econcile?x": "404", "/../api/reconcile": "404",
		"/reconcile.json": "404", "/reconcile;x": "404", "/reconcile-orders": "200", "/charge": "200",
	} {
		p.want(p.send(t.Context(), "POST "+path, oncehttp.KeyHeader, path), want, "")
	}
}
