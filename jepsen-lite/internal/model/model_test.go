package model

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"
)

// These are pieces of the scripts, whose syntax [parse] describes. A script begins with the key k
// claimed at time 100, with a lease of 10 and a TTL of 50. Some go on to commit it at 105.
const (
	claimK     = "claim key=k step=s attempt=a lease=10 ttl=50"
	held       = "step=s token=7 attempts=1 ttl=50 created=100 updated=100 until=110"
	claimed    = claimK + " -> claimed @100 k pending " + held + "\n"
	lapsed     = held + " doubt=110 quiet=110"
	taken      = held + " token=8 attempts=2 updated=120 until=130"
	reopened   = held + " updated=120 until=170"
	commitK    = "commit key=k token=7 result=r"
	done       = held + " updated=105 until=155"
	committed  = claimed + commitK + " -> ok @105 k committed " + done + " result=r\n"
	lookup     = "lookup key=k -> ok "
	markOther  = "mark key=j step=s attempt=b ttl=50"
	otherMarks = "j committed step=s token=8 attempts=1 ttl=50"
)

// Each case is a script with a gap, written %s. The model must accept the script with any text from
// legal in the gap, and reject it with any text from illegal.
var cases = []struct {
	name, script   string
	legal, illegal []string
}{
	{
		"a lookup sees the last write", claimed + lookup + "%s",
		[]string{"@100 k pending " + held, "@109 k pending " + held, "@110 k in_doubt " + lapsed, "@99999 k in_doubt " + lapsed},
		[]string{
			"@101 k absent", "@99999 k absent", "@99 k pending " + held, "@110 k pending " + held, "@109 k in_doubt " + lapsed,
			"@101 k pending " + held + " token=8", "@101 k pending " + held + " attempts=2", "@101 k pending " + held + " fp=f",
			"@101 k pending " + held + " until=111", "@101 k pending " + held + " created=99",
		},
	},
	{
		"a lookup beside a write may come before it", claimed + "|" + lookup + "%s",
		[]string{"@100 k absent", "@100 k pending " + held}, []string{"@101 k absent"},
	},
	{
		"but not one that follows it in a batch", claimed + "+" + lookup + "%s",
		[]string{"@100 k pending " + held}, []string{"@100 k absent"},
	},
	{
		"a result lasts for exactly its TTL", committed + lookup + "%s",
		[]string{"@154 k committed " + done + " result=r", "@155 k absent"},
		[]string{"@154 k absent", "@155 k committed " + done + " result=r", "@106 k committed " + done + " result=other"},
	},
	{
		"a key is granted once", claimed + "|claim key=k step=s lease=10 ttl=50 %s",
		[]string{"attempt=b -> in_progress @100 k pending " + held, "attempt=a -> claimed @101 k pending " + held},
		[]string{"attempt=b -> claimed @100 k pending " + held + " token=8", "attempt=b -> claimed @101 k pending " + held},
	},
	{
		"a takeover needs the token, and gets a higher one", claimed + "claim key=k attempt=b lease=10 %s",
		[]string{"token=7 -> claimed @120 k pending " + held + " token=8 attempts=2 updated=120 until=130 doubt=110", "token=6 -> in_doubt @120 k in_doubt " + lapsed},
		[]string{
			"token=7 -> claimed @120 k pending " + held + " attempts=2 updated=120 until=130 doubt=110",
			"token=6 -> claimed @120 k pending " + held + " token=8 attempts=2 updated=120 until=130 doubt=110",
			"token=7 -> claimed @105 k pending " + held + " token=8 attempts=2 updated=105 until=115",
		},
	},
	{
		"a holder is quiet from its lease's end, or from a later abandon", claimed + "%s",
		[]string{
			"abandon key=k token=7 -> ok @105 k in_doubt " + held + " updated=105 until=105 doubt=105 quiet=105",
			"abandon key=k token=7 -> ok @120 k in_doubt " + lapsed + " updated=120 quiet=120",
		},
		[]string{
			"abandon key=k token=7 -> ok @120 k in_doubt " + lapsed + " updated=120",
			lookup + "@120 k in_doubt " + held, lookup + "@105 k pending " + lapsed,
		},
	},
	{
		"a takeover keeps the doubt's age, and a reconciler the silence's too", claimed + "claim key=k token=7 attempt=b lease=10 %s",
		[]string{
			"-> claimed @120 k pending " + taken + " doubt=110", "reconcile=1 -> claimed @120 k pending " + taken + " doubt=110 quiet=110",
			"-> ?\n" + lookup + "@140 k in_doubt " + taken + " doubt=110 quiet=130",
			"reconcile=1 -> ?\n" + lookup + "@140 k in_doubt " + taken + " doubt=110 quiet=110",
		},
		[]string{
			"-> claimed @120 k pending " + taken, "-> claimed @120 k pending " + taken + " doubt=110 quiet=110",
			"-> ?\n" + lookup + "@140 k in_doubt " + taken + " doubt=130 quiet=130",
			"reconcile=1 -> ?\n" + lookup + "@140 k in_doubt " + taken + " doubt=110 quiet=130",
		},
	},
	{
		"a reopen needs the token, drops the result and starts the TTL again", committed + "reopen key=k %s",
		[]string{"token=7 -> ok @120 k released " + reopened, "token=6 -> stale @120 k committed " + done, "token=7 -> stale @155 k absent"},
		[]string{
			"token=6 -> ok @120 k released " + reopened, "-> ok @120 k released " + reopened,
			"token=7 -> ok @120 k released " + reopened + " result=r", "token=7 -> ok @120 k released " + reopened + " until=155",
		},
	},
	{
		"only a reopen lets a committed key run again", committed + "%s\n" + claimK + " -> claimed @120 k pending " + taken,
		[]string{"reopen key=k token=7 -> ?"}, []string{"reopen key=k token=7 -> no", "reopen key=k token=6 -> ?", "release key=k token=7 -> ?"},
	},
	{
		"an open record cannot be reopened", claimed + "reopen key=k token=7 -> %s",
		[]string{"stale @120 k in_doubt " + lapsed}, []string{"ok @120 k released " + reopened},
	},
	{
		"a step is held until its record expires", committed + markOther + " -> %s",
		[]string{"step_held @154 k committed " + done, "claimed @155 " + otherMarks + " created=155 updated=155 until=205"},
		[]string{"claimed @154 " + otherMarks + " created=154 updated=154 until=204", "step_held @154 k committed " + done + " result=r"},
	},
	{
		"a write that was not applied leaves no trace", claimK + " -> no\n" + lookup + "%s",
		[]string{"@101 k absent"}, []string{"@101 k pending " + held},
	},
	{
		"an unanswered write lands at any later time, or never", lookup + "@90 k absent\n" + claimK + " -> ?\n" + lookup + "@95 k absent\n" + lookup + "%s",
		[]string{"@500 k absent", "@101 k pending " + held, "@500 k in_doubt " + lapsed},
		[]string{"@101 k pending " + held + " created=94 updated=94 until=104", "@99 k pending " + held, "@101 k pending " + held + " until=120"},
	},
	{
		"and once seen, stays", claimK + " -> ?\n" + lookup + "@101 k pending " + held + "\n" + lookup + "%s",
		[]string{"@102 k pending " + held}, []string{"@102 k absent", "@102 k pending " + held + " token=8"},
	},
	{
		"an unanswered commit explains an absence only after its TTL", claimed + commitK + " -> ?\n" + lookup + "%s",
		[]string{"@150 k absent", "@149 k in_doubt " + lapsed, "@149 k committed " + done + " result=r"}, []string{"@149 k absent"},
	},
	{
		"an unanswered write lands once", "mark key=j step=s attempt=b ttl=50 -> ?\nlookup key=j -> ok @100 " + otherMarks + " created=100 updated=100 until=150\nlookup key=j -> ok %s",
		[]string{"@200 j absent"}, []string{"@200 " + otherMarks + " token=9 created=190 updated=190 until=240"},
	},
	{
		"a minted key keeps its name", "claim step=s attempt=a lease=10 ttl=50 -> ?\nlookup step=s -> ok @101 onceward_1 pending " + held + "\n%s",
		[]string{"claim step=s attempt=a lease=10 ttl=50 -> claimed @102 onceward_1 pending " + held, "lookup key=onceward_1 -> ok @102 onceward_1 pending " + held},
		[]string{"claim step=s attempt=a lease=10 ttl=50 -> claimed @102 onceward_2 pending " + held, "lookup key=onceward_1 -> ok @102 onceward_1 absent"},
	},
	{
		"a withdrawal bars its claim", "withdraw key=k attempt=a -> ok @90 k released ttl=86400000000 created=90 updated=90 until=86400000090\n" + claimK + " -> %s",
		[]string{"stale @100 k released ttl=86400000000 created=90 updated=90 until=86400000090"}, []string{"claimed @100 k pending " + held + " created=90"},
	},
	{
		"a repeated seal keeps the later expiry", "seal key=k ttl=50 -> ok @100 k sealed ttl=50 created=100 updated=100 until=150\nseal key=k %s",
		[]string{"ttl=40 -> ok @110 k sealed ttl=50 created=100 updated=100 until=150", "ttl=41 -> ok @110 k sealed ttl=41 created=100 updated=110 until=151"},
		[]string{"ttl=39 -> ok @110 k sealed ttl=39 created=100 updated=110 until=149", "ttl=41 -> ok @110 k sealed ttl=50 created=100 updated=100 until=150"},
	},
}

