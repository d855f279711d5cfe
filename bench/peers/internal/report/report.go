// Package report holds the figures of a comparison, and presents them as tables, a plot and JSON.
//
// Medians, ratios, tables and the plot are all computed from the samples, so a saved report can be
// presented again without measuring anything.
package report

import (
	"fmt"
	"os"
	"slices"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/onceward/onceward/bench/peers/internal/system"
	"github.com/onceward/onceward/internal/harness/outfile"
)

// Operation is what a caller does, over and over.
type Operation string

// The operations.
const (
	Claim  Operation = "claim"  // a claim of a fresh key
	Cycle  Operation = "cycle"  // a claim, then its commit
	Lookup Operation = "lookup" // a lookup of a preloaded key
)

const (
	// ManyCallers is the concurrency at which throughput is compared.
	ManyCallers = 256

	// ApartCallers is the concurrency when each caller has a client of its own.
	ApartCallers = 64

	// PacedRate is how many claims a second are due when callers do not wait for each other.
	PacedRate = 200
)

// Work is an operation and the number of callers that do it at once.
type Work struct {
	Operation Operation `json:"operation"`
	Callers   int       `json:"callers"`
	Apart     bool      `json:"apart,omitempty"` // Each caller has a client of its own.
	Rate      float64   `json:"rate,omitempty"`  // If it is zero, callers go as fast as they can.
}

// The work that is compared.
var (
	LoneClaims  = Work{Operation: Claim, Callers: 1}
	PacedClaims = Work{Operation: Claim, Callers: ManyCallers, Rate: PacedRate}
	LoneCycles  = Work{Operation: Cycle, Callers: 1}
	LoneLookups = Work{Operation: Lookup, Callers: 1}
	ManyLookups = Work{Operation: Lookup, Callers: ManyCallers}
	ManyCycles  = Work{Operation: Cycle, Callers: ManyCallers}
	ApartCycles = Work{Operation: Cycle, Callers: ApartCallers, Apart: true}
)

// String returns the name by which the flag --work knows w.
func (w Work) String() string {
	switch {
	case w.Rate > 0:
		return fmt.Sprintf("%ss-paced", w.Operation)
	case w.Apart:
		return fmt.Sprintf("%ss-apart", w.Operation)
	}
	return fmt.Sprintf("%ss-%d", w.Operation, w.Callers)
}

// Sample is one measurement, of one system in one round.
type Sample struct {
	System system.Name `json:"system"`
	Round  int         `json:"round"`
	Work

	Count     uint64  `json:"count"`
	PerSecond float64 `json:"per_second"`
	P50       float64 `json:"p50_ms"`
	P90       float64 `json:"p90_ms"`
	P99       float64 `json:"p99_ms"`
	P999      float64 `json:"p999_ms"`
	Max       float64 `json:"max_ms"`
}

// System is a system that was measured.
type System struct {
	system.Description
	Version string `json:"version"`
}

// Skipped is a system that was asked for, and could not be run.
type Skipped struct {
	System system.Name `json:"system"`
	Reason string      `json:"reason"`
}

// Settings holds the flags of the run that affect its figures.
type Settings struct {
	Rounds   int     `json:"rounds"`
	Warmup   float64 `json:"warmup_seconds"`
	Duration float64 `json:"duration_seconds"`
	Keys     uint64  `json:"preloaded_keys"`
	Delay    float64 `json:"round_trip_between_nodes_ms"`
}

// Report holds everything about one run of the program.
type Report struct {
	Began    time.Time `json:"began"`
	Machine  Machine   `json:"machine"`
	Settings Settings  `json:"settings"`
	Systems  []System  `json:"systems"`
	Skipped  []Skipped `json:"skipped,omitempty"`
	Samples  []Sample  `json:"samples"`
}

// SaveJSON writes the report to a file, with its ratios.
func (r *Report) SaveJSON(path string) error {
	return outfile.SaveJSON(path, struct {
		Ratios  map[string]float64 `json:"ratios"`
		BoltLog map[string]float64 `json:"ratios_bolt_log"`
		*Report
	}{r.ratios(defaultLog), r.ratios(boltLog), r})
}

// Load reads a file that [Report.SaveJSON] wrote.
func Load(path string) (*Report, error) {
	saved, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var r Report
	if err := json.Unmarshal(saved, &r); err != nil {
		return nil, fmt.Errorf("%s is not a saved report: %w", path, err)
	}
	if !slices.ContainsFunc(figures, r.has) {
		return nil, fmt.Errorf("%s is not a saved report: it has no measurements", path)
	}
	return &r, nil
}
