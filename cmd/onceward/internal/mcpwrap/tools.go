package mcpwrap

import (
	"context"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/guard/jsonobject"
	"github.com/onceward/onceward/internal/guard/mcpguard"
	"github.com/onceward/onceward/internal/guard/notes"
)

const (
	listTimeout = time.Minute
	maxTools    = 100_000

	// maxRelistings is how often one call lists the tools, if they keep changing meanwhile.
	maxRelistings = 3
)

// listing is the tools of a server, by name.
type listing struct {
	tools   map[string]mcpguard.Tool
	expires time.Time // is zero if it lasts until the server announces a change
}

// add takes in a page of the server's tools, and returns them.
func (l *listing) add(page jsonobject.Object, asked time.Time) (tools []mcpguard.Tool) {
	if l.tools == nil {
		l.tools = map[string]mcpguard.Tool{}
	}
	for _, definition := range page.List("tools") {
		if tool := mcpguard.ToolOf(definition); tool.Name != mcpguard.StatusTool {
			tools, l.tools[tool.Name] = append(tools, tool), tool
		}
	}
	// A server whose results have a type need not announce a change, so there no ttlMs means zero.
	limited := page.Has("ttlMs") || page.Has("resultType")
	if expires := asked.Add(durationOf(page.Get("ttlMs"))); limited && (l.expires.IsZero() || expires.Before(l.expires)) {
		l.expires = expires
	}
	return tools
}

func (l *listing) get(name string) mcpguard.Tool { return l.tools[name] }

// catalog holds the server's last complete listing, until that expires, the server
// says that its tools have changed, or the client lists them again. A tool that was
// read-only may have begun to write, so nothing is carried over to the next listing.
type catalog struct {
	mu      sync.Mutex
	current *listing
	version int // counts the calls of forget
}

// with returns the listing if it is still good and has this tool, and otherwise nil.
func (c *catalog) lookup(name string) *listing {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.current; l != nil && l.get(name).Name != "" && (l.expires.IsZero() || time.Now().Before(l.expires)) {
		return l
	}
	return nil
}

func (c *catalog) invalidate() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current = nil
	c.version++
}

// beginUpdate returns a function that keeps a listing and reports true, unless the
// catalog has been forgotten since now.
func (c *catalog) beginUpdate() func(*listing) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.version
	return func(l *listing) bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.version == before {
			c.current = l
		}
		return c.version == before
	}
}

// page sends a tools/list. The response is an error if the server gave none.
func (s *session) page(ctx context.Context, request jsonobject.Object, into *listing) (jsonobject.Object, []mcpguard.Tool) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	asked := time.Now()
	response, err := s.server.ask(ctx, request)
	if err != nil {
		return failure(codeInternalError, err.Error()), nil
	}
	return response, into.add(response.Object("result"), asked)
}

// list answers the client's tools/list.
func (s *session) list(ctx context.Context, request jsonobject.Object, _ *mcpguard.Receipt) jsonobject.Object {
	publish, listed := s.tools.beginUpdate(), new(listing)
	response, tools := s.page(ctx, request, listed)
	if !response.Has("result") {
		return response
	}
	result, described := response.Object("result"), make([]jsontext.Value, 0, len(tools)+1)
	for _, tool := range tools {
		described = append(described, s.guard.Describe(tool).JSON())
	}
	first := request.Object("params").Text("cursor") == ""
	if first {
		described = append(described, jsontext.Value(mcpguard.StatusDefinition))
	}
	complete := first && result.Text("nextCursor") == ""
	if complete && publish(listed) {
		s.guard.WarnOfSettings(listed.get)
	} else {
		// A call may have cached a listing while we waited, and the client may now have a newer one.
		s.tools.invalidate()
	}
	return response.With("result", result.With("tools", described))
}

// find returns the tool that call is for, or else a response that refuses the call.
// A client need not have listed the tool.
func (s *session) find(ctx context.Context, call jsonobject.Object) (_ mcpguard.Tool, failed jsonobject.Object) {
	name := call.Object("params").Text("name")
	if name == mcpguard.StatusTool {
		return mcpguard.Tool{Name: name}, nil
	}
	listed := s.tools.lookup(name)
	for tries := 0; listed == nil; tries++ {
		if tries == maxRelistings {
			return mcpguard.Tool{}, notListed("they keep changing")
		}
		publish := s.tools.beginUpdate()
		listed, failed = s.listAll(ctx, call)
		if failed != nil {
			return mcpguard.Tool{}, failed
		}
		if !publish(listed) {
			listed = nil
		}
	}
	return s.guard.Find(name, listed.get), nil
}

func (s *session) listAll(ctx context.Context, call jsonobject.Object) (_ *listing, failed jsonobject.Object) {
	params, listed := paramsWithMeta(call), new(listing)
	for pages := 0; pages < mcpguard.MaxPages && len(listed.tools) <= maxTools; pages++ {
		response, _ := s.page(ctx, newRequest("tools/list", params), listed)
		cursor := response.Object("result").Text("nextCursor")
		switch {
		case mcpguard.TurnsAway(errorCode(response)):
			return nil, response
		case !response.Has("result"):
			return nil, notListed(notes.Clip(errorText(response), notes.MaxLineBytes))
		case cursor == "":
			return listed, nil
		}
		params = params.With("cursor", cursor)
	}
	return nil, notListed("the list has no end")
}

func notListed(why string) jsonobject.Object {
	return failure(codeInternalError, "nothing was run, because the server's tools could not be listed: "+why)
}
