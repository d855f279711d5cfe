package nemesis

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

func episodes(seed uint64, count int, kinds ...history.FaultKind) [][]plan {
	return episodesOf(history.Setup{Seed: seed, Faults: kinds}, count)
}

func episodesOf(setup history.Setup, count int) (first [][]plan) {
	for episode := range schedule(setup) {
		first = append(first, episode)
		if len(first) == count {
			break
		}
	}
	return first
}

func TestASeedDecidesTheSchedule(t *testing.T) {
	of := func(seed uint64) []plan { return slices.Concat(episodes(seed, 20, history.FaultKinds(false)...)...) }
	if first := of(1); !slices.Equal(first, of(1)) || slices.Equal(first, of(2)) {
		t.Error("one seed gave two schedules, or two gave one")
	}
}

func TestEveryVariantComesAloneAndWithOthers(t *testing.T) {
	for simulated, own := range map[bool][]variant{false: realVariants, true: simulatedVariants} {
		alone, overlapped, all := map[*variant]bool{}, map[*variant]bool{}, history.FaultKinds(simulated)
		for seed := range uint64(200) {
			kinds := map[history.FaultKind]bool{}
			for i, episode := range episodesOf(history.Setup{Seed: seed, Simulated: simulated, Faults: all}, len(all)+1) {
				if i == 0 && (len(episode) > 1 || episode[0].impact != takesLeader) {
					t.Errorf("seed %d does not open by taking the leader", seed)
				}
				for j, p := range episode {
					if slices.ContainsFunc(episode[:j], func(other plan) bool { return clash(other.kind, p.kind) }) {
						t.Errorf("seed %d has %s beside a fault that it clashes with", seed, p.kind)
					}
					kinds[p.kind] = true
					alone[p.variant] = alone[p.variant] || len(episode) == 1
					overlapped[p.variant] = overlapped[p.variant] || len(episode) > 1
				}
			}
			if len(kinds) != len(all) {
				t.Errorf("the first episodes of seed %d have only %v", seed, kinds)
			}
		}
		if len(alone) != len(variants)+len(own) {
			t.Errorf("simulated %t: %d variants came, want %d", simulated, len(alone), len(variants)+len(own))
		}
		for v := range alone {
			if !alone[v] || overlapped[v] == (v.kind == history.Idle) {
				t.Errorf("%s, %s: alone %t, with others %t", v.kind, v.name, alone[v], overlapped[v])
			}
		}
	}
}

// Any change to the variants gives every seed a different schedule. If this test then fails, find a
// seed that passes it, and put that in .ci/run.
func TestTheShortPassOfCIHasEveryKindAndStepsAllClocks(t *testing.T) {
	script, err := os.ReadFile("../../../.ci/run")
	for command, simulated := range map[string]bool{"jepsen-lite": false, "jepsen-lite sim": true} {
		found := regexp.MustCompile(command + ` --seed (\d+)`).FindSubmatch(script)
		if found == nil {
			t.Fatalf("found no seed for %s in .ci/run: %v", command, err)
		}
		seed, _ := strconv.ParseUint(string(found[1]), 10, 64) // it has only digits
		kinds, count := history.FaultKinds(simulated), 5
		if simulated {
			count = 7
		}
		plans := slices.Concat(episodesOf(history.Setup{Seed: seed, Simulated: simulated, Faults: kinds}, count)...)
		for _, kind := range kinds {
			if !slices.ContainsFunc(plans, func(p plan) bool {
				return p.kind == kind && (kind != history.Clock || p.name == "all stepped, across restarts")
			}) {
				t.Errorf("the first %d episodes of seed %d lack the %s fault that is wanted", count, seed, kind)
			}
		}
	}
}

func TestOnlyTheKindsAskedForAreDone(t *testing.T) {
	for _, kind := range history.FaultKinds(false) {
		plans := slices.Concat(episodes(1, 10, kind)...)
		if len(plans) != 10 || slices.ContainsFunc(plans, func(p plan) bool { return p.kind != kind }) {
			t.Errorf("%s: got %+v", kind, plans)
		}
	}
	if got := episodes(1, 10); len(got) > 0 {
		t.Errorf("with no kinds, got %+v", got)
	}
}
