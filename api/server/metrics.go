package server

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/onceward/onceward/internal/metrics"
)

// httpMetrics is the handler's own. No label holds text from a request.
type httpMetrics struct {
	requests *prometheus.HistogramVec
	handler  http.Handler
}

func newMetrics(registry *prometheus.Registry, certificateExpires func() time.Time) *httpMetrics {
	if registry == nil {
		registry = prometheus.NewRegistry()
		registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	}
	m := &httpMetrics{
		requests: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "onceward_http_request_duration_seconds", Buckets: metrics.Buckets(),
			Help: "Time to answer a request, a lookup's wait included.",
		}, []string{"path", "status"}),
		handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}),
	}
	if taken, ok := errors.AsType[prometheus.AlreadyRegisteredError](registry.Register(m.requests)); ok {
		m.requests = taken.ExistingCollector.(*prometheus.HistogramVec) // another handler's
	}
	if !certificateExpires().IsZero() {
		_ = registry.Register(prometheus.NewGaugeFunc(prometheus.GaugeOpts{ // or else another handler has
			Name: "onceward_certificate_expiry_timestamp_seconds",
			Help: "When the first of this node's certificates expires.",
		}, func() float64 { return float64(certificateExpires().Unix()) }))
	}
	return m
}

const maxScrapes = 16 // at once

func (m *httpMetrics) serve(c *call) error {
	c.setHeaders(http.StatusOK)
	m.handler.ServeHTTP(c.w, c.r)
	return nil
}

func (m *httpMetrics) timeRequest(c *call, began time.Time) {
	m.requests.WithLabelValues(c.r.URL.Path, strconv.Itoa(c.status)).Observe(time.Since(began).Seconds())
}
