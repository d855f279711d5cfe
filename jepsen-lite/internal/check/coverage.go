package check

import (
	"slices"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// A run with less than this has tested too little to pass.
const (
	minOperations = 1000
	minOfEach     = 10 // of each kind of event, such as takeovers and expiries
)

// Figures counts the operations, faults and other events of a run.
type Figures struct {
	Operations int `json:"operations"` // those in groups that were found linearizable
	Unanswered int `json:"unanswered"` // the operations that are writes with no answer
	Grants     int `json:"grants"`
	Effects    int `json:"effects"`
	ReadBack   int `json:"read_back"`
	Events     int `json:"events"` // those that a reader followed

	Faults    int `json:"faults"`
	Elections int `json:"elections"` // not counting the first
	Installs  int `json:"snapshot_installs"`
	Crashes   int `json:"crashes_in_installs"`

	Takeovers   int `json:"takeovers"`
	Reconcilers int `json:"reconciling_takeovers"` // the takeovers that set reconcile
	Reopens     int `json:"reopens"`               // only those that changed a record
	EndedLeases int `json:"ended_leases"`
	Expiries    int `json:"expiries"`

	// SkewedExpiries counts the expiries that fell due, and were seen, while a clock was wrong.
	SkewedExpiries int `json:"expiries_under_a_wrong_clock"`

	// These are the furthest that the store's time was ahead of the harness's, and behind it.
	MostLead float64 `json:"most_seconds_ahead"`
	MostLag  float64 `json:"most_seconds_behind"`

	Days float64 `json:"days"` // how long the run lasted by its own clock, idle time included
}

// Add merges another run's figures into f.
func (f *Figures) Add(o Figures) {
	*f = Figures{
		f.Operations + o.Operations, f.Unanswered + o.Unanswered, f.Grants + o.Grants, f.Effects + o.Effects, f.ReadBack + o.ReadBack, f.Events + o.Events,
		f.Faults + o.Faults, f.Elections + o.Elections, f.Installs + o.Installs, f.Crashes + o.Crashes,
		f.Takeovers + o.Takeovers, f.Reconcilers + o.Reconcilers, f.Reopens + o.Reopens,
		f.EndedLeases + o.EndedLeases, f.Expiries + o.Expiries, f.SkewedExpiries + o.SkewedExpiries,
		max(f.MostLead, o.MostLead), max(f.MostLag, o.MostLag), f.Days + o.Days,
	}
}

// count counts the faults, and the events that the answers show. It ignores expiries that were
// first seen in the final read-back, which finds nearly every record expired.
func (j *judge) count() {
	f := &j.Figures
	f.Faults, f.Elections, f.Installs, f.Crashes = len(j.History.Faults), max(len(j.Terms)-1, 0), j.History.Installs, j.History.Crashes

	f.Days = j.Healed.Hours() / 24
	takeovers, endedLeases, expiries := map[grantID]bool{}, map[grantID]bool{}, map[history.Name]history.Time{}
	reconcilers, reopens := map[grantID]bool{}, map[string]bool{} // A reopen is known by its unique note.
	for _, send := range j.answered {
		record := &send.Answer.Record
		if send.Op.Reconcile && send.Answer.Outcome == api.Claimed {
			reconcilers[grantOf(record)] = true
		}
		if send.Op.Kind == history.Reopen && record.Note == send.Op.Note {
			reopens[record.Note] = true
		}
		if send.Op.Kind == history.Claim && send.Op.Token != 0 && send.Answer.Outcome == api.Claimed {
			takeovers[grantOf(record)] = true
		}
		if record.State == api.StateInDoubt && record.LeaseUntil > record.UpdatedAt { // The lease ran out; it was not abandoned.
			endedLeases[grantOf(record)] = true
		}
		due := expiries[record.Name()]
		expiries[record.Name()] = record.ExpiresAt
		if due == 0 || send.Answer.Now < due || send.Began >= j.Healed {
			continue
		}
		if record.State != api.StateAbsent && record.CreatedAt < due {
			continue // A write that we have not seen extended the record before it expired.
		}
		f.Expiries++
		if slices.ContainsFunc(j.History.Faults, func(fault history.Fault) bool {
			return fault.Skew != 0 && j.StoreTime(fault.Began) <= due && send.Ended <= fault.Ended
		}) {
			f.SkewedExpiries++
		}
	}
	f.Takeovers, f.Reconcilers, f.Reopens, f.EndedLeases = len(takeovers), len(reconcilers), len(reopens), len(endedLeases)
}

// coverage fails a run that has tested too little. Without it, an empty history would pass.
func (j *judge) coverage(r *Result) {
	f := &j.Figures
	need := func(what string, got, least int) {
		if got < least {
			r.fail("too few %s: %d, where a run needs %d", what, got, least)
		}
	}
	need("answers", len(j.answered), minOperations)
	need("calls", len(j.Calls), minOperations)
	need("side effects", f.Effects, minOfEach)
	need("takeovers", f.Takeovers, minOfEach)
	need("reconciling takeovers", f.Reconcilers, minOfEach)
	need("reopens", f.Reopens, minOfEach)
	need("ended leases", f.EndedLeases, minOfEach)
	need("expiries", f.Expiries, minOfEach)
	need("results read back", f.ReadBack, minOfEach)
	need("events followed", f.Events, minOfEach)
	answers := map[history.Kind]int{}
	for _, send := range j.answered {
		answers[send.Op.Kind]++
	}
	for _, kind := range history.Kinds() {
		need("answers to "+string(kind), answers[kind], minOfEach)
	}
	if len(j.Setup.Faults) > 0 {
		need("faults", f.Faults, 1)
	}
	// Each fault that removed the leader, while no other fault was active, must cause an election.
	lostLeaders, alone := 0, map[history.FaultKind]bool{}
	for _, fault := range j.History.Faults {
		alone[fault.Kind] = alone[fault.Kind] || fault.Alone
		if fault.TakesLeader && fault.Alone {
			lostLeaders++
		}
	}
	need("elections", f.Elections, lostLeaders)
	if alone[history.Snapshot] {
		// An install that crashed counts too. If the sender was killed as well, the next leader may
		// still have the entries, and send no snapshot.
		need("snapshot installs", f.Installs+f.Crashes, 1)
	}
	if alone[history.Clock] {
		need("expiries under a wrong clock", f.SkewedExpiries, 1)
	}
	r.summarize("faults %d, elections %d, snapshot installs %d, crashes in those %d, takeovers %d, reopens %d, ended leases %d, expiries %d",
		f.Faults, f.Elections, f.Installs, f.Crashes, f.Takeovers, f.Reopens, f.EndedLeases, f.Expiries)
}
