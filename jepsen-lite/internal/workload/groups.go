package workload

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/api"
)

// Workers contend for a few groups at a time. A hot group is in use for a fraction of a second, and
// has very short leases and TTLs. A slow group has leases and TTLs long enough to span a fault.
const (
	hotGroups, hotScale   = 6, 40 * time.Millisecond
	slowGroups, slowScale = 6, 1500 * time.Millisecond
	simulatedHotScale     = 3 * hotScale // The simulated cluster is that much slower to answer.
	slowShare             = 0.1          // the share of tasks that use a slow group

	// A group is retired after this many calls, or this many that may have taken effect without an
	// answer. Each unanswered write can double the checker's work.
	maxCalls    = 150
	maxFailures = 4

	remembered = 64 // how many retired groups are kept for readers to revisit
)

// group is three keys and two steps, with the keys minted under those steps.
// No task goes outside its group, so each can be checked alone.
type group struct {
	namespace string
	keys      [3]string
	steps     [2]string
	scale     time.Duration // the usual upper limit of its leases and TTLs

	mu              sync.Mutex
	calls, failures int
	minted          []string
	tokens          []api.Token          // each token that was the latest of its key when it was seen
	latest          map[string]api.Token // the highest token seen for each key
}

// observe counts a call, and remembers any new token or minted key in its result.
func (g *group) observe(result api.Result) {
	g.mu.Lock()
	defer g.mu.Unlock()
	r := &result.Record
	g.calls++
	if result.Err != nil && result.Err.Applied != api.AppliedNo {
		g.failures++
	}
	if r.Token <= g.latest[r.Key] {
		return
	}
	if g.latest[r.Key] == 0 && !slices.Contains(g.keys[:], r.Key) {
		g.minted = append(g.minted, r.Key)
	}
	g.latest[r.Key], g.tokens = r.Token, append(g.tokens, r.Token)
}

func (g *group) exhausted() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.calls >= maxCalls || g.failures >= maxFailures
}

// anyKey returns one of the three keys, or now and then one that was minted.
func (g *group) anyKey(rng *rand.Rand) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.minted) > 0 && rng.IntN(4) == 0 {
		return g.minted[max(0, len(g.minted)-1-rng.IntN(2))]
	}
	return pick(rng, g.keys[:])
}

// staleToken returns a token that cannot hold the key. If possible, it is a real token that is
// older than the key's latest, and was granted for this key or another in the group.
func (g *group) staleToken(rng *rand.Rand, key string) api.Token {
	g.mu.Lock()
	defer g.mu.Unlock()
	stale := slices.DeleteFunc(slices.Clone(g.tokens), func(t api.Token) bool { return t >= g.latest[key] })
	if len(stale) == 0 {
		return 1
	}
	return pick(rng, stale[max(0, len(stale)-3):])
}

// groups holds the groups that one team of workers has in use, and those that it has just retired.
type groups struct {
	team     int
	hotScale time.Duration

	mu      sync.Mutex
	made    int
	active  [hotGroups + slowGroups]*group
	retired []*group
	marked  atomic.Pointer[string] // the key of the latest successful markOwnKey
}

func newGroups(team int, simulated bool) *groups {
	gs := &groups{team: team, hotScale: hotScale}
	if simulated {
		gs.hotScale = simulatedHotScale
	}
	for i := range gs.active {
		gs.replace(i)
	}
	return gs
}

// replace puts a new group in slot i. Groups are made in pairs that have the same keys and steps in
// different namespaces, to test that namespaces are kept apart.
func (gs *groups) replace(i int) {
	g := &group{namespace: namespaces[gs.made%2], scale: gs.hotScale, latest: map[string]api.Token{}}
	if i >= hotGroups {
		g.scale = slowScale
	}
	for k := range g.keys {
		g.keys[k] = fmt.Sprintf("g%d.%d/k%d", gs.team, gs.made/2, k)
	}
	for s := range g.steps {
		g.steps[s] = fmt.Sprintf("g%d.%d/s%d", gs.team, gs.made/2, s)
	}
	gs.made++
	gs.active[i] = g
}

var namespaces = [2]string{"north", "south"}

func (gs *groups) anyActive(rng *rand.Rand) *group {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	i := rng.IntN(hotGroups)
	if rng.Float64() < slowShare {
		i = hotGroups + rng.IntN(slowGroups)
	}
	if g := gs.active[i]; g.exhausted() {
		gs.retired = append(gs.retired[max(0, len(gs.retired)+1-remembered):], g)
		gs.replace(i)
	}
	return gs.active[i]
}

// anyRecent returns a recently retired group, or an active one if none has been retired yet.
func (gs *groups) anyRecent(rng *rand.Rand) *group {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	if len(gs.retired) == 0 {
		return gs.active[0]
	}
	return pick(rng, gs.retired)
}

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }
