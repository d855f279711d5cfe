package pipeline

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/state"
	"github.com/onceward/onceward/internal/proto/clock"
)

const (
	// A count of the open records is reused for countMaxAge, plus countDuty times as long as it
	// took. Frequent scrapes therefore cannot keep the disk busy.
	countMaxAge = time.Second
	countDuty   = 10

	// A status waits only this long for a new count, because it must answer even on a stalled disk.
	countTimeout = 200 * time.Millisecond
)

// logOutcomes logs and counts the refusals, and the outcomes after which an effect may run twice. It
// logs the name of the record, and nothing that the record holds.
func (p *Pipeline) logOutcomes(calls [][]api.Op, results [][]api.Result) {
	for i, ops := range calls {
		for j, op := range ops {
			r := &results[i][j]
			if r.Err != nil {
				p.noteRefusal(op, r.Err)
			}
			switch op := op.(type) {
			case api.Claim:
				if op.Takeover != 0 && r.Outcome == api.Claimed {
					p.Meters.TookOver()
					p.Logger.Info("takeover", "namespace", op.Namespace, "key", op.Key, "old_token", op.Takeover, "token", r.Record.Token)
				}
			case api.Reopen:
				if r.Outcome == api.OK {
					p.Logger.Warn("reopened", "namespace", op.Namespace, "key", op.Key, "token", op.Token)
				}
			case api.Commit:
				if r.Outcome == api.Stale {
					p.Meters.Fenced()
					p.Logger.Warn("fenced commit", "namespace", op.Namespace, "key", op.Key, "old_token", op.Token, "token", r.Record.Token, "state", r.Record.State)
				}
			}
		}
	}
}

// cachedCount holds the latest count of the open records.
type cachedCount struct {
	mu    sync.Mutex
	last  state.OpenCount
	until time.Time     // when a new count is due
	done  chan struct{} // closed when the running count ends; nil if none is running
	began time.Time
}

// Describe fills in the fields of status that describe the machine and its disk. It returns any
// problems with them, as sentences for an operator.
func (p *Pipeline) Describe(status *api.Status) (problems []string) {
	reading := p.Clock.Read()
	reading.Now = max(reading.Now, p.Machine.Position().Clock)
	now := reading.Now
	count, at, disk := p.count(now), p.Machine.Position(), p.Space.Read()
	status.Now, status.ClockGapSeconds = now.UTC(), reading.Gap().Round(time.Millisecond).Seconds()
	status.AppliedIndex, status.Version, status.Paused = at.Index, uint32(max(at.Version, p.Log.Version())), at.Paused
	status.Pending, status.InDoubt, status.OldestInDoubt = count.Pending, count.InDoubt, count.OldestInDoubt.UTC()
	if at.NextExpiry <= now {
		status.OldestExpired = at.NextExpiry.UTC()
	}
	status.Disk = api.Disk{StateBytes: count.Bytes, FreeBytes: disk.Free, ReserveBytes: disk.Reserve, NoSpace: disk.Low}
	if at.Paused {
		problems = append(problems, state.PausedReason)
	}
	if disk.Low {
		problems = append(problems, fmt.Sprintf("new keys are refused%s: its disk has %s free, and keeps a reserve of %s",
			sparing(disk.Spared), humanize.IBytes(uint64(disk.Free)), humanize.IBytes(uint64(disk.Reserve))))
	}
	if p.Machine.ScrubBlocked() {
		problems = append(problems, "erased data is still in its files, because its disk lacks the room to rewrite them")
	}
	return problems
}

func sparing(spared int) string {
	if spared == 0 {
		return ""
	}
	return fmt.Sprintf(" in each namespace that holds %.1f%% of the data or more", float64(spared)/10)
}

// count returns the latest count, after starting a new one if that is due and waiting briefly for it.
func (p *Pipeline) count(now clock.Time) state.OpenCount {
	c := &p.openCount
	c.mu.Lock()
	if c.done == nil && !time.Now().Before(c.until) {
		c.done, c.began = make(chan struct{}), time.Now()
		go p.recount(now)
	}
	done, timeout := c.done, countTimeout-time.Since(c.began)
	c.mu.Unlock()
	if done != nil {
		select {
		case <-done:
		case <-time.After(timeout):
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last
}

func (p *Pipeline) recount(now clock.Time) {
	count, err := runInSlot(p.ctx, p, p.counting, func(context.Context) (state.OpenCount, error) { return p.Machine.CountOpen(now) })
	c := &p.openCount
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.last = count
	}
	close(c.done)
	c.done, c.until = nil, time.Now().Add(countMaxAge+countDuty*time.Since(c.began))
}
