package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/onceward/onceward/api"
)

// gauge is a figure that is read from a T.
type gauge[T any] struct {
	desc *prometheus.Desc
	read func(*T) float64
}

func ofNode(name, help string, read func(*api.Status) float64) gauge[api.Status] {
	return gauge[api.Status]{prometheus.NewDesc(name, help, nil, nil), read}
}

func ofMember(name, help string, read func(*api.Health) float64) gauge[api.Health] {
	return gauge[api.Health]{prometheus.NewDesc(name, help+" Only the leader reports it.", []string{"member"}, nil), read}
}

var nodeGauges = []gauge[api.Status]{
	ofNode("onceward_problem", "1 if this node's status names a problem.",
		func(s *api.Status) float64 { return oneIf(s.Problem != "") }),
	ofNode("onceward_paused", "1 from a restore or a recovery until the store is resumed.",
		func(s *api.Status) float64 { return oneIf(s.Paused) }),
	ofNode("onceward_clock_gap_seconds", "How far this node's wall clock is ahead of the store's time.",
		func(s *api.Status) float64 { return s.ClockGapSeconds }),
	ofNode("onceward_has_leader", "1 if this node knows a leader.",
		func(s *api.Status) float64 { return oneIf(s.Leader != "") }),
	ofNode("onceward_is_leader", "1 if this node leads, or stands alone.",
		func(s *api.Status) float64 { return oneIf(s.Role == api.RoleLeader || s.Role == api.RoleStandalone) }),
	ofNode("onceward_applied_index", "The last entry that this node has applied.",
		func(s *api.Status) float64 { return float64(s.AppliedIndex) }),
	ofNode("onceward_records_pending", "Records whose lease is live.",
		func(s *api.Status) float64 { return float64(s.Pending) }),
	ofNode("onceward_records_in_doubt", "Records whose lease has ended with no word.",
		func(s *api.Status) float64 { return float64(s.InDoubt) }),
	ofNode("onceward_oldest_in_doubt_seconds", "How long the oldest record in doubt has been so.",
		func(s *api.Status) float64 { return age(s, s.OldestInDoubt) }),
	ofNode("onceward_sweep_backlog_seconds", "How long ago the oldest record expired that has yet to be deleted.",
		func(s *api.Status) float64 { return age(s, s.OldestExpired) }),
	ofNode("onceward_disk_state_bytes", "What the records take on this node's disk.",
		func(s *api.Status) float64 { return float64(s.Disk.StateBytes) }),
	ofNode("onceward_disk_free_bytes", "What is free on that disk.",
		func(s *api.Status) float64 { return float64(s.Disk.FreeBytes) }),
	ofNode("onceward_disk_reserve_bytes", "With less than this free, new keys are refused.",
		func(s *api.Status) float64 { return float64(s.Disk.ReserveBytes) }),
	ofNode("onceward_no_space", "1 while new keys are refused because of this node's disk.",
		func(s *api.Status) float64 { return oneIf(s.Disk.NoSpace) }),
}

var memberGauges = []gauge[api.Health]{
	ofMember("onceward_member_up", "1 if the member answers the leader.",
		func(h *api.Health) float64 { return oneIf(!h.Silent) }),
	ofMember("onceward_member_lag_entries", "Entries that the leader has applied, and the member has not.",
		func(h *api.Health) float64 { return float64(h.Lag) }),
	ofMember("onceward_member_behind", "1 if the member answers, and has yet to catch up or is seconds late.",
		func(h *api.Health) float64 { return oneIf(h.Behind) }),
	ofMember("onceward_member_clock_offset_seconds", "How far the member's clock is ahead of the members' median.",
		func(h *api.Health) float64 { return h.ClockOffsetSeconds }),
}

func describeGauges(descs chan<- *prometheus.Desc) {
	for _, g := range nodeGauges {
		descs <- g.desc
	}
	for _, g := range memberGauges {
		descs <- g.desc
	}
}

func collectGauges(metrics chan<- prometheus.Metric, status *api.Status) {
	for _, g := range nodeGauges {
		metrics <- prometheus.MustNewConstMetric(g.desc, prometheus.GaugeValue, g.read(status))
	}
	byName := map[string]*api.Health{} // A member and its replacement briefly share a name.
	for _, member := range status.Members {
		if member.Health != nil {
			byName[member.Name] = member.Health
		}
	}
	for name, health := range byName {
		for _, g := range memberGauges {
			metrics <- prometheus.MustNewConstMetric(g.desc, prometheus.GaugeValue, g.read(health), name)
		}
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// age returns the seconds since t by the store's clock, because the wall clock may have been
// stepped.
func age(s *api.Status, t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return max(s.Now.Sub(t), 0).Seconds()
}
