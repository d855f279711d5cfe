package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/jepsen-lite/internal/cluster"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// longTime is a lease or a TTL that outlasts a run of the usual length, but not
// a wrong clock.
const longTime = 20 * time.Minute

// worker is one caller, with the means to make calls and to draw their fields.
type worker struct {
	*Workload
	*rand.Rand
	ctx    context.Context
	name   string
	client int
	store  *api.Store

	group *group // of the task in hand
	names int
}

func (w *worker) work(task func(*worker)) {
	for w.rest(longestRest) {
		w.group = w.groups.anyActive(w.Rand)
		task(w)
	}
}

func (w *worker) rest(longest time.Duration) bool {
	return cluster.Sleep(w.ctx, time.Duration(w.Int64N(int64(longest))))
}

// do makes a call. After an error the outcome is empty.
func (w *worker) do(op api.Op) api.Answer { return w.batch(op)[0].Answer }

// batch makes a call of several operations. Now and then it gives up almost at
// once, so that the client has claims to withdraw even without a fault.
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
			w.group.note(result)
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

// note is mostly unique, which ties a call to its sends, and sometimes left out.
func (w *worker) note() string {
	if w.chance(0.2) {
		return ""
	}
	return w.unique()
}

// length returns a lease or a TTL, of the group's scale or seldom far longer.
func (w *worker) length() time.Duration {
	if w.chance(0.03) {
		return longTime
	}
	return time.Millisecond + time.Duration(w.Int64N(w.group.scale.Microseconds()))*time.Microsecond
}

// newClaim returns a claim that mostly agrees with the others on its key. Two of
// the keys share a step.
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
