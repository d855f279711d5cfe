package server

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/onceward/onceward/internal/metrics"
)

// httpMetrics holds the handler's own metrics. No label holds text from a request.
type httpMetrics struct {
	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec
	handler   http.Handler
}

func newMetrics(registry *prometheus.Registry, certificateExpires func() time.Time) *httpMetrics {
	if registry == nil {
		registry = metrics.NewRegistry()
	}
	m := &httpMetrics{
		requests: register(registry, prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "onceward_http_requests_total", Help: "Requests that have been answered.",
		}, []string{"status"})),
		durations: register(registry, prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "onceward_http_request_duration_seconds", Buckets: metrics.Buckets(),
			Help: "Time to answer a request, a lookup's wait included.",
		}, []string{"path", "status"})),
		handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}),
	}
	for _, status := range statuses {
		m.requests.WithLabelValues(strconv.Itoa(status))
	}
	if !certificateExpires().IsZero() {
		_ = registry.Register(prometheus.NewGaugeFunc(prometheus.GaugeOpts{ // It fails only if another handler has registered it.
			Name: "onceward_certificate_expiry_timestamp_seconds",
			Help: "When the first of this node's certificates expires.",
		}, func() float64 { return float64(certificateExpires().Unix()) }))
	}
	return m
}

// register returns the collector, or the one that another handler has registered already.
func register[C prometheus.Collector](registry *prometheus.Registry, collector C) C {
	if taken, ok := errors.AsType[prometheus.AlreadyRegisteredError](registry.Register(collector)); ok {
		return taken.ExistingCollector.(C)
	}
	return collector
}

// statuses lists every status that the API answers with. Their counters start at zero, because
// Prometheus sees no increase in a series that first appears at 1.
var statuses = []int{101, 200, 201, 400, 401, 403, 404, 405, 409, 410, 413, 422, 429, 503, 507}

// maxScrapes is the most requests for /metrics that are served at once.
const maxScrapes = 16

func (m *httpMetrics) serve(c *call) error {
	c.setHeaders(http.StatusOK)
	m.handler.ServeHTTP(c.w, c.r)
	return nil
}

func (m *httpMetrics) timeRequest(c *call, routed bool, began time.Time) {
	path, status := "other", strconv.Itoa(c.status)
	if routed {
		path = c.r.URL.Path
	}
	m.requests.WithLabelValues(status).Inc()
	if c.status != http.StatusSwitchingProtocols { // The requests on a stream are timed, and not its life.
		m.durations.WithLabelValues(path, status).Observe(time.Since(began).Seconds())
	}
}
