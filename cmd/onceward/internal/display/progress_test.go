package display

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestProgressWithNoTerminalIsALineNowAndThen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		shown := NewProgress(&out, "restoring", 12<<10)
		for range 12 {
			time.Sleep(time.Second) // on the fake clock
			_, _ = shown.Write(make([]byte, 1<<10))
		}
		if want := "restoring: 5.0 KiB of 12 KiB\nrestoring: 10 KiB of 12 KiB\n"; out.String() != want {
			t.Errorf("got %q", &out)
		}
	})
}
