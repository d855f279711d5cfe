package remote

import (
	"testing"
	"time"
)

func TestMinTimeoutNeverShortensTheDefault(t *testing.T) {
	for asked, want := range map[time.Duration]time.Duration{0: minTimeout, time.Millisecond: minTimeout, time.Minute: time.Minute} {
		e := New(Config{MinTimeout: asked})
		if got := e.timeout.get(); got != want {
			t.Errorf("asked for %s, got %s; want %s", asked, got, want)
		}
		e.Close()
	}
}
