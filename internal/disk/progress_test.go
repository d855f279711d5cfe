package disk

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestOnlyWorkWithoutProgressCountsAsStalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p Progress
		write := func() {
			if err := Create(p.NotingWrites(vfs.NewMem()), "table", strings.NewReader("x")); err != nil {
				t.Fatal(err)
			}
		}
		for i, step := range []struct {
			do   func()
			want float64 // in seconds, a second later
		}{{p.Note, 0}, {p.Begin, 1}, {p.Begin, 2}, {p.Note, 1}, {func() {}, 2}, {write, 1}, {p.End, 1}, {p.End, 0}, {p.Begin, 1}} {
			step.do()
			time.Sleep(time.Second)
			if got := p.Stalled(); got.Seconds() != step.want {
				t.Errorf("after step %d: stalled for %s, want %gs", i, got, step.want)
			}
		}
	})
}
