// Package duration reads and writes durations as the HTTP API and the command
// line spell them: Go's syntax, with "d" for days of 24 hours.
package duration

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// Parse reads a duration such as "500ms", "1h30m" or "7d". It refuses a bare
// number, whose unit would be a guess.
func Parse(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		return 0, fmt.Errorf("%.40q has no unit; write it like 500ms, 30s, 1h30m or 7d", text)
	}
	d, ok := parse(text)
	if !ok {
		return 0, fmt.Errorf("%.40q is not a duration; write it like 500ms, 30s, 1h30m or 7d", text)
	}
	return d, nil
}

func parse(text string) (time.Duration, bool) {
	count, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		d, err := time.ParseDuration(text)
		return d, err == nil
	}
	if strings.Trim(count, "0123456789.") != "" || strings.ContainsAny(rest, "+-") || rest == "0" {
		return 0, false
	}
	// Parse the days as hours and multiply by 24, so that time.ParseDuration handles any fraction.
	hours, daysErr := time.ParseDuration(count + "h")
	more, restErr := time.ParseDuration(cmp.Or(rest, "0s"))
	if daysErr != nil || restErr != nil || hours > (math.MaxInt64-more)/24 {
		return 0, false
	}
	return 24*hours + more, true
}

// Format writes d briefly, in a form that [Parse] reads back exactly.
func Format(d time.Duration) string {
	if d > day && d%day == 0 {
		return strconv.FormatInt(int64(d/day), 10) + "d"
	}
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// Check refuses a setting unless it is zero, which selects the default, or is between a millisecond
// and limit. A shorter duration is most likely a number that lacks its unit, such as Timeout: 30.
func Check(name string, d, limit time.Duration) error {
	if d != 0 && (d < time.Millisecond || d > limit) {
		return fmt.Errorf("%s: %s is out of range; it must be from 1ms to %s", name, Format(d), Format(limit))
	}
	return nil
}

// Flag is a command-line flag that stores a duration from Least to Most in Into. It implements
// pflag.Value.
type Flag struct {
	Into        *time.Duration
	Least, Most time.Duration
}

// Type names the kind of value in the help.
func (f Flag) Type() string { return "duration" }

func (f Flag) String() string { return Format(*f.Into) }

// Set parses text and checks its range.
func (f Flag) Set(text string) (err error) {
	*f.Into, err = Parse(text)
	if err == nil && (*f.Into < f.Least || *f.Into > f.Most) {
		err = fmt.Errorf("must be from %s to %s", Format(f.Least), Format(f.Most))
	}
	return err
}
