package chart

import (
	"cmp"
	"fmt"
	"image/color"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

// legendWidth is the room to the right of the panels, in points.
const legendWidth = 130

// palette is that of Okabe and Ito, whose colours the colour-blind can tell apart. Grey replaces
// its yellow, which is too pale for a line.
var palette = []color.NRGBA{
	{0x00, 0x72, 0xb2, 0xff}, {0xd5, 0x5e, 0x00, 0xff}, {0x00, 0x9e, 0x73, 0xff}, {0xcc, 0x79, 0xa7, 0xff},
	{0xe6, 0x9f, 0x00, 0xff}, {0x56, 0xb4, 0xe9, 0xff}, {0x00, 0x00, 0x00, 0xff}, {0x99, 0x99, 0x99, 0xff},
}

// Panel is one pair of axes, and what is drawn between them.
type Panel struct {
	Title, X, Y string
	LogY        bool               // a line then has a gap wherever its value is not above zero
	XMax        float64            // the x axis reaches at least this far
	XTicks      map[float64]string // labels by position, in place of the usual round numbers
	Lines       []Line
	Bands       []Band

	// Rows, if set, turns the panel into a timeline of its Bands, with these rows from the top down.
	Rows []string
}

// Line is a named series of points.
type Line struct {
	Name   string
	Dots   bool // draw the points, and do not join them
	points plotter.XYs
}

// Add appends a point.
func (l *Line) Add(x, y float64) { l.points = append(l.points, plotter.XY{X: x, Y: y}) }

// Band is a stretch of the x axis. In a panel with Rows it is a solid bar in its row. In any other
// panel it is a tint behind the lines.
type Band struct {
	From, To float64
	Row      string
	Color    color.NRGBA
}

// Stack lays out the panels one above another, at the usual size.
func Stack(panels ...Panel) Picture { return StackSized(720, 230, panels...) }

// StackSized is like [Stack], with the picture's width and each panel's height given in points.
func StackSized(width, panelHeight vg.Length, panels ...Panel) Picture {
	return Picture{width, panelHeight * vg.Length(len(panels)), vgimg.DefaultDPI, func(canvas draw.Canvas) error {
		var rows [][]*plot.Plot
		for _, panel := range panels {
			p, err := panel.plot()
			if err != nil {
				return fmt.Errorf("plot %s: %w", panel.Y, err)
			}
			rows = append(rows, []*plot.Plot{p})
		}
		tiles := draw.Tiles{Rows: len(rows), Cols: 1, PadY: 14, PadTop: 8, PadBottom: 6, PadLeft: 6, PadRight: legendWidth}
		for i, cells := range plot.Align(rows, tiles, canvas) {
			rows[i][0].Draw(cells[0])
		}
		return nil
	}}
}

func (panel Panel) plot() (*plot.Plot, error) {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = panel.Title, panel.X, panel.Y
	for _, style := range []*text.Style{&p.Title.TextStyle, &p.X.Label.TextStyle, &p.Y.Label.TextStyle, &p.X.Tick.Label, &p.Y.Tick.Label, &p.Legend.TextStyle} {
		style.Font = sans(10)
	}
	p.Title.Padding, p.Legend.Top, p.Legend.XOffs, p.Legend.ThumbnailWidth = 6, true, legendWidth-6, 14
	p.Legend.Padding, p.Y.Label.Padding = 3, 4
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 0xe4}, color.Gray{Y: 0xe4}
	p.Add(grid, bands(panel))
	for i, line := range panel.Lines {
		if err := line.addTo(p, palette[i%len(palette)], panel.LogY); err != nil {
			return nil, err
		}
	}
	panel.scale(p)
	return p, nil
}

func (l Line) addTo(p *plot.Plot, ink color.Color, logY bool) error {
	var sample plot.Thumbnailer // what the legend shows
	for _, stretch := range l.stretches(logY) {
		line, dots, err := plotter.NewLinePoints(stretch)
		if err != nil {
			return err
		}
		line.Color, line.Width, dots.Color, dots.Shape = ink, 1.3, ink, draw.CircleGlyph{}
		if l.Dots || len(stretch) == 1 {
			p.Add(dots)
			sample = cmp.Or[plot.Thumbnailer](sample, dots)
		} else {
			p.Add(line)
			sample = line
		}
	}
	if sample != nil {
		p.Legend.Add(l.Name, sample)
	}
	return nil
}

// stretches splits the line at the points that a logarithmic axis cannot show, and drops those.
func (l Line) stretches(logY bool) (all []plotter.XYs) {
	start := 0
	for i := range len(l.points) + 1 {
		if i == len(l.points) || logY && l.points[i].Y <= 0 {
			if start < i {
				all = append(all, l.points[start:i])
			}
			start = i + 1
		}
	}
	return all
}

// bands is a [plot.Plotter] that draws a panel's Bands.
type bands Panel

func (b bands) Plot(c draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&c)
	for _, band := range b.Bands {
		bottom, top := c.Min.Y, c.Max.Y
		if b.Rows == nil {
			band.Color.A = 0x28
		} else {
			row := -float64(slices.Index(b.Rows, band.Row))
			bottom, top = y(row-0.4), y(row+0.4)
		}
		c.FillPolygon(band.Color, c.ClipPolygonX(rectangle(x(band.From), x(band.To), bottom, top)))
	}
}
