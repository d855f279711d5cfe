package raftfsm

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testing/testkit"
	"github.com/onceward/onceward/raftfsm/internal/peer"
	"github.com/onceward/onceward/raftfsm/internal/transport"
)

// newCaller returns a peer network that knows only the node, and reaches it past any cut.
func (n *testNode) newCaller(config func() *tls.Config, hello *peer.Hello) *peer.Network {
	host := n.lab.network.Attach("caller")
	caller := peer.Listen(host.Listen("0"), host.Dial, hello, map[string]string{n.opts.Name: n.address()}, config, nil)
	n.t.Cleanup(caller.Close)
	return caller
}

// dialAs opens a stream to the node, for a caller that says hello of itself.
func (n *testNode) dialAs(config func() *tls.Config, hello *peer.Hello, stream peer.Stream) (net.Conn, error) {
	return n.newCaller(config, hello).Dial(n.t.Context(), n.replica().self, stream)
}

func TestARemovedMembersCertificateOpensNoStream(t *testing.T) {
	simulate(t, func(t *testing.T) {
		ca := t.TempDir()
		c := startCluster(t, func(o *Options) { o.TLS = issue(t, ca, o.Name) })
		leader, removed := c.leader(), c.follower()
		other := c.without(leader).without(removed)[0]
		self := removed.running.Load()
		streams := []peer.Stream{peer.Stream_FORWARD, peer.Stream_RAFT, peer.Stream_PROBE}
		var conns []net.Conn
		for _, n := range c.without(removed) {
			for _, stream := range streams {
				conn, err := n.dialAs(removed.opts.TLS, self.members.Hello(), stream)
				must(t, err)
				conns = append(conns, conn)
			}
		}
		_, err := removed.admin().RemoveMember(t.Context(), removed.opts.Name) // it still gets this answer
		must(t, err)

		for i, conn := range conns {
			_ = conn.SetReadDeadline(time.Now().Add(transport.Timeout / 4)) // Raft's stream ends by itself in the end
			if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("its %s connection is still open", streams[i%len(streams)])
			}
		}
		for _, stream := range streams {
			for claimed, want := range map[peer.Member]string{
				removed.replica().self:                    "is not a member",
				{ID: other.id(), Name: removed.opts.Name}: "is not a member",
				{ID: removed.id(), Name: other.opts.Name}: "certificate is not for its name",
				other.replica().self:                      "certificate is not for its name",
			} {
				hello := self.members.Hello()
				hello.NodeId, hello.Name = claimed.ID, claimed.Name
				_, err := leader.dialAs(removed.opts.TLS, hello, stream)
				wantError(t, err, want)
			}
		}

		other.stop()
		leader.awaitProblem("knows no leader")
		_, err = leader.dialAs(removed.opts.TLS, self.members.Hello(), peer.Stream_FORWARD)
		wantError(t, err, "is not a member")
	})
}

func TestANodeThatWasAwayFollowsALeaderThatItDoesNotKnow(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		away, n4 := c.follower(), c.newcomer("n4")
		away.stop()
		n4.start()
		_, err := c.leader().admin().AddMember(t.Context(), "n4", n4.address())
		must(t, err)
		n4.awaitMembers("n1 n2 n3 n4")
		rest := append(c.without(away), n4)
		testkit.Eventually(t, "n4 leads", func() bool {
			if leader := rest.leader(); leader != n4 {
				heir := n4.replica().self.Voter()
				_ = leader.replica().raft.LeadershipTransferToServer(heir.ID, heir.Address).Error()
			}
			return n4.status().Role == api.RoleLeader
		})
		cluster{away}.start()
	})
}
