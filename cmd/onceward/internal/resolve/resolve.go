// Package resolve settles keys in doubt as an operator directs.
//
// Each decision names the token that the operator looked at, and is carried out by taking that
// token over. So a decision changes nothing if the key has since been granted again, or if its
// holder has come back and is running. A key is also never released while a process that `onceward
// run` started for it is alive on this machine.
package resolve

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/cmd/onceward/internal/job"
	"github.com/onceward/onceward/internal/guard/notes"
	"github.com/onceward/onceward/internal/proto/fault"
)

// lease is how long a key stays pending if this process dies between the takeover and the commit or
// release.
const lease = time.Minute

// Decision is what an operator has found out about one key.
type Decision struct {
	Namespace, Key string
	Token          api.Token
	UpdatedAt      time.Time // that of the record which the operator looked at, if known
	Ran            bool
	Failed         bool   // It ran and failed for good, so its step is freed.
	Result         []byte // the bytes to commit, if it ran
	Note           string
	Listed         bool // Its note may be the record's own, from a listing, and is then not added again.
}

// Outcome says what happened to a decision.
type Outcome string

// The outcomes of a decision.
const (
	Committed Outcome = "committed"
	Released  Outcome = "released"
	Already   Outcome = "already"  // the record already says the same
	Repeated  Outcome = "repeated" // an earlier line says the same
	Refused   Outcome = "refused"  // the record is not as the operator saw it
	Invalid   Outcome = "invalid"
	Unknown   Outcome = "unknown" // the store failed; the key may be settled or in doubt
)

// Report is the outcome of a decision, with the reason if it was not a success.
type Report struct {
	Outcome Outcome
	Reason  string

	// Reopenable is the key's record, without its result, if the key is committed or sealed. Such a
	// key can run again only if it is reopened.
	Reopenable *api.Record
}

// withRecord returns the report with Reopenable set, if r is committed or sealed.
func (report Report) withRecord(r api.Record) Report {
	if r.State == api.StateCommitted || r.State == api.StateSealed {
		r.Result = nil
		report.Reopenable = &r
	}
	return report
}

// Check reports what [Settle] would do, and changes nothing.
func Check(ctx context.Context, store *api.Store, decisions []Decision) ([]Report, error) {
	lookups := make([]api.Op, len(decisions))
	for i, d := range decisions {
		lookups[i] = api.Lookup{Namespace: d.Namespace, Key: d.Key}
	}
	found, err := batch(ctx, store, lookups)
	if err != nil {
		return nil, err
	}
	reports, listRunning := make([]Report, len(decisions)), sync.OnceValues(job.ListRunning)
	for i, d := range decisions {
		r := found[i].Record
		mayRun := d.mayStillRun(r, listRunning)
		switch {
		case found[i].Err != nil:
			reports[i] = failure(found[i].Err)
		case mayRun != nil:
			reports[i] = Report{Outcome: Refused, Reason: mayRun.Error()}
		case r.State != api.StateInDoubt || r.Token != d.Token:
			reports[i] = d.compareWith(r)
		case !d.UpdatedAt.IsZero() && !d.UpdatedAt.Equal(r.UpdatedAt):
			reports[i] = Report{Outcome: Refused, Reason: "its holder has been at work since it was listed; look again"}
		default:
			reports[i] = d.success()
		}
	}
	return reports, nil
}

// mayStillRun returns an error if this machine knows that it is too early for d to free the key or its step.
func (d Decision) mayStillRun(r api.Record, listRunning func() (job.Running, error)) error {
	if d.Ran && !d.Failed || r.State != api.StateInDoubt && r.State != api.StatePending {
		return nil
	}
	return checkNoJob(r, listRunning)
}

// CheckNoJob returns an error if a job of r's grant may be alive on this machine. If `onceward run` is
// killed, its job goes on running, and releasing the key would let a retry repeat the job's effect.
func CheckNoJob(r api.Record) error { return checkNoJob(r, job.ListRunning) }

func checkNoJob(r api.Record, listRunning func() (job.Running, error)) error {
	jobs, err := listRunning()
	if err != nil {
		return fmt.Errorf("there is no telling whether its job is still running: %w", err)
	}
	if alive := jobs.Alive(once.Grant{Namespace: r.Namespace, Key: r.Key, Token: r.Token}); alive != "" {
		return errors.New("its job is still running on this machine, as " + alive + "; stop it or wait for it, and then look again at what it did")
	}
	return nil
}

