package mcpwrap

import (
	"context"
	"fmt"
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
func (l *link) page(ctx context.Context, request jsonobject.Object, into *listing) (jsonobject.Object, []mcpguard.Tool) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	asked := time.Now()
	response, err := l.ask(ctx, request)
	if err != nil {
		return failureOf(err), nil
	}
	return response, into.add(response.Object("result"), asked)
}

// list answers the client's tools/list.
func (l *link) list(ctx context.Context, request jsonobject.Object, _ *mcpguard.Receipt) jsonobject.Object {
	publish, listed := l.tools.beginUpdate(), new(listing)
	response, tools := l.page(ctx, request, listed)
	if !response.Has("result") {
		return response
	}
	result, described := response.Object("result"), make([]jsontext.Value, 0, len(tools)+1)
	for _, tool := range tools {
		described = append(described, l.guard.Describe(tool).JSON())
	}
	first := request.Object("params").Text("cursor") == ""
	if first {
		described = append(described, jsontext.Value(mcpguard.StatusDefinition))
	}
	complete := first && result.Text("nextCursor") == ""
	if complete && publish(listed) {
		l.guard.WarnOfSettings(listed.get)
	} else {
		// A call may have cached a listing while we waited, and the client may now have a newer one.
		l.tools.invalidate()
	}
	return response.With("result", result.With("tools", described))
}

// find returns the tool that call names, or else a response that refuses the call. It lists the
// tools itself if it has to, because a client may call a tool without listing it first.
func (l *link) find(ctx context.Context, call jsonobject.Object) (_ mcpguard.Tool, failed jsonobject.Object) {
	name := call.Object("params").Text("name")
	if l.remote {
		return l.findRemote(ctx, call, name)
	}
	if name == mcpguard.StatusTool {
		return mcpguard.Tool{Name: name}, nil
	}
	listed := l.tools.lookup(name)
	for tries := 0; listed == nil; tries++ {
		if tries == maxRelistings {
			return mcpguard.Tool{}, notListed("they keep changing")
		}
		publish := l.tools.beginUpdate()
		listed, failed = l.listAll(ctx, call)
		if failed != nil {
			return mcpguard.Tool{}, failed
		}
		if !publish(listed) {
			listed = nil
		}
	}
	return l.guard.Find(name, listed.get), nil
}

// findRemote is find for a remote server, which is asked for its tools before every call. A replay
// never reaches the server, so this listing is what checks the caller's credentials. It also finds an
// expired session before a key is claimed, and allows each caller to have different tools.
func (l *link) findRemote(ctx context.Context, call jsonobject.Object, name string) (_ mcpguard.Tool, failed jsonobject.Object) {
	listed, failed := l.listAll(ctx, call)
	switch {
	case failed != nil:
		return mcpguard.Tool{}, failed
	case name == mcpguard.StatusTool:
		return mcpguard.Tool{Name: name}, nil
	case listed.get(name).Name == "":
		return mcpguard.Tool{}, failure(codeInvalidParams, fmt.Sprintf(
			"this call was not run: the server lists no tool called %.100q. If it was a retry, ask %s about its key", name, mcpguard.StatusTool))
	}
	return l.guard.Find(name, listed.get), nil
}

// listAll reads every page of the server's tools, or returns the response with which to refuse
// call.
func (l *link) listAll(ctx context.Context, call jsonobject.Object) (_ *listing, failed jsonobject.Object) {
	params, listed := paramsWithMeta(call), new(listing)
	for pages := 0; pages < mcpguard.MaxPages && len(listed.tools) <= maxTools; pages++ {
		response, _ := l.page(ctx, newRequest("tools/list", params), listed)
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
