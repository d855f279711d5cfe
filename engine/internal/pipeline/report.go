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
	// A census is reused for this long, plus this many times what it took.
	censusLife = time.Second
	censusDuty = 10

	// A status waits this long for a new one, since it must answer on a stalled disk.
	censusPatience = 200 * time.Millisecond
)

// announce logs the events after which an effect may have run twice. It names
// the record, and nothing that the record holds.
func (p *Pipeline) announce(calls [][]api.Op, results [][]api.Result) {
	for i, ops := range calls {
		for j, op := range ops {
			switch r := &results[i][j]; op := op.(type) {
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

// census is the last count of the machine's records.
type census struct {
	mu    sync.Mutex
	last  state.Census
	until time.Time     // when another is due
	taken chan struct{} // closed when the one under way ends; nil if there is none
	began time.Time
}

// Describe fills in what status says of the machine and its disk, and returns what
// is wrong with those.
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
		problems = append(problems, fmt.Sprintf("new keys are refused: its disk has %s free, and keeps a reserve of %s",
			humanize.IBytes(uint64(disk.Free)), humanize.IBytes(uint64(disk.Reserve))))
	}
	return problems
}

func (p *Pipeline) count(now clock.Time) state.Census {
	c := &p.census
	c.mu.Lock()
	if c.taken == nil && !time.Now().Before(c.until) {
		c.taken, c.began = make(chan struct{}), time.Now()
		go p.takeCensus(now)
	}
	taken, patience := c.taken, censusPatience-time.Since(c.began)
	c.mu.Unlock()
	if taken != nil {
		select {
		case <-taken:
		case <-time.After(patience):
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last
}

func (p *Pipeline) takeCensus(now clock.Time) {
	count, err := scan(p.ctx, p, p.counting, func(context.Context) (state.Census, error) { return p.Machine.Census(now) })
	c := &p.census
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.last = count
	}
	close(c.taken)
	c.taken, c.until = nil, time.Now().Add(censusLife+censusDuty*time.Since(c.began))
}