// Settle carries out up to [api.MaxBatchOps] decisions in three round trips: it looks the keys up,
// takes them over, and then commits or releases them. After an error, any of the keys may have been
// settled or taken over.
func Settle(ctx context.Context, store *api.Store, decisions []Decision) ([]Report, error) {
	ctx = context.WithoutCancel(ctx) // Stopping after a takeover would leave its key pending.
	reports, err := Check(ctx, store, decisions)
	if err != nil {
		return nil, err
	}
	var takeovers, settlements []api.Op
	var attempted, held []int // for each of those operations, the index of its decision
	for i, d := range decisions {
		if reports[i] == d.success() {
			takeovers = append(takeovers, api.Claim{Namespace: d.Namespace, Key: d.Key, Takeover: d.Token, Reconcile: true, Lease: lease})
			attempted = append(attempted, i)
		}
	}
	taken, err := batch(ctx, store, takeovers)
	if err != nil {
		return nil, err
	}
	for j, i := range attempted {
		switch {
		case taken[j].Err != nil:
			reports[i] = failure(taken[j].Err)
		case taken[j].Outcome != api.Claimed:
			reports[i] = decisions[i].compareWith(taken[j].Record)
		default:
			settlements, held = append(settlements, decisions[i].settlement(taken[j].Record)), append(held, i)
		}
	}
	settled, err := batch(ctx, store, settlements)
	if err != nil {
		return nil, fault.With(err, api.AppliedUnknown)
	}
	for j, i := range held {
		switch {
		case settled[j].Err != nil:
			reports[i] = Report{Outcome: Unknown, Reason: settled[j].Err.Detail}
		case settled[j].Outcome != api.OK:
			reports[i] = decisions[i].compareWith(settled[j].Record)
		default:
			reports[i] = decisions[i].success().withRecord(settled[j].Record)
		}
	}
	return reports, nil
}

// batch is store.Batch, except that an operation whose answer did not fit in the reply is sent
// again by itself.
func batch(ctx context.Context, store *api.Store, ops []api.Op) ([]api.Result, error) {
	results, err := store.Batch(ctx, ops...)
	for i, result := range results {
		if result.Err != nil && result.Err.Code == api.TooLarge && result.Err.Applied == api.AppliedNo {
			answer, err := store.Do(ctx, ops[i])
			results[i].Answer = answer
			results[i].Err, _ = errors.AsType[*api.Error](err)
		}
	}
	return results, err
}

// settlement returns the commit or release that carries d out, given the record after the takeover.
func (d Decision) settlement(held api.Record) api.Op {
	line := "resolved as did not run"
	if d.Failed {
		line = "resolved as failed"
	} else if d.Ran {
		line = "resolved as ran"
	}
	if d.Note != "" && (!d.Listed || !strings.HasPrefix(held.Note, d.Note)) {
		line += ": " + d.Note
	}
	note := notes.WithLine(held.Note, line)
	if d.Ran {
		return api.Commit{Namespace: d.Namespace, Key: d.Key, Token: held.Token, Result: d.Result, FreeStep: d.Failed, Note: note}
	}
	return api.Release{Namespace: d.Namespace, Key: d.Key, Token: held.Token, Note: note}
}

func (d Decision) success() Report {
	if d.Ran {
		return Report{Outcome: Committed}
	}
	return Report{Outcome: Released}
}

// compareWith returns the report for a record that is not in doubt under d's token.
func (d Decision) compareWith(r api.Record) Report {
	switch {
	case d.Ran && r.State == api.StateCommitted && bytes.Equal(r.Result, d.Result), !d.Ran && r.State == api.StateReleased:
		return Report{Outcome: Already}.withRecord(r)
	case r.State == api.StateAbsent:
		return Report{Outcome: Refused, Reason: "there is no such key; check the namespace"}
	case r.State == api.StatePending:
		return Report{Outcome: Refused, Reason: "it is running now"}
	case r.State == api.StateInDoubt:
		return Report{Outcome: Refused, Reason: "it is in doubt under another token, so it may have run since you looked; look again"}
	case d.Ran && r.State == api.StateCommitted:
		return Report{Outcome: Refused, Reason: "it has been committed, with another result"}.withRecord(r)
	}
	return Report{Outcome: Refused, Reason: "it has been " + string(r.State)}.withRecord(r)
}

func failure(err *api.Error) Report {
	if err.Code == api.Invalid || err.Code == api.TooLarge {
		return Report{Outcome: Invalid, Reason: err.Detail}
	}
	return Report{Outcome: Unknown, Reason: err.Detail}
}
