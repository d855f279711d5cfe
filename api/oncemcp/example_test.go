package oncemcp_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/api/oncemcp"
	"github.com/onceward/onceward/engine"
)

type Invoice struct {
	ID    string `json:"invoice_id"`
	Cents int    `json:"cents"`
}

func newServer(store *api.Store) (*mcp.Server, error) {
	guard, err := oncemcp.New(store, oncemcp.Options{
		Scope:     oncemcp.SingleTenant,
		Namespace: "billing",
		Steps:     map[string][]string{"pay_invoice": {"invoice_id"}},
	})
	if err != nil {
		return nil, err
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "billing"}, nil)
	server.AddReceivingMiddleware(guard)
	mcp.AddTool(server, &mcp.Tool{Name: "pay_invoice"}, payInvoice)
	return server, nil
}

func payInvoice(ctx context.Context, _ *mcp.CallToolRequest, in Invoice) (*mcp.CallToolResult, any, error) {
	if in.Cents <= 0 { // the model may correct this and call again
		return nil, nil, once.DidNotRun(errors.New("cents must be positive"))
	}
	grant, _ := once.GrantFrom(ctx)
	id, err := transfer(ctx, grant.DownstreamKey(), in)
	return nil, map[string]string{"transfer": id}, err
}

// A model pays an invoice once, though it makes up a new key for each try.
func Example() {
	dir, _ := os.MkdirTemp("", "onceward")
	defer os.RemoveAll(dir)
	store, err := engine.Open(dir, engine.Options{})
	if err != nil {
		panic(err)
	}
	defer store.Close()
	server, err := newServer(store)
	if err != nil {
		panic(err)
	}
	ctx := context.Background()
	serverEnd, clientEnd := mcp.NewInMemoryTransports()
	go func() { _ = server.Run(ctx, serverEnd) }()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(ctx, clientEnd, nil)
	if err != nil {
		panic(err)
	}
	defer session.Close()

	for _, key := range []string{"first-try", "second-try"} {
		arguments := map[string]any{"invoice_id": "inv-7", "cents": 4200, "idempotency_key": key}
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "pay_invoice", Arguments: arguments})
		if err != nil {
			panic(err)
		}
		for _, block := range result.Content {
			fmt.Println(block.(*mcp.TextContent).Text)
		}
	}
	// Output:
	// paying inv-7
	// {"transfer":"tr_1"}
	// {"transfer":"tr_1"}
	// [onceward] This is a replay: the call had already run, under the idempotency_key "first-try", and was not run again.
}

var transfer = func(_ context.Context, _ string, in Invoice) (id string, _ error) {
	fmt.Println("paying", in.ID)
	return "tr_1", nil
}
