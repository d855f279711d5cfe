// Package chart draws line plots, one above another, in one file. An axis that
// is not logarithmic starts at zero, so that noise does not look like a trend.
package chart

import (
	"bytes"
	"errors"
	"fmt"
	"image/color"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

const width, panelHeight, legendWidth = 720, 230, 130 // in points

// palette is Okabe and Ito's, which the colour-blind can tell apart, with grey for its yellow.
var palette = []color.NRGBA{
	{0x00, 0x72, 0xb2, 0xff}, {0xd5, 0x5e, 0x00, 0xff}, {0x00, 0x9e, 0x73, 0xff}, {0xcc, 0x79, 0xa7, 0xff},
	{0xe6, 0x9f, 0x00, 0xff}, {0x56, 0xb4, 0xe9, 0xff}, {0x00, 0x00, 0x00, 0xff}, {0x99, 0x99, 0x99, 0xff},
}

// Panel is one pair of axes.
type Panel struct {
	Title, X, Y string
	LogY        bool               // points that are not above zero are then left out
	XTicks      map[float64]string // in place of the usual ones
	Lines       []Line
}

// Line is a named series.
type Line struct {
	Name   string
	Dots   bool // draw the points, and do not join them
	points plotter.XYs
}

// Add appends a point.
func (l *Line) Add(x, y float64) { l.points = append(l.points, plotter.XY{X: x, Y: y}) }

// Check says whether Save could write to path. It leaves the file as it was.
func Check(path string) error {
	if _, err := formatOf(path); err != nil {
		return err
	}
	return Writable(path)
}

// Writable is [Check] for a file of any kind.
func Writable(path string) error {
	_, err := os.Lstat(path)
	absent := errors.Is(err, fs.ErrNotExist)
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if err := f.Close(); err != nil || !absent {
		return err
	}
	return os.Remove(path)
}

func formatOf(path string) (string, error) {
	extension := strings.ToLower(filepath.Ext(path))
	if !slices.Contains([]string{".png", ".svg", ".pdf"}, extension) {
		return "", fmt.Errorf("%q must end in .png, .svg or .pdf", path)
	}
	return extension[1:], nil
}

// Save draws the panels in the format that path's extension names.
func Save(path string, panels ...Panel) error {
	format, err := formatOf(path)
	if err != nil {
		return err
	}
	canvas, err := draw.NewFormattedCanvas(width, panelHeight*vg.Length(len(panels)), format)
	if err != nil {
		return err
	}
	var rows [][]*plot.Plot
	for _, panel := range panels {
		p, err := panel.plot()
		if err != nil {
			return fmt.Errorf("plot %s: %w", panel.Y, err)
		}
		rows = append(rows, []*plot.Plot{p})
	}
	whole := draw.New(canvas)
	whole.SetColor(color.White)
	whole.Fill(whole.Path())
	tiles := draw.Tiles{Rows: len(rows), Cols: 1, PadY: 14, PadTop: 8, PadBottom: 6, PadLeft: 6, PadRight: legendWidth}
	for i, cells := range plot.Align(rows, tiles, whole) {
		rows[i][0].Draw(cells[0])
	}
	var file bytes.Buffer
	if _, err := canvas.WriteTo(&file); err != nil {
		return err
	}
	return os.WriteFile(path, file.Bytes(), 0o666)
}

func (panel Panel) plot() (*plot.Plot, error) {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = panel.Title, panel.X, panel.Y
	for _, style := range []*text.Style{&p.Title.TextStyle, &p.X.Label.TextStyle, &p.Y.Label.TextStyle, &p.X.Tick.Label, &p.Y.Tick.Label, &p.Legend.TextStyle} {
		style.Font = font.Font{Typeface: "Liberation", Variant: "Sans", Size: 10}
	}
	p.Title.Padding, p.Legend.Top, p.Legend.XOffs, p.Legend.ThumbnailWidth = 6, true, legendWidth-6, 14
	p.Legend.Padding, p.Y.Label.Padding = 3, 4
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 0xe4}, color.Gray{Y: 0xe4}
	p.Add(grid)
	for i, line := range panel.Lines {
		if panel.LogY {
			line.points = slices.DeleteFunc(slices.Clone(line.points), func(p plotter.XY) bool { return p.Y <= 0 })
		}
		if err := line.addTo(p, palette[i%len(palette)]); err != nil {
			return nil, err
		}
	}
	panel.scale(p)
	return p, nil
}

func (l Line) addTo(p *plot.Plot, ink color.Color) error {
	line, dots, err := plotter.NewLinePoints(l.points)
	if err != nil || len(l.points) == 0 {
		return err
	}
	line.Color, line.Width, dots.Color, dots.Shape = ink, 1.3, ink, draw.CircleGlyph{}
	if l.Dots || len(l.points) == 1 {
		p.Add(dots)
		p.Legend.Add(l.Name, dots)
	} else {
		p.Add(line)
		p.Legend.Add(l.Name, line)
	}
	return nil
}
