package check

import (
	"slices"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// The least that a run must have, to mean anything.
const (
	minOperations = 1000
	minOfEach     = 10 // such as takeovers, expiries, and answers to each operation
)

// Figures count what a run put to the test.
type Figures struct {
	Operations int `json:"operations"` // that Porcupine placed
	Unanswered int `json:"unanswered"` // of those: writes whose effect is unknown
	Grants     int `json:"grants"`
	Effects    int `json:"effects"`
	ReadBack   int `json:"read_back"`

	Faults    int `json:"faults"`
	Elections int `json:"elections"` // after the first
	Installs  int `json:"snapshot_installs"`
	Crashes   int `json:"crashes_in_installs"`

	Takeovers   int `json:"takeovers"`
	Reconcilers int `json:"reconciling_takeovers"` // of those
	Reopens     int `json:"reopens"`               // that changed a record
	EndedLeases int `json:"ended_leases"`
	Expiries    int `json:"expiries"`

	// SkewedExpiries is those that fell due, and were seen, while a clock was wrong.
	SkewedExpiries int `json:"expiries_under_a_wrong_clock"`

	// How far the store's time was from the harness's.
	MostLead float64 `json:"most_seconds_ahead"`
	MostLag  float64 `json:"most_seconds_behind"`
}

// Add takes in another run's figures.
func (f *Figures) Add(o Figures) {
	*f = Figures{
		f.Operations + o.Operations, f.Unanswered + o.Unanswered, f.Grants + o.Grants, f.Effects + o.Effects, f.ReadBack + o.ReadBack,
		f.Faults + o.Faults, f.Elections + o.Elections, f.Installs + o.Installs, f.Crashes + o.Crashes,
		f.Takeovers + o.Takeovers, f.Reconcilers + o.Reconcilers, f.Reopens + o.Reopens,
		f.EndedLeases + o.EndedLeases, f.Expiries + o.Expiries, f.SkewedExpiries + o.SkewedExpiries,
		max(f.MostLead, o.MostLead), max(f.MostLag, o.MostLag),
	}
}

// count finds what happened to the records, as far as answers show it. The reading
// back does not count: it would find nearly every record expired.
func (j *judge) count() {
	f := &j.Figures
	f.Faults, f.Elections, f.Installs, f.Crashes = len(j.History.Faults), max(len(j.Terms)-1, 0), j.History.Installs, j.History.Crashes

	takeovers, endedLeases, expiries := map[grantID]bool{}, map[grantID]bool{}, map[history.Name]history.Time{}
	reconcilers, reopens := map[grantID]bool{}, map[string]bool{} // each reopen has a note of its own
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
		if record.State == api.StateInDoubt && record.LeaseUntil > record.UpdatedAt { // and so not abandoned
			endedLeases[grantOf(record)] = true
		}
		due := expiries[record.Name()]
		expiries[record.Name()] = record.ExpiresAt
		if due == 0 || send.Answer.Now < due || send.Began >= j.Healed {
			continue
		}
		if record.State != api.StateAbsent && record.CreatedAt < due {
			continue // it was changed in time, by a write that is not yet seen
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

// coverage fails a run that has put too little to the test. An empty history
// passes every other check.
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
	// Each leader that was taken, with no other fault to confuse it, means one.
	lostLeaders, alone := 0, map[history.FaultKind]bool{}
	for _, fault := range j.History.Faults {
		alone[fault.Kind] = alone[fault.Kind] || fault.Alone
		if fault.TakesLeader && fault.Alone {
			lostLeaders++
		}
	}
	need("elections", f.Elections, lostLeaders)
	if alone[history.Snapshot] {
		need("snapshot installs", f.Installs, 1)
	}
	if alone[history.Clock] {
		need("expiries under a wrong clock", f.SkewedExpiries, 1)
	}
	r.summarize("faults %d, elections %d, snapshot installs %d, crashes in those %d, takeovers %d, reopens %d, ended leases %d, expiries %d",
		f.Faults, f.Elections, f.Installs, f.Crashes, f.Takeovers, f.Reopens, f.EndedLeases, f.Expiries)
}
