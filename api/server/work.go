package server

import (
	"cmp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/turns"
	"github.com/onceward/onceward/internal/proto/fault"
)

// The limits on memory would still let requests have seconds of decoding, encoding and copying
// ready to run, and the store's own goroutines would wait behind it. So that work takes turns.
const (
	// Work on at most this many bytes costs about as much as reading the request did, and needs no
	// turn.
	trivialBytes = 4 << 10

	// chunkBytes is how much of a reply is written at a time.
	chunkBytes = 128 << 10
)

// work holds the gates of a handler. Transfers have their own, because they take many short turns,
// and each of those would wait for a long turn of computing.
type work struct{ computing, transfers *turns.Gate }

func newWork() work { return work{turns.ForProcessors(), turns.ForProcessors()} }

// compute runs f, which works on so many bytes and must not block, in its turn. It fails only if
// the caller leaves first.
func (c *call) compute(bytes int, f func()) error {
	if bytes > trivialBytes {
		turn, ok := c.work.computing.Take(c.ctx, bytes)
		if !ok {
			return fault.Ended(c.ctx, cmp.Or(c.applied, api.AppliedNo))
		}
		defer turn.End()
	}
	f()
	return nil
}

// decode reads the request's body, and returns what parse makes of it.
func decode[T any](c *call, parse func(body []byte) (T, *api.Error)) (request T, err error) {
	var invalid *api.Error
	body, err := c.body()
	if err == nil {
		err = c.compute(len(body), func() { request, invalid = parse(body) })
	}
	if invalid != nil {
		return request, invalid
	}
	return request, err
}

// transfer writes the pieces of a reply, which has size bytes in all.
func (c *call) transfer(pieces [][]byte, size int) {
	unpaced := chunkBytes // The turn in which the reply was encoded has paced the first chunk.
	for _, piece := range pieces {
		for len(piece) > 0 {
			if unpaced == 0 {
				c.work.transfers.Pass(size)
				unpaced = chunkBytes
			}
			n, err := c.w.Write(piece[:min(len(piece), unpaced)])
			if err != nil {
				return // The caller has left.
			}
			piece, unpaced = piece[n:], unpaced-n
		}
	}
}
