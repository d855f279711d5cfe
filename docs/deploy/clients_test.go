//go:build linux

package deploy_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/certs"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/internal/base/backoff"
)

var addresses = []string{"onceward-0.onceward.store.svc", "onceward-1.onceward.store.svc", "onceward-2.onceward.store.svc"}

func loadCerts(t *testing.T, cert, key string) *certs.Source {
	t.Helper()
	source, err := certs.Load(certs.Files{Cert: cert, Key: key}, nil)
	must(t, err)
	return source
}

// transport trusts ca, and expects a certificate for name whatever the address.
func transport(t *testing.T, ca, name string) *http.Transport {
	t.Helper()
	source, err := certs.Load(certs.Files{CA: ca}, nil)
	must(t, err)
	config := source.Config()
	config.ServerName = name
	return &http.Transport{TLSClientConfig: config}
}

// dial returns a client with the default timeout. It also accepts the IP address of a node.
func dial(t *testing.T, tokenFile string, addrs ...string) *api.Store {
	t.Helper()
	store, err := client.Dial(addrs, client.Options{TLS: transport(t, "tls/ca.crt", addresses[0]).TLSClientConfig, AccessTokenFile: tokenFile})
	must(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

// load is three clients that race for the same keys, and commit those that they are granted. Each starts
// at another node.
type load struct {
	end     context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	grants map[string]int
	errs   []error
}

func startLoad(life context.Context, t *testing.T) *load {
	l := &load{grants: map[string]int{}}
	ctx, cancel := context.WithCancel(life)
	l.end = cancel
	var current atomic.Int64
	for i := range addresses {
		store, err := client.Dial([]string{addresses[i], addresses[(i+1)%3], addresses[(i+2)%3]}, client.Options{CAFile: "tls/ca.crt", AccessTokenFile: "payments.token"})
		must(t, err)
		l.running.Go(func() {
			defer store.Close()
			backoff.Every(ctx, 25*time.Millisecond, nil, func() { l.pay(life, store, fmt.Sprint("pay-", current.Add(1)/4, "-load")) })
		})
	}
	return l
}

func (l *load) pay(ctx context.Context, store *api.Store, key string) {
	answer, err := store.Do(ctx, api.Claim{Namespace: "payments", Key: key})
	granted := answer.Outcome == api.Claimed
	if granted {
		_, err = store.Do(ctx, api.Commit{Namespace: "payments", Key: key, Token: answer.Record.Token})
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if granted {
		l.grants[key]++
	}
	if err != nil {
		l.errs = append(l.errs, err)
	}
}

func (l *load) stop(t *testing.T) {
	l.end()
	l.running.Wait()
	if len(l.errs) > 0 || len(l.grants) == 0 {
		t.Errorf("%d keys were granted, and these calls failed: %v", len(l.grants), l.errs)
	}
	for key, grants := range l.grants {
		if grants > 1 {
			t.Errorf("%s was granted %d times", key, grants)
		}
	}
	t.Logf("%d keys were granted", len(l.grants))
}

func (l *load) wantReplayed(t *testing.T) {
	store := dial(t, "payments.token", addresses...)
	for key := range l.grants {
		if answer, err := store.Do(t.Context(), api.Claim{Namespace: "payments", Key: key}); answer.Outcome != api.Replay {
			t.Fatalf("%s: got %q, %v; want a replay", key, answer.Outcome, err)
		}
	}
}

// fetch returns the body of a reply, which must be a 200.
func fetch(t *testing.T, transport *http.Transport, method, url string, header http.Header) string {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, http.NoBody)
	must(t, err)
	req.Header = header
	resp, err := transport.RoundTrip(req)
	must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		t.Fatalf("%s: got %s, %v: %s", url, resp.Status, err, body)
	}
	return string(body)
}

func (o *operator) callThroughSidecar(t *testing.T) {
	// The page makes this namespace, so the label can only check its pods afterwards.
	o.next(t, "sidecar.yaml")
	run(t, "kubectl", "label", "namespace", "shop", "pod-security.kubernetes.io/enforce=restricted", "--warnings-as-errors")
	pods, shop := o.pods(t, "shop", "app=payments"), transport(t, "shop-tls/ca.crt", "payments.shop.svc")
	port := run(t, "kubectl", "get", "service/payments", "-n", "shop", "-o", "jsonpath={.spec.ports[0].targetPort}")
	pay := func(p pod, key string) string {
		return fetch(t, shop, http.MethodPost, "https://"+p.Status.PodIP+":"+port+"/cgi-bin/pay", http.Header{"Idempotency-Key": {key}, "X-Account-Id": {"ann"}})
	}
	if first, retry, other := pay(pods[0], "a"), pay(pods[1], "a"), pay(pods[1], "b"); retry != first || other == first {
		t.Errorf("a payment got %q, its retry at the other pod %q, and another payment %q", first, retry, other)
	}
	proxy := pods[0].Spec.InitContainers[0]
	if metrics := fetch(t, shop, http.MethodGet, "https://"+proxy.address(pods[0].Status.PodIP, "metrics")+"/metrics", http.Header{}); !strings.Contains(metrics, "onceward_guard_runs_total") {
		t.Errorf("the proxy's metrics are %s", metrics)
	}
}
