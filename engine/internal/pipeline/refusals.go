package pipeline

import (
	"sync"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/wire"
)

// A flood is refused thousands of times a second, so a namespace's refusals with one code are logged
// once in refusalInterval, and at most maxLoggedRefusals are logged in all.
const (
	refusalInterval   = time.Minute
	maxLoggedRefusals = 100
)

type refusalLog struct {
	mu     sync.Mutex
	since  time.Time
	logged map[refusal]bool
}

type refusal struct {
	namespace string
	code      api.Code
}

// noteRefusal tells the operator which namespace has met a limit, a full disk or a full queue, or
// is still being sent here though it has moved.
func (p *Pipeline) noteRefusal(op api.Op, err *api.Error) {
	if err.Code != api.OverLimit && err.Code != api.NoSpace && err.Code != api.Overloaded && err.Code != api.Forbidden {
		return
	}
	r := refusal{wire.Flatten(op).Namespace, err.Code}
	p.Meters.Refused(r.namespace, r.code)
	if p.refusals.isNews(r) {
		p.Logger.Warn("a namespace is being refused", "namespace", r.namespace, "code", r.code, "reason", err.Detail)
	}
}

func (l *refusalLog) isNews(r refusal) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.logged == nil || time.Since(l.since) >= refusalInterval {
		l.since, l.logged = time.Now(), map[refusal]bool{}
	}
	if l.logged[r] || len(l.logged) == maxLoggedRefusals {
		return false
	}
	l.logged[r] = true
	return true
}
