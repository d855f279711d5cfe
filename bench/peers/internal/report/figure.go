package report

import (
	"math"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/onceward/onceward/bench/peers/internal/system"
)

// figure is a quantity that the report shows, and says how to read it from a sample of some work.
type figure struct {
	title   string
	work    Work
	read    func(Sample) float64
	latency bool // true if less is better
}

var (
	cyclesMany  = figure{"cycles/s, 256 callers", ManyCycles, perSecond, false}
	lookupsMany = figure{"lookups/s, 256 callers", ManyLookups, perSecond, false}
	cyclesApart = figure{"cycles/s, 64 clients", ApartCycles, perSecond, false}
	cyclesOne   = figure{"cycles/s, 1 caller", LoneCycles, perSecond, false}
	lookupsOne  = figure{"lookups/s, 1 caller", LoneLookups, perSecond, false}
	claimP50    = figure{"claim p50 ms, 1 caller", LoneClaims, p50, true}
	claimP99    = figure{"claim p99 ms, 1 caller", LoneClaims, p99, true}
	pacedP50    = figure{"claim p50 ms, 200 a second", PacedClaims, p50, true}
	lookupP50   = figure{"lookup p50 ms, 1 caller", LoneLookups, p50, true}
	lookupP99   = figure{"lookup p99 ms, 1 caller", LoneLookups, p99, true}

	figures = []figure{cyclesMany, lookupsMany, cyclesApart, cyclesOne, lookupsOne, claimP50, claimP99, pacedP50, lookupP50, lookupP99}
)

func perSecond(s Sample) float64 { return s.PerSecond }
func p50(s Sample) float64       { return s.P50 }
func p99(s Sample) float64       { return s.P99 }

// spread summarises the values of a figure over the rounds.
type spread struct{ min, median, max float64 }

// spread returns a system's values for a figure. It returns false if the system has no samples of
// the figure's work.
func (r *Report) spread(name system.Name, f figure) (_ spread, ok bool) {
	var values []float64
	for _, sample := range r.Samples {
		if sample.System == name && sample.Work == f.work {
			values = append(values, f.read(sample))
		}
	}
	n := len(values)
	if n == 0 {
		return spread{}, false
	}
	slices.Sort(values)
	return spread{values[0], (values[(n-1)/2] + values[n/2]) / 2, values[n-1]}, true
}

func (r *Report) has(f figure) bool {
	return slices.ContainsFunc(r.Systems, func(s System) bool {
		_, ok := r.spread(s.Name, f)
		return ok
	})
}

// number formats a value to three significant digits, which is already more than two runs agree on.
func number(value float64) string {
	if value <= 0 {
		return "0"
	}
	value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'e', 2, 64), 64)
	if value >= 1000 {
		return humanize.Commaf(value)
	}
	return strconv.FormatFloat(value, 'f', 2-int(math.Floor(math.Log10(value)+1e-9)), 64)
}
