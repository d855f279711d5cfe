package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/jepsen-lite/internal/history"
	"github.com/onceward/onceward/jepsen-lite/internal/report"
)

// These tests start no cluster. A real run needs the machine to itself, so .ci/run does those.

func wantExit(t *testing.T, code int, part string, args ...string) {
	t.Helper()
	var output strings.Builder
	if got := execute(t.Context(), args, &output, &output); got != code || !strings.Contains(output.String(), part) {
		t.Errorf("%q: exit %d, want %d and %q in:\n%s", args, got, code, part, &output)
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	for part, args := range map[string][]string{
		"must be 3 or 5":                  {"--nodes", "4"},
		"unit":                            {"--duration", "60"},
		"must be from 2s to 10m":          {"--duration", "1h"},
		"whole number":                    {"--seed", "-1"},
		`"partitions" is not a`:           {"--faults", "kill,partitions"},
		`"none" is not a fault`:           {"--faults", "none", "--faults", "kill"},
		"only `jepsen-lite sim` has":      {"--faults", "power-loss"},
		"must be from 1 to 64":            {"sim", "--teams", "0"},
		"[operations seeds] were all set": {"sim", "campaign", "--seeds", "1", "--operations", "1"},
		"say none":                        {"--faults", " , "},
		"--out: must not be":              {"--out", ""},
		"--out: mkdir main.go":            {"--out", "main.go/out"},
		`unknown command "mutant"`:        {"mutant"},
		`"typo" is not a mutant`:          {"mutants", "typo"},
		"must be from 1 to":               {"campaign", "--seeds", "0"},
		"missing":                         {"check", "missing"},
	} {
		wantExit(t, exitError, part, args...)
	}
}

func TestFaultsAreReadAsPeopleTypeThem(t *testing.T) {
	for _, text := range []string{"kill,pause", "pause,kill", " Kill, PAUSE, ", "kill pause", "kill,\u00a0pause,kill"} {
		if kinds, err := newOptions(false).parseFaults(text); join(kinds, ",") != "kill,pause" || err != nil {
			t.Errorf("%q: got %v, %v", text, kinds, err)
		}
	}
}

func TestASavedHistoryIsJudgedAgainOrRefused(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, history.FileName)
	h := &history.History{Began: time.Now(), Clients: []history.Client{{}}, Exits: []string{"n2 ended by itself"}}
	if err := h.Save(path); err != nil {
		t.Fatal(err)
	}
	wantExit(t, exitFailed, "n2 ended by itself", "check", dir)
	for _, name := range []string{report.JSONFile, report.HTMLFile} {
		if text, err := os.ReadFile(filepath.Join(dir, name)); !strings.Contains(string(text), "n2 ended by itself") {
			t.Errorf("%s: %v:\n%s", name, err, text)
		}
	}

	whole, _ := os.ReadFile(path)
	for text, part := range map[string]string{
		string(whole[:len(whole)-4]):                       "unexpected EOF",
		`{"seed":1}`:                                       "no format",
		`{"format":1,"clients":"x"}`:                       "format 1",
		`{"format":2,"clients":[],"sends":[{"client":3}]}`: "send 0",
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		wantExit(t, exitError, part, "check", path)
	}
}

func TestACampaignFailsWithASeedOrASlowMedian(t *testing.T) {
	run := func(seed uint64, passed bool, resumed float64) *report.Report {
		r := &report.Report{Seed: seed, Faults: []report.Fault{{Kind: history.Kill, Alone: true, TakesLeader: true, Resumed: &resumed}}}
		r.Passed = passed
		return r
	}
	c := emptyCampaign()
	for i, step := range []struct {
		run  *report.Report
		want bool
	}{{run(1, true, 1), true}, {run(2, true, 3), false}, {run(3, true, 2), true}, {run(4, false, 1), false}} {
		c.add(step.run)
		if c.Passed != step.want {
			t.Errorf("after run %d, got %+v", i+1, c)
		}
	}
}
