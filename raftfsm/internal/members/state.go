package members

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/disk/datadir"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// StateFile is the file in a node's directory that holds what the node knows of its cluster outside
// the log. A directory without the file has nothing to remember yet.
const StateFile = "peers.json"

// savedState is the content of [StateFile].
type savedState struct {
	// NodeID is the node that the state belongs to. A recovered directory gets a new id, and so
	// starts afresh.
	NodeID string `json:"node_id"`

	BootstrapTime int64                     `json:"founded"` // as in a [peer.Hello]
	Changed       bool                      `json:"changed"` // some member was not an initial voter
	Progress      map[string]*peer.Progress `json:"seen"`    // as in a [peer.Gossip]
	Refusal       string                    `json:"refusal"` // why the node must never start again

	Membership *peer.Membership `json:"membership"`         // as in a [peer.Gossip]
	Runs       []*peer.Progress `json:"runs"`               // as in a [peer.Hello]
	AddedAt    uint64           `json:"added_at,omitempty"` // likewise
}

// state is a savedState in memory. Gossip is written to disk in the background, so that no client's
// call waits for it.
type state struct {
	dir    *datadir.Dir
	saving disk.Mutex // held across a write, so that an older write cannot overtake a newer

	// The maps and messages in these fields are replaced and never edited, because other
	// goroutines may be sending or saving them.
	mu      sync.Mutex // taken after saving
	current savedState
	gossip  *peer.Gossip // current.Progress and current.Membership
	unsaved bool

	// The index of the last configuration that the node has applied, and whether that gave it no vote.
	configuration uint64
	nonvoter      bool
}

// CheckState returns an error if the directory's [StateFile] is damaged.
func CheckState(dir *datadir.Dir) error { return dir.Read(StateFile, new(savedState)) }

func openState(dir *datadir.Dir) (*state, error) {
	s := &state{dir: dir}
	if err := dir.Read(StateFile, &s.current); err != nil {
		return nil, err
	}
	if id := dir.Identity().NodeID; s.current.NodeID != id {
		s.current = savedState{NodeID: id}
	}
	if s.current.Refusal != "" {
		return nil, errors.New(s.current.Refusal)
	}
	s.gossip = &peer.Gossip{Progress: s.current.Progress, Membership: s.current.Membership}
	return s, nil
}

// Gossip returns what the node tells its peers about the members. It returns the same pointer until
// the content changes, which lets a prober skip what it has already sent.
func (n *Node) Gossip() *peer.Gossip {
	n.state.mu.Lock()
	defer n.state.mu.Unlock()
	return n.state.gossip
}

func (s *state) read() savedState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// noteProgress keeps a member's reported progress, if it is the furthest yet.
func (s *state) noteProgress(id string, reported *peer.Progress) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if compareProgress(reported, s.current.Progress[id]) > 0 {
		s.editProgress(func(progress map[string]*peer.Progress) { progress[id] = reported })
	}
}

// noteMembership takes in a committed configuration, from the log or from a peer.
func (s *state) noteMembership(other *peer.Membership) {
	s.mu.Lock()
	defer s.mu.Unlock()
	merged := mergeMemberships(other, s.current.Membership)
	if !proto.Equal(merged, s.current.Membership) {
		s.current.Membership = merged
		s.gossipChanged()
	}
}

// noteMembers remembers whether any of the members is not an initial voter. It also forgets the
// progress of all nodes but the members and the former members, whose directories may come back.
func (s *state) noteMembers(members []peer.Member) {
	initial := s.dir.Identity().InitialVoters
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.current.Changed && slices.ContainsFunc(members, func(member peer.Member) bool { return initial[member.Name] != member.ID }) {
		s.current.Changed, s.unsaved = true, true
	}
	known := slices.Concat(s.current.Membership.GetCurrent(), s.current.Membership.GetRetired())
	for id := range s.current.Progress {
		if !slices.Contains(known, id) && !hasID(members, id) {
			s.editProgress(func(progress map[string]*peer.Progress) { delete(progress, id) })
		}
	}
}

// editProgress replaces the progress map with an edited copy. The caller holds mu.
func (s *state) editProgress(edit func(map[string]*peer.Progress)) {
	progress := map[string]*peer.Progress{}
	maps.Copy(progress, s.current.Progress)
	edit(progress)
	s.current.Progress = progress
	s.gossipChanged()
}

// gossipChanged rebuilds the gossip. The caller holds mu.
func (s *state) gossipChanged() {
	s.gossip, s.unsaved = &peer.Gossip{Progress: s.current.Progress, Membership: s.current.Membership}, true
}

// save makes an edit, which may be nil, and writes the file if it is out of date.
func (s *state) save(edit func(*savedState)) error {
	s.saving.Lock()
	defer s.saving.Unlock()
	s.mu.Lock()
	if edit != nil {
		edit(&s.current)
	}
	current, unsaved := s.current, s.unsaved || edit != nil
	s.unsaved = false
	s.mu.Unlock()
	if !unsaved {
		return nil
	}
	return s.dir.Write(StateFile, current)
}

// Save writes [StateFile] if it is out of date. It only logs a failure: a running node can serve
// without the file, the next change writes all of it again, and a disk that has really failed stops
// the node by way of its Raft log.
func (n *Node) Save() { n.saveOrLog(nil) }

func (n *Node) saveOrLog(edit func(*savedState)) {
	if err := n.state.save(edit); err != nil {
		n.cfg.Logger.Warn("could not save how far the members have come", "error", err)
	}
}

// stopForGood stops the node, and makes every later start fail with the same reason. It saves the
// reason first, since the process may exit as soon as the node has stopped.
func (n *Node) stopForGood(why error) error {
	saveErr := n.state.save(func(s *savedState) { s.Refusal = why.Error() })
	return n.cfg.Fatal.Set(errors.Join(why, saveErr))
}
