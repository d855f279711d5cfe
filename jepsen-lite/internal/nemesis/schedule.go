package nemesis

import (
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

const (
	shortest, longest = 1200 * time.Millisecond, 2800 * time.Millisecond
	overlapShare      = 0.45 // the chance of adding one more fault to an episode
	mostOverlapping   = 3

	// A few faults last longer than the ten seconds after which a node gives up on a connection.
	longShare, longLasting = 0.03, 11 * time.Second
)

// plan is one fault of an episode.
type plan struct {
	*variant
	after, lasts time.Duration // its delay from the start of the episode, and its length
	seed         uint64        // for the fault's own random choices
}

// schedule returns the endless sequence of episodes for a seed. Kinds, and the variants of each
// kind, are dealt like cards from a deck, so that even a short run meets many of them. The first
// episode removes the leader, if any of the chosen kinds can.
func schedule(setup history.Setup) iter.Seq[[]plan] {
	return func(yield func([]plan) bool) {
		if len(setup.Faults) == 0 {
			return
		}
		rng := rand.New(rand.NewPCG(setup.Seed, 0))
		between := func(low, high time.Duration) time.Duration { return low + time.Duration(rng.Int64N(int64(high-low))) }
		planOf := func(v *variant, after time.Duration) plan {
			p := plan{v, after, between(shortest, longest), rng.Uint64()}
			if rng.Float64() < longShare {
				p.lasts = longLasting
			}
			return p
		}

		kindDeck, variantDecks := deck[history.FaultKind]{all: setup.Faults}, map[history.FaultKind]*deck[*variant]{}
		var openers []*variant
		for _, kind := range setup.Faults {
			variantDecks[kind] = &deck[*variant]{all: variantsOf(kind, setup)}
			openers = append(openers, slices.DeleteFunc(variantsOf(kind, setup), func(v *variant) bool { return v.impact != takesLeader })...)
		}
		if len(openers) > 0 && !yield([]plan{planOf(openers[rng.IntN(len(openers))], 0)}) {
			return
		}
		for {
			episode := []plan{planOf(variantDecks[kindDeck.deal(rng)].deal(rng), 0)}
			for len(episode) < mostOverlapping && rng.Float64() < overlapShare {
				kind := kindDeck.peek(rng)
				if slices.ContainsFunc(episode, func(p plan) bool { return clash(p.kind, kind) }) {
					break
				}
				episode = append(episode, planOf(variantDecks[kindDeck.deal(rng)].deal(rng), between(0, shortest)))
			}
			if !yield(episode) {
				return
			}
		}
	}
}

// clash reports whether two kinds of fault must not overlap.
func clash(a, b history.FaultKind) bool {
	are := func(one, other history.FaultKind) bool { return a == one && b == other || a == other && b == one }
	return a == b || // They would undo each other.
		a == history.Idle || b == history.Idle || // The other fault would keep the simulation busy.
		are(history.Wipe, history.Member) || // A cluster need not survive a wipe while a member is removed.
		are(history.PowerLoss, history.Clock) // After a reboot of every node, only wall clocks know the time.
}

// deck deals each of its items once, in random order, and then starts again.
type deck[T any] struct{ all, left []T }

func (d *deck[T]) peek(rng *rand.Rand) T {
	if len(d.left) == 0 {
		d.left = shuffled(rng, d.all)
	}
	return d.left[0]
}

func (d *deck[T]) deal(rng *rand.Rand) T {
	card := d.peek(rng)
	d.left = d.left[1:]
	return card
}

func shuffled[T any](rng *rand.Rand, items []T) []T {
	items = slices.Clone(items)
	rng.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}
