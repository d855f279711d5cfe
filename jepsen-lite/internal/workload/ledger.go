package workload

import (
	"sync"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// ledger simulates the downstream system in which side effects happen. It fences by token: once it
// has seen a grant for a key, it refuses earlier ones. It does not look for duplicates, so it
// records any that the store lets through.
type ledger struct {
	mu      sync.Mutex
	effects []*history.Effect
	keys    map[history.Name]*account
}

// account is what the ledger knows of one key: the highest token, and the latest effect.
type account struct {
	fence api.Token
	last  *history.Effect
}

// admit raises the key's fence to the grant's token, and returns the key's account. It returns nil
// if the fence is already higher. The caller must hold l.mu.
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

// reverse undoes the effect whose result is in a committed record, as a refund would. It returns
// false if that is not the key's latest effect, which happens when a mark's effect has yet to run.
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

// inquire tells a reconciler which effect has run under the record, if any. The answer stays true,
// because asking also fences out the earlier holders.
func (l *ledger) inquire(takeover history.Answer) (ran *history.Effect, fenced bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.admit(&takeover)
	if a != nil && a.last != nil && a.last.Grant.Record.CreatedAt == takeover.Record.CreatedAt {
		ran = a.last
	}
	return ran, a == nil
}
