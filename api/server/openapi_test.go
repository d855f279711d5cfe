package server

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/google/go-cmp/cmp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/membership"
	"github.com/onceward/onceward/internal/proto/httpapi"
	"github.com/onceward/onceward/internal/proto/wire"
)

func loadSpec(t *testing.T) *openapi3.T {
	t.Helper()
	spec, err := openapi3.NewLoader().LoadFromData(openAPI)
	if err == nil {
		err = spec.Validate(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestSpecHasTheServersRoutesAndFields(t *testing.T) {
	spec := loadSpec(t)
	served, described := map[string][]string{}, map[string][]string{}
	for path, route := range newSite(t).handler.routes {
		served[path] = slices.DeleteFunc(route.methods(), func(m string) bool { return m == http.MethodHead })
	}
	for path, item := range spec.Paths.Map() {
		described[path] = slices.Sorted(maps.Keys(item.Operations()))
	}
	if diff := cmp.Diff(served, described); diff != "" {
		t.Errorf("routes (-server +spec):\n%s", diff)
	}

	fields := map[string][]string{"list": httpapi.ListFields()}
	for _, kind := range wire.Kinds() {
		if fields[kind.Name()] = kind.Fields(); slices.Contains(kind.Fields(), "result") {
			fields[kind.Name()] = slices.Concat(kind.Fields(), []string{"result_base64"})
		}
	}
	for _, kind := range httpapi.RequestKinds {
		fields[strings.TrimPrefix(kind.Path, "/v1/")] = kind.Fields()
	}
	for name, taken := range fields {
		schema := spec.Paths.Value("/v1/" + name).Post.RequestBody.Value.Content.Get(httpapi.JSONType).Schema.Value
		if diff := cmp.Diff(slices.Sorted(slices.Values(taken)), slices.Sorted(maps.Keys(schema.Properties))); diff != "" {
			t.Errorf("fields of %s (-server +spec):\n%s", name, diff)
		}
	}
}

// closeSchema makes a schema refuse fields that it does not describe. The spec
// leaves replies open so that they can grow, but must describe today's in full.
func closeSchema(schema *openapi3.Schema) {
	if len(schema.Properties) > 0 && schema.AdditionalProperties.Has == nil {
		schema.WithoutAdditionalProperties()
	}
	for _, property := range schema.Properties {
		closeSchema(property.Value)
	}
	if schema.Items != nil {
		closeSchema(schema.Items.Value)
	}
}

// obliging is a backend that makes any change of members, and describes one in full.
type obliging struct{ api.Backend }

func (obliging) Identity() api.Identity { return api.Identity{} }

func (obliging) ChangeMembers(_ context.Context, c membership.Change) ([]api.Member, error) {
	return []api.Member{{Name: c.Name, PeerAddress: c.PeerAddress, ClientAddress: "a:3", Health: &api.Health{Problem: "p"}}}, nil
}

// Each exchange is checked against the spec, and between them they draw every
// status that the spec lists. TOKEN stands for the latest token granted.
func TestServerKeepsToTheSpec(t *testing.T) {
	exchanges := []struct {
		line, body string
		status     int
		outcome    string
	}{
		{"POST /v1/claim", `{"namespace":"n","key":"a","fingerprint":"f","step":"s","lease":"1m","ttl":"7d","attempt":"x","takeover":null,"note":"n"}`, 201, "claimed"},
		{"POST /v1/claim", `{"namespace":"n","step":"s"}`, 409, "step_held"},
		{"POST /v1/claim", `{"namespace":"n","key":"a"}`, 422, "mismatch"},
		{"POST /v1/claim", `{"key":"onceward_0"}`, 410, "expired"},
		{"POST /v1/claim", `{"key":"k"}`, 201, "claimed"},
		{"POST /v1/renew", `{"key":"k","token":TOKEN,"lease":"1h"}`, 200, "ok"},
		{"POST /v1/renew", `{"key":"k","token":1}`, 409, "stale"},
		{"POST /v1/seal", `{"key":"k"}`, 409, "in_progress"},
		{"POST /v1/abandon", `{"key":"k","token":TOKEN}`, 200, "ok"},
		{"POST /v1/abandon", `{"key":"k","token":1}`, 409, "stale"},
		{"POST /v1/mark", `{"key":"k"}`, 409, "in_doubt"},
		{"POST /v1/claim", `{"key":"k","takeover":TOKEN,"reconcile":true}`, 201, "claimed"},
		{"POST /v1/commit", `{"key":"k","token":TOKEN,"result":{"a":[1]},"free_step":true}`, 200, "ok"},
		{"POST /v1/commit", `{"key":"k","token":TOKEN,"result":null}`, 422, "mismatch"},
		{"POST /v1/commit", `{"key":"k","token":1}`, 409, "stale"},
		{"POST /v1/claim", `{"key":"k"}`, 200, "replay"},
		{"POST /v1/release", `{"key":"r","attempt":"x"}`, 200, "ok"},
		{"POST /v1/release", `{"key":"r","token":1}`, 409, "stale"},
		{"POST /v1/seal", `{"key":"r","ttl":"1h"}`, 200, "ok"},
		{"POST /v1/seal", `{"key":"onceward_0"}`, 410, "expired"},
		{"POST /v1/mark", `{"key":"r"}`, 410, "sealed"},
		{"POST /v1/mark", `{"key":"m","result_base64":"/w=="}`, 201, "claimed"},
		{"POST /v1/mark", `{"key":"m"}`, 200, "replay"},
		{"POST /v1/mark", `{"key":"m","fingerprint":"other"}`, 422, "mismatch"},
		{"POST /v1/reopen", `{"key":"m","token":1,"note":"why"}`, 409, "stale"},
		{"POST /v1/reopen", `{"key":"m","token":TOKEN,"note":"why"}`, 200, "ok"},
		{"POST /v1/resume", `{}`, 200, ""},
		{"POST /v1/lookup", `{"step":"none"}`, 200, "ok"},
		{"GET /v1/lookup?key=k&wait=1s", ``, 200, "ok"},
		{"POST /v1/lookup", `{}`, 400, ""},
		{"POST /v1/batch", `{"ops":[{"op":"lookup","key":"k"},{"op":"claim"}]}`, 200, ""},
		{"POST /v1/list", `{"all_namespaces":true,"limit":2}`, 200, ""},
		{"POST /v1/history", `{"key":"k"}`, 200, ""},
		{"POST /v1/redact", `{"key":"k"}`, 200, "ok"},
		{"POST /v1/redact/many", `{"prefix":"m"}`, 200, ""},
		{"POST /v1/events", `{"after":"0","limit":100}`, 200, ""},
		{"GET /v1/events?namespace=default&follow=false", ``, 200, ""},
		{"POST /v1/namespaces/set", `{"namespace":"n","max_bytes":1,"max_ttl":"1h","max_open":1,"rate":1,"history":"all","keep_history":"1d"}`, 200, ""},
		{"POST /v1/claim", `{"namespace":"n","key":"b"}`, 429, ""},
		{"POST /v1/namespaces", `{"limit":1}`, 200, ""},
		{"POST /v1/purge", `{"namespace":"n"}`, 200, ""},
		{"POST /v1/namespaces/move", `{"namespace":"n","action":"close"}`, 200, ""},
		{"POST /v1/namespaces/move", `{"namespace":"n","action":"hand_over","ticket":"a.b"}`, 400, ""},
		{"POST /v1/namespaces", `{"namespace":"n"}`, 200, ""},
		{"POST /v1/scrub", `{}`, 200, ""},
		{"GET /v1/status", ``, 200, ""},
		{"GET /v1/hash?index=1", ``, 200, ""},
		{"GET /v1/backup", ``, 200, ""},
		{"GET /v1/members", ``, 200, ""},
		{"POST /v1/members/add", `{"name":"n2","peer_address":"a:1"}`, 200, ""},
		{"POST /v1/members/move", `{"name":"n2","peer_address":"a:2"}`, 200, ""},
		{"POST /v1/members/remove", `{"name":"n2"}`, 200, ""},
		{"GET /debug/pprof/profile?seconds=1", ``, 200, ""},
		{"GET /debug/pprof/allocs", ``, 200, ""},
		{"GET /debug/pprof/goroutine", ``, 200, ""},
		{"GET /debug/pprof/heap", ``, 200, ""},
		{"GET /livez", ``, 200, ""},
		{"GET /readyz", ``, 200, ""},
		{"GET /metrics", ``, 200, ""},
		{"GET /openapi.yaml", ``, 200, ""},
	}
	openapi3filter.RegisterBodyDecoder(httpapi.LinesType, openapi3filter.PlainBodyDecoder)
	s, cluster, spec := newSite(t), serve(t, api.NewStore(obliging{}, api.StoreOptions{}), Options{}), loadSpec(t)
	for _, schema := range spec.Components.Schemas {
		closeSchema(schema.Value)
	}
	undrawn := map[string]bool{}
	for _, item := range spec.Paths.Map() {
		for _, operation := range item.Operations() {
			for status := range operation.Responses.Map() {
				if status != "default" && status != "101" { // Streams have tests of their own.
					undrawn[operation.OperationID+" "+status] = true
				}
			}
		}
	}

	var token string
	for _, e := range exchanges {
		body := strings.ReplaceAll(e.body, "TOKEN", token)
		r := s.request(e.line, body, "Content-Type", httpapi.JSONType)
		item := spec.Paths.Value(r.URL.Path)
		route := &routers.Route{Spec: spec, Path: r.URL.Path, PathItem: item, Method: r.Method, Operation: item.GetOperation(r.Method)}
		input := &openapi3filter.RequestValidationInput{Request: r, Route: route, Options: &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc}}
		if err := openapi3filter.ValidateRequest(t.Context(), input); err != nil {
			t.Errorf("%s %s: the spec refuses the request: %v", e.line, body, err)
		}

		site := s
		if strings.Contains(e.line, "/members") {
			site = cluster
		}
		got := site.send(e.line, body)
		if outcome := strings.Trim(got.field("outcome"), `"`); got.status != e.status || outcome != e.outcome {
			t.Errorf("%s %s: got %d %s, want %d %s", e.line, body, got.status, outcome, e.status, e.outcome)
		}
		output := &openapi3filter.ResponseValidationInput{RequestValidationInput: input, Status: got.status, Header: got.header}
		if err := openapi3filter.ValidateResponse(t.Context(), output.SetBodyBytes([]byte(got.body))); err != nil {
			t.Errorf("%s %s: the spec refuses the reply: %v", e.line, body, err)
		}
		delete(undrawn, route.Operation.OperationID+" "+strconv.Itoa(got.status))
		if got.status == http.StatusCreated {
			token = got.field("record", "token")
		}
	}
	if len(undrawn) > 0 {
		t.Errorf("the spec lists replies that never came: %v", slices.Sorted(maps.Keys(undrawn)))
	}
}
