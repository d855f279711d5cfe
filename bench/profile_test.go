package bench

import (
	"fmt"
	"testing"

	"github.com/onceward/onceward/bench/internal/load"
)

// BenchmarkEmbedded runs the workloads where they can be profiled:
//
//	go test ./bench -run '^$' -bench 'Embedded/cycle/callers=256' -benchtime 5s -cpuprofile cpu.prof
//
// The store is under TMPDIR, which should be on a real disk.
func BenchmarkEmbedded(b *testing.B) {
	for _, workload := range Workloads() {
		for _, callers := range []int{1, 256} {
			b.Run(fmt.Sprintf("%s/callers=%d", workload, callers), func(b *testing.B) {
				r, err := newRun(openStore(b), Options{Workload: workload, Callers: callers, Duration: load.MaxDuration})
				if err == nil {
					err = r.preload(b.Context())
				}
				if err != nil {
					b.Fatal(err)
				}
				b.ReportAllocs()
				b.ResetTimer()
				if err := load.Each(b.Context(), callers, uint64(b.N), r.task(b.Context())); err != nil {
					b.Fatal(err)
				}
				b.ReportMetric(float64(b.N*r.Batch)/b.Elapsed().Seconds(), r.definition.unit+"/s")
			})
		}
	}
}
