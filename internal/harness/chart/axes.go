package chart

import (
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
	"gonum.org/v1/plot"
)

// scale sets the range and the ticks of both axes. It is called once the lines, if there are any,
// have been added, because adding them sets the range of the data.
func (panel Panel) scale(p *plot.Plot) {
	p.X.Padding, p.Y.Padding = 0, 0
	p.X.Tick.Marker, p.Y.Tick.Marker = plot.TickerFunc(roundTicks), plot.TickerFunc(roundTicks)
	if p.Y.Max <= 0 {
		p.Y.Min, p.Y.Max = 1, 1
	}
	switch {
	case panel.Rows != nil:
		var ticks plot.ConstantTicks
		for i, name := range panel.Rows {
			ticks = append(ticks, plot.Tick{Value: -float64(i), Label: name})
		}
		p.Y.Min, p.Y.Max, p.Y.Tick.Marker = 0.4-float64(len(ticks)), 0.6, ticks
	case panel.LogY:
		p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.TickerFunc(logTicks)
		p.Y.Min, p.Y.Max = p.Y.Min/1.6, p.Y.Max*1.6 // leaves room for a tick, however flat the lines
	default:
		p.Y.Min, p.Y.Max = 0, p.Y.Max*1.05
	}

	p.X.Min, p.X.Max = 0, max(p.X.Max, panel.XMax)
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

// roundTicks returns up to nine ticks that start at zero and are a round number apart.
func roundTicks(_, high float64) (ticks []plot.Tick) {
	step := roundNumbers(high/8, high)[0]
	for i := 0.0; i*step <= high; i++ {
		ticks = append(ticks, tick(i*step))
	}
	return ticks
}

// logTicks returns a tick at each round number. On a long axis only the powers of ten get a label.
func logTicks(low, high float64) (ticks []plot.Tick) {
	for i, value := range roundNumbers(low, high) {
		ticks = append(ticks, tick(value))
		if high/low > 1e3 && strconv.FormatFloat(value, 'e', 0, 64)[0] != '1' {
			ticks[i].Label = ""
		}
	}
	return ticks
}

// roundNumbers returns the numbers from low to high that are 1, 2 or 5 times a power of ten.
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
