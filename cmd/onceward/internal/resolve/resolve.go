// Package resolve settles keys in doubt on an operator's word.
//
// Each decision is bound to the token that the operator looked at, and begins
// with a takeover. So it changes nothing if the key has since been granted again,
// or if its holder has come back and is running. Nor is a key released while a
// process that `onceward run` started for it is alive on this machine.
package resolve

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/cmd/onceward/internal/job"
	"github.com/onceward/onceward/internal/guard/notes"
	"github.com/onceward/onceward/internal/proto/fault"
)

// lease is how long a key stays pending if its resolver dies half way.
const lease = time.Minute

// Decision is what an operator has found out about one key.
type Decision struct {
	Namespace, Key string
	Token          api.Token
	UpdatedAt      time.Time // of the record that was looked at, if that is known
	Ran            bool
	Result         []byte // as it is to be stored, if it ran
	Note           string
}

// Outcome is what came of a decision.
type Outcome string

// The outcomes of a decision.
const (
	Committed Outcome = "committed"
	Released  Outcome = "released"
	Already   Outcome = "already"  // the record already says the same
	Repeated  Outcome = "repeated" // an earlier line says the same
	Refused   Outcome = "refused"  // the record is not as the operator saw it
	Invalid   Outcome = "invalid"
	Unknown   Outcome = "unknown" // the store failed; it may be settled, or in doubt under a new token
)

// Report is an outcome, and the reason for one that is not a success.
type Report struct {
	Outcome Outcome
	Reason  string

	// Reopenable is the key's record, without its result, if that is committed or sealed.
	// Only a reopen lets such a key run.
	Reopenable *api.Record
}

// about returns the report with what it has to say of r.
func (report Report) about(r api.Record) Report {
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
	reports, jobs := make([]Report, len(decisions)), sync.OnceValues(job.ListRunning)
	for i, d := range decisions {
		r := found[i].Record
		switch mayRun := d.mayStillRun(r, jobs); {
		case found[i].Err != nil:
			reports[i] = failure(found[i].Err)
		case mayRun != "":
			reports[i] = Report{Outcome: Refused, Reason: mayRun}
		case r.State != api.StateInDoubt || r.Token != d.Token:
			reports[i] = d.against(r)
		case !d.UpdatedAt.IsZero() && !d.UpdatedAt.Equal(r.UpdatedAt):
			reports[i] = Report{Outcome: Refused, Reason: "its holder has been at work since it was listed; look again"}
		default:
			reports[i] = d.success()
		}
	}
	return reports, nil
}

// mayStillRun returns the reason that it is too early for d to say "did not run",
// or "" if this machine knows of none. A job outlives an `onceward run` that is
// killed, and its effect would then come on top of the retry's.
func (d Decision) mayStillRun(r api.Record, listRunning func() (job.Running, error)) string {
	if d.Ran || r.State != api.StateInDoubt && r.State != api.StatePending {
		return ""
	}
	jobs, err := listRunning()
	if err != nil {
		return "there is no telling whether its job is still running: " + err.Error()
	}
	if alive := jobs.Alive(once.Grant{Namespace: r.Namespace, Key: r.Key, Token: r.Token}); alive != "" {
		return "its job is still running on this machine, as " + alive + "; stop it or wait for it, and then look again at what it did"
	}
	return ""
}

// Settle carries out up to [api.MaxBatchOps] decisions, in three round trips.
// After an error, any of them may be settled or taken over.
func Settle(ctx context.Context, store *api.Store, decisions []Decision) ([]Report, error) {
	ctx = context.WithoutCancel(ctx) // a takeover must be followed through
	reports, err := Check(ctx, store, decisions)
	if err != nil {
		return nil, err
	}
	var takeovers, settlements []api.Op
	var sound, held []int // the decisions that those are for
	for i, d := range decisions {
		if reports[i] == d.success() {
			takeovers = append(takeovers, api.Claim{Namespace: d.Namespace, Key: d.Key, Takeover: d.Token, Reconcile: true, Lease: lease})
			sound = append(sound, i)
		}
	}
	taken, err := batch(ctx, store, takeovers)
	if err != nil {
		return nil, err
	}
	for j, i := range sound {
		switch {
		case taken[j].Err != nil:
			reports[i] = failure(taken[j].Err)
		case taken[j].Outcome != api.Claimed:
			reports[i] = decisions[i].against(taken[j].Record)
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
			reports[i] = decisions[i].against(settled[j].Record)
		default:
			reports[i] = decisions[i].success().about(settled[j].Record)
		}
	}
	return reports, nil
}

// batch sends again, alone, an operation whose answer did not fit with the rest.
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

func (d Decision) settlement(held api.Record) api.Op {
	line := "resolved as did not run"
	if d.Ran {
		line = "resolved as ran"
	}
	if d.Note != "" && !strings.HasPrefix(held.Note, d.Note) { // a line of a listing has the record's own
		line += ": " + d.Note
	}
	note := notes.WithLine(held.Note, line)
	if d.Ran {
		return api.Commit{Namespace: d.Namespace, Key: d.Key, Token: held.Token, Result: d.Result, Note: note}
	}
	return api.Release{Namespace: d.Namespace, Key: d.Key, Token: held.Token, Note: note}
}

func (d Decision) success() Report {
	if d.Ran {
		return Report{Outcome: Committed}
	}
	return Report{Outcome: Released}
}

// against compares d with a record that is not in doubt under d's token.
func (d Decision) against(r api.Record) Report {
	switch {
	case d.Ran && r.State == api.StateCommitted && bytes.Equal(r.Result, d.Result), !d.Ran && r.State == api.StateReleased:
		return Report{Outcome: Already}.about(r)
	case r.State == api.StateAbsent:
		return Report{Outcome: Refused, Reason: "there is no such key; check the namespace"}
	case r.State == api.StatePending:
		return Report{Outcome: Refused, Reason: "it is running now"}
	case r.State == api.StateInDoubt:
		return Report{Outcome: Refused, Reason: "it is in doubt under another token, so it may have run since you looked; look again"}
	case d.Ran && r.State == api.StateCommitted:
		return Report{Outcome: Refused, Reason: "it has been committed, with another result"}.about(r)
	}
	return Report{Outcome: Refused, Reason: "it has been " + string(r.State)}.about(r)
}

func failure(err *api.Error) Report {
	if err.Code == api.Invalid || err.Code == api.TooLarge {
		return Report{Outcome: Invalid, Reason: err.Detail}
	}
	return Report{Outcome: Unknown, Reason: err.Detail}
}
