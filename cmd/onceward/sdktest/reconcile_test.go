package sdktest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/proto/listing"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestTheReconcileGuideWorksWordForWord(t *testing.T) {
	t.Parallel()
	testkit.RunPage(t, binary(t), guides+"reconcile.md", []string{guides + "shop.py"},
		`\npayments +\w+/8e03978e +in_doubt`, `\{"charge":1\}`, `abandon .*\n.* reconcile .*\n.* commit +committed`, `\ninvoice-12: done\n(?s:.*)\n\{"message":"m_1"\}`)
}

func TestThePaymentGuideWorksWordForWord(t *testing.T) {
	t.Parallel()
	testkit.RunPage(t, binary(t), guides+"payments.md", []string{guides + "shop.py"}, `\{"charge": 1\}(?s:.*)Idempotent-Replayed: true(?s:.*)\{"charge": 1\}`)
}

// The guide's service takes payments while it, the proxy and the store's leader are killed in turn. Half of the
// customers retry at once, and the others only when their key is no longer in doubt.
func TestNoPaymentIsDoubledOrLostThoughEverythingIsKilled(t *testing.T) {
	const payments, customers = 500, 16
	cluster, addrs, bank := testkit.StartCluster(t, binary(t)), testkit.Addresses(t, 2), filepath.Join(t.TempDir(), "bank.db")
	store := testkit.Dial(t, testkit.Timeout, cluster.Addrs...)
	startService := func() *testkit.Process { return testkit.Start(t, "python3", guides+"shop.py", addrs[0], bank) }
	startProxy := func() *testkit.Process {
		return startListening(t, binary(t), "proxy", "--listen", addrs[1], "--upstream", addrs[0], "--reconcile-url", addrs[0]+"/reconcile",
			"--addr", strings.Join(cluster.Addrs, ","), "--namespace", "payments", "--single-tenant", "--lease", "1s", "--settle", "2s")
	}
	service, proxy := startService(), startProxy()

	var paying sync.WaitGroup
	defer paying.Wait()
	ctx, cancel := context.WithTimeout(t.Context(), 5*testkit.Timeout)
	defer cancel()
	var next, paid atomic.Int64
	receipts := make([]string, payments)
	for range customers {
		paying.Go(func() {
			for order := next.Add(1) - 1; order < payments && ctx.Err() == nil; order = next.Add(1) - 1 {
				receipts[order] = pay(ctx, store, addrs[1], order)
				paid.Add(1)
			}
		})
	}
	for kill := int64(1); kill < 10; kill++ {
		testkit.Eventually(t, "more has been paid", func() bool { return paid.Load() >= kill*payments/11 })
		switch kill % 3 {
		case 1:
			service.Stop(os.Kill)
			service = startService()
		case 2:
			proxy.Stop(os.Kill)
			proxy = startProxy()
		case 0:
			leader := cluster.Leader()
			cluster.Nodes[leader].Stop(os.Kill)
			cluster.Start(leader)
		}
	}
	paying.Wait()

	// Each order has exactly one charge, and its customer was told of that one.
	ledger, err := exec.Command("python3", "-c",
		`import sqlite3, sys; [print(*row) for row in sqlite3.connect(sys.argv[1]).execute("SELECT path, rowid FROM charges")]`, bank).Output()
	if charges := strings.Count(string(ledger), "\n"); err != nil || charges != payments {
		t.Errorf("the bank has %d charges, %v", charges, err)
	}
	for order, receipt := range receipts {
		if !strings.Contains(string(ledger), fmt.Sprintf("/orders/%d/pay %s\n", order, strings.Trim(receipt, `{"charge: }`))) {
			t.Errorf("order %d has the receipt %q, and the bank does not agree", order, receipt)
		}
	}
	testkit.Eventually(t, "no key is open", func() bool {
		page, err := store.Namespaces(ctx, api.Namespaces{Namespace: "payments"})
		return err == nil && page.Namespaces[0].Open == 0
	})
	found, reconciling := map[api.EventOp]int{}, map[api.Token]bool{}
	err = listing.EachEvent(ctx, store, new(api.Events), false, func(page api.EventPage) error {
		for _, e := range page.Events {
			if reconciling[e.Token] {
				found[e.Op]++
			}
			reconciling[e.Token] = e.Op == api.EventReconcile
		}
		return nil
	})
	t.Logf("the reconciler found that %d payments had run, and that %d had not", found[api.EventCommit], found[api.EventRelease])
	if err != nil || found[api.EventCommit] == 0 || found[api.EventRelease] == 0 {
		t.Errorf("the kills did not cause doubt of both kinds: %v", err)
	}
}

// pay retries until it has a receipt, or ctx ends.
func pay(ctx context.Context, store *api.Store, proxy string, order int64) string {
	key := fmt.Sprint(order)
	for ; ctx.Err() == nil; backoff.Sleep(ctx, 100*time.Millisecond) {
		if order%2 == 1 {
			found, err := store.Lookup(ctx, api.Lookup{Namespace: "payments", Key: "all/" + key})
			if err != nil || !found.Record.LeaseUntil.IsZero() {
				continue
			}
		}
		if receipt, ok := strings.CutPrefix(post("http://"+proxy+"/orders/"+key+"/pay", map[string]string{"Idempotency-Key": key}, "cents=4200"), "200 "); ok {
			return receipt
		}
	}
	return "none"
}
