package report

import (
	"errors"
	"fmt"
	"image/color"
	"io"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgsvg"
)

// Format is a kind of image, named by its file extension.
type Format string

// The formats.
const (
	SVG Format = ".svg"
	PNG Format = ".png"
)

// Lengths, in points.
const (
	plotWidth     = 820
	rowHeight     = 16
	titleHeight   = 44
	captionHeight = 40
	margin        = 12
)

// charted has writes on the left and reads on the right.
var charted = []figure{cyclesMany, lookupsMany, claimP50, lookupP50, claimP99, lookupP99}

// Plotted reports whether the plot shows anything of this work.
func Plotted(w Work) bool {
	return slices.ContainsFunc(charted, func(f figure) bool { return f.work == w })
}

// WritePlot draws a bar chart for each of the main figures that was measured.
func (r *Report) WritePlot(w io.Writer, format Format) error {
	charts := slices.DeleteFunc(slices.Clone(charted), func(f figure) bool { return !r.has(f) })
	if len(charts) == 0 {
		return errors.New("plot: none of the work that was measured has a chart")
	}
	tiles := draw.Tiles{
		Rows: (len(charts) + 1) / 2, Cols: 2, PadX: 2 * margin, PadY: margin,
		PadTop: margin, PadLeft: margin, PadRight: margin, PadBottom: captionHeight,
	}
	rows := r.rows()
	height := vg.Length(tiles.Rows*(titleHeight+rowHeight*len(rows)) + captionHeight)

	var image vg.CanvasWriterTo = vgsvg.New(plotWidth, height)
	if format == PNG {
		image = vgimg.PngCanvas{Canvas: vgimg.NewWith(vgimg.UseWH(plotWidth, height), vgimg.UseDPI(144))}
	}
	canvas := draw.New(image)
	// An SVG is otherwise transparent, and unreadable on a dark page.
	canvas.SetColor(color.White)
	canvas.Fill(canvas.Path())
	for i, f := range charts {
		r.chart(f, rows).Draw(tiles.At(canvas, i%2, i/2))
	}
	canvas.FillText(style(9, faint), vg.Point{X: margin, Y: captionHeight / 2}, fmt.Sprintf(
		"Bars are medians of %d rounds of %g s, and lines run from the least to the most. Every write is synced before it is answered.\n"+
			"Servers and callers share %s.", r.Settings.Rounds, r.Settings.Duration, r.Machine))
	_, err := image.WriteTo(w)
	return err
}

// row is a system, or else the heading of those below it.
type row struct {
	system  *System
	heading string
}

func (r *Report) rows() (rows []row) {
	for i, s := range r.Systems {
		switch {
		case i > 0 && s.Nodes == r.Systems[i-1].Nodes:
		case s.Nodes > 1:
			rows = append(rows, row{heading: fmt.Sprintf("REPLICATED, %d NODES", s.Nodes)})
		default:
			rows = append(rows, row{heading: "NOT REPLICATED"})
		}
		rows = append(rows, row{system: &r.Systems[i]})
	}
	return rows
}

func (r *Report) chart(f figure, rows []row) *plot.Plot {
	p := plot.New()
	p.Title.Text = f.title + " (more is better)"
	if f.latency {
		p.Title.Text = f.title + " (less is better)"
	}
	p.Title.TextStyle.Font, p.Title.Padding = style(12, ink).Font, 6
	p.HideAxes() // each bar has its number
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, 0, -float64(len(rows))+0.5, 0.5
	b := bars{rows: rows, values: map[int]spread{}}
	for i, row := range rows {
		if row.system == nil {
			continue
		}
		if value, ok := r.spread(row.system.Name, f); ok {
			b.values[i], p.X.Max = value, max(p.X.Max, value.max)
		}
	}
	p.Add(b)
	return p
}

func style(size vg.Length, shade color.Color) text.Style {
	return text.Style{
		Font:  font.Font{Typeface: "Liberation", Variant: "Sans", Size: size},
		Color: shade, YAlign: text.YCenter, Handler: plot.DefaultTextHandler,
	}
}
