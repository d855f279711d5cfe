package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/onceward/onceward/internal/testing/testkit"
)

// slowService counts its effects, and holds each response back until told.
type slowService struct {
	*httptest.Server
	effects atomic.Int64
	respond func()
}

func newSlowService(t *testing.T) *slowService {
	may := make(chan struct{})
	s := &slowService{respond: sync.OnceFunc(func() { close(may) })}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		n := s.effects.Add(1)
		<-may
		_, _ = fmt.Fprint(w, "ch_", n)
	}))
	t.Cleanup(func() { s.respond(); s.Close() })
	return s
}

func (s *slowService) awaitEffect(t *testing.T) {
	t.Helper()
	testkit.Eventually(t, "the service has acted", func() bool { return s.effects.Load() > 0 })
}

func startProxy(t *testing.T, listen string, s *slowService, flags ...string) *testkit.Process {
	t.Helper()
	p := testkit.Start(t, binary, append([]string{"proxy", "--listen", listen, "--upstream", s.URL, "--namespace", "http", "--single-tenant", "--wait", "1m"}, flags...)...)
	testkit.Eventually(t, "the proxy listens", func() bool { return strings.Contains(p.Output(), "is listening") })
	return p
}

// charge posts under the key k in the background, and gives the status and body.
func charge(t *testing.T, address string) <-chan string {
	done := make(chan string, 1)
	go func() {
		r, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+address+"/charge", strings.NewReader("amount=42"))
		r.Header.Set("Idempotency-Key", "k")
		resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(r)
		if err != nil {
			done <- err.Error()
			return
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		done <- fmt.Sprint(resp.StatusCode, " ", string(body))
	}()
	return done
}

func TestTwoProxiesOnAClusterMakeOneEffectThoughItsLeaderIsKilled(t *testing.T) {
	t.Parallel()
	c, service, addrs := testkit.StartCluster(t, binary), newSlowService(t), testkit.Addresses(t, 2)
	for _, addr := range addrs {
		startProxy(t, addr, service, "--addr", strings.Join(c.Addrs, ","), "--timeout", "1m")
	}
	var replies []<-chan string
	for i := range 100 {
		replies = append(replies, charge(t, addrs[i%2]))
	}
	service.awaitEffect(t)
	c.Nodes[c.Leader()].Stop(os.Kill)
	service.respond()
	for _, reply := range replies {
		if got := <-reply; got != "200 ch_1" {
			t.Errorf("got %s", got)
		}
	}
	if n := service.effects.Load(); n != 1 {
		t.Errorf("there were %d effects", n)
	}
}

func TestAProxyThatIsStoppedFinishesItsRequests(t *testing.T) {
	t.Parallel()
	service, addr, dir := newSlowService(t), testkit.Addresses(t, 1)[0], t.TempDir()
	proxy := startProxy(t, addr, service, "--data", dir)
	first := charge(t, addr)
	service.awaitEffect(t)
	proxy.Signal(syscall.SIGTERM)
	testkit.Eventually(t, "it is shutting down", func() bool { return strings.Contains(proxy.Output(), "shutting down") })
	service.respond()
	if got, code := <-first, proxy.Wait(); got != "200 ch_1" || code != 0 {
		t.Errorf("got %s, and it exited with %d", got, code)
	}
	startProxy(t, addr, service, "--data", dir)
	if got := <-charge(t, addr); got != "200 ch_1" {
		t.Errorf("after a restart: %s", got)
	}
}

func TestAProxyThatIsKilledLeavesItsRequestsInDoubt(t *testing.T) {
	t.Parallel()
	service, addr, dir := newSlowService(t), testkit.Addresses(t, 1)[0], t.TempDir()
	proxy := startProxy(t, addr, service, "--data", dir, "--lease", "2s")
	first := charge(t, addr)
	service.awaitEffect(t)
	proxy.Stop(os.Kill)
	<-first
	service.respond()
	startProxy(t, addr, service, "--data", dir)
	if got := <-charge(t, addr); !strings.HasPrefix(got, "409") || !strings.Contains(got, `"in_doubt"`) || service.effects.Load() != 1 {
		t.Errorf("after %d effects: %s", service.effects.Load(), got)
	}
}
