package state

import (
	"cmp"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/proto/fault"
)

// A write that the rules have decided on may still be refused, because the store is paused, a disk is
// nearly full, or a namespace is closed or at a limit. Like the rules, these refusals can change only with
// a new version. None of them keeps a holder from settling its key.

// maxCheapGrants is how many grants a key may have before its takeovers need room, as new records do.
// Each adds to the history, so a reconciler in a loop could otherwise fill the disk.
const maxCheapGrants = 100

// write is a decision that has an effect, with all that it was made on.
type write struct {
	op api.Op
	*rules.Facts
	*rules.Decision

	// marker is true for a claim that the next operation withdraws. The MCP guard keeps its notes in
	// such records, which are never open, hold no result, and last until it writes them again.
	marker bool
}

// isMarker reports whether the first of ops is a claim that the second withdraws.
func isMarker(ops []api.Op) bool {
	if len(ops) < 2 {
		return false
	}
	release, ok := ops[1].(api.Release)
	if !ok {
		return false
	}
	claim, ok := ops[0].(api.Claim)
	return ok && claim.Takeover == 0 && release.Attempt == claim.Attempt && rules.TargetOf(release).Name == rules.TargetOf(claim).Name
}

// isNew reports whether the write gives a record to a key that had none, or grants a released key.
func (w *write) isNew() bool {
	return w.Creates(w.Facts) || w.Effect == rules.Grant && w.Facts.Record.State == api.StateReleased && !w.marker
}

func (w *write) needsRoom() bool {
	return w.isNew() || w.Effect == rules.Grant && w.Decision.Record.Attempts > maxCheapGrants
}

// admit returns why the write must be refused, or nil. The row is nil under version 1.
func (m *meta) admit(w *write, entry *Entry, row *StoredNamespace) *api.Error {
	if refusal := cmp.Or(m.moves.admitAny(rules.Name{Namespace: w.Facts.Record.Namespace}), m.moves.admitWrite(w)); refusal != nil {
		return refusal
	}
	if entry.NoSpace {
		if refusal := m.admitOnFullDisk(w, entry.Spared, row); refusal != nil {
			return refusal
		}
	}
	if m.Paused && w.StartsWork(w.op) {
		return fault.New(api.Paused, "%s", PausedReason)
	}
	if row == nil || row.MaxBytes|row.MaxTtl|row.MaxOpen|row.Rate == 0 {
		return nil
	}
	return row.admit(w)
}

// admitOnFullDisk spares the namespaces that hold little, so that the one which has filled the disk is
// refused long before them.
func (m *meta) admitOnFullDisk(w *write, spared int, row *StoredNamespace) *api.Error {
	grows := w.Creates(w.Facts)
	if row != nil {
		grows = w.needsRoom()
	}
	switch {
	case !grows:
		return nil
	case spared == 0 || row == nil || m.totalBytes == 0:
		return fault.New(api.NoSpace, "a disk of the store is nearly full, so it takes no new keys; its status says which")
	case (row.Bytes+row.HistoryBytes)*1000 < m.totalBytes*int64(spared):
		return nil
	}
	return fault.New(api.NoSpace, "a disk of the store is nearly full, and the namespace %q holds %d%% of its data, so that takes no new keys",
		w.Facts.Record.Namespace, (row.Bytes+row.HistoryBytes)*100/m.totalBytes)
}

// hasRoom reports whether max_bytes allows that many more.
func (row *StoredNamespace) hasRoom(bytes int64) bool {
	return row.MaxBytes == 0 || row.Bytes+row.HistoryBytes+bytes <= row.MaxBytes
}

// admit applies the namespace's limits.
func (row *StoredNamespace) admit(w *write) *api.Error {
	r := &w.Decision.Record
	refuse := func(limit, format string, args ...any) *api.Error {
		return fault.New(api.OverLimit, "%s: the namespace %q "+format, append([]any{limit, r.Namespace}, args...)...)
	}
	// Some new records finish work that has been admitted: the withdrawal of a claim that may yet arrive,
	// the mark that a guard writes while it holds a key, and the copy of a result that it replays. They may
	// overdraw a little.
	_, withdrawal := w.op.(api.Release)
	_, mark := w.op.(api.Mark)
	size, burst := int64(footprint(r)), time.Second
	if withdrawal || mark && (row.Open > 0 || originalOf(r) != "") {
		size, burst = size-row.MaxBytes/8, 2*burst
	}
	exempt := withdrawal || w.marker
	startsWork := w.isNew() && !exempt
	settles := w.Facts.Record.Open() && !r.Open() && r.TTL <= api.DefaultTTL // A holder's seal need not know the limit.
	stretches := r.TTL > w.Facts.Record.TTL && !exempt && !settles

	switch maxTTL := micros(row.MaxTtl); {
	// A TTL is refused and not shortened, because a retry that came after the shorter one would run again.
	case maxTTL != 0 && r.TTL > maxTTL && (startsWork || stretches):
		return refuse("max_ttl", "keeps a record for at most %s, and this ttl is %s", duration.Format(maxTTL), duration.Format(r.TTL))
	case w.needsRoom() && !row.hasRoom(size):
		return refuse("max_bytes", "holds %d bytes, and has no room for a new record under its limit of %d", row.Bytes+row.HistoryBytes, row.MaxBytes)
	case !startsWork:
	case row.MaxOpen != 0 && r.Open() && row.Open >= row.MaxOpen:
		return refuse("max_open", "has its limit of %d records that are pending or in doubt", row.MaxOpen)
	case row.Rate != 0 && !row.takeTurn(micros(int64(w.Now)), burst):
		return refuse("rate", "takes %d new records a second; try again shortly", row.Rate)
	}
	return nil
}

// takeTurn counts a record against the rate, if that allows it. It is the generic cell rate algorithm.
func (row *StoredNamespace) takeTurn(now, burst time.Duration) bool {
	until := max(time.Duration(row.RateUsedUntil), now) + time.Second/time.Duration(row.Rate)
	if until <= now+burst {
		row.RateUsedUntil = int64(until)
	}
	return until <= now+burst
}
