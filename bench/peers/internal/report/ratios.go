package report

import "github.com/onceward/onceward/bench/peers/internal/system"

// side is one of the ways of using onceward that are compared with other systems.
type side int

const (
	goClient side = iota
	plainJSON
	embedded
)

// lineup says which system stands for each side, given one kind of log store. The embedded store
// has no Raft log, so it is in both lineups.
type lineup map[side]system.Name

var (
	defaultLog = lineup{goClient: system.OncewardPebble, plainJSON: system.OncewardPebbleJSON, embedded: system.OncewardEmbedded}
	boltLog    = lineup{goClient: system.OncewardBolt, plainJSON: system.OncewardBoltJSON, embedded: system.OncewardEmbedded}
)

var comparisons = []struct {
	key    string
	figure figure
	ours   side
	theirs system.Name
}{
	{"cycles_vs_etcd", cyclesMany, goClient, system.Etcd},
	{"cycles_vs_nats", cyclesMany, goClient, system.NATS},
	{"lookups_vs_etcd", lookupsMany, goClient, system.Etcd},
	{"claim_p50_vs_etcd", claimP50, goClient, system.Etcd},
	{"claim_p99_vs_etcd", claimP99, goClient, system.Etcd},
	{"lookup_p50_vs_etcd", lookupP50, goClient, system.Etcd},
	{"json_cycles_vs_etcd", cyclesMany, plainJSON, system.Etcd},
	{"apart_cycles_vs_etcd", cyclesApart, goClient, system.Etcd},
	{"apart_cycles_vs_nats", cyclesApart, goClient, system.NATS},
	{"embedded_vs_valkey", cyclesMany, embedded, system.Valkey},
}

// ratios divides onceward's medians by those of the other systems. It leaves out a ratio if either
// median is missing.
func (r *Report) ratios(systems lineup) map[string]float64 {
	ratios := map[string]float64{}
	for _, c := range comparisons {
		ours, _ := r.spread(systems[c.ours], c.figure)
		theirs, _ := r.spread(c.theirs, c.figure)
		if ours.median > 0 && theirs.median > 0 {
			ratios[c.key] = ours.median / theirs.median
		}
	}
	return ratios
}
