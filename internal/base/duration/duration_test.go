package duration

import (
	"strings"
	"testing"
	"time"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"500ms": 500 * time.Millisecond, "30s": 30 * time.Second, "1h30m": 90 * time.Minute, "0s": 0,
		"7d": 7 * day, "1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour, "3650d": 3650 * day, "-5s": -5 * time.Second,
	} {
		if got, err := Parse(" " + text + "\n"); got != want || err != nil {
			t.Errorf("Parse(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for reason, texts := range map[string][]string{
		"has no unit":       {"30", "0", "1.5", "-1"},
		"is not a duration": {"", "d", "7D", "7 d", "7days", "1w", "1d2", "1d0", "1h1d", "1d-1h", "-1d", "1,5h", "1.2.3d", "106752d", "106751d24h"},
	} {
		for _, text := range texts {
			if got, err := Parse(text); err == nil || !strings.Contains(err.Error(), reason) {
				t.Errorf("Parse(%q) = %v, %v; want %q", text, got, err, reason)
			}
		}
	}
}

func TestFormatIsBriefAndExact(t *testing.T) {
	for _, text := range []string{"0s", "1ms", "1.5ms", "30s", "10m", "1m10s", "1h", "1h30m", "1h0m1s", "24h", "36h", "2d", "3650d"} {
		if d, err := Parse(text); err != nil || Format(d) != text {
			t.Errorf("%s came back as %s, %v", text, Format(d), err)
		}
	}
}
