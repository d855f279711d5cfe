package workload

import (
	"sync"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// ledger is the downstream system, in which side effects happen. It fences by
// token: it refuses a grant once it has seen a later one for the key. It does
// not look for duplicates, so those that the store lets through are in it.
type ledger struct {
	mu      sync.Mutex
	effects []*history.Effect
	keys    map[history.Name]*account
}

type account struct {
	fence api.Token
	last  *history.Effect
}

// admit raises the key's fence to the grant, or returns nil if it is past that.
func (l *ledger) admit(grant *history.Answer) *account {
	name := grant.Record.Name()
	if l.keys[name] == nil {
		l.keys[name] = new(account)
	}
	a := l.keys[name]
	if grant.Record.Token < a.fence {
		return nil
	}
	a.fence = grant.Record.Token
	return a
}

// run carries out an effect, unless its grant is fenced.
func (l *ledger) run(effect history.Effect) (ran bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.admit(&effect.Grant)
	if a != nil {
		a.last, l.effects = &effect, append(l.effects, &effect)
	}
	return a != nil
}

// reverse undoes the effect whose result a committed record has, as a refund would. It
// fails if that is not the key's last: a mark's may have yet to run.
func (l *ledger) reverse(committed api.Record) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.keys[history.Name{Namespace: committed.Namespace, Key: committed.Key}]
	if a == nil || a.last == nil || a.last.Name != string(committed.Result) {
		return false
	}
	a.last.Reversed, a.last = true, nil
	return true
}

// inquire tells a reconciler what has run under the record, if anything. That
// stays true, since earlier holders are fenced from then on.
func (l *ledger) inquire(takeover history.Answer) (ran *history.Effect, fenced bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.admit(&takeover)
	if a != nil && a.last != nil && a.last.Grant.Record.CreatedAt == takeover.Record.CreatedAt {
		ran = a.last
	}
	return ran, a == nil
}
