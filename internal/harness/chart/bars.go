package chart

import (
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// The lengths in a picture of bar charts, in points.
const (
	barsWidth     = 820
	rowHeight     = 16
	titleHeight   = 44
	captionHeight = 40
	margin        = 12

	// labelWidth is the room to the left of the bars, for a name and a value. The value is not at
	// the right, because there it would be read as belonging to the end of the whisker.
	labelWidth = 156
)

var black, grey = color.Gray{Y: 0x1a}, color.Gray{Y: 0x66}

// Bars is a chart of horizontal bars, which share one scale.
type Bars struct {
	Title string
	Rows  []Bar
}

// Bar is one row of a bar chart.
type Bar struct {
	Name    string
	Heading bool   // the row is only a heading for the rows below it
	Label   string // Value as it is printed; a row without a Label has no bar
	Color   color.Color

	Value    float64
	Min, Max float64 // the ends of the whisker
}

// Grid lays out the charts in two columns, above a caption of up to two lines. There must be at
// least one chart, and all must have the same number of rows.
func Grid(caption string, charts ...Bars) Picture {
	tiles := draw.Tiles{
		Rows: (len(charts) + 1) / 2, Cols: 2, PadX: 2 * margin, PadY: margin,
		PadTop: margin, PadLeft: margin, PadRight: margin, PadBottom: captionHeight,
	}
	height := tiles.Rows*(titleHeight+rowHeight*len(charts[0].Rows)) + captionHeight
	return Picture{barsWidth, vg.Length(height), 144, func(canvas draw.Canvas) error {
		for i, b := range charts {
			b.plot().Draw(tiles.At(canvas, i%2, i/2))
		}
		canvas.FillText(style(9, grey), vg.Point{X: margin, Y: captionHeight / 2}, caption)
		return nil
	}}
}

func (b Bars) plot() *plot.Plot {
	p := plot.New()
	p.Title.Text, p.Title.TextStyle.Font, p.Title.Padding = b.Title, sans(12), 6
	p.HideAxes() // each bar is labelled with its value
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, 0, 0.5-float64(len(b.Rows)), 0.5
	for _, bar := range b.Rows {
		p.X.Max = max(p.X.Max, bar.Max)
	}
	p.Add(barRows(b.Rows))
	return p
}

// barRows is a [plot.Plotter] that draws row i at y = -i.
type barRows []Bar

func (rows barRows) Plot(c draw.Canvas, p *plot.Plot) {
	area := draw.Crop(c, labelWidth, 0, 0, 0)
	x, y := p.Transforms(&area)
	whisker, digits := draw.LineStyle{Color: black, Width: 0.8}, style(10, black)
	digits.XAlign = draw.XRight
	for i, bar := range rows {
		middle := y(-float64(i))
		if bar.Heading {
			c.FillText(style(8, grey), vg.Point{X: c.Min.X, Y: middle - 1}, bar.Name)
			continue
		}
		c.FillText(style(10, black), vg.Point{X: c.Min.X + 6, Y: middle + 1}, bar.Name)
		if bar.Label == "" {
			continue
		}
		const half, serif = 0.38 * rowHeight, 2.5
		c.FillPolygon(bar.Color, rectangle(x(0), x(bar.Value), middle-half, middle+half))
		c.StrokeLine2(whisker, x(bar.Min), middle, x(bar.Max), middle)
		for _, end := range []vg.Length{x(bar.Min), x(bar.Max)} {
			c.StrokeLine2(whisker, end, middle-serif, end, middle+serif)
		}
		c.FillText(digits, vg.Point{X: x(0) - 5, Y: middle + 1}, bar.Label)
	}
}

func style(size vg.Length, ink color.Color) text.Style {
	return text.Style{Font: sans(size), Color: ink, YAlign: text.YCenter, Handler: plot.DefaultTextHandler}
}
