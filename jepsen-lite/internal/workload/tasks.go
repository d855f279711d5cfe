package workload

import (
	"bytes"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

const (
	longestWait = 30 * time.Millisecond
	largeResult = 200 << 10 // large enough for the log store to put the entry in a file of its own
)

var ownKeyTTLs = []time.Duration{longTime, api.DefaultTTL, 7 * api.DefaultTTL, api.MaxTTL}

// tasks lists what a worker may do next, with the percentage of turns on which it does so. The
// shares must add up to 100.
var tasks = []struct {
	share int
	do    func(*worker)
}{
	{30, (*worker).run},
	{2, (*worker).redact},
	{12, (*worker).reconcile},
	{13, (*worker).read},
	{3, (*worker).wait},
	{6, (*worker).mark},
	{7, (*worker).markOwnKey},
	{3, (*worker).seal},
	{4, (*worker).reopen},
	{4, (*worker).reopenOwnKey},
	{7, (*worker).useStaleToken},
	{4, (*worker).withdraw},
	{5, (*worker).raceInABatch},
}

func (w *worker) anyTask() {
	draw := w.IntN(100)
	for _, task := range tasks {
		draw -= task.share
		if draw < 0 {
			task.do(w)
			return
		}
	}
}

// run is the usual call: claim, and act on the answer.
func (w *worker) run() {
	answer := w.do(w.newMintingClaim())
	switch {
	case answer.Outcome == api.Claimed:
		w.hold(answer)
	case answer.Record.State == api.StateInDoubt: // The record is this key's, or that of the key which holds its step.
		w.takeOver(answer.Record)
	}
}

func (w *worker) reconcile() {
	r := w.do(w.newLookup()).Record
	// A takeover of a pending record is refused, unless the lease ends first.
	if r.State == api.StateInDoubt || r.State == api.StatePending && w.chance(0.3) {
		w.takeOver(r)
	}
}

func (w *worker) read() {
	if key := w.groups.marked.Load(); key != nil && w.chance(0.4) {
		w.group = nil
		w.do(api.Lookup{Namespace: namespaces[0], Key: *key}) // A stale replica is most likely to lack the newest key.
		return
	}
	if w.chance(0.3) {
		w.group = w.groups.anyRecent(w.Rand)
	}
	w.do(w.newLookup())
}

func (w *worker) wait() {
	lookup := w.newLookup()
	lookup.Wait = longestWait
	w.do(lookup)
}

func (w *worker) mark() {
	c, name := w.newClaim(), w.unique()
	mark := api.Mark{Namespace: c.Namespace, Key: c.Key, Fingerprint: c.Fingerprint, Step: c.Step, TTL: c.TTL, Note: c.Note, Result: []byte(name)}
	answer := w.do(mark)
	if answer.Outcome == api.Claimed {
		w.ledger.run(history.Effect{Name: name, Grant: history.AnswerOf(answer)})
	}
}

// markOwnKey marks a key that no other worker writes. Its result must still be there at the end of
// the run, unless idle time has used up its TTL. It makes the state grow, so that snapshots have
// something to carry.
func (w *worker) markOwnKey() {
	w.group = nil
	mark := api.Mark{Namespace: namespaces[0], Key: w.unique(), TTL: pick(w.Rand, ownKeyTTLs), Note: w.unique()}
	mark.Result = []byte(mark.Key)
	if w.chance(0.002) {
		mark.Result = bytes.Repeat(mark.Result, largeResult/len(mark.Result))
	}
	if w.do(mark).Outcome == api.Claimed {
		w.groups.marked.Store(&mark.Key)
	}
}

func (w *worker) seal() {
	w.do(api.Seal{Namespace: w.group.namespace, Key: w.group.anyKey(w.Rand), TTL: w.length(), Note: w.note()})
}

func (w *worker) redact() {
	w.do(api.Redact{Namespace: w.group.namespace, Key: w.group.anyKey(w.Rand)})
}

// reopen acts as an operator who reverses a key's effect and then lets the key run again. It leaves
// an open record alone, because the holder might commit just before the reopen arrived.
func (w *worker) reopen() {
	r := w.do(api.Lookup{Namespace: w.group.namespace, Key: w.group.anyKey(w.Rand)}).Record
	if r.State == api.StateSealed || r.State == api.StateReleased || r.State == api.StateCommitted && w.ledger.reverse(r) {
		w.repeat(api.Reopen{Namespace: r.Namespace, Key: r.Key, Token: r.Token, Note: w.unique()})
	}
}

// reopenOwnKey marks a key with a long TTL and reopens it. On a slow machine, most of a group's
// records expire before a reopen arrives, so too few reopens would be tested without this.
func (w *worker) reopenOwnKey() {
	w.group = nil
	key := w.unique()
	answer := w.do(api.Mark{Namespace: namespaces[0], Key: key, TTL: longTime, Result: []byte(key)})
	if answer.Outcome == api.Claimed {
		w.repeat(api.Reopen{Namespace: namespaces[0], Key: key, Token: answer.Record.Token, Note: w.unique()})
	}
}

// useStaleToken acts as a holder that wakes up long after it lost its key.
func (w *worker) useStaleToken() {
	namespace, key := w.group.namespace, w.group.anyKey(w.Rand)
	token := w.group.staleToken(w.Rand, key)
	w.do(pick(w.Rand, []api.Op{
		api.Commit{Namespace: namespace, Key: key, Token: token, Result: []byte("stale"), Note: w.note()},
		api.Renew{Namespace: namespace, Key: key, Token: token, Lease: w.length()},
		api.Abandon{Namespace: namespace, Key: key, Token: token, Note: w.note()},
		api.Release{Namespace: namespace, Key: key, Token: token, Note: w.note()},
		api.Seal{Namespace: namespace, Key: key, Token: token, TTL: w.length(), Note: w.note()},
		api.Reopen{Namespace: namespace, Key: key, Token: token, Note: w.unique()},
		api.Claim{Namespace: namespace, Key: key, Takeover: token, Lease: w.length(), Note: w.note()},
	}))
}

// withdraw acts as a caller that gave up on its claim. It sends copies of the claim and of its
// withdrawal in random order, and runs no effect.
func (w *worker) withdraw() {
	claim := w.newMintingClaim()
	claim.Attempt = w.unique()
	withdrawal := api.Release{Namespace: claim.Namespace, Key: claim.Key, Attempt: claim.Attempt}
	if claim.Key == "" {
		withdrawal.Step = claim.Step
	}
	for range 2 + w.IntN(2) {
		claim.Note, withdrawal.Note = w.note(), w.note()
		w.do(pick(w.Rand, []api.Op{claim, withdrawal}))
	}
}

// raceInABatch puts competing claims in one batch, and so in one log entry, where each operation
// must see the effect of those before it.
func (w *worker) raceInABatch() {
	first, second := w.newClaim(), w.newClaim()
	if w.chance(0.7) {
		second.Key, second.Step = first.Key, first.Step
	}
	for _, result := range w.batch(first, second, api.Lookup{Namespace: first.Namespace, Key: first.Key}) {
		if result.Outcome == api.Claimed {
			w.hold(result.Answer)
		}
	}
}
