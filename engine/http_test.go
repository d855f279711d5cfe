package engine_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/server"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/proto/httpapi"
	"github.com/onceward/onceward/internal/proto/wire"
	"github.com/onceward/onceward/internal/testing/conformance"
	"github.com/onceward/onceward/internal/testing/sim"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestConformanceThroughTheClient(t *testing.T) {
	t.Parallel()
	conformance.Run(t, served(t, func(h http.Handler) http.Handler { return h }))
}

func TestConformanceThroughJSON(t *testing.T) {
	t.Parallel()
	conformance.Run(t, served(t, viaJSON))
}

// served is an embedded store behind a server, and one client that outlasts its restarts. The
// encodings are what is under test, so the disk is a simulated one, whose syncs cost nothing.
func served(t *testing.T, wrap func(http.Handler) http.Handler) conformance.Target {
	target := embeddedTarget(t, "/store", engine.Options{}.WithDisk(sim.NewDisk()))
	var handler atomic.Pointer[server.Handler]
	handler.Store(server.New(target.Store(), server.Options{}))
	site := httptest.NewServer(wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler.Load().ServeHTTP(w, r) })))
	t.Cleanup(site.Close)
	client := testkit.Dial(t, testkit.Timeout, site.URL)
	return conformance.Target{
		Store:   func() *api.Store { return client },
		Advance: target.Advance,
		Restart: func() {
			target.Restart()
			handler.Store(server.New(target.Store(), server.Options{}))
		},
	}
}

// viaJSON turns the client's protobuf into what a program in another language
// sends: a POST of JSON to the operation's own path, or a JSON batch of several.
func viaJSON(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Content-Type") != wire.ContentType {
			next.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		requests, _ := wire.DecodeBatch(body)
		path, sent := "/v1/batch", httpapi.Marshal(map[string]any{"ops": jsonOps(requests)})
		if len(sent) > api.MaxBatchBytes { // base64 has outgrown the limit
			r.Body = io.NopCloser(bytes.NewReader(body))
			next.ServeHTTP(w, r)
			return
		}
		if len(requests) == 1 {
			op := jsonOps(requests)[0]
			path = fmt.Sprint("/v1/", op["op"])
			delete(op, "op")
			sent = httpapi.Marshal(op)
		}
		got := httptest.NewRecorder()
		asJSON := httptest.NewRequestWithContext(r.Context(), http.MethodPost, path, bytes.NewReader(sent))
		asJSON.Host, asJSON.RemoteAddr = r.Host, r.RemoteAddr // a store without tokens checks both
		next.ServeHTTP(got, asJSON)

		maps.Copy(w.Header(), got.Header())
		reply := got.Body.Bytes()
		if results, ok := jsonResults(got, len(requests)); ok {
			w.Header().Set("Content-Type", wire.ContentType)
			w.Header().Del("Content-Length")
			reply, got.Code = wire.EncodeResults(results, nil), http.StatusOK
		}
		w.WriteHeader(got.Code)
		_, _ = w.Write(reply)
	})
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

// jsonOps spells operations by the contract's names, which are those of their
// Go fields in snake case.
func jsonOps(requests []wire.Request) (ops []map[string]any) {
	for _, request := range requests {
		op := reflect.ValueOf(request.Op)
		fields := map[string]any{"op": strings.ToLower(op.Type().Name())}
		for field, value := range op.Fields() {
			if field.Name == "Actor" { // The server sets it.
				continue
			}
			name := strings.ToLower(wordStart.ReplaceAllString(field.Name, "${1}_$2"))
			switch v := value.Interface().(type) {
			case time.Duration:
				fields[name] = v.String()
			case []byte:
				name += "_base64"
				fields[name] = v
			case string:
				fields[name] = strings.TrimPrefix(v, api.Empty)
			default:
				fields[name] = v
			}
			if value.IsZero() {
				fields[name] = nil
			}
		}
		ops = append(ops, fields)
	}
	return ops
}

func jsonResults(got *httptest.ResponseRecorder, count int) (results []api.Result, ok bool) {
	if got.Header().Get("Content-Type") != httpapi.JSONType {
		return nil, false
	}
	var reply httpapi.Results
	if count == 1 {
		reply.Results = []httpapi.Result{{}}
		ok = json.Unmarshal(got.Body.Bytes(), &reply.Results[0]) == nil
	} else {
		ok = json.Unmarshal(got.Body.Bytes(), &reply) == nil
	}
	for _, r := range reply.Results {
		if r.Error != nil {
			results = append(results, api.Result{Err: r.Error.API()})
		} else {
			results = append(results, api.Result{Answer: r.API()})
		}
	}
	return results, ok
}
