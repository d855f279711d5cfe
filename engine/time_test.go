package engine_test

import (
	"math"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/env"
	"github.com/onceward/onceward/internal/testing/sim"
)

const day = 24 * time.Hour

// machine is a directory on a machine whose clocks the test controls.
type machine struct {
	t     *testing.T
	dir   string
	clock sim.Clock
	store *api.Store
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, dir: t.TempDir()}
	m.start()
	return m
}

func (m *machine) start() { m.store = open(m.t, m.dir, engine.Options{}.WithHost(&m.clock)) }

// restart closes the store, calls meanwhile, and opens the store again.
func (m *machine) restart(meanwhile func()) {
	must(m.t, m.store.Close())
	meanwhile()
	m.start()
}

func (m *machine) wantState(key string, want api.State) {
	m.t.Helper()
	if got := do(m.t, m.store, api.Lookup{Key: key}, api.OK).Record.State; got != want {
		m.t.Errorf("%s is %s, want %s", key, got, want)
	}
}

func (m *machine) wantGap(want time.Duration) {
	m.t.Helper()
	status, err := m.store.Admin().Status(m.t.Context())
	if err != nil || math.Abs(status.ClockGapSeconds-want.Seconds()) > 60 || status.Problem != "" {
		m.t.Errorf("got %+v, %v; want a gap of %s", status, err, want)
	}
}

func TestAStepOfTheWallClockShortensNoTTL(t *testing.T) {
	t.Parallel()
	for _, step := range []time.Duration{2 * day, -2 * day, 250 * 365 * day} {
		m := newMachine(t)
		do(t, m.store, api.Mark{Key: "k"}, api.Claimed)
		m.clock.Step(step)
		m.wantState("k", api.StateCommitted)
		m.wantGap(step)
		m.clock.Step(-step)
		m.clock.Advance(23 * time.Hour)
		m.wantState("k", api.StateCommitted)
		m.wantGap(0)
		m.clock.Advance(time.Hour)
		m.wantState("k", api.StateAbsent)
	}
}

func TestTimeIsMeasuredFromOneProcessToTheNext(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	do(t, m.store, api.Mark{Key: "k", TTL: 40 * day}, api.Claimed)
	m.restart(func() { m.clock.Step(60 * day) })
	m.wantState("k", api.StateCommitted)

	do(t, m.store, api.Claim{Key: "leased", Lease: time.Minute}, api.Claimed)
	m.restart(func() { m.clock.Step(-60 * day); m.clock.Advance(time.Minute) })
	m.wantState("leased", api.StateInDoubt)
	m.wantState("k", api.StateCommitted)
}

func TestAStoreThatWasCreatedAheadKeepsTime(t *testing.T) {
	t.Parallel()
	m := &machine{t: t, dir: t.TempDir()}
	m.clock.Step(60 * day)
	m.start()
	do(t, m.store, api.Claim{Key: "leased", Lease: time.Minute}, api.Claimed)
	m.restart(func() { m.clock.Step(-60 * day); m.clock.Advance(time.Minute) })
	m.wantState("leased", api.StateInDoubt)
	m.wantGap(-60 * day)
}

func TestAfterARebootTheWallClockCountsLessWhatItWasAhead(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	do(t, m.store, api.Mark{Key: "hour", TTL: time.Hour}, api.Claimed)
	do(t, m.store, api.Mark{Key: "day"}, api.Claimed)
	m.clock.Step(2 * day)
	m.wantGap(2 * day)
	m.restart(func() { m.clock.Reboot(); m.clock.Advance(2 * time.Hour) })
	m.wantState("hour", api.StateAbsent)
	m.wantState("day", api.StateCommitted)
}

func TestAClockThatARebootCorrectsForwardsShortensNoTTL(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	do(t, m.store, api.Mark{Key: "k"}, api.Claimed)
	m.clock.Step(-2 * day)
	m.wantGap(-2 * day)
	m.restart(func() { m.clock.Reboot(); m.clock.Step(2 * day) })
	m.wantState("k", api.StateCommitted)
	m.wantGap(0)
}

func TestARestoreDoesNotCatchUpWithTheWallClock(t *testing.T) {
	t.Parallel()
	m := &machine{t: t, dir: t.TempDir()}
	m.clock.Step(-2 * day)
	m.start()
	m.clock.Step(2 * day)
	do(t, m.store, api.Mark{Key: "k"}, api.Claimed)
	data, _ := backupOf(t, m.store)
	do(t, open(t, restore(t, data), engine.Options{}), api.Mark{Key: "k"}, api.Replay)
}

func TestAnAbsurdClockAfterARebootIsRefused(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	do(t, m.store, api.Mark{Key: "k"}, api.Claimed)
	const tooFarForTokens = 250 * 365 * day
	m.restart(func() {
		m.clock.Reboot()
		m.clock.Step(tooFarForTokens)
		_, err := engine.Open(m.dir, engine.Options{}.WithHost(&m.clock))
		wantError(t, err, "the clock reads")
		m.clock.Step(-tooFarForTokens)
	})
	m.wantState("k", api.StateCommitted)
}

// steppedSystem is this machine, with another wall clock.
type steppedSystem struct{ env.Clocks }

func (steppedSystem) Wall() time.Time { return time.Now().Add(60 * day) }

func TestThisSystemMeasuresTimeBetweenOpenings(t *testing.T) {
	dir := t.TempDir()
	store := open(t, dir, engine.Options{})
	before := do(t, store, api.Mark{Key: "k"}, api.Claimed).Now
	began := time.Now()
	must(t, store.Close())
	store = open(t, dir, engine.Options{}.WithHost(steppedSystem{env.System().Clocks}))
	passed := time.Since(began)

	// The anchor on disk may be late by the moment that it took to read the clocks.
	if got := do(t, store, api.Seal{Key: "k"}, api.Replay).Now.Sub(before); got < passed/2 || got > time.Hour {
		t.Errorf("%s passed, and %s for the store", passed, got)
	}
}
