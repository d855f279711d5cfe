package nemesis

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/proto/remote"
	"github.com/onceward/onceward/internal/testing/sim"
	"github.com/onceward/onceward/jepsen-lite/internal/cluster"
)

// The faults in this file check what a plain HTTP caller sees. It does not resend, or try another
// node, as the workload's client does.
const (
	promptly = time.Second
	// A node that has been cut off for this long must refuse calls promptly.
	longCut = 5 * time.Second

	anyLookup = `{"key":"plain"}`
)

// lookUp makes one request to a node, and returns the status and the size of the reply.
func (in *injection) lookUp(transport http.RoundTripper, n *cluster.Node, body string) (status int, size int64, _ error) {
	req, err := http.NewRequestWithContext(in.ctx, http.MethodPost, "http://"+n.Address+"/v1/lookup", strings.NewReader(body))
	if err != nil {
		return 0, 0, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return 0, 0, err
	}
	defer resp.Body.Close()
	size, err = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode, size, err
}

// silenceLeader cuts the leader off without a word, while a call waits on each of the other nodes.
// Those calls must end as soon as there is a new leader, and the old one must come to refuse calls.
func (in *injection) silenceLeader() {
	transport := remote.NewTransport(in.Cluster.Dial)
	defer transport.CloseIdleConnections()
	defer in.Cluster.Network.Harm(sim.Harm{Links: in.nodes[:1].between(in.nodes), Hold: true})()
	in.begin("%s", in.nodes[:1])

	ended := make([]time.Duration, len(in.nodes)-1)
	var waiting sync.WaitGroup
	for i, n := range in.nodes[1:] {
		waiting.Go(func() {
			status, _, err := in.lookUp(transport, n, anyLookup)
			ended[i] = in.now()
			// A node counts as cut off if the election takes too long, and then rightly refuses.
			if status != http.StatusOK && ended[i]-in.fault.Began < longCut/2 {
				in.complain("%s answered %d (%v), and did not wait for the election", n.Name, status, err)
			}
		})
	}
	in.await(in.ctx, progressLimit, func() bool { leader, _ := in.Observer.Leader(); return leader != nil && leader != in.nodes[0] })
	elected := in.now()
	waiting.Wait()
	if late := slices.Max(ended) - elected; late > promptly {
		in.complain("a call went on waiting for %s after the election", late)
	}

	backoff.Sleep(in.ctx, in.fault.Began+longCut-in.now())
	began := time.Now()
	status, _, err := in.lookUp(transport, in.nodes[leader], anyLookup)
	if took := time.Since(began); status != http.StatusServiceUnavailable || took > promptly {
		in.complain("the node that was cut off took %s to answer %d (%v)", took, status, err)
	}
	in.wantProgress()
}

// restartInTurn stops and starts each node, as an upgrade does. A caller may be refused a
// connection, but must get a reply to every request that it has been able to send.
func (in *injection) restartInTurn() {
	transport := remote.NewTransport(in.Cluster.Dial)
	defer transport.CloseIdleConnections()
	in.begin("%s", in.nodes)
	for _, n := range in.nodes {
		ctx, stopped := context.WithCancel(in.ctx)
		var calling sync.WaitGroup
		for range 4 {
			calling.Go(func() {
				for backoff.Sleep(ctx, time.Millisecond) {
					if _, _, err := in.lookUp(transport, n, anyLookup); err != nil && !errors.Is(err, syscall.ECONNREFUSED) {
						in.complain("a request to %s got no reply: %v", n.Name, err)
					}
				}
			})
		}
		backoff.Sleep(ctx, shortest/10)
		restart := n.Stop()
		stopped()
		calling.Wait()
		restart()
		in.await(in.ctx, longest, func() bool { return in.Observer.Whole(in.ctx) })
	}
	in.wantProgress()
}
