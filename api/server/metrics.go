package server

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/onceward/onceward/internal/metrics"
)

// httpMetrics holds the handler's own metrics. No label holds text from a request.
type httpMetrics struct {
	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec

	// A token that is limited to some namespaces must not learn the names of others.
	whole, limited http.Handler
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
		whole: promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}),
		limited: promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
			families, err := registry.Gather()
			return slices.DeleteFunc(families, func(f *dto.MetricFamily) bool { return f.GetName() == metrics.NamespaceRefusals }), err
		}), promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}),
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

// maxScrapes is the most requests for /metrics that are served at once, of the whole page and of
// the limited one each. They are counted apart, so that no tenant can keep Prometheus waiting.
const maxScrapes = 16

func (m *httpMetrics) serve(c *call) error {
	c.setHeaders(http.StatusOK)
	// A token for the namespace "none" is how the manual sets up Prometheus, which is no tenant.
	if c.permissions.AllNamespaces || slices.Equal(c.permissions.Namespaces, []string{"none"}) {
		m.whole.ServeHTTP(c.w, c.r)
	} else {
		m.limited.ServeHTTP(c.w, c.r)
	}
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
