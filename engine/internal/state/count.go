package state

import (
	"cmp"
	"errors"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/clock"
)

// maxCensus is how many open records are counted.
const maxCensus = 100_000

// Census counts what is stored, as it would stand at now.
func (m *Machine) Census(now clock.Time) (census Census, err error) {
	if err := m.catchUp(); err != nil {
		return census, err
	}
	err = m.read(func(s *state) error {
		census.Bytes = int64(m.db.Metrics().DiskSpaceUsage())
		open, err := s.stored.scan(openSpace.start(), openSpace.end())
		if err != nil {
			return err
		}
		for open.First(); open.Valid() && census.Pending+census.InDoubt < maxCensus; open.Next() {
			record, err := stubAt(s.stored, open)
			if err != nil {
				return errors.Join(err, open.Close())
			}
			if record = record.At(now); record.State == api.StatePending {
				census.Pending++
			} else {
				census.InDoubt++
			}
			if since, _ := record.Doubt(); since != 0 {
				census.OldestInDoubt = min(cmp.Or(census.OldestInDoubt, clock.Never), since)
			}
		}
		return open.Close()
	})
	return census, err
}
