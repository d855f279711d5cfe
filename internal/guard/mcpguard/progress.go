package mcpguard

import (
	"context"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/guard/fingerprint"
)

// NameOf returns one name for every spelling of a request's id or progress token,
// and "" if there is none.
func NameOf(id jsontext.Value) string {
	if len(id) == 0 || id.Kind() == 'n' {
		return ""
	}
	return fingerprint.JSON(id).String()
}

// Progress knows which progress tokens have been given up. A guarded tool is not told
// of a cancellation, so it goes on reporting, and clients treat a report for a request
// that they have cancelled as an error.
//
// It holds one token for each tool that is running.
type Progress struct {
	requests sync.Map // a *context.Context for each token
}

// Follow silences token from when the request's context ends, until done is called.
func (p *Progress) Follow(request context.Context, token string) (done func()) {
	if token != "" {
		p.requests.Store(token, &request)
	}
	return func() { p.requests.CompareAndDelete(token, &request) }
}

// Reuse says that a new request has taken token.
func (p *Progress) Reuse(token string) { p.requests.Delete(token) }

// Silenced reports whether a report with this token must be dropped.
func (p *Progress) Silenced(token string) bool {
	request, ok := p.requests.Load(token)
	return ok && (*request.(*context.Context)).Err() != nil
}
