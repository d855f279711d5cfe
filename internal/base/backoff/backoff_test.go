package backoff

import (
	"testing"
	"time"
)

func TestPausesDoubleUpToTheLongest(t *testing.T) {
	for _, c := range []struct {
		first time.Duration
		n     int
		most  time.Duration
	}{
		{time.Nanosecond, 0, time.Nanosecond},
		{time.Second, 0, time.Second},
		{time.Second, 3, 8 * time.Second},
		{time.Second, 1000, longest},
		{time.Hour, 5, time.Hour},
	} {
		for range 100 {
			if pause := Pause(c.first, c.n); pause < c.most/2 || pause > c.most {
				t.Fatalf("Pause(%s, %d) = %s", c.first, c.n, pause)
			}
		}
	}
}
