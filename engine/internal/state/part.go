package state

import (
	"errors"
	"fmt"
	"slices"
)

// Part says which namespaces of a backup to load. The zero value is all of them, provided that the
// backup was not made in the middle of a move.
type Part struct {
	Namespaces []string // If there are any, only these are loaded, as arriving. Each must be closed.
	All        bool     // The backup is loaded whole, even if a namespace is closed.
}

// sieve picks the keys of a [Part] from those of a backup, which it must be shown in order.
type sieve struct {
	Part
	source string // the id of the store that made the backup

	at      *meta // nil unless some namespaces are picked; it is stored last, when its total is known
	skipped int   // records
}

func (s *sieve) keeps(key, value []byte) (bool, error) {
	in, rest := space(key[0]), key[1:]
	switch {
	case in == metaSpace:
		return len(s.Namespaces) == 0, s.readMeta(value)
	case len(s.Namespaces) == 0:
		return true, nil
	case in == eventSpace:
		e, err := decodeEvent(value)
		return err == nil && slices.Contains(s.Namespaces, e.Namespace), err
	case (in == leaseSpace || in == expirySpace) && len(rest) > idSize:
		rest = rest[idSize:]
	}
	name, _ := parseName(rest) // Every other key goes on with its namespace.
	kept := slices.Contains(s.Namespaces, name.Namespace)
	switch {
	case !kept && in == recordSpace:
		s.skipped++
	case kept && in == rowSpace && s.at != nil:
		row, err := decodeRow(value)
		s.at.totalBytes += row.GetBytes() + row.GetHistoryBytes()
		return true, err
	}
	return kept, nil
}

func (s *sieve) readMeta(value []byte) error {
	at, err := decodeMeta(value)
	if err != nil || s.All {
		return err
	}
	if len(s.Namespaces) == 0 {
		// Such a backup was probably made for the move. A whole copy, once resumed, would grant the keys
		// of the other namespaces a second time.
		if i := slices.IndexFunc(at.moves.list, func(m *StoredMove) bool { return m.Stage == StoredMove_CLOSED }); i >= 0 {
			return fmt.Errorf("the namespace %q was closed for a move; name it with --namespace to move it, "+
				"or give --all-namespaces if the whole store is lost", at.moves.list[i].Namespace)
		}
		return nil
	}
	arriving := moves{origin: s.source}
	for _, namespace := range s.Namespaces {
		m := at.moves.of(namespace)
		if m.Stage != StoredMove_CLOSED {
			return fmt.Errorf("the namespace %q was not closed when the backup was made, so its keys could be granted in both stores; "+
				"run onceward namespace close on the store that serves it, and make a new backup", namespace)
		}
		arriving.set(namespace, &StoredMove{Stage: StoredMove_ARRIVING, Owner: m.Owner, Revision: m.Revision})
	}
	at.moves, at.totalBytes = arriving, 0
	s.at = &at
	return nil
}

// finish stores the meta that was held back, if any was.
func (s *sieve) finish(store func(key, value []byte) error) error {
	if len(s.Namespaces) == 0 {
		return nil
	}
	if s.at == nil || s.source == "" {
		return errors.New("the backup is of no store that could have closed a namespace")
	}
	value, err := s.at.encode()
	if err != nil {
		return err
	}
	return store(metaSpace.start(), value)
}
