package mcpwrap

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/internal/guard/mcpguard"
)

// asAlice is a transport that names an account, as a gateway would.
type asAlice struct{}

func (asAlice) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("X-Account", "alice")
	r.Close = true
	return http.DefaultTransport.RoundTrip(r)
}

func TestAToolCanAskItsClientThroughTheGateway(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]mcp.StreamableHTTPOptions{
		"in rounds": {Stateless: true}, "on the call's stream": {}, "on the session's stream": {JSONResponse: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bank := newSDKServer()
			server := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return bank }, &options))
			t.Cleanup(server.Close)
			endpoint, _ := url.Parse(server.URL)
			r := serveBefore(t, &upstream{T: t, endpoint: endpoint}, mcpguard.Config{})
			client := mcp.NewClient(&mcp.Implementation{Name: "agent"}, &mcp.ClientOptions{
				ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
					return &mcp.ElicitResult{Action: "accept"}, nil
				},
			})
			session, err := client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: "http://" + r.address, HTTPClient: &http.Client{Transport: asAlice{}}}, nil)
			if err != nil {
				t.Fatal(err)
			}
			defer session.Close()
			for i := range 2 {
				result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "pay", Arguments: map[string]string{"idempotency_key": "a"}})
				if err != nil || result.IsError || (result.Meta[mcpguard.MetaReplayed] == true) != (i > 0) {
					t.Fatalf("call %d: got %+v, %v", i, result, err)
				}
			}
			if result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "effects"}); err != nil || result.Content[0].(*mcp.TextContent).Text != "1" {
				t.Errorf("got %+v, %v", result, err)
			}
		})
	}
}
