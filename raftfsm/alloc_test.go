package raftfsm

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"runtime"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/api/server"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// BenchmarkLargeCommit reports what a client and three nodes allocate between them to claim a key and
// commit 32 KiB, as a multiple of that size.
func BenchmarkLargeCommit(b *testing.B) {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	peers := map[string]string{}
	for i, addr := range testkit.Addresses(b, 3) {
		peers[fmt.Sprint("n", i)] = addr
	}
	var urls []string
	for name := range peers {
		node, err := Open(b.TempDir(), Options{Name: name, Peers: peers, Logger: slog.New(slog.DiscardHandler)})
		check(err)
		defer node.Close()
		site := httptest.NewServer(server.New(node, server.Options{Streams: true}))
		defer site.Close()
		urls = append(urls, site.URL)
	}
	store, err := client.Dial(urls, client.Options{Timeout: testkit.Timeout})
	check(err)
	defer store.Close()

	result := make([]byte, 32<<10)
	_, _ = rand.Read(result)
	cycle := func() {
		claim, err := store.Claim(b.Context(), api.Claim{Key: rand.Text()})
		check(err)
		_, err = store.Commit(b.Context(), api.Commit{Key: claim.Record.Key, Token: claim.Record.Token, Result: result})
		check(err)
	}
	for range 100 { // The client finds the leader meanwhile.
		cycle()
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for b.Loop() {
		cycle()
	}
	runtime.ReadMemStats(&after)
	b.ReportMetric(float64(after.TotalAlloc-before.TotalAlloc)/float64(b.N*len(result)), "times-its-size")
}
