package duration

import (
	"math"
	"math/big"
	"regexp"
	"strings"
	"testing"
	"time"
)

var term = regexp.MustCompile(`([\d.]+)([^\d.]+)`)

func FuzzParse(f *testing.F) {
	for _, text := range []string{"500ms", " -1h30m ", "1.5d12h", ".1d", "106751d23h47m16.854775807s", "106752d", "30"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := Parse(text)
		if err != nil {
			return
		}
		text = strings.TrimSpace(text)
		terms, off := term.FindAllStringSubmatch(text, -1), big.NewRat(int64(got), 1)
		if text[0] == '-' {
			off.Neg(off)
		}
		for _, term := range terms {
			count, _ := new(big.Rat).SetString(term[1])
			unit, _ := time.ParseDuration("1" + term[2])
			if term[2] == "d" {
				unit = day
			}
			off.Sub(off, count.Mul(count, big.NewRat(int64(unit), 1)))
		}
		// Each term may lose up to a nanosecond. Days are parsed as hours, so their error is
		// multiplied by 24.
		if len(terms) == 0 || off.Abs(off).Cmp(big.NewRat(int64(24+len(terms)), 1)) > 0 {
			t.Fatalf("got %v, which is off by %sns", got, off.FloatString(1))
		}
	})
}

func FuzzFormat(f *testing.F) {
	for _, d := range []time.Duration{0, 10 * time.Minute, time.Hour, -2 * day, 2 * day, math.MinInt64, math.MaxInt64} {
		f.Add(int64(d))
	}
	f.Fuzz(func(t *testing.T, n int64) {
		for _, unit := range []time.Duration{1, time.Second, time.Minute, time.Hour, day} {
			d := time.Duration(n).Truncate(unit)
			if got, err := Parse(Format(d)); got != d || err != nil {
				t.Fatalf("%v is written %s, and read as %v, %v", d, Format(d), got, err)
			}
		}
	})
}
