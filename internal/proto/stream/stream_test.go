package stream

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	"github.com/onceward/onceward/internal/testing/sim"
)

// lab is a client and a node on a simulated network. The node takes a request's body for a duration,
// waits that long, and answers with the body and the way in which it came.
type lab struct {
	*testing.T
	network   *sim.Network
	transport Transport
	lane      *Lane
	server    *Server
	drain     chan struct{}
	log       strings.Builder

	upgrade          http.HandlerFunc
	upgrades, served atomic.Int64
}

const nodeURL = "http://node:1"

func inLab(t *testing.T, newLane func(url, path string) *Lane, test func(*lab)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		l := &lab{T: t, network: sim.NewNetwork(time.Millisecond), lane: newLane(nodeURL, "/wait"), drain: make(chan struct{})}
		node, client := l.network.Attach("node"), l.network.Attach("client")
		l.transport = Transport{&http.Transport{DialContext: client.Dial}}
		l.server = NewServer(l.answer("stream"), l.drain)
		l.upgrade = func(w http.ResponseWriter, r *http.Request) {
			if _, err := l.server.Serve(w, r); err != nil {
				http.Error(w, err.Error(), http.StatusTooManyRequests)
			}
		}
		mux := http.NewServeMux()
		mux.Handle("/wait", l.answer("plain"))
		mux.HandleFunc(Path, func(w http.ResponseWriter, r *http.Request) { l.upgrades.Add(1); l.upgrade(w, r) })
		listener := node.Listen("1")
		go func() { _ = (&http.Server{Handler: mux, ErrorLog: log.New(&l.log, "", 0)}).Serve(listener) }()
		defer client.Close()
		defer node.Close()
		defer l.lane.Close()
		test(l)
	})
}

func (l *lab) answer(way string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		l.served.Add(1)
		body, _ := io.ReadAll(r.Body)
		text := strings.TrimSpace(string(body))
		switch text {
		case "panic":
			panic("as asked")
		case "unavailable":
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		wait, _ := time.ParseDuration(text)
		select {
		case <-time.After(wait):
		case <-r.Context().Done():
		}
		fmt.Fprintf(w, "%s %s", text, way)
	}
}

func (l *lab) send(body string, timeout time.Duration) string {
	ctx, cancel := context.WithTimeout(l.lane.Carry(l.Context()), timeout)
	defer cancel()
	r, _ := http.NewRequestWithContext(ctx, http.MethodPost, nodeURL+"/wait", strings.NewReader(body))
	resp, err := l.transport.RoundTrip(r)
	if err != nil {
		return "failed"
	}
	defer resp.Body.Close()
	reply, _ := io.ReadAll(resp.Body)
	return string(reply)
}

func (l *lab) want(body, want string) {
	l.Helper()
	if got := l.send(body, time.Hour); got != want {
		l.Errorf("got %q, want %q", got, want)
	}
}

// openStream sends requests until one goes over a stream.
func (l *lab) openStream() {
	l.Helper()
	for plain := 0; l.send("10ms", time.Hour) != "10ms stream"; plain++ {
		if plain > 2*plainAfterRefusal {
			l.Fatal("no stream is opened")
		}
	}
}

func (l *lab) wantNoStream() {
	l.Helper()
	<-time.After(10 * time.Millisecond) // The closing has to cross the network.
	if got := l.server.streams.Load(); got != 0 {
		l.Errorf("the node has %d streams", got)
	}
}

func TestRequestsShareOneStreamAndDoNotWaitForEachOther(t *testing.T) {
	inLab(t, NewWaitLane, func(l *lab) {
		var callers sync.WaitGroup
		for i := range 500 {
			callers.Go(func() {
				wait, began := time.Duration(500-i)*100*time.Millisecond, time.Now()
				l.want(wait.String(), wait.String()+" stream")
				if late := time.Since(began) - wait; late > 50*time.Millisecond {
					l.Errorf("a reply was %s late", late)
				}
			})
		}
		callers.Wait()
		if l.upgrades.Load() != 1 {
			l.Errorf("it opened %d streams", l.upgrades.Load())
		}
	})
}

func TestAFewCallsAndLargeRequestsGoPlain(t *testing.T) {
	inLab(t, NewLane, func(l *lab) {
		for range firstPlain {
			l.want("0", "0 plain")
		}
		l.wantNoStream()
		l.openStream()
		l.want("0"+strings.Repeat(" ", maxRequestBytes-100), "0 stream")
		l.want("0"+strings.Repeat(" ", maxRequestBytes), "0 plain")
		l.want("0", "0 stream")
	})
}

func TestARefusedUpgradeCostsNoCallAndIsSeldomRepeated(t *testing.T) {
	redirect := func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, Path+"?again", http.StatusFound) }
	for _, refuse := range []http.HandlerFunc{http.NotFound, redirect} {
		inLab(t, NewWaitLane, func(l *lab) {
			l.upgrade = refuse
			for range 100 {
				l.want("0", "0 plain")
			}
			if l.upgrades.Load() != 1 {
				l.Errorf("it asked %d times", l.upgrades.Load())
			}
		})
	}
}

func TestARequestOnAStreamThatBreaksIsNotSentAgain(t *testing.T) {
	inLab(t, NewLane, func(l *lab) {
		l.openStream()
		before := l.served.Load()
		time.AfterFunc(time.Second, func() { l.network.Harm(sim.Harm{Links: sim.LinksOf("node"), Reset: true})() })
		l.want("1m", "failed")
		if got := l.served.Load() - before; got != 1 {
			l.Errorf("it arrived %d times", got)
		}
		l.openStream()
	})
}

