package main

import (
	"os"
	"strings"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestInterruptedBenchLeavesNothingOpen(t *testing.T) {
	t.Parallel()
	addr := testkit.Addresses(t, 1)[0]
	testkit.Start(t, binary, "serve", "--data", t.TempDir(), "--listen", addr, "--timeout", "1m")
	store := testkit.Dial(t, testkit.Timeout, addr)
	anyPending := func() bool {
		page, err := store.List(t.Context(), api.List{AllNamespaces: true, State: api.StatePending, Limit: 1})
		if err != nil {
			t.Fatal(err)
		}
		return len(page.Records) > 0
	}

	bench := testkit.Start(t, binary, "bench", "claim", "--addr", addr, "--duration", "1h", "--timeout", "1m")
	testkit.Eventually(t, "it has claimed a key", anyPending)
	if code := bench.Stop(os.Interrupt); code != exitFailed || !strings.Contains(bench.Output(), "interrupt") {
		t.Errorf("it exited with %d", code)
	}
	if anyPending() {
		t.Error("it left pending records")
	}
}
