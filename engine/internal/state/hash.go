package state

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"

	"github.com/onceward/onceward/api"
)

// Hash returns a digest of the first state whose index is at least the given one, and waits for
// that state if need be. The caller fills in the node's name.
//
// The digest covers the indexes, the clock and the last token as well as the records, because a
// difference in any of them would lead to a different answer later.
func (m *Machine) Hash(ctx context.Context, index uint64) (hash api.StateHash, err error) {
	err = m.scan(ctx, index, func(ctx context.Context, state *reader, at meta) error {
		sum := sha256.New()
		var size []byte
		records, err := m.eachPair(ctx, state, func(key, value []byte) error {
			for _, part := range [...][]byte{key, value} {
				size = binary.AppendUvarint(size[:0], uint64(len(part)))
				sum.Write(size)
				sum.Write(part)
			}
			return nil
		})
		if err == nil {
			hash = api.StateHash{Index: at.Index, Hash: hex.EncodeToString(sum.Sum(nil)), Records: records}
		}
		return err
	})
	return hash, err
}
