package console

import (
	"fmt"
	"math"
	"testing"
	"time"
)

func TestTrafficAddsUpTheNodesAndLeavesAGapWhereItDoesNotKnow(t *testing.T) {
	var tr traffic
	var now time.Time
	counted := func(n float64) *reading {
		return &reading{at: now, operations: n, duplicates: n / 10, within: map[float64]float64{0.001: 0, 0.002: n, math.Inf(1): n}}
	}
	for _, c := range []struct {
		counts []float64 // A node with -1 is silent.
		want   string
	}{
		{[]float64{100, 100}, "NaN NaN NaN"},
		{[]float64{300, 500}, "300 30 1.5"},
		{[]float64{300, 500}, "0 0 NaN"},
		{[]float64{500, 20}, "100 10 1.5"}, // The second has restarted.
		{[]float64{-1, -1}, "NaN NaN NaN"},
	} {
		now = now.Add(2 * time.Second)
		readings := make([]*reading, 2)
		for i, n := range c.counts {
			if n >= 0 {
				readings[i] = counted(n)
			}
		}
		tr = tr.with(readings, now)
		if s := tr.samples[len(tr.samples)-1]; fmt.Sprint(s.operations, s.duplicates, s.median) != c.want {
			t.Errorf("%v: %+v", c.counts, s)
		}
	}
	drawn := draw("", "/s", tr.samples, line{of: func(s sample) float64 { return s.operations }})
	if l := drawn.Lines[0]; drawn.Top != "500/s" || l.Latest != "–" || l.Path != "M95.00 40.00h0L96.67 100.00L98.33 80.00" {
		t.Errorf("%s, %s, %s", drawn.Top, l.Latest, l.Path)
	}
	if tr = tr.with(nil, now.Add(window)); len(tr.samples) != 2 {
		t.Errorf("%d samples are kept", len(tr.samples))
	}
}
