package remote

import (
	"testing"
	"time"
)

func TestPatienceIsOnlyEverLengthened(t *testing.T) {
	for asked, want := range map[time.Duration]time.Duration{0: minPatience, time.Millisecond: minPatience, time.Minute: time.Minute} {
		e := New(Config{Patience: asked})
		if got := e.patience.get(); got != want {
			t.Errorf("asked for %s, got %s; want %s", asked, got, want)
		}
		e.Close()
	}
}
