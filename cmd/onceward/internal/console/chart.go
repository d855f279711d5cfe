package console

import (
	"fmt"
	"math"
	"strings"
)

// chart has lines in a box of 100 by 100, which the page stretches.
type chart struct {
	Title, Top string
	Lines      []line
}

type line struct {
	Name, Latest, Path string
	of                 func(sample) float64
}

// draw scales the lines from zero, so that noise does not look like a trend.
func draw(title, unit string, samples []sample, lines ...line) chart {
	top, latest := 1.0, samples[len(samples)-1]
	for _, l := range lines {
		for _, s := range samples {
			for step := 0; l.of(s) > top; step++ {
				top = []float64{1, 2, 5}[step%3] * math.Pow10(step/3)
			}
		}
	}
	for i, l := range lines {
		var path strings.Builder
		joined := false
		for _, s := range samples {
			x, y := 100-100*latest.at.Sub(s.at).Seconds()/window.Seconds(), 100-100*l.of(s)/top
			if joined && !math.IsNaN(y) {
				fmt.Fprintf(&path, "L%.2f %.2f", x, y)
			} else if !math.IsNaN(y) {
				fmt.Fprintf(&path, "M%.2f %.2fh0", x, y) // A point by itself is drawn as a dot.
			}
			joined = !math.IsNaN(y)
		}
		lines[i].Path, lines[i].Latest = path.String(), figure(l.of(latest))
		if joined {
			lines[i].Latest += unit
		}
	}
	return chart{title, figure(top) + unit, lines}
}
