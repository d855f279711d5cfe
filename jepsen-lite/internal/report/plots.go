package report

import (
	"bytes"
	"fmt"
	"image/color"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

const plotWidth, rowHeight = 860, 125 // in points

var (
	sans = font.Font{Typeface: "Liberation", Variant: "Sans", Size: 10}

	dark, light = color.NRGBA{0x14, 0x2f, 0x54, 0xff}, color.NRGBA{0xc8, 0x55, 0x10, 0xff}

	faultColors = map[history.FaultKind]color.NRGBA{
		history.Partition: {0x00, 0x72, 0xb2, 0xff}, history.Delay: {0x56, 0xb4, 0xe9, 0xff}, history.LostReply: {0x00, 0x9e, 0x73, 0xff},
		history.Kill: {0xd5, 0x2e, 0x2e, 0xff}, history.Pause: {0xe6, 0x9f, 0x00, 0xff}, history.Clock: {0x8e, 0x5b, 0xc9, 0xff},
		history.Snapshot: {0x8a, 0x9a, 0x1b, 0xff}, history.Wipe: {0x55, 0x55, 0x55, 0xff}, history.DiskStall: {0xcc, 0x79, 0xa7, 0xff},
		history.Member: {0x8c, 0x56, 0x2b, 0xff},
	}
)

// series is one line of a plot.
type series struct {
	name  string
	color color.Color
	value func(Interval) float64
}

// svg draws the faults, the latencies and the throughput, over one axis of time.
func (r *Report) svg() ([]byte, error) {
	rows := [][]*plot.Plot{{r.faultPlot()}}
	for _, row := range []struct {
		title       string
		logarithmic bool
		lines       [2]series
	}{
		{"claim, ms", true, [2]series{
			{"p50", dark, func(i Interval) float64 { return i.Claims.P50 }}, {"p99", light, func(i Interval) float64 { return i.Claims.P99 }},
		}},
		{"lookup, ms", true, [2]series{
			{"p50", dark, func(i Interval) float64 { return i.Lookups.P50 }}, {"p99", light, func(i Interval) float64 { return i.Lookups.P99 }},
		}},
		{"answers a second", false, [2]series{
			{"claims", dark, func(i Interval) float64 { return i.Claims.PerSecond }}, {"lookups", light, func(i Interval) float64 { return i.Lookups.PerSecond }},
		}},
	} {
		p, err := r.linePlot(row.title, row.logarithmic, row.lines[:])
		if err != nil {
			return nil, fmt.Errorf("plot %s: %w", row.title, err)
		}
		rows = append(rows, []*plot.Plot{p})
	}
	rows[len(rows)-1][0].X.Label.Text = "seconds"

	canvas := vgsvg.New(plotWidth, rowHeight*vg.Length(len(rows)))
	const legendWidth = 60
	for i, row := range plot.Align(rows, draw.Tiles{Rows: len(rows), Cols: 1, PadY: 6, PadTop: 4, PadRight: legendWidth}, draw.New(canvas)) {
		rows[i][0].Legend.XOffs = legendWidth
		rows[i][0].Draw(row[0])
	}
	var image bytes.Buffer
	_, err := canvas.WriteTo(&image)
	return image.Bytes(), err
}

func (r *Report) newPlot(title string) *plot.Plot {
	p := plot.New()
	for _, style := range []*text.Style{&p.X.Label.TextStyle, &p.Y.Label.TextStyle, &p.X.Tick.Label, &p.Y.Tick.Label, &p.Legend.TextStyle} {
		style.Font = sans
	}
	p.Y.Label.Text, p.Legend.Top, p.Legend.ThumbnailWidth = title, true, 12
	p.X.Min, p.X.Max, p.X.Padding, p.Y.Padding = 0, 1, 0, 0
	if n := len(r.Timeline); n > 0 {
		p.X.Max = r.Timeline[n-1].Middle + r.Timeline[0].Middle
	}
	p.X.Tick.Marker = plot.TickerFunc(roundSeconds)
	return p
}

func (r *Report) faultPlot() *plot.Plot {
	p, kinds := r.newPlot(""), history.FaultKinds()
	slices.Reverse(kinds)
	var ticks plot.ConstantTicks
	for i, kind := range kinds {
		ticks = append(ticks, plot.Tick{Value: float64(i), Label: string(kind)})
	}
	p.Y.Tick.Marker, p.Y.Min, p.Y.Max, p.Y.Tick.Label.Font.Size = ticks, -0.6, float64(len(kinds))-0.4, 9
	p.Add(bands{r.Faults, func(f Fault) (low, high float64, alpha uint8) {
		row := float64(slices.Index(kinds, f.Kind))
		return row - 0.4, row + 0.4, 0xff
	}})
	return p
}

// linePlot leaves a gap, on a logarithmic axis, where no call was answered.
func (r *Report) linePlot(title string, logarithmic bool, lines []series) (*plot.Plot, error) {
	p := r.newPlot(title)
	p.Y.Min, p.Y.Max = 0, 1
	if logarithmic {
		p.Y.Min, p.Y.Max, p.Y.Scale, p.Y.Tick.Marker = 1, 10, plot.LogScale{}, plot.TickerFunc(powersOfTen)
	}
	p.Add(bands{r.Faults, func(Fault) (low, high float64, alpha uint8) { return p.Y.Min, p.Y.Max, 0x28 }})
	for _, s := range lines {
		style := draw.LineStyle{Color: s.color, Width: 1}
		p.Legend.Add(s.name, &plotter.Line{LineStyle: style})
		var stretch plotter.XYs
		for i, interval := range r.Timeline {
			value := s.value(interval)
			gap := logarithmic && value <= 0
			if !gap {
				stretch = append(stretch, plotter.XY{X: interval.Middle, Y: value})
			}
			if len(stretch) > 0 && (gap || i == len(r.Timeline)-1) {
				line, err := plotter.NewLine(stretch)
				if err != nil {
					return nil, err
				}
				line.LineStyle, stretch = style, nil
				p.Add(line)
			}
		}
	}
	return p, nil
}

func roundSeconds(_, high float64) (ticks []plot.Tick) {
	step := 1
	for _, step = range []int{1, 2, 5, 10, 30, 60} {
		if high/float64(step) <= 15 {
			break
		}
	}
	for second := 0; float64(second) <= high; second += step {
		ticks = append(ticks, plot.Tick{Value: float64(second), Label: strconv.Itoa(second)})
	}
	return ticks
}

func powersOfTen(low, high float64) (ticks []plot.Tick) {
	for exponent := math.Ceil(math.Log10(low)); exponent <= math.Log10(high); exponent++ {
		value := math.Pow(10, exponent)
		ticks = append(ticks, plot.Tick{Value: value, Label: strconv.FormatFloat(value, 'f', -1, 32)})
	}
	return ticks
}

// bands shades the time of each fault.
type bands struct {
	faults []Fault
	place  func(Fault) (low, high float64, alpha uint8)
}

func (b bands) Plot(c draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&c)
	for _, f := range b.faults {
		shade := faultColors[f.Kind]
		low, high, alpha := b.place(f)
		shade.A = alpha
		c.FillPolygon(shade, c.ClipPolygonX([]vg.Point{
			{X: x(f.Began), Y: y(low)}, {X: x(f.Ended), Y: y(low)}, {X: x(f.Ended), Y: y(high)}, {X: x(f.Began), Y: y(high)},
		}))
	}
}
