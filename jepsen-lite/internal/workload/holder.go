package workload

import (
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// hold acts as the holder of a grant whose effect has not run. At random it pauses, renews, dies,
// releases the key, seals it, or runs the effect.
func (w *worker) hold(grant api.Answer) {
	r := grant.Record
	if w.chance(0.15) {
		w.rest(2 * w.groups.hotScale) // In a hot group that outlasts the lease, so a reconciler can take over.
	}
	if w.chance(0.2) {
		w.do(api.Renew{Namespace: r.Namespace, Key: r.Key, Token: r.Token, Lease: w.length()})
	}
	draw := w.Float64()
	switch {
	case draw < 0.08: // The holder dies before the effect.
	case draw < 0.24:
		w.repeat(api.Release{Namespace: r.Namespace, Key: r.Key, Token: r.Token, Note: w.note()})
	case draw < 0.28:
		w.repeat(api.Seal{Namespace: r.Namespace, Key: r.Key, Token: r.Token, TTL: w.length(), Note: w.note()})
	default:
		effect := history.Effect{Name: w.unique(), Grant: history.AnswerOf(grant), FreesStep: w.chance(0.2)}
		ran := w.ledger.run(effect)
		if ran || w.chance(0.5) { // A holder that was fenced may still try to commit, which must fail.
			w.finish(r, &effect)
		}
	}
}

// finish acts as a holder whose effect has run. At random it dies, abandons the key, or commits.
func (w *worker) finish(r api.Record, effect *history.Effect) {
	draw := w.Float64()
	switch {
	case draw < 0.1: // The holder dies before the commit.
	case draw < 0.2:
		w.repeat(api.Abandon{Namespace: r.Namespace, Key: r.Key, Token: r.Token, Note: w.note()})
	default:
		commit := api.Commit{Namespace: r.Namespace, Key: r.Key, Token: r.Token, Result: []byte(effect.Name), FreeStep: effect.FreesStep, Note: w.note()}
		if w.repeat(commit) == api.OK && w.chance(0.05) {
			commit.Result, commit.FreeStep, commit.Note = []byte("another"), !commit.FreeStep, w.note()
			w.do(commit)
		}
	}
}

// repeat makes a call, and sometimes makes it again.
func (w *worker) repeat(op api.Op) api.Outcome {
	outcome := w.do(op).Outcome
	if w.chance(0.1) {
		w.do(op)
	}
	return outcome
}

// takeOver reconciles a record. It takes the key from its holder, asks the ledger whether the
// effect ran, and then either finishes that effect or goes on to run it.
func (w *worker) takeOver(r api.Record) {
	takeover := api.Claim{Namespace: r.Namespace, Key: r.Key, Takeover: r.Token, Reconcile: w.chance(0.5), Lease: w.length(), Note: w.note()}
	if w.chance(0.2) {
		takeover.TTL = r.TTL + time.Millisecond // The ledger check relies on a TTL never getting shorter.
	}
	grant := w.do(takeover)
	if grant.Outcome != api.Claimed {
		return
	}
	ran, fenced := w.ledger.inquire(history.AnswerOf(grant))
	switch {
	case fenced:
	case ran != nil:
		w.finish(grant.Record, ran)
	case takeover.Reconcile:
		w.runAfresh(grant.Record)
	default:
		w.hold(grant)
	}
}

// runAfresh releases a reconciler's grant, which does not permit running the effect, and claims the
// key again in the same batch.
func (w *worker) runAfresh(r api.Record) {
	results := w.batch(
		api.Release{Namespace: r.Namespace, Key: r.Key, Token: r.Token, Note: w.note()},
		api.Claim{Namespace: r.Namespace, Key: r.Key, Fingerprint: r.Fingerprint, Step: r.Step, Lease: w.length(), TTL: r.TTL, Note: w.note()},
	)
	if results[1].Outcome == api.Claimed {
		w.hold(results[1].Answer)
	}
}
