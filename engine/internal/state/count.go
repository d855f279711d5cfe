package state

import (
	"cmp"
	"errors"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/clock"
)

// maxCounted bounds the work of [Machine.CountOpen], which stops at this many records.
const maxCounted = 100_000

// OpenCount holds figures for the status and the metrics. No answer depends on them.
type OpenCount struct {
	Pending, InDoubt int
	OldestInDoubt    clock.Time // including records that a takeover has made pending again
	Bytes            int64      // the size of the whole database on disk
}

// CountOpen counts the open records, in the states that they would have at now.
func (m *Machine) CountOpen(now clock.Time) (count OpenCount, err error) {
	if err := m.flushBuffer(); err != nil {
		return count, err
	}
	err = m.read(func(s *readState) error {
		count.Bytes = int64(m.db.Metrics().DiskSpaceUsage())
		open, err := s.stored.scan(openSpace.start(), openSpace.end())
		if err != nil {
			return err
		}
		for open.First(); open.Valid() && count.Pending+count.InDoubt < maxCounted; open.Next() {
			record, err := stubAt(s.stored, open)
			if err != nil {
				return errors.Join(err, open.Close())
			}
			record = record.At(now)
			if record.State == api.StatePending {
				count.Pending++
			} else {
				count.InDoubt++
			}
			if since, _ := record.Doubt(); since != 0 {
				count.OldestInDoubt = min(cmp.Or(count.OldestInDoubt, clock.Never), since)
			}
		}
		return open.Close()
	})
	return count, err
}
