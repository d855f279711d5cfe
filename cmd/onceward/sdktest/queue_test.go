package sdktest

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// Consumers of a NATS JetStream queue are killed with SIGKILL in the middle of their batches. Each
// kill may leave only a window of keys open, and in the end each order must have shipped once.
func TestQueueConsumersAreKilled(t *testing.T) {
	t.Parallel()
	const orders, beforeFirstKill, laterKills = 500, 60, 5
	w := newWarehouse(t, beforeFirstKill)
	brokerURL, queue := startBroker(t, orders)
	storeAddr := testkit.Addresses(t, 1)[0]
	(&rig{T: t}).start("serve", "--listen", storeAddr, "--data", t.TempDir())
	store, err := client.Dial([]string{storeAddr}, client.Options{Timeout: testkit.Timeout})
	check(t, err)
	defer store.Close()
	wantRecords := func(records, open int64) {
		t.Helper()
		page, err := store.Namespaces(t.Context(), api.Namespaces{Namespace: api.DefaultNamespace})
		check(t, err)
		if got := page.Namespaces[0]; got.Records != records || got.Open != open {
			t.Fatalf("the store has %d records with %d open, want %d with %d", got.Records, got.Open, records, open)
		}
	}
	self, err := os.Executable()
	check(t, err)
	consumers := map[int]*testkit.Process{}
	start := func(batch int) {
		p := testkit.Start(t, self, consumerCommand, brokerURL, storeAddr, w.URL, fmt.Sprint(batch))
		consumers[p.Pid()] = p
	}
	killWhenHeld := func(requests int) {
		var victim int
		testkit.Eventually(t, "a consumer is stuck", func() bool { victim = w.stuck(requests); return victim != 0 })
		consumers[victim].Stop(os.Kill)
		testkit.Eventually(t, "the warehouse has dropped its requests", func() bool { return w.heldFor(victim) == 0 })
	}

	// One consumer fetches 500 messages, and dies with its window full.
	start(orders)
	killWhenHeld(queueWindow)
	wantRecords(beforeFirstKill+queueWindow, queueWindow)

	// Two consumers share the rest. Each victim has one shipment held, and others at any stage.
	start(40)
	for range laterKills {
		w.allow(60)
		start(40)
		killWhenHeld(1)
	}
	w.allow(math.MaxInt32)
	start(40)
	testkit.Eventually(t, "every message is acknowledged", func() bool {
		info, err := queue.Info(t.Context())
		check(t, err)
		return info.NumPending == 0 && info.NumAckPending == 0
	})

	wantRecords(orders, 0)
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range orders {
		if n := w.ledger[orderID(i)]; n != 1 {
			t.Errorf("%s was shipped %d times", orderID(i), n)
		}
	}
	t.Logf("after %d kills, reconcilers found %d orders shipped and %d not", laterKills+1, len(w.found[true]), len(w.found[false]))
	if len(w.found[true]) < queueWindow/2 || len(w.found[false]) < queueWindow/2 {
		t.Error("the first kill alone should have left half a window of each kind")
	}
}

func orderID(i int) string { return fmt.Sprint("order-", i) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startBroker starts a NATS server with a queue of orders. Every fifth order is in it twice, as after
// a producer's retry.
func startBroker(t *testing.T, orders int) (url string, _ jetstream.Consumer) {
	server, err := natsserver.NewServer(&natsserver.Options{
		Host: "127.0.0.1", Port: natsserver.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true,
	})
	check(t, err)
	server.Start()
	t.Cleanup(func() { server.Shutdown(); server.WaitForShutdown() })
	if !server.ReadyForConnections(testkit.Timeout) {
		t.Fatal("the broker did not start")
	}
	broker, err := connectToBroker(server.ClientURL())
	check(t, err)
	t.Cleanup(broker.Conn().Close)
	stream, err := broker.CreateStream(t.Context(), jetstream.StreamConfig{Name: queueName})
	check(t, err)
	for i := range orders + orders/5 {
		_, err := broker.Publish(t.Context(), queueName, []byte(orderID(i-(i+1)/6)))
		check(t, err)
	}
	queue, err := stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: queueName, AckWait: 2 * time.Second})
	check(t, err)
	return server.ClientURL(), queue
}

// warehouse ships an order as often as it is asked to, and keeps a ledger. Past its allowance it
// holds requests, so that a kill finds them under way. It holds them alternately before and after
// it ships, which leaves both kinds of doubt.
type warehouse struct {
	*httptest.Server

	mu        sync.Mutex
	allowance int
	raised    chan struct{} // closed when the allowance is raised
	held      map[int]int   // requests, by the consumer's process id
	ledger    map[string]int
	found     map[bool]map[string]bool // the orders that reconcilers asked about, by the answer

	// A request is refused if its token is below that of a reconciler which has asked about its order.
	// The test then holds on a machine so slow that a request outlives the settling delay.
	fence map[string]int64
}

func newWarehouse(t *testing.T, allowance int) *warehouse {
	w := &warehouse{
		allowance: allowance, raised: make(chan struct{}), held: map[int]int{}, ledger: map[string]int{},
		found: map[bool]map[string]bool{true: {}, false: {}}, fence: map[string]int64{},
	}
	w.Server = httptest.NewServer(w)
	t.Cleanup(w.Close)
	return w
}

func (w *warehouse) ServeHTTP(response http.ResponseWriter, r *http.Request) {
	order := r.FormValue("order")
	token, _ := strconv.ParseInt(r.FormValue("token"), 10, 64)
	w.mu.Lock()
	defer w.mu.Unlock()
	if r.Method == http.MethodGet {
		shipped := w.ledger[order] > 0
		w.found[shipped][order], w.fence[order] = true, max(w.fence[order], token)
		if !shipped {
			response.WriteHeader(http.StatusNotFound)
		}
		return
	}
	w.allowance--
	hold, early := w.allowance < 0, w.allowance%2 == 0
	if hold && early && !w.hold(r) || token < w.fence[order] {
		response.WriteHeader(http.StatusConflict)
		return
	}
	w.ledger[order]++
	if hold && !early {
		w.hold(r)
	}
}

// hold releases mu until the allowance is raised. It returns false if the caller hangs up first.
func (w *warehouse) hold(r *http.Request) bool {
	pid, _ := strconv.Atoi(r.FormValue("pid"))
	raised := w.raised
	w.held[pid]++
	w.mu.Unlock()
	select {
	case <-raised:
	case <-r.Context().Done():
	}
	w.mu.Lock()
	if raised == w.raised {
		w.held[pid]--
	}
	return r.Context().Err() == nil
}

// allow lets the held requests go on, and n more.
func (w *warehouse) allow(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	close(w.raised)
	w.allowance, w.raised, w.held = n, make(chan struct{}), map[int]int{}
}

func (w *warehouse) heldFor(pid int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.held[pid]
}

// stuck returns the id of a process that has at least n requests held, or zero.
func (w *warehouse) stuck(n int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	for pid, held := range w.held {
		if held >= n {
			return pid
		}
	}
	return 0
}
