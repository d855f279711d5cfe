package main

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/bench/internal/load"
)

func peers(ctx context.Context, args ...string) (code int, stdout, stderr string) {
	var out, errs strings.Builder
	code = run(ctx, args, &out, &errs)
	return code, out.String(), errs.String()
}

func wantEmpty(t *testing.T, dir string) {
	t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		t.Errorf("left behind: %v, %v", entries, err)
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	for args, want := range map[string]string{
		"--rounds 2":                    "--rounds: 2 is too few",
		"--duration 0s":                 "--duration: 0s",
		"--warmup -1s":                  "--warmup: -1s",
		"--delay 1s":                    "--delay: 1s is not from",
		"--keys 0":                      "--keys",
		"--only etcd,redis":             `--only: "redis" is not one of onceward-pebble,`,
		"--only=":                       "--only: name at least one",
		"--work cycles":                 `--work: "cycles" is not one of`,
		"--plot a.jpg":                  "must end in .png, .svg or .pdf",
		"--plot a.svg --work cycles-1":  "has a chart",
		"--plot a.svg --json ./a.svg":   "the same file",
		"--json a.json --plot no/a.svg": "--plot: open no/a.svg",
		"--json .":                      "--json: open .",
		"--from a.json --rounds 5":      "--rounds is for measuring",
		"etcd":                          "there are no arguments",
		"--fast":                        "unknown flag",
	} {
		if code, _, stderr := peers(t.Context(), strings.Fields(args)...); code != exitUsage || !strings.Contains(stderr, want) {
			t.Errorf("%s gave %d and %q, want %q", args, code, stderr, want)
		}
	}
	wantEmpty(t, ".")
}

func TestARunSkipsWhatIsAbsentAndCanBeRedrawn(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	dir, saved := t.TempDir(), filepath.Join(t.TempDir(), "peers.json")
	code, tables, stderr := peers(t.Context(), "--only", "valkey,onceward-embedded",
		"--duration", "100ms", "--warmup", "0s", "--keys", "10", "--dir", dir, "--json", saved)
	if code != 0 {
		t.Fatal(stderr)
	}
	if !strings.Contains(tables, "Skipped valkey: valkey-server is not on PATH") || strings.Contains(tables, "embedded_vs_valkey") {
		t.Errorf("Valkey was not skipped:\n%s", tables)
	}
	if got, want := strings.Count(stderr, "round "), minRounds*len(allWork); got != want {
		t.Errorf("%d measurements, want %d:\n%s", got, want, stderr)
	}
	wantEmpty(t, dir)
	if _, again, stderr := peers(t.Context(), "--from", saved); again != tables {
		t.Errorf("redrawn as\n%s%s\nwant\n%s", again, stderr, tables)
	}
}

// interrupter cancels a run at its first measurement.
type interrupter context.CancelFunc

func (cancel interrupter) Write(line []byte) (int, error) {
	if strings.HasPrefix(string(line), "round ") {
		cancel()
	}
	return len(line), nil
}

func TestAnInterruptedRunLeavesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	dir := t.TempDir()
	args := []string{"--only", "onceward-embedded", "--duration", "20ms", "--warmup", "0s", "--dir", dir, "--json", filepath.Join(dir, "a.json")}
	if code := run(ctx, args, io.Discard, interrupter(cancel)); code != exitInterrupted {
		t.Errorf("exit code %d", code)
	}
	wantEmpty(t, dir)
}

func TestOrderRotates(t *testing.T) {
	for _, rounds := range [][][]int{
		{{0, 1, 2, 3, 4, 5, 6, 7}, {2, 3, 4, 5, 6, 7, 0, 1}, {5, 6, 7, 0, 1, 2, 3, 4}},
		{{0, 1, 2, 3}, {1, 2, 3, 0}, {2, 3, 0, 1}},
		{{0, 1}, {1, 0}, {0, 1}},
	} {
		for round, want := range rounds {
			if got := order(len(want), round, len(rounds)); !slices.Equal(got, want) {
				t.Errorf("round %d: got %v, want %v", round, got, want)
			}
		}
	}
}

func TestResultsAreJSONOfTheStatedSize(t *testing.T) {
	keys := load.NewKeys()
	for n := range uint64(100) {
		if value := result(keys, n); len(value) != load.ResultBytes || !json.Valid(value) || slices.Equal(value, result(keys, n+1)) {
			t.Errorf("result %d is %q", n, value)
		}
	}
}
