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
	overlapShare      = 0.45 // of the episodes
	mostOverlapping   = 3

	// A few faults outlast the ten seconds after which a node gives a connection up.
	longShare, longLasting = 0.03, 11 * time.Second
)

// plan is one fault of an episode.
type plan struct {
	*variant
	after, lasts time.Duration
	seed         uint64 // for its own choices
}

// schedule returns the episodes of a seed, without end. Kinds, and each kind's
// variants, are dealt as from a pack of cards, so that even a short run meets
// many. The first episode takes the leader, if any of the kinds can.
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

		kindPack, variantPacks := pack[history.FaultKind]{all: setup.Faults}, map[history.FaultKind]*pack[*variant]{}
		var openers []*variant
		for _, kind := range setup.Faults {
			variantPacks[kind] = &pack[*variant]{all: variantsOf(kind, setup.Variant)}
			openers = append(openers, slices.DeleteFunc(variantsOf(kind, setup.Variant), func(v *variant) bool { return v.effect != takesLeader })...)
		}
		if len(openers) > 0 && !yield([]plan{planOf(openers[rng.IntN(len(openers))], 0)}) {
			return
		}
		for {
			episode := []plan{planOf(variantPacks[kindPack.deal(rng)].deal(rng), 0)}
			for len(episode) < mostOverlapping && rng.Float64() < overlapShare {
				kind := kindPack.peek(rng)
				if slices.ContainsFunc(episode, func(p plan) bool { return clash(p.kind, kind) }) {
					break
				}
				episode = append(episode, planOf(variantPacks[kindPack.deal(rng)].deal(rng), between(0, shortest)))
			}
			if !yield(episode) {
				return
			}
		}
	}
}

// clash reports whether two faults at once cannot be done. Two of a kind would undo each
// other, and a wipe with a member out is more than a cluster survives.
func clash(a, b history.FaultKind) bool {
	takesAway := func(kind history.FaultKind) bool { return kind == history.Wipe || kind == history.Member }
	return a == b || takesAway(a) && takesAway(b)
}

// pack deals each of its cards once, and is then shuffled.
type pack[T any] struct{ all, left []T }

func (p *pack[T]) peek(rng *rand.Rand) T {
	if len(p.left) == 0 {
		p.left = shuffled(rng, p.all)
	}
	return p.left[0]
}

func (p *pack[T]) deal(rng *rand.Rand) T {
	card := p.peek(rng)
	p.left = p.left[1:]
	return card
}

func shuffled[T any](rng *rand.Rand, items []T) []T {
	items = slices.Clone(items)
	rng.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}
