package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// longTime is a lease or a TTL that outlasts all the calls of a run, so such a record expires only
// in idle time, or if the store believes a wrong clock.
const longTime = 20 * time.Minute

// worker is one simulated caller. It runs one task at a time, and has its own random numbers.
type worker struct {
	*Workload
	*rand.Rand
	ctx    context.Context
	name   string
	client int
	store  *api.Store
	groups *groups // of its team

	group *group // the group of the current task, or nil if the task uses no group
	names int    // how many unique strings it has made
}

func (w *worker) work(task func(*worker)) {
	for w.rest(longestRest) {
		w.cluster.AwaitActive()
		w.group = w.groups.anyActive(w.Rand)
		task(w)
	}
}

func (w *worker) rest(longest time.Duration) bool {
	return backoff.Sleep(w.ctx, time.Duration(w.Int64N(int64(longest))))
}

// do makes a call. After an error the outcome is empty.
func (w *worker) do(op api.Op) api.Answer { return w.batch(op)[0].Answer }

// batch calls the store with ops, and records the call. Now and then it gives up almost at once, so
// that the client has claims to withdraw even without a fault.
func (w *worker) batch(ops ...api.Op) []api.Result {
	ctx := w.ctx
	if w.chance(0.01) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(w.Int64N(int64(3*time.Millisecond))))
		defer cancel()
	}
	began := w.recorder.now()
	results := make([]api.Result, 1)
	var err error
	if len(ops) == 1 {
		results[0].Answer, err = w.store.Do(ctx, ops[0])
	} else {
		results, err = w.store.Batch(ctx, ops...)
	}
	ended := w.recorder.now()
	if err != nil {
		results = slices.Repeat([]api.Result{{Err: fault.From(err)}}, len(ops))
	}
	calls := make([]history.Call, len(ops))
	for i, result := range results {
		calls[i] = callOf(w.client, ops[i], began, ended, result)
		if w.group != nil {
			w.group.observe(result)
		}
	}
	w.recorder.addCalls(calls)
	return results
}

func (w *worker) chance(p float64) bool { return w.Float64() < p }

// unique returns text that no other call has.
func (w *worker) unique() string {
	w.names++
	return fmt.Sprintf("%s.%d", w.name, w.names)
}

// note usually returns a unique note, which lets the checks match a call with its sends. Sometimes
// it returns none, to test that case too.
func (w *worker) note() string {
	if w.chance(0.2) {
		return ""
	}
	return w.unique()
}

// length returns a random lease or TTL. It is within the group's scale, or occasionally far longer.
func (w *worker) length() time.Duration {
	if w.chance(0.03) {
		return longTime
	}
	return time.Millisecond + time.Duration(w.Int64N(w.group.scale.Microseconds()))*time.Microsecond
}

// newClaim returns a claim that usually has the same step and fingerprint as other claims of its
// key. Two of the group's keys share a step, so that they compete for it.
func (w *worker) newClaim() api.Claim {
	g := w.group
	claim := api.Claim{Namespace: g.namespace, Key: g.anyKey(w.Rand), Fingerprint: "f", Lease: w.length(), TTL: w.length(), Note: w.note()}
	if i := slices.Index(g.keys[:], claim.Key); i >= 0 && !w.chance(0.15) {
		claim.Step = g.steps[i%len(g.steps)]
	} else {
		claim.Step = pick(w.Rand, []string{g.steps[0], g.steps[1], ""})
	}
	if w.chance(0.08) {
		claim.Fingerprint = pick(w.Rand, []string{"other", ""})
	}
	return claim
}

// newMintingClaim is newClaim, but sometimes leaves the key to the store.
func (w *worker) newMintingClaim() api.Claim {
	claim := w.newClaim()
	if claim.Step != "" && w.chance(0.2) {
		claim.Key = ""
	}
	return claim
}

func (w *worker) newLookup() api.Lookup {
	if w.chance(0.25) {
		return api.Lookup{Namespace: w.group.namespace, Step: pick(w.Rand, w.group.steps[:])}
	}
	return api.Lookup{Namespace: w.group.namespace, Key: w.group.anyKey(w.Rand)}
}
