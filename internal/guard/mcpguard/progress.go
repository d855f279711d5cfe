package mcpguard

import (
	"context"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/guard/fingerprint"
)

// NameOf returns a string that is the same for every JSON spelling of a request's id or progress
// token, for use as a map key. It returns "" if id is absent or null.
func NameOf(id jsontext.Value) string {
	if len(id) == 0 || id.Kind() == 'n' {
		return ""
	}
	return fingerprint.JSON(id).String()
}

// Progress tracks which progress notifications must be dropped. A guarded tool is not told of a
// cancellation, so it goes on reporting progress, and clients treat a report for a cancelled
// request as an error.
//
// It holds at most one token for each running tool.
type Progress struct {
	requests sync.Map // Maps each token to its request's *context.Context.
}

// Follow silences token from when the request's context ends, until done is called.
func (p *Progress) Follow(request context.Context, token string) (done func()) {
	if token != "" {
		p.requests.Store(token, &request)
	}
	return func() { p.requests.CompareAndDelete(token, &request) }
}

// Reuse records that a new request has taken token, so that its reports are not dropped.
func (p *Progress) Reuse(token string) { p.requests.Delete(token) }

// Silenced reports whether a report with this token must be dropped.
func (p *Progress) Silenced(token string) bool {
	request, ok := p.requests.Load(token)
	return ok && (*request.(*context.Context)).Err() != nil
}