func TestWhatIsLegal(t *testing.T) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			for violations, fillings := range [][]string{c.legal, c.illegal} {
				for _, filling := range fillings {
					result := Search(parse(t, fmt.Sprintf(c.script, filling)), time.Minute)
					if len(result.Violations) != violations || result.Undecided > 0 {
						t.Errorf("%s: got %d violations and %d undecided, want %d violations", filling, len(result.Violations), result.Undecided, violations)
					}
				}
			}
		})
	}
}

func TestWritesThatChangeNothingCostTheSearchNothing(t *testing.T) {
	var commits strings.Builder
	for i := range 200 {
		fmt.Fprintf(&commits, "commit key=k token=%d -> ?\n", 100+i)
	}
	if result := Search(parse(t, committed+commits.String()+lookup+"@106 k absent"), time.Minute); len(result.Violations) != 1 {
		t.Errorf("got %+v", result)
	}
}

func TestWritesThatCouldExpireUnseenAreNotTriedInEveryOrder(t *testing.T) {
	var marks strings.Builder
	for i := range 30 {
		fmt.Fprintf(&marks, "mark key=k step=s attempt=m%d ttl=%d -> ?\n", i, 1+i)
	}
	script := lookup + "@1 k absent\n" + marks.String() + claimK + " -> ?\n" + lookup + "@5000 k in_doubt " + lapsed + " created=4000 updated=4000 until=4010 doubt=4010 quiet=4010"
	if result := Search(parse(t, script), time.Minute); result.Operations != 33 || result.Unanswered != 31 {
		t.Errorf("got %+v", result)
	}
}

