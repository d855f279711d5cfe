package sdktest

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/api/oncehttp"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// build builds the command once. A test must call it, and not TestMain, for the sake of Go's test
// cache; see [testkit.Build].
var build func() (string, error)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "onceward-sdktest-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	build = sync.OnceValues(func() (string, error) { return testkit.Build(dir) })
	testkit.Main(m)
}

func binary(t *testing.T) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// The amount of a charge selects how the fake bank behaves.
const (
	plain    = 4200
	slow     = 4201 // the response waits until it is let go
	dropped  = 4202 // there is no response
	declined = 4203
	huge     = 4204 // the response is too long to keep
)

// rig is the path of a charge: a network that can lose replies, then the proxy with its store, and
// then a fake bank that ignores idempotency keys.
type rig struct {
	*testing.T
	sdk     sdk
	address string // of the network
	store   string
	bank    *httptest.Server
	server  *testkit.Process

	charges atomic.Int64
	sends   atomic.Int64
	lose    atomic.Int64 // how many replies
	letGo   func()
}

func newRig(t *testing.T, client sdk, flags ...string) *rig {
	addrs, may := testkit.Addresses(t, 2), make(chan struct{})
	r := &rig{T: t, sdk: client, store: addrs[0], letGo: sync.OnceFunc(func() { close(may) })}
	r.bank = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		id, description := r.charges.Add(1), ""
		switch request.FormValue("amount") {
		case fmt.Sprint(slow):
			<-may
		case fmt.Sprint(dropped):
			panic(http.ErrAbortHandler)
		case fmt.Sprint(declined):
			http.Error(w, `{"error":{"type":"card_error","code":"card_declined"}}`, http.StatusPaymentRequired)
			return
		case fmt.Sprint(huge):
			description = strings.Repeat("x", oncehttp.MaxResponseBytes)
		}
		_, _ = fmt.Fprintf(w, `{"id":"ch_%d","object":"charge","description":%q}`, id, description)
	}))
	t.Cleanup(func() { r.letGo(); r.bank.Close() })

	r.server = r.start("serve", "--listen", r.store, "--data", t.TempDir())
	r.start(append([]string{"proxy", "--listen", addrs[1], "--upstream", r.bank.URL, "--namespace", "http", "--addr", r.store,
		"--scope-header", "Authorization,Stripe-Account"}, flags...)...)

	relay := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: addrs[1]})
	relay.Transport = &http.Transport{DisableKeepAlives: true}
	network := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.sends.Add(1)
		if r.lose.Add(-1) < 0 {
			relay.ServeHTTP(w, request)
			return
		}
		relay.ServeHTTP(httptest.NewRecorder(), request)
		panic(http.ErrAbortHandler)
	}))
	t.Cleanup(func() { r.letGo(); network.Close() })
	r.address = network.Listener.Addr().String()
	return r
}

func (r *rig) start(args ...string) *testkit.Process {
	return startListening(r.T, binary(r.T), args...)
}

func (r *rig) charge(amount int64, key string) outcome { return r.sdk(r.T, r.address, amount, key) }

// startCharge returns once the proxy has been sent the charge.
func (r *rig) startCharge(amount int64, key string) <-chan outcome {
	done, before := make(chan outcome, 1), r.sends.Load()
	go func() { done <- r.charge(amount, key) }()
	testkit.Eventually(r.T, "it is sent", func() bool { return r.sends.Load() > before && r.charges.Load() > 0 })
	return done
}

// want checks an outcome, and how many charges the bank has made in all.
func (r *rig) want(got, want outcome, charges int64) {
	r.Helper()
	if got != want || r.charges.Load() != charges {
		r.Errorf("got %+v and %d charges, want %+v and %d", got, r.charges.Load(), want, charges)
	}
}

func (r *rig) awaitMetric(label string) {
	testkit.Eventually(r.T, "the store has counted "+label, func() bool {
		resp, err := http.Get("http://" + r.store + "/metrics")
		if err != nil {
			r.Fatal(err)
		}
		defer resp.Body.Close()
		metrics, _ := io.ReadAll(resp.Body)
		return regexp.MustCompile(`_count\{` + label + `\} [1-9]`).Match(metrics)
	})
}
