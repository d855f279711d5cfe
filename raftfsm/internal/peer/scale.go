package peer

import "time"

const (
	// RoundTrip is what a time limit between nodes allows for each round trip that it covers. It is
	// the default election timeout.
	RoundTrip = 400 * time.Millisecond

	// Connect is what a new connection takes: a round trip each for TCP, TLS and the greeting.
	Connect = 3 * RoundTrip
)

// Scale is a node's election timeout, as the one measure of how slow its links may be.
//
// Raft cannot keep a leader if a round trip takes an election timeout. So every time limit between
// nodes is stated for a [RoundTrip] of the default election timeout, and grows in proportion to a
// longer one. A shorter election timeout shrinks none, because they also have to cover a busy
// machine. The limits of package transport are the exception, and are fixed.
type Scale time.Duration

// SetScale sets the scale of the network's own time limits.
func (n *Network) SetScale(s Scale) { n.scale.Store(int64(s)) }

func (n *Network) scaled(limit time.Duration) time.Duration { return Scale(n.scale.Load()).Of(limit) }

// Of returns what a limit comes to at this scale.
func (s Scale) Of(limit time.Duration) time.Duration {
	return max(limit, time.Duration(float64(limit)*float64(s)/float64(RoundTrip)))
}
