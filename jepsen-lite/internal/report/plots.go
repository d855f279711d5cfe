package report

import (
	"image/color"

	"github.com/onceward/onceward/internal/harness/chart"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// The size of the picture's panels, in points.
const panelWidth, panelHeight = 930, 145

var faultColors = map[history.FaultKind]color.NRGBA{
	history.Partition: {0x00, 0x72, 0xb2, 0xff}, history.Delay: {0x56, 0xb4, 0xe9, 0xff}, history.LostReply: {0x00, 0x9e, 0x73, 0xff},
	history.Kill: {0xd5, 0x2e, 0x2e, 0xff}, history.Pause: {0xe6, 0x9f, 0x00, 0xff}, history.Clock: {0x8e, 0x5b, 0xc9, 0xff},
	history.Snapshot: {0x8a, 0x9a, 0x1b, 0xff}, history.Wipe: {0x55, 0x55, 0x55, 0xff}, history.DiskStall: {0xcc, 0x79, 0xa7, 0xff},
	history.Member: {0x8c, 0x56, 0x2b, 0xff}, history.PowerLoss: {0x7f, 0x00, 0x00, 0xff}, history.FullDisk: {0xb8, 0x86, 0x0b, 0xff},
	history.HeavyLoad: {0x17, 0xbe, 0xcf, 0xff}, history.Idle: {0x00, 0x00, 0x00, 0xff},
}

// svg draws the faults, the latencies and the throughput, over one axis of time.
func (r *Report) svg() ([]byte, error) {
	var faults chart.Panel
	for _, kind := range history.FaultKinds(r.Simulated) {
		faults.Rows = append(faults.Rows, string(kind))
	}
	for _, f := range r.Faults {
		faults.Bands = append(faults.Bands, chart.Band{From: f.from, To: max(f.to, f.from+shortestInterval.Seconds()), Row: string(f.Kind), Color: faultColors[f.Kind]})
	}
	if n := len(r.Timeline); n > 0 {
		faults.XMax = r.Timeline[n-1].Middle + r.Timeline[0].Middle // the end of the last interval
	}
	panel := func(y string, logY bool, first, second string) chart.Panel {
		return chart.Panel{Y: y, LogY: logY, XMax: faults.XMax, Bands: faults.Bands, Lines: []chart.Line{{Name: first}, {Name: second}}}
	}
	claims, lookups := panel("claim, ms", true, "p50", "p99"), panel("lookup, ms", true, "p50", "p99")
	rates := panel("answers a second", false, "claims", "lookups")
	rates.X = "seconds"
	for _, i := range r.Timeline {
		claims.Lines[0].Add(i.Middle, i.Claims.P50)
		claims.Lines[1].Add(i.Middle, i.Claims.P99)
		lookups.Lines[0].Add(i.Middle, i.Lookups.P50)
		lookups.Lines[1].Add(i.Middle, i.Lookups.P99)
		rates.Lines[0].Add(i.Middle, i.Claims.PerSecond)
		rates.Lines[1].Add(i.Middle, i.Lookups.PerSecond)
	}
	return chart.StackSized(panelWidth, panelHeight, faults, claims, lookups, rates).Encode("svg")
}
