package report

import (
	"bytes"
	"encoding/json"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/onceward/onceward/bench/peers/internal/system"
)

// example has a different median for every system and figure that a ratio reads,
// and a first round that is far off.
func example() *Report {
	medians := map[system.Name][]Sample{
		system.OncewardPebble: {
			{Work: cyclesMany.work, PerSecond: 1200}, {Work: lookupsMany.work, PerSecond: 7000},
			{Work: claimP50.work, P50: 1, P99: 6}, {Work: lookupP50.work, P50: 0.125, P99: 3},
		},
		system.OncewardBolt:       {{Work: cyclesMany.work, PerSecond: 600}},
		system.OncewardPebbleJSON: {{Work: cyclesMany.work, PerSecond: 300}},
		system.Etcd: {
			{Work: cyclesMany.work, PerSecond: 200}, {Work: lookupsMany.work, PerSecond: 1000},
			{Work: claimP50.work, P50: 2, P99: 8}, {Work: lookupP50.work, P50: 0.5, P99: 5}, {Work: cyclesOne.work, PerSecond: 9},
		},
		system.NATS:             {{Work: cyclesMany.work, PerSecond: 400}},
		system.OncewardEmbedded: {{Work: cyclesMany.work, PerSecond: 5000}},
		system.Valkey:           {{Work: cyclesMany.work, PerSecond: 4000}},
	}
	r := &Report{Settings: Settings{Rounds: 3}, Skipped: []Skipped{{system.Postgres, "it is absent"}}}
	for _, s := range system.All() {
		if medians[s.Name] != nil {
			r.Systems = append(r.Systems, System{s.Description, "1.0"})
		}
		for round, scale := range []float64{10, 0.5, 1} {
			for _, m := range medians[s.Name] {
				r.Samples = append(r.Samples, Sample{
					System: s.Name, Round: round + 1, Work: m.Work, PerSecond: m.PerSecond * scale, P50: m.P50 * scale, P99: m.P99 * scale,
				})
			}
		}
	}
	return r
}

func TestSpread(t *testing.T) {
	for want, values := range map[spread][]float64{{1, 2, 90}: {90, 1, 2}, {1, 3, 90}: {4, 90, 1, 2}, {}: nil} {
		var r Report
		for _, value := range values {
			r.Samples = append(r.Samples, Sample{System: system.Etcd, Work: cyclesMany.work, PerSecond: value})
		}
		if got, ok := r.spread(system.Etcd, cyclesMany); got != want || ok != (values != nil) {
			t.Errorf("%v gave %v, %t; want %v", values, got, ok, want)
		}
	}
}

// saved returns the path and the content of the file that save writes.
func saved(t *testing.T, name string, save func(path string) error) (path string, content []byte) {
	t.Helper()
	path = filepath.Join(t.TempDir(), name)
	if err := save(path); err != nil {
		t.Fatal(err)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return path, content
}

func savedRatios(t *testing.T, r *Report) (onDefault, onBolt map[string]float64) {
	_, content := saved(t, "peers.json", r.SaveJSON)
	var file struct {
		Ratios  map[string]float64 `json:"ratios"`
		BoltLog map[string]float64 `json:"ratios_bolt_log"`
	}
	if err := json.Unmarshal(content, &file); err != nil {
		t.Fatal(err)
	}
	return file.Ratios, file.BoltLog
}

func TestRatiosAreOurMediansOverTheirs(t *testing.T) {
	onDefault, onBolt := savedRatios(t, example())
	if diff := cmp.Diff(map[string]float64{
		"cycles_vs_etcd": 6, "cycles_vs_nats": 3, "lookups_vs_etcd": 7, "claim_p50_vs_etcd": 0.5, "claim_p99_vs_etcd": 0.75,
		"lookup_p50_vs_etcd": 0.25, "json_cycles_vs_etcd": 1.5, "embedded_vs_valkey": 1.25,
	}, onDefault); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(map[string]float64{"cycles_vs_etcd": 3, "cycles_vs_nats": 1.5, "embedded_vs_valkey": 1.25}, onBolt); diff != "" {
		t.Error(diff)
	}
}

func TestARatioWithoutItsPeerIsLeftOut(t *testing.T) {
	r := example()
	r.Samples = slices.DeleteFunc(r.Samples, func(s Sample) bool { return s.System == system.Etcd || s.System == system.Valkey })
	onDefault, _ := savedRatios(t, r)
	if diff := cmp.Diff(map[string]float64{"cycles_vs_nats": 3}, onDefault); diff != "" {
		t.Error(diff)
	}
}

func TestASavedReportIsReadBack(t *testing.T) {
	path, _ := saved(t, "peers.json", example().SaveJSON)
	got, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(example(), got); diff != "" {
		t.Error(diff)
	}
	path, _ = saved(t, "empty.json", new(Report).SaveJSON)
	if _, err := Load(path); err == nil {
		t.Error("a report without measurements was read")
	}
}

func TestTables(t *testing.T) {
	var text strings.Builder
	if err := example().WriteTables(&text); err != nil {
		t.Fatal(err)
	}
	unpadded := strings.Join(strings.Fields(text.String()), " ")
	for _, want := range []string{
		"Skipped postgres: it is absent.",
		"| etcd | 1.0 | on 3 nodes | a sync on 2 of 3 nodes |",
		"| Valkey | 1.0 | no |",
		"| onceward, pebble | 1,200 (600 to 12,000) | 7,000 (3,500 to 70,000) |",
		"| cycles_vs_etcd | cycles/s, 256 callers | above 1 | 6.00 | 3.00 |",
		"| claim_p50_vs_etcd | claim p50 ms, 1 caller | below 1 | 0.500 | |",
	} {
		if !strings.Contains(unpadded, want) {
			t.Errorf("%q is not in\n%s", want, &text)
		}
	}
}

func TestPlot(t *testing.T) {
	_, vector := saved(t, "peers.svg", example().SavePlot)
	for _, want := range []string{"REPLICATED, 3 NODES", "NOT REPLICATED", "NATS KV", ">1,200<", "lookup p99 ms"} {
		if !strings.Contains(string(vector), want) {
			t.Errorf("the SVG lacks %q", want)
		}
	}
	_, raster := saved(t, "peers.png", example().SavePlot)
	if _, err := png.Decode(bytes.NewReader(raster)); err != nil {
		t.Error(err)
	}
}

func TestNumber(t *testing.T) {
	for value, want := range map[float64]string{
		0: "0", 0.001: "0.00100", 0.01234: "0.0123", 0.9996: "1.00", 12.34: "12.3", 123.4: "123", 999.9: "1,000", 1234567: "1,230,000",
	} {
		if got := number(value); got != want {
			t.Errorf("number(%v) = %s, want %s", value, got, want)
		}
	}
}

func TestFilesystemIsTheInnermostMount(t *testing.T) {
	const mounts = "/dev/sda / ext4 rw 0 0\ntmpfs /tmp tmpfs rw 0 0\n/dev/sdb /tmp/my\\040disk xfs rw 0 0\n"
	for dir, want := range map[string]string{"/": "ext4", "/tmp": "tmpfs", "/tmp/a": "tmpfs", "/tmpx": "ext4", "/tmp/my disk/a": "xfs"} {
		if got := filesystem(mounts, dir); got != want {
			t.Errorf("%s is on %q, want %q", dir, got, want)
		}
	}
}
