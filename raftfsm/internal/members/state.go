package raftfsm

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward/internal/disk/datadir"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

const (
	memoryFile   = "peers.json"
	saveInterval = time.Second
)

// memory is what a node keeps about its cluster outside the log. No call waits for it to
// be written, and a directory without the file is one that has nothing to remember yet.
type memory struct {
	dir    *datadir.Dir
	saving sync.Mutex // held across a write, so that an older one cannot overtake a newer

	mu      sync.Mutex
	state   remembered
	seen    *peer.Sightings // of state.Seen and state.Membership; all are replaced, and never changed
	unsaved bool
}

// remembered is the content of the file.
type remembered struct {
	// NodeID is whose memory this is. A directory that is recovered gets a new id, and
	// starts afresh.
	NodeID string `json:"node_id"`

	Founded int64                     `json:"founded"` // as in a [peer.Hello]
	Changed bool                      `json:"changed"` // the cluster has had a member that did not found it
	Seen    map[string]*peer.Sighting `json:"seen"`    // by member id
	Refusal string                    `json:"refusal"` // why the node must never start again

	Membership *peer.Membership `json:"membership"`
	Runs       []*peer.Sighting `json:"runs"` // as in a [peer.Hello]
}

// openMemory fails if the node has been refused for good.
func openMemory(dir *datadir.Dir) (*memory, error) {
	m := &memory{dir: dir}
	if err := dir.Read(memoryFile, &m.state); err != nil {
		return nil, err
	}
	if id := dir.Identity().NodeID; m.state.NodeID != id {
		m.state = remembered{NodeID: id}
	}
	if m.state.Refusal != "" {
		return nil, errors.New(m.state.Refusal)
	}
	m.seen = &peer.Sightings{ById: m.state.Seen, Membership: m.state.Membership}
	return m, nil
}

// public returns what the node tells its peers. The sightings are the same pointer for as
// long as they are the same.
func (m *memory) public() (founded int64, seen *peer.Sightings) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state.Founded, m.seen
}

func (m *memory) membersHaveChanged() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state.Changed
}

// join saves when the cluster that the node is joining was founded.
func (m *memory) join(founded int64) error {
	return m.saveWith(func(state *remembered) { state.Founded = founded })
}

// addRun saves where the present run starts.
func (m *memory) addRun(run *peer.Sighting) error {
	return m.saveWith(func(state *remembered) {
		state.Runs = slices.Concat(state.Runs[max(0, len(state.Runs)+1-maxRuns):], []*peer.Sighting{run})
	})
}

func (m *memory) runs() []*peer.Sighting {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state.Runs
}

// see keeps a sighting of a member, if it is the furthest yet.
func (m *memory) see(id string, sighting *peer.Sighting) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if compareSightings(sighting, m.state.Seen[id]) > 0 {
		m.editSeen(func(seen map[string]*peer.Sighting) { seen[id] = sighting })
	}
}

// noteMembership takes in what the log or a peer says of the members.
func (m *memory) noteMembership(other *peer.Membership) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if merged := mergeMemberships(other, m.state.Membership); !proto.Equal(merged, m.state.Membership) {
		m.state.Membership = merged
		m.seen, m.unsaved = &peer.Sightings{ById: m.state.Seen, Membership: merged}, true
	}
}

// noteMembers remembers if one of members is no founder. It forgets the sightings of all but
// them and the former members, whose directories may come back.
func (m *memory) noteMembers(members []peer.Member) {
	founders := m.dir.Identity().Founders
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.state.Changed && slices.ContainsFunc(members, func(member peer.Member) bool { return founders[member.Name] != member.ID }) {
		m.state.Changed, m.unsaved = true, true
	}
	known := slices.Concat(m.state.Membership.GetCurrent(), m.state.Membership.GetRetired())
	for id := range m.state.Seen {
		if !slices.Contains(known, id) && !slices.ContainsFunc(members, func(member peer.Member) bool { return member.ID == id }) {
			m.editSeen(func(seen map[string]*peer.Sighting) { delete(seen, id) })
		}
	}
}

// editSeen edits a copy, since others may be sending the sightings. The caller holds mu.
func (m *memory) editSeen(edit func(map[string]*peer.Sighting)) {
	seen := map[string]*peer.Sighting{}
	maps.Copy(seen, m.state.Seen)
	edit(seen)
	m.state.Seen, m.seen, m.unsaved = seen, &peer.Sightings{ById: seen, Membership: m.state.Membership}, true
}

// saveWith makes an edit, which may be nil, and writes the file if that is out of date.
func (m *memory) saveWith(edit func(*remembered)) error {
	m.saving.Lock()
	defer m.saving.Unlock()
	m.mu.Lock()
	if edit != nil {
		edit(&m.state)
	}
	state, unsaved := m.state, m.unsaved || edit != nil
	m.unsaved = false
	m.mu.Unlock()
	if !unsaved {
		return nil
	}
	return m.dir.Write(memoryFile, state)
}

// saveMemory only logs a failure. A running node can serve without the file, the next change
// writes all of it again, and a disk that has failed stops the node by way of its log.
func (n *node) saveMemory() {
	if err := n.memory.saveWith(nil); err != nil {
		n.opts.Logger.Warn("could not save how far the members have come", "error", err)
	}
}

// refuse stops the node, now and at every later start. It writes first, since the process
// may end as soon as the node has stopped.
func (n *node) refuse(why error) error {
	unsaved := n.memory.saveWith(func(state *remembered) { state.Refusal = why.Error() })
	return n.fatal.Set(errors.Join(why, unsaved))
}
