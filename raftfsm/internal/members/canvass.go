package members

import (
	"maps"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/raftfsm/internal/transport"
)

// A node that was away may not know that a candidate has become a voter, and only a leader could
// tell it. Raft refuses its vote to a candidate whose id is not a voter's in its own log
// (hashicorp/raft v1.7.3, raft.go:1644, 1680, 1757 and 1784). If that vote is needed, nobody is ever
// elected: the candidate is refused, and the other node lacks entries.
//
// The algorithm itself needs no such check, since safety rests on the candidate counting only its voters.
// Here the gate keeps removed members out. So a candidate avoids the check, by way of the id in its
// request, which Raft uses for nothing else. A vote is recorded under the candidate's address.

// canvasser is a transport whose requests for votes are considered by a node that does not know the
// candidate.
type canvasser struct {
	*transport.Transport
	node *Node

	mu       sync.Mutex
	refusals map[raft.ServerID]int // of pre-votes, by voter
}

// Canvass returns the transport to give to Raft.
func (n *Node) Canvass(t *transport.Transport) raft.Transport {
	return &canvasser{Transport: t, node: n, refusals: map[raft.ServerID]int{}}
}

// RequestVote leaves the id out, as older versions of the library do, and so is not checked.
func (c *canvasser) RequestVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	unsigned := *req // Raft shares the request among the voters
	unsigned.ID = nil
	return c.Transport.RequestVote(id, to, &unsigned, resp)
}

// RequestPreVote has to give an id that the other node knows as a voter's. It gives the candidate's
// own at first. Each refusal moves it on for the next round: to the other node's own, which nearly
// always does, and then to those of the remaining voters.
func (c *canvasser) RequestPreVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	m := c.node.cfg.Manager()
	if m == nil {
		return c.Transport.RequestPreVote(id, to, req, resp)
	}
	ids, voters := []string{m.self.ID, string(id)}, m.Voters()
	for _, voter := range without(voters, m.self) {
		if voter.ID != string(id) {
			ids = append(ids, voter.ID)
		}
	}
	signed := *req
	c.mu.Lock()
	maps.DeleteFunc(c.refusals, func(id raft.ServerID, _ int) bool { return !hasID(voters, string(id)) })
	signed.ID = []byte(ids[c.refusals[id]%len(ids)])
	c.mu.Unlock()

	err := c.Transport.RequestPreVote(id, to, &signed, resp)
	if err == nil && !resp.Granted {
		c.mu.Lock()
		c.refusals[id]++
		c.mu.Unlock()
	}
	return err
}
