package pipeline

import (
	"context"
	"time"

	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/proto/wire"
)

// Chores are the tasks that the passing of time makes due: to tell of leases that have ended, to delete
// old events, and to order the daily scrub. No answer to an operation depends on them.

const (
	choreInterval = time.Second

	// To find old events takes a read for each namespace, so after a search that found none, the next waits
	// this many times as long as it took.
	trimRest = 100
)

// chores is the state of the background job.
type chores struct {
	*Pipeline
	trimFrom  string // the namespace at which the search goes on
	trimAfter time.Time
}

// choresInBackground rests after each entry for as long as that took, so that callers get half the time.
func (p *Pipeline) choresInBackground() {
	c := &chores{Pipeline: p}
	for pause := choreInterval; backoff.Sleep(p.ctx, pause); {
		began := time.Now()
		if pause = choreInterval; c.step() {
			pause = time.Since(began)
		}
	}
}

// step logs the chores that are due, and reports whether there were any.
func (c *chores) step() bool {
	now, err := c.Log.Now()
	at := c.Machine.Position()
	if err != nil || at.Version < rules.Version2 {
		return false
	}
	if at.ScrubIndex != 0 && at.Index < at.ScrubIndex+c.Trailing {
		return c.Tick(c.ctx) == nil
	}
	tasks, err := runInSlot(c.ctx, c.Pipeline, c.searching, func(context.Context) ([]*wire.Task, error) { return c.due(now) })
	return err == nil && len(tasks) > 0 && c.do(c.ctx, tasks...) == nil
}

func (c *chores) due(now clock.Time) ([]*wire.Task, error) {
	tasks, err := c.Machine.Lapses(now)
	if due := c.Machine.Position().ScrubDue; due != 0 && due <= now {
		tasks = append(tasks, &wire.Task{Kind: wire.Task_SCRUB})
	}
	began := time.Now()
	if err != nil || began.Before(c.trimAfter) {
		return tasks, err
	}
	trim, err := c.Machine.NextTrim(c.trimFrom, now)
	if trim == nil && err == nil && c.trimFrom != "" {
		trim, err = c.Machine.NextTrim("", now)
	}
	if trim != nil { // The namespaces take turns, since a busy one always has an event that is due.
		c.trimFrom = trim.Namespace + "\x01" // This sorts just after that name, since no name has a control character.
		return append(tasks, trim), nil
	}
	c.trimFrom, c.trimAfter = "", began.Add(trimRest*time.Since(began))
	return tasks, err
}
