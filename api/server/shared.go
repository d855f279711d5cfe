package server

import (
	"bytes"
	"sync"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

// sharedResults holds the large results of the JSON replies that are under way. When a key is
// committed, thousands of duplicates may want its result at once. They share one copy, which is
// encoded once and counts once towards the limit on memory.
type sharedResults struct {
	mu  sync.Mutex
	all map[resultID]*sharedResult
}

type resultID struct {
	namespace, key string
	token          api.Token
}

type sharedResult struct {
	id      resultID
	bytes   []byte
	encoded func() httpapi.Encoded
	users   int // sharedResults.mu protects it.
}

// size returns the memory that the result takes, with room for its form in base64.
func (r *sharedResult) size() int64 { return int64(len(r.bytes)) * 7 / 3 }

// share makes the call a user of the result in record, which is the one at index i of its reply.
// It leaves a small result alone.
func (c *call) share(i int, record *api.Record) error {
	if len(record.Result) <= freeBytes {
		return nil
	}
	r := c.memory.use(record)
	if r == nil {
		return c.overloaded(maxReplyBytes)
	}
	if !bytes.Equal(r.bytes, record.Result) { // A backend of the user's own may reuse its tokens.
		c.memory.unuse(r)
		return nil
	}
	if c.shared == nil {
		c.shared = map[int]*sharedResult{}
	}
	c.shared[i], record.Result = r, r.bytes // The call's own copy can now be collected.
	return nil
}

// encoded returns the JSON form of result, which is the one at index i of the reply.
func (c *call) encoded(i int, result []byte) httpapi.Encoded {
	if r := c.shared[i]; r != nil {
		return r.encoded()
	}
	return httpapi.Encode(result)
}

// use returns the shared result of record, or nil if there is none yet and no room for it.
func (m *memory) use(record *api.Record) *sharedResult {
	m.results.mu.Lock()
	defer m.results.mu.Unlock()
	id := resultID{record.Namespace, record.Key, record.Token}
	r := m.results.all[id]
	if r == nil {
		r = &sharedResult{id: id, bytes: record.Result}
		r.encoded = sync.OnceValue(func() httpapi.Encoded { return httpapi.Encode(r.bytes) })
		if !m.add(r.size(), maxReplyBytes) {
			return nil
		}
		if m.results.all == nil {
			m.results.all = map[resultID]*sharedResult{}
		}
		m.results.all[id] = r
	}
	r.users++
	return r
}

func (m *memory) unuse(r *sharedResult) {
	m.results.mu.Lock()
	defer m.results.mu.Unlock()
	if r.users--; r.users == 0 {
		delete(m.results.all, r.id)
		m.held.Add(-r.size())
	}
}
