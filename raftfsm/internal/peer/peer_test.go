package peer

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T, self *Hello, addresses map[string]string) *Network {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	n := Listen(listener, new(net.Dialer).DialContext, self, addresses, nil, nil)
	t.Cleanup(n.Close)
	return n
}

func hello(name string) *Hello {
	return &Hello{MinVersion: 1, MaxVersion: 2, ClusterId: "c", NodeId: "id of " + name, Name: name}
}

var b = Member{ID: "id of b", Name: "b"}

func TestAStreamReachesOnlyTheNodeThatWasMeant(t *testing.T) {
	callee := start(t, hello("b"), nil)
	callee.ServeProbes(func(*Probe, time.Time) *Report { return nil })
	caller := start(t, hello("a"), map[string]string{"b": callee.listener.Addr().String()})
	for refusal, change := range map[string]*Hello{
		"":                      {MinVersion: 2, MaxVersion: 3},
		"upgrade the older one": {MinVersion: 3, MaxVersion: 3},
		"another cluster":       {ClusterId: "d"},
		"its directory is new":  {NodeId: "fresh"},
		`is named "c", not "b"`: {Name: "c"},
	} {
		self := hello("b")
		proto.Merge(self, change)
		callee.SetSelf(self)
		_, err := caller.Dial(t.Context(), b, Stream_PROBE)
		if (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
			t.Errorf("%v: got %v, want %q", change, err, refusal)
		}
	}
}

func TestTheClientPortIsToldFromThePeerPort(t *testing.T) {
	site := httptest.NewServer(http.NotFoundHandler())
	defer site.Close()
	_, err := start(t, hello("a"), map[string]string{"b": site.Listener.Addr().String()}).Identify(t.Context(), "b")
	if err == nil || !strings.Contains(err.Error(), "peer port") {
		t.Errorf("got %v", err)
	}
}

// A report that was made before a request proves nothing about the time since. That is the flaw in
// Raft's VerifyLeader.
func TestARequestIsNeverAnsweredByAnEarlierProbe(t *testing.T) {
	var term atomic.Uint64
	made, release := make(chan struct{}, 2), make(chan struct{})
	callee := start(t, hello("b"), nil)
	callee.ServeProbes(func(*Probe, time.Time) *Report {
		report := &Report{Term: term.Load()}
		made <- struct{}{}
		<-release
		return report
	})
	prober := NewProber(start(t, hello("a"), map[string]string{"b": callee.listener.Addr().String()}), func() *Probe { return new(Probe) })
	defer prober.Close()

	term.Store(1)
	first := prober.Ask(ForUpkeep, []Member{b})
	<-made
	term.Store(2)
	second := prober.Ask(ForUpkeep, []Member{b})
	close(release)
	if one, two := <-first, <-second; one.Report.GetTerm() != 1 || two.Report.GetTerm() != 2 {
		t.Errorf("got %+v and %+v", one, two)
	}
}
