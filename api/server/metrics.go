package server

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/wire"
)

// metrics has a registry of its own, so that the host's is left alone. No label
// holds text from a request.
type metrics struct {
	operations *prometheus.CounterVec
	requests   *prometheus.HistogramVec
	handler    http.Handler
}

func newMetrics() *metrics {
	m := &metrics{
		operations: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "onceward_operations_total",
			Help: "Operations that this node was asked for, by their outcome or the code of their error.",
		}, []string{"op", "outcome"}),
		requests: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "onceward_http_request_duration_seconds",
			Help:    "Time to answer a request, a lookup's wait included.",
			Buckets: prometheus.ExponentialBuckets(0.0001, 2, 18),
		}, []string{"path"}),
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.operations, m.requests,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	return m
}

func (m *metrics) serve(c *call) error {
	c.setHeaders()
	m.handler.ServeHTTP(c.w, c.r)
	return nil
}

func (m *metrics) timeRequest(path string) (done func()) {
	began := time.Now()
	return func() { m.requests.WithLabelValues(path).Observe(time.Since(began).Seconds()) }
}

func (m *metrics) count(op api.Op, outcome string) {
	m.operations.WithLabelValues(wire.KindOf(op).Name(), outcome).Inc()
}

func (m *metrics) countFailure(err *api.Error, ops ...api.Op) {
	for _, op := range ops {
		m.count(op, string(err.Code))
	}
}

func (m *metrics) countResults(ops []api.Op, results []api.Result) {
	type label struct {
		kind    wire.Op_Kind
		outcome string
	}
	counts := map[label]float64{} // finding a counter costs more than an operation's decision
	for i, op := range ops {
		outcome := string(results[i].Outcome)
		if err := results[i].Err; err != nil {
			outcome = string(err.Code)
		}
		counts[label{wire.KindOf(op), outcome}]++
	}
	for l, count := range counts {
		m.operations.WithLabelValues(l.kind.Name(), l.outcome).Add(count)
	}
}
