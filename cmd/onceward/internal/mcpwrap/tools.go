package mcpwrap

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/jsonobject"
	"github.com/onceward/onceward/internal/mcpguard"
)

const (
	listTimeout = time.Minute
	maxTools    = 100_000
)

// catalog is the server's tools, as it last listed them.
type catalog struct {
	mu      sync.Mutex
	tools   map[string]mcpguard.Tool
	changes int

	checkedSettings sync.Once
}

func (c *catalog) get(name string) (mcpguard.Tool, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	tool, ok := c.tools[name]
	return tool, ok
}

func (c *catalog) all() []mcpguard.Tool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.tools))
}

func (c *catalog) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tools = nil
	c.changes++
}

// learning returns a function that keeps tools, unless they have changed since now.
func (c *catalog) learning() func([]mcpguard.Tool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.changes
	return func(tools []mcpguard.Tool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.tools == nil || len(c.tools) > maxTools {
			c.tools = map[string]mcpguard.Tool{}
		}
		for _, tool := range tools {
			if c.changes == before {
				c.tools[tool.Name] = tool
			}
		}
	}
}

// page asks the server for a page of tools.
func (s *session) page(ctx context.Context, request jsonobject.Object) (response jsonobject.Object, tools []mcpguard.Tool, err error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	learn := s.tools.learning()
	if response, err = s.server.ask(ctx, request); err != nil {
		return nil, nil, err
	}
	result := response.Object("result")
	for _, definition := range result.List("tools") {
		if tool := mcpguard.ToolOf(definition); tool.Name != mcpguard.StatusTool {
			tools = append(tools, tool)
		}
	}
	learn(tools)
	if result != nil && result.Text("nextCursor") == "" {
		s.tools.checkedSettings.Do(func() { s.guard.CheckSettings(s.tools.all()) })
	}
	return response, tools, nil
}

func isFirstPage(request jsonobject.Object) bool {
	return request.Object("params").Text("cursor") == ""
}

// list answers the client's tools/list.
func (s *session) list(ctx context.Context, request jsonobject.Object) jsonobject.Object {
	response, tools, err := s.page(ctx, request)
	if err != nil {
		return failure(codeInternalError, err.Error())
	} else if !response.Has("result") {
		return response
	}
	described := make([]jsontext.Value, 0, len(tools)+1)
	for _, tool := range tools {
		described = append(described, s.guard.Describe(tool).JSON())
	}
	if isFirstPage(request) {
		described = append(described, jsontext.Value(mcpguard.StatusDefinition))
	}
	return response.With("result", response.Object("result").With("tools", described))
}

// find returns the tool that call is for. A client need not have listed it.
func (s *session) find(ctx context.Context, call jsonobject.Object) (mcpguard.Tool, error) {
	name := call.Object("params").Text("name")
	if tool, known := s.tools.get(name); known {
		return tool, nil
	} else if name == mcpguard.StatusTool {
		return mcpguard.Tool{Name: name}, nil
	}
	found := mcpguard.Tool{Name: name}
	params, meta := jsonobject.Object{}, call.Object("params").Object("_meta")
	if meta != nil { // it may say which revision this is
		params = params.With("_meta", meta.Without("progressToken"))
	}
	for range mcpguard.MaxPages {
		response, tools, err := s.page(ctx, envelope().With("method", "tools/list").With("params", params))
		if err != nil {
			return mcpguard.Tool{}, err
		} else if !response.Has("result") {
			return mcpguard.Tool{}, fmt.Errorf("%.200s", response.Object("error").Text("message"))
		}
		if i := slices.IndexFunc(tools, func(t mcpguard.Tool) bool { return t.Name == name }); i >= 0 {
			found = tools[i]
		}
		cursor := response.Object("result").Text("nextCursor")
		if cursor == "" {
			return found, nil
		}
		params = params.With("cursor", cursor)
	}
	return mcpguard.Tool{}, errors.New("the list has no end")
}
