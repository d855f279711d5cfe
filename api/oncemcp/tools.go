package oncemcp

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/internal/guard/mcpguard"
)

// list returns a page of tools as clients should see them.
func (h *handler) list(ctx context.Context, req *mcp.ListToolsRequest) (mcp.Result, error) {
	first := req.Params == nil || req.Params.Cursor == ""
	page, err := h.page(ctx, req)
	if err != nil {
		return nil, err
	}
	described := *page
	described.Tools = make([]*mcp.Tool, 0, len(page.Tools)+1)
	for _, own := range page.Tools {
		if own.Name == StatusTool {
			continue
		}
		tool, err := h.describe(own)
		if err != nil {
			return nil, err
		}
		described.Tools = append(described.Tools, tool)
	}
	if first {
		status := new(mcp.Tool)
		err = convert(rawMessage(mcpguard.StatusDefinition), status)
		described.Tools = append(described.Tools, status)
	}
	return &described, err
}

// describe returns a tool as clients should see it. It edits a copy, because own belongs to the
// server.
func (h *handler) describe(own *mcp.Tool) (*mcp.Tool, error) {
	tool, err := toolOf(own)
	if err != nil || h.guard.Passes(tool) {
		return own, err
	}
	definition, described := h.guard.Describe(tool), *own
	described.InputSchema, described.Annotations = rawMessage(definition.Get("inputSchema")), nil
	if definition.Has("annotations") {
		err = convert(definition.Get("annotations"), &described.Annotations)
	}
	return &described, err
}

// find returns the tool that req calls. It lists the tools every time, because the SDK does not
// tell receiving middleware when they change.
func (h *handler) find(ctx context.Context, req *mcp.CallToolRequest) (mcpguard.Tool, error) {
	all, err := h.listAll(ctx, req)
	if err != nil {
		return mcpguard.Tool{}, err
	}
	found := h.guard.Find(req.Params.Name, func(name string) (tool mcpguard.Tool) {
		if i := slices.IndexFunc(all, func(own *mcp.Tool) bool { return own.Name == name }); i >= 0 && err == nil {
			tool, err = toolOf(all[i])
		}
		return tool
	})
	return found, err
}

// listAll returns every page of the server's tools, as the caller of req would see them.
func (h *handler) listAll(ctx context.Context, req *mcp.CallToolRequest) (tools []*mcp.Tool, _ error) {
	cursor := ""
	for range mcpguard.MaxPages {
		params := &mcp.ListToolsParams{Meta: req.Params.Meta, Cursor: cursor}
		page, err := h.page(ctx, &mcp.ListToolsRequest{Session: req.Session, Extra: req.Extra, ID: req.ID, Params: params})
		if err != nil {
			return nil, err
		}
		tools, cursor = append(tools, page.Tools...), page.NextCursor
		if cursor == "" {
			return tools, nil
		}
	}
	return nil, errors.New("the list has no end")
}

func (h *handler) page(ctx context.Context, req *mcp.ListToolsRequest) (*mcp.ListToolsResult, error) {
	answer, err := h.next(ctx, "tools/list", req)
	if page, ok := answer.(*mcp.ListToolsResult); err != nil || ok && page != nil {
		return page, err
	}
	return nil, fmt.Errorf("the list of tools is a %T", answer)
}

func toolOf(own *mcp.Tool) (mcpguard.Tool, error) {
	definition, err := marshal(own)
	return mcpguard.ToolOf(definition), err
}
