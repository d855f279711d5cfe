package internal_test

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/harness/launch"
)

const module = "github.com/onceward/onceward/"

// layers lists the parts of the product from the bottom up. A package may import its own part,
// the parts that its row names, and whatever those may import. docs/design.md draws the same graph.
var layers = map[string][]string{
	"internal/base":    nil,
	"api":              {"internal/base"},
	"api/access":       {"api"},
	"api/certs":        {"api"},
	"internal/proto":   {"api"},
	"internal/env":     nil,
	"internal/disk":    {"internal/proto", "internal/env"},
	"internal/metrics": {"internal/proto"},
	"api/client":       {"internal/proto", "api/certs"},
	"api/server":       {"internal/metrics", "api/access", "api/certs"},

	// The rules must stay pure, so they get no access to a disk.
	"engine/internal/rules": {"internal/proto"},
	"engine":                {"engine/internal/rules", "internal/disk", "internal/metrics"},
	"raftfsm":               {"engine", "api/server"},

	// The guards work on any api.Store, so they know neither the engine nor the client.
	"internal/guard/envelope":    {"api"},
	"internal/guard/fingerprint": {"api"},
	"internal/guard/notes":       {"api"},
	"internal/guard/verdict":     {"api"},
	"api/once": {
		"internal/proto", "internal/guard/envelope", "internal/guard/fingerprint", "internal/guard/notes", "internal/guard/verdict",
	},
	"internal/guard": {"api/once"},
	"api/oncehttp":   {"internal/guard"},
	"api/oncemcp":    {"internal/guard"},

	// Users' tests get the real engine, so this is not under api, which links no database.
	"engine/oncetest": {"engine", "api/once"},

	"internal/harness": {"api/client"},
	"bench":            {"internal/harness"},
	"cmd/onceward":     {"raftfsm", "bench", "api/oncehttp", "internal/testing/faulthook"},

	// Only the benchmarks that are programs may open a store themselves.
	"bench/internal/scratch": {"bench", "engine"},
	"bench/expiry":           {"bench/internal/scratch"},
	"bench/tenants":          {"bench/internal/scratch"},

	// The checker sees the store only from outside, so that it cannot share a bug with the rules.
	"internal/testing/faulthook":     {"internal/env"},
	"jepsen-lite":                    {"internal/harness", "internal/testing/faulthook", "internal/testing/sim"},
	"jepsen-lite/internal/simulator": {"jepsen-lite", "raftfsm"},

	"internal/testing/sim": {"internal/disk"},
	"internal/testing":     {"internal/testing/sim", "engine", "internal/harness"},
}

// partOf returns the longest key of layers that contains pkg, or "".
func partOf(pkg string) string {
	for ; pkg != "."; pkg = filepath.ToSlash(filepath.Dir(pkg)) {
		if _, ok := layers[pkg]; ok {
			return pkg
		}
	}
	return ""
}

func mayImport(from, to string) bool {
	return from == to || slices.ContainsFunc(layers[from], func(below string) bool { return mayImport(below, to) })
}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	source, err := launch.SourceDir(t.Context()) // so that the test cache sees a change
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Dir = source
	out, err := cmd.Output()
	if err != nil || !strings.Contains(string(out), module+"api/client") {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

func TestImportsRunOneWay(t *testing.T) {
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		paths := strings.Fields(line)
		pkg := strings.TrimPrefix(paths[0], module)
		for _, path := range paths[1:] {
			imported, ours := strings.CutPrefix(path, module)
			if ours && (partOf(pkg) == "" || !mayImport(partOf(pkg), partOf(imported))) {
				t.Errorf("%s must not import %s", pkg, imported)
			}
		}
	}
}

// A program that only calls a store, or guards its handlers, should not have to build a database.
func TestTheAPIPackagesLinkNeitherPebbleNorRaft(t *testing.T) {
	for _, dependency := range goList(t, "-deps", "./api/...") {
		if strings.Contains(dependency, "pebble") || strings.Contains(dependency, "raft") {
			t.Errorf("they import %s", dependency)
		}
	}
}

// A library makes spans through the API, and leaves it to the program whether and how they are exported.
func TestOnlyTheCommandLinksTheOpenTelemetrySDK(t *testing.T) {
	dependencies := goList(t, "-deps", "./api/...", "./engine/...", "./raftfsm/...")
	if !slices.Contains(dependencies, "go.opentelemetry.io/otel/trace") {
		t.Error("the libraries do not import the API, so this test may look for the wrong names")
	}
	for _, dependency := range dependencies {
		for _, barred := range []string{"go.opentelemetry.io/otel/sdk", "go.opentelemetry.io/otel/exporters", "google.golang.org/grpc"} {
			if strings.HasPrefix(dependency, barred) {
				t.Errorf("they import %s", dependency)
			}
		}
	}
}
