package metrics

import (
	"context"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/onceward/onceward/api"
)

func TestGaugesGoByTheStoresTimeAndNotTheWallClock(t *testing.T) {
	for _, gap := range []time.Duration{-48 * time.Hour, 48 * time.Hour} {
		now, registry := time.Now().Add(-gap), prometheus.NewRegistry()
		err := New(registry).Register(func(context.Context) (api.Status, error) {
			return api.Status{Now: now, ClockGapSeconds: gap.Seconds(), Paused: true, OldestInDoubt: now.Add(-78 * time.Second), OldestExpired: now.Add(-time.Second)}, nil
		})
		if err != nil {
			t.Fatal(err)
		}
		families, _ := registry.Gather()
		got := map[string]float64{}
		for _, family := range families {
			got[family.GetName()] = family.GetMetric()[0].GetGauge().GetValue()
		}
		for name, want := range map[string]float64{
			"onceward_oldest_in_doubt_seconds": 78, "onceward_sweep_backlog_seconds": 1, "onceward_clock_gap_seconds": gap.Seconds(), "onceward_paused": 1,
		} {
			if got[name] != want {
				t.Errorf("%s is %v, want %v", name, got[name], want)
			}
		}
	}
}
