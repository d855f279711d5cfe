package console

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/health"
)

// maxCounted is where a node stops counting open records.
const maxCounted = 100_000

type overview struct {
	Problems []problem
	Members  []member
	Charts   []chart
	Capped   bool // There may be more open records than the status says.
}

type problem struct{ Where, What, Remedy string }

// member joins what the leader says of a node with what the node says of itself. Either may be missing.
type member struct {
	Name, Address, Role string
	Health              *api.Health
	Disk                *api.Disk
	Condition           string
}

func (c *console) overview(_ *http.Request, s *snapshot) (any, error) {
	o := overview{Members: members(s), Capped: s.Status.Pending+s.Status.InDoubt >= maxCounted}
	for _, n := range s.Nodes {
		if n.Problem != "" {
			o.Problems = append(o.Problems, problem{cmp.Or(n.Name, n.Address), n.Problem, remedy(n)})
		}
	}
	samples := s.Traffic.samples
	o.Charts = []chart{
		draw("Operations", "/s", samples,
			line{Name: "all", of: func(s sample) float64 { return s.operations }},
			line{Name: "duplicates", of: func(s sample) float64 { return s.duplicates }}),
		draw("Latency", " ms", samples,
			line{Name: "median", of: func(s sample) float64 { return s.median }},
			line{Name: "99th percentile", of: func(s sample) float64 { return s.p99 }}),
	}
	return o, nil
}

func remedy(n health.Node) string {
	has := func(test func(*api.Health) bool) bool {
		return slices.ContainsFunc(n.Members, func(m api.Member) bool { return m.Health != nil && test(m.Health) })
	}
	switch {
	case n.Role == "":
		return "Check that it is running, and that the console has the right address and credentials for it."
	case n.Paused:
		return "Mark the keys that have run since the copy was made, and then run “onceward resume”."
	case n.Disk.NoSpace || has(func(h *api.Health) bool { return h.NoSpace }):
		return "Free some space or grow the disk. Namespaces shows what is filling it."
	case n.Leader == "" && n.Role != api.RoleStandalone:
		return "Start the other nodes, or mend the network between them. No acknowledged write is lost meanwhile."
	case has(func(h *api.Health) bool { return h.Silent }):
		return "Start the silent member, or replace it with “onceward member move”. The store works while a majority is up."
	}
	return "The node's log says more."
}

func members(s *snapshot) (all []member) {
	for _, m := range s.Status.Members {
		row := member{Name: m.Name, Address: m.ClientAddress, Role: "–", Condition: conditionOf(m.Health)}
		if m.Health != nil && !m.Health.Silent {
			row.Health, row.Role = m.Health, string(api.RoleFollower)
			if m.Name == s.Status.Leader {
				row.Role = string(api.RoleLeader)
			}
		}
		if i := slices.IndexFunc(s.Nodes, func(n health.Node) bool { return n.Name == m.Name }); i >= 0 {
			n := s.Nodes[i]
			row.Address, row.Role, row.Disk = n.Address, string(n.Role), &n.Disk
			if m.Health == nil {
				row.Condition = conditionOf(&api.Health{NoSpace: n.Disk.NoSpace, Problem: n.Problem})
			}
		}
		if m.Health == nil && slices.ContainsFunc(s.Nodes, func(n health.Node) bool { return n.Role == "" && n.Address == m.ClientAddress }) {
			row.Condition = "no answer"
		}
		all = append(all, row)
	}
	return all
}

func conditionOf(h *api.Health) string {
	switch {
	case h == nil:
		return "unknown"
	case h.Silent:
		return "silent"
	case h.NoSpace:
		return "disk full"
	case h.Behind:
		return "behind"
	case h.Problem != "":
		return "has a problem"
	}
	return "well"
}
