package sdktest

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"

	"github.com/onceward/onceward/internal/testing/spans"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// collector is the OpenTelemetry Collector's own OTLP receiver, which keeps all that it is sent.
type collector struct {
	consumertest.TracesSink
	t       *testing.T
	address string
}

func startCollector(t *testing.T) *collector {
	c := &collector{t: t, address: testkit.Addresses(t, 1)[0]}
	factory := otlpreceiver.NewFactory()
	// The port was tried a moment ago, and a child that another test was forking then may still have that socket.
	testkit.Eventually(t, "the collector listens", func() bool {
		config := factory.CreateDefaultConfig()
		check(t, confmap.NewFromStringMap(map[string]any{"protocols::http::endpoint": c.address}).Unmarshal(config))
		receiver, err := factory.CreateTraces(t.Context(), receivertest.NewNopSettings(factory.Type()), config, c)
		check(t, err)
		t.Cleanup(func() { check(t, receiver.Shutdown(context.Background())) })
		return receiver.Start(t.Context(), componenttest.NewNopHost()) == nil
	})
	return c
}

// exporting returns the arguments of env for a command that exports to address, and does so only as it exits.
func exporting(t *testing.T, address string, variables ...string) []string {
	return append(variables, "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+address, "OTEL_BSP_SCHEDULE_DELAY=3600000", binary(t))
}

// received returns every span in the order of their start. Each must be of this service and trace, and
// nothing that was sent may hold [spans.Secret].
func (c *collector) received(service string, traces ...string) (all []spans.Span) {
	c.t.Helper()
	var raw []ptrace.Span
	for _, batch := range c.AllTraces() {
		text, err := new(ptrace.JSONMarshaler).MarshalTraces(batch)
		if err != nil || strings.Contains(string(text), spans.Secret) {
			c.t.Errorf("the collector got %s, %v", text, err)
		}
		for _, resource := range batch.ResourceSpans().All() {
			if name, _ := resource.Resource().Attributes().Get("service.name"); name.Str() != service {
				c.t.Errorf("the service is %q, want %q", name.Str(), service)
			}
			for _, s := range resource.ScopeSpans().At(0).Spans().All() {
				raw = append(raw, s)
			}
		}
	}
	slices.SortFunc(raw, func(a, b ptrace.Span) int { return cmp.Compare(a.StartTimestamp(), b.StartTimestamp()) })
	for _, s := range raw {
		if !slices.ContainsFunc(traces, func(parent string) bool { return strings.Contains(parent, s.TraceID().String()) }) {
			c.t.Errorf("%s is in a trace of its own", s.Name())
		}
		span := spans.Span{ID: s.SpanID().String(), Parent: s.ParentSpanID().String(), Name: s.Name(), Attributes: map[string]string{}}
		for name, value := range s.Attributes().All() {
			span.Attributes[name] = value.Str()
		}
		for _, link := range s.Links().All() {
			span.Links = append(span.Links, link.SpanID().String())
		}
		all = append(all, span)
	}
	return all
}
