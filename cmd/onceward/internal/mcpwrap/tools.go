package mcpwrap

import (
	"context"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/guard/mcpguard"
	"github.com/onceward/onceward/internal/guard/notes"
)

const (
	listTimeout = time.Minute
	maxTools    = 100_000

	// maxRelistings limits how many times one call lists the tools while they keep changing.
	maxRelistings = 3
)

// listing holds a server's tools by name.
type listing struct {
	tools   map[string]mcpguard.Tool
	expires time.Time // If it is zero, the listing lasts until the server announces a change.
}

// add adds a page of a tools/list result that was requested at the time asked, and returns its
// tools.
func (l *listing) add(page jsonobject.Object, asked time.Time) (tools []mcpguard.Tool) {
	if l.tools == nil {
		l.tools = map[string]mcpguard.Tool{}
	}
	for _, definition := range page.List("tools") {
		if tool := mcpguard.ToolOf(definition); tool.Name != mcpguard.StatusTool {
			tools, l.tools[tool.Name] = append(tools, tool), tool
		}
	}
	// A server that sends resultType speaks a revision in which it need not announce changes, so a
	// missing ttlMs then means zero.
	limited := page.Has("ttlMs") || page.Has("resultType")
	if expires := asked.Add(durationOf(page.Get("ttlMs"))); limited && (l.expires.IsZero() || expires.Before(l.expires)) {
		l.expires = expires
	}
	return tools
}

func (l *listing) get(name string) mcpguard.Tool { return l.tools[name] }

// catalog caches the server's last complete listing. The listing is dropped when it expires, when
// the server says that its tools have changed, or when the client lists them again. Nothing is
// carried over to the next listing, because a tool that was read-only may have begun to write.
type catalog struct {
	mu      sync.Mutex
	current *listing
	version int // Counts the calls of invalidate.
}

// lookup returns the listing if it is still valid and has this tool, and otherwise nil.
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

// beginUpdate must be called before the tools are listed. It returns a function that caches the new
// listing and returns true, unless the catalog was invalidated in between.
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

// page sends one tools/list, and adds the tools of its response to into. If the server does not
// answer, it returns an error response of our own.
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

// find returns the tool that call names, or else a response that refuses the call. It lists the
// tools itself if it has to, because a client may call a tool without listing it first.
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

// listAll reads every page of the server's tools, or returns the response with which to refuse
// call.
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
