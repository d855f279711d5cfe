package chart

import (
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
	"gonum.org/v1/plot"
)

// scale sets the axes of a plot that has its lines, which may be none.
func (panel Panel) scale(p *plot.Plot) {
	p.X.Padding, p.Y.Padding = 0, 0
	p.X.Tick.Marker, p.Y.Tick.Marker = plot.TickerFunc(roundTicks), plot.TickerFunc(roundTicks)
	if p.Y.Max <= 0 {
		p.Y.Min, p.Y.Max = 1, 1
	}
	if panel.LogY {
		p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.TickerFunc(logTicks)
		p.Y.Min, p.Y.Max = p.Y.Min/1.6, p.Y.Max*1.6 // room for a tick, however flat the lines
	} else {
		p.Y.Min, p.Y.Max = 0, p.Y.Max*1.05
	}

	p.X.Min = 0
	if panel.XTicks != nil {
		var ticks plot.ConstantTicks
		for _, x := range slices.Sorted(maps.Keys(panel.XTicks)) {
			ticks = append(ticks, plot.Tick{Value: x, Label: panel.XTicks[x]})
		}
		p.X.Min, p.X.Tick.Marker = ticks[0].Value, ticks
	}
	if p.X.Max <= p.X.Min {
		p.X.Max = p.X.Min + 1
	}
}

// roundTicks returns up to nine ticks from zero, a round step apart.
func roundTicks(_, high float64) (ticks []plot.Tick) {
	step := roundNumbers(high/8, high)[0]
	for i := 0.0; i*step <= high; i++ {
		ticks = append(ticks, tick(i*step))
	}
	return ticks
}

func logTicks(low, high float64) (ticks []plot.Tick) {
	for i, value := range roundNumbers(low, high) {
		ticks = append(ticks, tick(value))
		if crowded := high/low > 1e4; crowded && strconv.FormatFloat(value, 'e', 0, 64)[0] != '1' {
			ticks[i].Label = ""
		}
	}
	return ticks
}

// roundNumbers returns those of 1, 2, 5, 10, 20 and so on, both ways, that are in the range.
func roundNumbers(low, high float64) (values []float64) {
	for exponent := int(math.Floor(math.Log10(low))); math.Pow10(exponent) <= high; exponent++ {
		for _, digit := range []float64{1, 2, 5} {
			if value := digit * math.Pow10(exponent); low <= value && value <= high {
				values = append(values, value)
			}
		}
	}
	return values
}

func tick(value float64) plot.Tick {
	return plot.Tick{Value: value, Label: humanize.Commaf(math.Round(value*1e6) / 1e6)}
}
