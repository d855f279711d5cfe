package report

import (
	"errors"
	"fmt"
	"image/color"
	"slices"

	"github.com/onceward/onceward/internal/harness/chart"
)

// charted lists the figures that are drawn. They fill two columns, with writes on the left and
// reads on the right.
var charted = []figure{cyclesMany, lookupsMany, claimP50, lookupP50, claimP99, lookupP99}

// Plotted reports whether the plot shows anything of this work.
func Plotted(w Work) bool {
	return slices.ContainsFunc(charted, func(f figure) bool { return f.work == w })
}

// SavePlot draws a bar chart for each of the main figures that was measured.
func (r *Report) SavePlot(path string) error {
	var charts []chart.Bars
	for _, f := range charted {
		if r.has(f) {
			charts = append(charts, r.bars(f))
		}
	}
	if len(charts) == 0 {
		return errors.New("plot: none of the work that was measured has a chart")
	}
	caption := fmt.Sprintf(
		"Bars are medians of %d rounds of %g s, and lines run from the least to the most. Every write is synced before it is answered.\n"+
			"Servers and callers share %s.", r.Settings.Rounds, r.Settings.Duration, r.Machine)
	return chart.Grid(caption, charts...).Save(path)
}

// bars returns a bar for each system, under headings that say whether the systems replicate.
func (r *Report) bars(f figure) chart.Bars {
	b := chart.Bars{Title: f.title + " (more is better)"}
	if f.latency {
		b.Title = f.title + " (less is better)"
	}
	for i, s := range r.Systems {
		switch {
		case i > 0 && s.Nodes == r.Systems[i-1].Nodes:
		case s.Nodes > 1:
			b.Rows = append(b.Rows, chart.Bar{Name: fmt.Sprintf("REPLICATED, %d NODES", s.Nodes), Heading: true})
		default:
			b.Rows = append(b.Rows, chart.Bar{Name: "NOT REPLICATED", Heading: true})
		}
		bar := chart.Bar{Name: s.Title, Color: shade(s)}
		if v, ok := r.spread(s.Name, f); ok {
			bar.Label, bar.Value, bar.Min, bar.Max = number(v.median), v.median, v.min, v.max
		}
		b.Rows = append(b.Rows, bar)
	}
	return b
}

// shade returns the colour of a system's bars: blue for onceward and grey for the others, and paler
// if the system does not replicate.
func shade(s System) color.Color {
	switch replicated := s.Nodes > 1; {
	case s.Ours && replicated:
		return color.NRGBA{0x2b, 0x83, 0xc6, 0xff}
	case s.Ours:
		return color.NRGBA{0xa6, 0xcf, 0xee, 0xff}
	case replicated:
		return color.NRGBA{0x94, 0x94, 0x94, 0xff}
	default:
		return color.NRGBA{0xd4, 0xd4, 0xd4, 0xff}
	}
}
