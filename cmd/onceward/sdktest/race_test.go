package sdktest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testing/testkit"
)

const (
	raceInvoices = 1000
	raceCents    = 1<<53 + 1 // A float cannot hold it.
)

// raceBank counts the transfers of each invoice, and makes every one that it is sent.
type raceBank struct {
	mu          sync.Mutex
	changed     sync.Cond
	made        int
	transfers   map[string][]int // by invoice
	byReference map[string]int
	dead        map[string]bool // A worker's requests are dropped once it is killed.

	// From the transfer holdAt on, the bank holds up every transfer, and caught lists them by worker.
	holdAt int
	caught map[string][]*http.Request
}

func (b *raceBank) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if worker := r.URL.Path[1:]; r.Method == http.MethodPost {
		for b.made >= b.holdAt && !b.dead[worker] {
			b.caught[worker] = append(b.caught[worker], r)
			b.changed.Wait()
		}
		if b.dead[worker] {
			return
		}
		b.transfer(r)
	}
	var found *transfer
	if number := b.byReference[r.FormValue("reference")]; number != 0 {
		found = &transfer{number, raceCents}
	}
	_ = json.NewEncoder(w).Encode(found)
}

func (b *raceBank) transfer(r *http.Request) {
	b.made++
	b.transfers[r.FormValue("invoice")] = append(b.transfers[r.FormValue("invoice")], b.made)
	b.byReference[r.FormValue("reference")] = b.made
}

// A worker in each language pays the same invoices, four at a time, with a fresh key for every try. It
// reconciles what it finds in doubt, prints each receipt, and ends once it has them all. The input has
// "café", an integer past 2^53, and a number that Python writes as 1.0.
func TestThreeLanguagesPayEachInvoiceOnceThoughWorkersAndLeadersAreKilled(t *testing.T) {
	installed := os.Getenv("CLIENTS_DIR")
	if installed == "" {
		t.Skip("run .ci/python and .ci/typescript on one directory, and set CLIENTS_DIR to it")
	}
	script, err := os.ReadFile("race_worker.js") // Node finds a package only from beside the script.
	if err := errors.Join(err, os.WriteFile(filepath.Join(installed, "node", "race_worker.js"), script, 0o600)); err != nil {
		t.Fatal(err)
	}
	languages := [][]string{
		{os.Args[0], raceCommand},
		{filepath.Join(installed, "python", "venv", "bin", "python"), "race_worker.py"},
		{"node", filepath.Join(installed, "node", "race_worker.js")},
	}
	cluster := testkit.StartCluster(t, binary(t))
	bank := &raceBank{transfers: map[string][]int{}, byReference: map[string]int{}, dead: map[string]bool{}, caught: map[string][]*http.Request{}}
	bank.changed.L = &bank.mu
	server := httptest.NewServer(bank)
	holdAt := func(n int) {
		bank.mu.Lock()
		defer bank.mu.Unlock()
		bank.holdAt, bank.caught = n, map[string][]*http.Request{}
		bank.changed.Broadcast()
	}
	t.Cleanup(func() { holdAt(10 * raceInvoices); server.Close() })

	var names [3]string
	var workers [3]*testkit.Process
	start := func(i, first int) {
		names[i] = fmt.Sprint(i, "-", first)
		workers[i] = testkit.Start(t, languages[i][0], languages[i][1], strings.Join(cluster.Addrs, ","), server.URL+"/"+names[i], fmt.Sprint(first), fmt.Sprint(raceInvoices))
	}
	for i := range workers {
		start(i, 0)
	}
	// In each round, every worker is in the middle of four transfers when one of them, or the leader, is killed.
	for round := range 12 {
		holdAt((round + 1) * 70)
		testkit.Eventually(t, "every worker is at the bank", func() bool {
			bank.mu.Lock()
			defer bank.mu.Unlock()
			return min(len(bank.caught[names[0]]), len(bank.caught[names[1]]), len(bank.caught[names[2]])) == 4
		})
		if victim := round % 4; victim == 3 {
			leader := cluster.Leader()
			cluster.Nodes[leader].Stop(os.Kill)
			cluster.Start(leader)
		} else {
			workers[victim].Stop(os.Kill)
			bank.mu.Lock()
			bank.dead[names[victim]] = true
			bank.transfer(bank.caught[names[victim]][0]) // Two of the four have had their effect.
			bank.transfer(bank.caught[names[victim]][1])
			bank.mu.Unlock()
			start(victim, (round+1)*70)
		}
	}
	holdAt(10 * raceInvoices)

	for i, worker := range workers {
		if code := worker.Wait(); code != 0 {
			t.Fatalf("%v exited with %d", languages[i], code)
		}
	}
	bank.mu.Lock()
	defer bank.mu.Unlock()
	receipts := workers[0].Output() + workers[1].Output() + workers[2].Output()
	for n := range raceInvoices {
		invoice := fmt.Sprint("café-", n)
		if made := bank.transfers[invoice]; len(made) != 1 || strings.Count(receipts, fmt.Sprintln("paid", invoice, made[0], raceCents)) != 3 {
			t.Fatalf("%s has the transfers %v, or a worker has another receipt", invoice, made)
		}
	}
	page, err := testkit.Dial(t, testkit.Timeout, cluster.Addrs...).Namespaces(t.Context(), api.Namespaces{Namespace: "billing"})
	if err != nil || page.Namespaces[0].Open != 0 {
		t.Errorf("the namespace is %+v, %v", page.Namespaces, err)
	}
}
