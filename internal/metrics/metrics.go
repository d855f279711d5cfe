// Package metrics exports a store's metrics to Prometheus. Events are counted as they happen, and
// the gauges are read from the store's status at each scrape. The only caller's text in a label is the
// name of a namespace that has been refused, and the number of those is bounded.
package metrics

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/wire"
)

// Meters counts a store's events. The methods of a nil *Meters do nothing.
type Meters struct {
	registry prometheus.Registerer
	status   func() (api.Status, error)

	operations                       *prometheus.CounterVec
	calls                            *prometheus.HistogramVec
	reads, writes                    prometheus.Observer
	syncs                            prometheus.Histogram
	takeovers, fenced, leaderChanges prometheus.Counter

	refusals  *prometheus.CounterVec
	refusedMu sync.Mutex
	refused   map[string]bool // the namespaces that have a label
}

// Buckets returns the buckets that every histogram of durations uses, from 100 µs to 13 s.
func Buckets() []float64 { return prometheus.ExponentialBuckets(0.0001, 2, 18) }

// NewRegistry returns a Prometheus registry with the metrics of the process and the Go runtime.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// New returns meters for registry, or nil if that is nil.
func New(registry prometheus.Registerer) *Meters {
	if registry == nil {
		return nil
	}
	counter := func(name, help string) prometheus.Counter {
		return prometheus.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	m := &Meters{
		registry: registry,
		operations: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "onceward_operations_total",
			Help: "Valid operations that this node was asked for, by their outcome or the code of their error.",
		}, []string{"op", "outcome"}),
		calls: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "onceward_call_duration_seconds", Buckets: Buckets(),
			Help: "Time to answer an operation or a batch. Lookups that wait are left out.",
		}, []string{"kind"}),
		syncs: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "onceward_sync_duration_seconds", Buckets: Buckets(),
			Help: "Time to append to this node's log and sync it.",
		}),
		refusals: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: NamespaceRefusals,
			Help: "Writes that this node has refused, as the leader, for a limit, a move, a full disk or a full queue.",
		}, []string{"namespace", "code"}),
		refused:       map[string]bool{},
		takeovers:     counter("onceward_takeovers_total", "Takeovers that this node has granted."),
		fenced:        counter("onceward_fenced_commits_total", "Commits that this node has refused as stale."),
		leaderChanges: counter("onceward_leader_changes_total", "Elections whose winner this node has seen."),
	}
	m.reads, m.writes = m.calls.WithLabelValues("read"), m.calls.WithLabelValues("write")
	for _, code := range []api.Code{api.OverLimit, api.NoSpace, api.Overloaded, api.Forbidden} {
		m.refusals.WithLabelValues("", string(code))
	}
	for _, kind := range wire.Kinds() {
		for _, outcome := range outcomes {
			m.operations.WithLabelValues(kind.Name(), string(outcome))
		}
		for _, code := range codes {
			m.operations.WithLabelValues(kind.Name(), string(code))
		}
	}
	return m
}

// These are all the ways in which an operation can end. Each has a counter from the
// start, since Prometheus sees no increase in a series that first appears at 1.
var (
	outcomes = []api.Outcome{
		api.Claimed, api.OK, api.Replay, api.InProgress, api.InDoubt, api.StepHeld, api.Stale, api.Mismatch, api.Sealed, api.Expired,
	}
	codes = []api.Code{api.Invalid, api.TooLarge, api.Overloaded, api.Unavailable, api.NoSpace, api.OverLimit, api.Paused, api.Forbidden}
)

// Register adds the meters to the registry, along with gauges that call status at each scrape.
func (m *Meters) Register(status func(context.Context) (api.Status, error)) error {
	if m == nil {
		return nil
	}
	m.status = func() (api.Status, error) { return status(context.Background()) }
	if err := m.registry.Register(m); err != nil {
		m.status = nil
		return fmt.Errorf("metrics: %w; give each store a registry, or labels, of its own", err)
	}
	return nil
}

// Unregister undoes Register.
func (m *Meters) Unregister() {
	if m != nil && m.status != nil {
		m.registry.Unregister(m)
	}
}

func (m *Meters) counted() []prometheus.Collector {
	return []prometheus.Collector{m.operations, m.calls, m.syncs, m.takeovers, m.fenced, m.leaderChanges, m.refusals}
}

// Describe implements [prometheus.Collector].
func (m *Meters) Describe(descs chan<- *prometheus.Desc) {
	for _, c := range m.counted() {
		c.Describe(descs)
	}
	describeGauges(descs)
}

// Collect implements [prometheus.Collector].
func (m *Meters) Collect(metrics chan<- prometheus.Metric) {
	for _, c := range m.counted() {
		c.Collect(metrics)
	}
	if status, err := m.status(); err == nil {
		collectGauges(metrics, &status)
	}
}

// Call runs execute, which executes ops. It records how long that took and how each operation
// ended.
func (m *Meters) Call(ops []api.Op, execute func() ([]api.Result, error)) ([]api.Result, error) {
	if m == nil {
		return execute()
	}
	began := time.Now()
	results, err := execute()
	_, waits := wire.Waiting(ops)
	if !wire.ReadOnly(ops) {
		m.writes.Observe(time.Since(began).Seconds())
	} else if !waits {
		m.reads.Observe(time.Since(began).Seconds())
	}

	type label struct {
		kind    wire.Op_Kind
		outcome string
	}
	counts := map[label]float64{} // Finding a counter is slow, so it is done once for each label.
	for i, op := range ops {
		kind := wire.Flatten(op).Kind
		switch {
		case err != nil:
			counts[label{kind, string(fault.From(err).Code)}]++
		case results[i].Err != nil:
			counts[label{kind, string(results[i].Err.Code)}]++
		default:
			counts[label{kind, string(results[i].Outcome)}]++
		}
	}
	for l, count := range counts {
		m.operations.WithLabelValues(l.kind.Name(), l.outcome).Add(count)
	}
	return results, err
}

// Synced records the duration of an append to the log, which has just become durable.
func (m *Meters) Synced(began time.Time) {
	if m != nil {
		m.syncs.Observe(time.Since(began).Seconds())
	}
}

// TookOver counts a takeover.
func (m *Meters) TookOver() {
	if m != nil {
		m.takeovers.Inc()
	}
}

// Fenced counts a stale commit.
func (m *Meters) Fenced() {
	if m != nil {
		m.fenced.Inc()
	}
}

// NamespaceRefusals is the one metric that names namespaces.
const NamespaceRefusals = "onceward_namespace_refusals_total"

// maxRefused is how many namespaces get a label of their own. Any later one gets the empty label.
const maxRefused = 100

// Refused counts a write that a namespace was refused.
func (m *Meters) Refused(namespace string, code api.Code) {
	if m == nil {
		return
	}
	m.refusedMu.Lock()
	if len(m.refused) < maxRefused {
		m.refused[strings.Clone(namespace)] = true
	} else if !m.refused[namespace] {
		namespace = ""
	}
	m.refusedMu.Unlock()
	m.refusals.WithLabelValues(namespace, string(code)).Inc()
}

// LeaderChanged counts an election.
func (m *Meters) LeaderChanged() {
	if m != nil {
		m.leaderChanges.Inc()
	}
}
