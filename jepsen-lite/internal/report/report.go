// Package report presents a history and the checker's judgement on it, as a summary for the terminal,
// as report.json and as report.html. It computes latencies and recovery times, but has no say in
// whether a run passes. A history may come from a file, so its text is escaped before it is shown.
package report

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/onceward/onceward/internal/harness/outfile"
	"github.com/onceward/onceward/jepsen-lite/internal/check"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// The files of a report.
const (
	JSONFile = "report.json"
	HTMLFile = "report.html"
)

// Report is the content of report.json. Times are in seconds since the run began, and latencies are
// in milliseconds.
type Report struct {
	Simulated  bool                `json:"simulated"`
	Seed       uint64              `json:"seed"`
	Nodes      int                 `json:"nodes"`
	Duration   float64             `json:"duration"`
	FaultKinds []history.FaultKind `json:"fault_kinds"`
	Began      time.Time           `json:"began"`

	check.Judgement

	Faults []Fault `json:"faults"`

	// LeaderLoss summarises the time until writes resumed, over the faults that took the leader
	// away and did not overlap another fault.
	LeaderLoss Spread `json:"leader_loss"`

	Claims   Latency    `json:"claims"`
	Lookups  Latency    `json:"lookups"`
	Timeline []Interval `json:"timeline"`
}

// New makes the report of a history.
func New(h *history.History, judgement check.Judgement) *Report {
	r := &Report{
		Simulated: h.Setup.Simulated, Seed: h.Setup.Seed, Nodes: h.Setup.Nodes, Duration: h.Setup.Duration.Seconds(), Began: h.Began,
		FaultKinds: append([]history.FaultKind{}, h.Setup.Faults...), Judgement: judgement, Faults: recoveries(h),
	}
	r.LeaderLoss = SpreadOf(r.LeaderLosses())
	r.Claims, r.Lookups, r.Timeline = timeline(h)
	return r
}

// Save writes the report's files in dir.
func (r *Report) Save(dir string) error {
	page, err := r.html()
	if err != nil {
		return err
	}
	return errors.Join(outfile.SaveJSON(filepath.Join(dir, JSONFile), r), os.WriteFile(filepath.Join(dir, HTMLFile), page, 0o666))
}