func TestAStreamInDoubtIsLeft(t *testing.T) {
	for name, doubt := range map[string]func(*lab){
		"it is silent":            func(l *lab) { l.send("1m", time.Second) },
		"its node is unavailable": func(l *lab) { l.want("unavailable", "unavailable stream") },
		"it has long been idle":   func(*lab) { <-time.After(idleTimeout * 3 / 4) },
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, NewLane, func(l *lab) {
				l.openStream()
				doubt(l)
				l.want("0", "0 plain")
				l.wantNoStream()
				l.openStream()
			})
		})
	}
}

func TestCallersThatLeaveDuringTheirWritesDoNotBreakTheStreamOfOthers(t *testing.T) {
	inLab(t, NewWaitLane, func(l *lab) {
		l.openStream()
		var staying, leaving sync.WaitGroup
		staying.Go(func() { l.want("10s", "10s stream") })
		<-time.After(time.Second)
		mend := l.network.Harm(sim.Harm{Links: sim.LinksOf("node"), Hold: true})
		for range 500 { // This is more than the connection can hold.
			leaving.Go(func() { l.send("0"+strings.Repeat(" ", 15<<10), time.Second) })
		}
		leaving.Wait()
		mend()
		staying.Wait()
	})
}

func TestWaitsNeverNeedConnectionsOfTheirOwn(t *testing.T) {
	inLab(t, NewWaitLane, func(l *lab) {
		l.want("0", "0 stream")
		<-time.After(idleTimeout * 3 / 4)
		l.want("0", "0 stream")
		l.send("1m", time.Second)
		l.want("0", "0 stream")
	})
}

func TestAClosingNodeAnswersEveryRequestThatItWasSent(t *testing.T) {
	inLab(t, NewLane, func(l *lab) {
		l.openStream()
		var callers sync.WaitGroup
		callers.Go(func() { l.want("3s", "3s stream") })
		for i := range 20 { // Some of these cross the node's message.
			callers.Go(func() {
				<-time.After(time.Duration(i) * 500 * time.Microsecond)
				if l.send("1s", time.Hour) == "failed" {
					l.Error("a request failed")
				}
			})
		}
		<-time.After(3 * time.Millisecond)
		began := time.Now()
		close(l.drain)
		l.server.Close(l.Context())
		if took := time.Since(began); took > 3100*time.Millisecond {
			l.Errorf("it took %s, so the client did not leave", took)
		}
		callers.Wait()
		l.wantNoStream()
	})
}

func (l *lab) dial() (*websocket.Conn, error) {
	ws, _, err := websocket.Dial(l.Context(), nodeURL+Path, &websocket.DialOptions{HTTPClient: &http.Client{Transport: l.transport}}) //nolint:bodyclose // Dial closes it.
	if err == nil {
		l.Cleanup(func() { _ = ws.CloseNow() })
	}
	return ws, err
}

func TestAStreamThatIsMisusedIsEnded(t *testing.T) {
	const good = "1 /wait\n\n"
	for name, c := range map[string]struct {
		message string
		want    websocket.StatusCode
	}{
		"no id":         {"POST /wait", websocket.StatusInvalidFramePayloadData},
		"no path":       {"1\n\n", websocket.StatusInvalidFramePayloadData},
		"no empty line": {"1 /wait\nbody", websocket.StatusInvalidFramePayloadData},
		"many headers":  {"1 /wait\n" + strings.Repeat("a:b\n", maxHeaders), websocket.StatusInvalidFramePayloadData},
		"too large":     {good + strings.Repeat(" ", maxRequestBytes), websocket.StatusMessageTooBig},
		"a panic":       {good + "panic", -1},
		"idle":          {good, -1},
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, NewLane, func(l *lab) {
				ws, err := l.dial()
				if err == nil {
					err = ws.Write(l.Context(), websocket.MessageText, []byte(c.message))
				}
				for err == nil {
					_, _, err = ws.Read(l.Context())
				}
				l.wantNoStream()
				synctest.Wait()
				if websocket.CloseStatus(err) != c.want || strings.Contains(l.log.String(), "as asked") != (name == "a panic") {
					l.Errorf("got %v, and the log %q", err, &l.log)
				}
			})
		})
	}
}

func TestStreamsAndTheirRequestsAreBounded(t *testing.T) {
	inLab(t, NewLane, func(l *lab) {
		l.server.limit = 1
		l.server.requests.Store(maxConcurrent - 5)
		ws, err := l.dial()
		for i := 1; i <= 20 && err == nil; i++ {
			err = ws.Write(l.Context(), websocket.MessageText, fmt.Appendf(nil, "%d /wait\n\n1m", i))
		}
		<-time.After(time.Second)
		if got := l.served.Load(); err != nil || got != 6 {
			l.Errorf("%d requests are under way: %v", got, err)
		}
		if _, err := l.dial(); err == nil || !strings.Contains(err.Error(), "429") {
			l.Errorf("a second stream got %v", err)
		}
		l.server.end()
		l.wantNoStream()
	})
}

func TestAClientThatDoesNotReadHoldsFewRequestsAndIsCutOff(t *testing.T) {
	inLab(t, NewLane, func(l *lab) {
		ws, err := l.dial()
		var most int64
		for i := 1; err == nil; i++ {
			err = ws.Write(l.Context(), websocket.MessageText, fmt.Appendf(nil, "%d /wait\n\n%s", i, strings.Repeat("x", 8<<10)))
			<-time.After(time.Millisecond)
			most = max(most, l.server.requests.Load())
		}
		if most < maxUnsent || most > 2*maxUnsent {
			l.Errorf("it held %d", most)
		}
		l.wantNoStream()
	})
}
