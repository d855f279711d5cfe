// Package chart draws the pictures of the benchmarks and of jepsen-lite: line plots, one above
// another, and bar charts, side by side. It is the only package that knows the plotting library.
//
// An axis that is not logarithmic always starts at zero, so that noise does not look like a trend.
package chart

import (
	"bytes"
	"fmt"
	"image/color"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"

	"github.com/onceward/onceward/internal/harness/outfile"
)

// Picture is a drawing that has been laid out, and can be encoded in any format.
type Picture struct {
	width, height vg.Length
	dpi           int // the resolution of a PNG
	draw          func(draw.Canvas) error
}

// Check returns an error if [Picture.Save] could not write to path. It leaves the file as it was.
func Check(path string) error {
	if _, err := formatOf(path); err != nil {
		return err
	}
	return outfile.Check(path)
}

func formatOf(path string) (string, error) {
	extension := strings.ToLower(filepath.Ext(path))
	if !slices.Contains([]string{".png", ".svg", ".pdf"}, extension) {
		return "", fmt.Errorf("%q must end in .png, .svg or .pdf", path)
	}
	return extension[1:], nil
}

// Save writes the picture in the format that path's extension names.
func (p Picture) Save(path string) error {
	format, err := formatOf(path)
	if err != nil {
		return err
	}
	file, err := p.Encode(format)
	if err != nil {
		return err
	}
	return os.WriteFile(path, file, 0o666)
}

// Encode returns the picture in the format "png", "svg" or "pdf".
func (p Picture) Encode(format string) ([]byte, error) {
	image, err := draw.NewFormattedCanvas(p.width, p.height, format)
	if err != nil {
		return nil, err
	}
	if format == "png" {
		image = vgimg.PngCanvas{Canvas: vgimg.NewWith(vgimg.UseWH(p.width, p.height), vgimg.UseDPI(p.dpi))}
	}
	canvas := draw.New(image)
	// Without a background an SVG is transparent, and cannot be read on a dark page.
	canvas.SetColor(color.White)
	canvas.Fill(canvas.Path())
	if err := p.draw(canvas); err != nil {
		return nil, err
	}
	var file bytes.Buffer
	_, err = image.WriteTo(&file)
	return file.Bytes(), err
}

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

func rectangle(left, right, bottom, top vg.Length) []vg.Point {
	return []vg.Point{{X: left, Y: bottom}, {X: right, Y: bottom}, {X: right, Y: top}, {X: left, Y: top}}
}
