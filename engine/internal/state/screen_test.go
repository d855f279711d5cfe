package state

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/proto/wire"
)

// One machine applies each batch whole, and another only what passes its screen. They must answer alike.
func TestTheScreenRefusesOnlyWhatTheLogWould(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]*wire.Task{
		"max_bytes": {MaxBytes: new(int64(12_000))}, "max_open": {MaxOpen: new(int64(3))}, "rate": {Rate: new(int64(4))},
		"max_ttl": {MaxTtl: new(time.Second.Microseconds())}, "max_open and rate": {MaxOpen: new(int64(3)), Rate: new(int64(4))},
		"no_space": {},
	} {
		t.Run(name, func(t *testing.T) {
			whole, screened := openMachine(t, vfs.NewMem(), false, true), openMachine(t, vfs.NewMem(), false, true)
			defer func() { must(t, cmp.Or(whole.Close(), screened.Close())) }()
			apply := func(m *Machine, entry Entry, ops ...api.Op) []api.Result {
				entry.Batches = [][]api.Op{ops}
				results, err := m.Apply(entry)
				must(t, err)
				return results[0]
			}
			limit.Kind, limit.Namespace = wire.Task_SET_POLICY, "n"
			entry := Entry{Index: 1, Version: rules.Version2, Stamp: clock.Of(epoch), Tasks: []*wire.Task{limit}}
			apply(whole, entry)
			apply(screened, entry)

			random, tokens, spared := rand.New(rand.NewPCG(1, 2)), map[string]api.Token{}, 0
			for range 1500 {
				entry = Entry{Index: entry.Index + 1, Version: rules.Version2, Stamp: entry.Stamp.Add(time.Duration(random.IntN(200)) * time.Millisecond)}
				entry.NoSpace = name == "no_space" && entry.Index/20%2 == 1
				var ops, passed []api.Op
				for range 1 + random.IntN(6) {
					ops = append(ops, randomWrite(random, tokens))
				}
				_, err := screened.Screen(ops, &entry) // This stands for a duplicate that is on its way to the log.
				must(t, err)
				refusals, err := screened.Screen(ops, &entry)
				must(t, err)
				for i, op := range ops {
					if refusals[i] == nil {
						passed = append(passed, op)
					}
				}
				logged := apply(screened, entry, passed...)
				for i, want := range apply(whole, entry, ops...) {
					got := api.Result{Err: refusals[i]}
					if got.Err == nil {
						got, logged = logged[0], logged[1:]
					}
					equal(t, fmt.Sprintf("operation %d of %+v", i, ops), summary(got), summary(want))
					tokens[want.Record.Key] = want.Record.Token
				}
				spared += len(ops) - len(passed)
			}
			if spared < 100 {
				t.Errorf("the screen kept only %d operations out of the log", spared)
			}
		})
	}
}

func randomWrite(random *rand.Rand, tokens map[string]api.Token) api.Op {
	key, step := fmt.Sprint(random.IntN(16)), []string{"", "", "s", "t"}[random.IntN(4)]
	ttl := time.Duration(1+random.IntN(3)) * time.Second
	claim := api.Claim{Namespace: "n", Key: key, Step: step, Attempt: fmt.Sprint(random.Int()), Lease: time.Second, TTL: ttl}
	return []api.Op{
		claim, claim,
		api.Mark{Namespace: "n", Key: key, Attempt: claim.Attempt, TTL: ttl, Result: make([]byte, 2000)},
		api.Commit{Namespace: "n", Key: key, Token: max(tokens[key], 1)},
		api.Release{Namespace: "n", Key: key, Token: max(tokens[key], 1)},
	}[random.IntN(5)]
}
