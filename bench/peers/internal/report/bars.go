package report

import (
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// labelWidth is the room before the bars, in points, for a name and its median.
// At the end of a bar's line, the median would be read as the most.
const labelWidth = 156

var (
	ink   = color.NRGBA{0x1a, 0x1a, 0x1a, 0xff}
	faint = color.NRGBA{0x66, 0x66, 0x66, 0xff}
)

// bars draws a row at each whole y from zero down, on one scale that starts at zero.
type bars struct {
	rows   []row
	values map[int]spread // by row
}

func (b bars) Plot(c draw.Canvas, p *plot.Plot) {
	area := draw.Crop(c, labelWidth, 0, 0, 0)
	x, y := p.Transforms(&area)
	line, digits := draw.LineStyle{Color: ink, Width: 0.8}, style(10, ink)
	digits.XAlign = draw.XRight
	for i, row := range b.rows {
		middle := y(-float64(i))
		if row.system == nil {
			c.FillText(style(8, faint), vg.Point{X: c.Min.X, Y: middle - 1}, row.heading)
			continue
		}
		c.FillText(style(10, ink), vg.Point{X: c.Min.X + 6, Y: middle + 1}, row.system.Title)
		value, ok := b.values[i]
		if !ok {
			continue
		}
		const half, serif = 0.38 * rowHeight, 2.5
		c.FillPolygon(shade(row.system), []vg.Point{
			{X: x(0), Y: middle - half}, {X: x(value.median), Y: middle - half},
			{X: x(value.median), Y: middle + half}, {X: x(0), Y: middle + half},
		})
		c.StrokeLine2(line, x(value.min), middle, x(value.max), middle)
		for _, end := range []vg.Length{x(value.min), x(value.max)} {
			c.StrokeLine2(line, end, middle-serif, end, middle+serif)
		}
		c.FillText(digits, vg.Point{X: x(0) - 5, Y: middle + 1}, number(value.median))
	}
}

// shade is blue for ours and grey for theirs, and paler without replication.
func shade(s *System) color.Color {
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
