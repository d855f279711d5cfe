package main

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/pflag"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/reconciler"
	"github.com/onceward/onceward/cmd/onceward/internal/serving"
	"github.com/onceward/onceward/internal/guard"
	"github.com/onceward/onceward/internal/guard/envelope"
	"github.com/onceward/onceward/internal/guard/verdict"
	"github.com/onceward/onceward/internal/metrics"
)

// maxScrapes is the most requests for a guard's metrics that are served at once.
const maxScrapes = 16

// guardMetrics counts what the proxy or the MCP guard does. They are served on a port of their own, since
// the guard's port belongs to the service, and may be public.
type guardMetrics struct {
	address               string
	registry              *prometheus.Registry
	runs, replays, doubts prometheus.Counter
	refusals, answers     *prometheus.CounterVec
}

func (m *guardMetrics) register(flags *pflag.FlagSet) {
	flags.StringVar(&m.address, "metrics-listen", "", "serve Prometheus metrics at /metrics on `HOST:PORT`")
}

// startCounting makes every series. Prometheus sees no increase in one that first appears at 1.
func startCounting[Code ~string](m *guardMetrics, namespace string, refusals []Code) {
	m.registry = metrics.NewRegistry()
	vector := func(name, help string, labels ...string) *prometheus.CounterVec {
		v := prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "onceward_guard_" + name + "_total", Help: help, ConstLabels: prometheus.Labels{"namespace": namespace},
		}, labels)
		m.registry.MustRegister(v)
		return v
	}
	m.runs = vector("runs", "Calls for which the work was started.").WithLabelValues()
	m.replays = vector("replays", "Calls that an earlier one's outcome answered.").WithLabelValues()
	m.doubts = vector("doubts", "Runs that left their key in doubt.").WithLabelValues()
	m.refusals = vector("refusals", "Calls that were refused.", "code")
	m.answers = vector("reconciler_answers", "Answers of the reconciler.", "verdict")
	for _, code := range refusals {
		m.refusals.WithLabelValues(string(code))
	}
	for _, said := range []verdict.Verdict{verdict.Done, verdict.Final, verdict.NotRun, verdict.InDoubt} {
		m.answers.WithLabelValues(reconciler.Name(said))
	}
}

func (m *guardMetrics) observe(o guard.Outcome) {
	switch {
	case o.Ran:
		m.runs.Inc()
	case o.Replayed:
		m.replays.Inc()
	case o.Refusal != "":
		m.refusals.WithLabelValues(o.Refusal).Inc()
	}
	if o.InDoubt {
		m.doubts.Inc()
	}
}

// reconcilerAt returns a function that asks the reconciler at u and counts its answers, or nil if u is nil.
func (m *guardMetrics) reconcilerAt(u *url.URL) reconciler.Find {
	if u == nil {
		return nil
	}
	ask := reconciler.AtURL(u)
	return func(ctx context.Context, record api.Record) (envelope.Given, error) {
		result, err := ask.Find(ctx, record)
		m.answers.WithLabelValues(reconciler.Name(verdict.Of(err))).Inc()
		return result, err
	}
}

// serve opens the port if the user has asked for one, and secures it as the guard's own is.
func (m *guardMetrics) serve(ctx context.Context, port portFlags, log *slog.Logger) (stop func(), _ error) {
	if m.address == "" {
		return func() {}, nil
	}
	port.address = m.address
	listener, _, err := port.listen(log)
	if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), "--listen", "--metrics-listen"))
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	srv := &http.Server{Handler: mux, ReadTimeout: time.Minute, WriteTimeout: time.Minute, MaxHeaderBytes: 16 << 10}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx)) // The metrics are served while the guard drains.
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := serving.Until(ctx, srv, listener, time.Second, log); err != nil {
			log.Error("the metrics are no longer served", "error", err)
		}
	}()
	log.Info("serving metrics", "address", listener.Addr().String())
	return func() { cancel(); <-done }, nil
}
