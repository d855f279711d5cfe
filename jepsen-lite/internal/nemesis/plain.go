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
)

// lookUp makes one request to a node, and returns the status of the reply.
func (in *injection) lookUp(transport *http.Transport, n *cluster.Node) (int, error) {
	req, err := http.NewRequestWithContext(in.ctx, http.MethodPost, "http://"+n.Address+"/v1/lookup", strings.NewReader(`{"key":"plain"}`))
	if err != nil {
		return 0, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode, err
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
		waiting.Go(func() { _, _ = in.lookUp(transport, n); ended[i] = in.now() })
	}
	in.await(in.ctx, progressLimit, func() bool { leader, _ := in.Observer.Leader(); return leader != nil && leader != in.nodes[0] })
	elected := in.now()
	waiting.Wait()
	if late := slices.Max(ended) - elected; late > promptly {
		in.complain("a call went on waiting for %s after the election", late)
	}

	backoff.Sleep(in.ctx, in.fault.Began+longCut-in.now())
	began := time.Now()
	status, err := in.lookUp(transport, in.nodes[leader])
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
					if _, err := in.lookUp(transport, n); err != nil && !errors.Is(err, syscall.ECONNREFUSED) {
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