func TestASearchOutOfTimeDecidesNothing(t *testing.T) {
	if result := Search(parse(t, committed), 0); result.Undecided != 1 || result.Operations != 0 {
		t.Errorf("got %+v", result)
	}
}

func TestAViolationNamesItsOperationAndShowsTextAsText(t *testing.T) {
	script := strings.NewReplacer("key=k", "key=<img>", " k ", " <img> ").Replace(committed + lookup + "@106 k absent")
	v := Search(parse(t, script), time.Minute).Violations[0]
	if !strings.Contains(v.Text, "lookup <img> → ok at 0.000106: <img> absent") || !strings.Contains(v.Text, "committed step=s token=7") {
		t.Errorf("got %s", v.Text)
	}
	if !strings.Contains(v.View, "‹img›") || strings.Contains(v.View, "img>") || strings.Contains(v.View, `\u003cimg`) {
		t.Error("the key is missing from the page, or is markup in it")
	}
}

// A bug in code that the model shared with the store would be made on both sides, and so go
// unseen. The test lists what is allowed, so that a package that moves or is new is refused.
func TestTheModelSharesNoCodeWithTheEngine(t *testing.T) {
	deps, err := exec.Command("go", "list", "-deps", "-test", ".").Output()
	if err != nil || !strings.Contains(string(deps), "onceward/api\n") {
		t.Fatalf("got %s, %v", deps, err)
	}
	// Package api supplies the contract's types, and imports internal/base itself.
	allowed := regexp.MustCompile(`^(api$|api/internal/|internal/base/|jepsen-lite/internal/(history|model)\b)`)
	for dep := range strings.SplitSeq(string(deps), "\n") {
		if _, pkg, ours := strings.Cut(dep, "/onceward/"); ours && !allowed.MatchString(pkg) {
			t.Errorf("the model imports %s", pkg)
		}
	}
}
