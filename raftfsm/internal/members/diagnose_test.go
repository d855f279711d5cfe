package members

import (
	"testing"

	"github.com/onceward/onceward/raftfsm/internal/peer"
)

func TestAPeerThatWasAwayMakesNoMemberAnOutsider(t *testing.T) {
	for name, test := range map[string]struct {
		current  []string     // the ids that this node knows to be members
		gossip   *peer.Gossip // the peer's
		outsider bool
	}{
		"a member":                    {[]string{"id"}, new(peer.Gossip), false},
		"not added yet":               {[]string{"other"}, new(peer.Gossip), true},
		"a peer of the first release": {[]string{"id"}, nil, true},
	} {
		self := &peer.Hello{ClusterId: "c", NodeId: "id", Name: "n4", Gossip: &peer.Gossip{Membership: &peer.Membership{Current: test.current}}}
		other := &peer.Hello{ClusterId: "c", Members: []string{"n1", "n2", "n3"}, Gossip: test.gossip}
		if got := describeTrouble(self, []Contact{{name: "n3", hello: other}}, false); (got == outsiderTrouble) != test.outsider {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
