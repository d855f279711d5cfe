package members

import (
	"testing"
	"time"
)

func TestWhetherAMemberKeepsUp(t *testing.T) {
	type report struct {
		seconds        float64
		leader, member uint64
		keepsUp        bool
	}
	for name, reports := range map[string][]report{
		"idle":          {{0, 7, 7, true}, {60, 7, 7, true}},
		"just behind":   {{0, 100, 98, false}, {0.25, 200, 198, true}, {0.5, 300, 298, true}},
		"a hiccup":      {{0, 7, 7, true}, {1, 8, 7, true}, {4, 9, 7, true}, {5, 10, 9, true}},
		"stalled":       {{0, 7, 7, true}, {1, 8, 7, true}, {6.5, 8, 7, false}, {60, 8, 8, true}},
		"by a snapshot": {{0, 50, 0, false}, {59, 890, 0, false}, {60, 900, 50, false}, {62, 940, 600, false}, {63, 950, 900, false}, {63.5, 960, 950, true}},
		"seldom asked":  {{0, 100, 98, false}, {2, 900, 898, true}, {9, 4000, 3998, true}},
	} {
		var p pace
		for _, r := range reports {
			now := time.Unix(0, 0).Add(time.Duration(r.seconds * float64(time.Second)))
			if p = p.after(0, now, r.leader, r.member); p.keepsUp != r.keepsUp {
				t.Errorf("%s: wrong at %+v", name, r)
			}
		}
	}
}
