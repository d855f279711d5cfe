// Package otlp exports a command's spans to a collector, over OTLP/HTTP, as the standard OTEL_*
// variables say. It is the only package that links OpenTelemetry's SDK.
//
// Tracing never stops a command, delays a request or writes to standard output. The variables are
// often set for a whole machine or for a child process, so a setting that cannot be followed is
// logged, and the command runs without exporting.
package otlp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

const (
	flushTimeout = 2 * time.Second // bounds the export of the last spans, at exit
	warnEvery    = time.Minute     // A collector that is down would otherwise fill the log.
	maxSpans     = 1_000_000       // in the queue, or in a batch

	// This is the specification's default. The exporter's own is https.
	defaultEndpoint = "http://localhost:4318/v1/traces"
)

// Start begins to export if the environment asks for that. Call stop before the process exits.
func Start(log *slog.Logger) (stop func()) {
	provider, err := newProvider(log)
	if err != nil {
		log.Error("no spans will be exported", "error", err)
	}
	if provider == nil {
		return func() {}
	}
	otel.SetTracerProvider(provider)
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			log.Warn("the last spans were not exported", "error", withoutSecrets(err))
		}
	}
}

// newProvider returns nil if nothing is to be exported.
func newProvider(log *slog.Logger) (*sdk.TracerProvider, error) {
	endpoint, err := endpointIn(os.Getenv)
	if endpoint == "" {
		return nil, err
	}
	if err := checkBatching(os.Getenv); err != nil {
		return nil, err
	}
	otel.SetLogger(logr.FromSlogHandler(withoutValues{log.Handler()}))
	var warned atomic.Pointer[time.Time]
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		if last := warned.Load(); last == nil || time.Since(*last) >= warnEvery {
			warned.Store(new(time.Now()))
			log.Warn("tracing has failed, and spans may be lost", "error", withoutSecrets(err))
		}
	}))
	exporter, err := otlptracehttp.New(context.Background(), otlptracehttp.WithEndpointURL(endpoint))
	if err != nil {
		return nil, err
	}
	// The provider reads the variables too, and reports any that it cannot.
	service, _ := resource.New(context.Background(),
		resource.WithAttributes(attribute.String("service.name", "onceward")), resource.WithTelemetrySDK(), resource.WithFromEnv())
	// The batcher's queue holds 2,048 spans by default, and drops any more rather than block.
	return sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(service)), nil
}

// endpointIn returns the URL to which the environment says to send spans, or "" for none. The exporter
// would take a protocol or an endpoint that it cannot use for its default, so they are checked here.
func endpointIn(getenv func(string) string) (string, error) {
	get := func(name string) string { return strings.TrimSpace(getenv("OTEL_" + name)) }
	exporter, endpoint := strings.ToLower(get("TRACES_EXPORTER")), get("EXPORTER_OTLP_TRACES_ENDPOINT")
	if base := get("EXPORTER_OTLP_ENDPOINT"); endpoint == "" && base != "" {
		endpoint = strings.TrimSuffix(base, "/") + "/v1/traces"
	}
	protocol := cmp.Or(get("EXPORTER_OTLP_TRACES_PROTOCOL"), get("EXPORTER_OTLP_PROTOCOL"), "http/protobuf")
	switch {
	case strings.EqualFold(get("SDK_DISABLED"), "true"), exporter == "none", exporter == "" && endpoint == "":
		return "", nil
	case exporter != "" && exporter != "otlp":
		return "", fmt.Errorf("OTEL_TRACES_EXPORTER: %.40q is not supported; give otlp or none", exporter)
	case protocol != "http/protobuf" && protocol != "http/json":
		return "", fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL: %.40q is not supported; give http/protobuf, and the collector's HTTP port, which is usually 4318", protocol)
	}
	u, err := url.Parse(cmp.Or(endpoint, defaultEndpoint))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" { // It may hold a password, so it is not quoted.
		return "", errors.New("OTEL_EXPORTER_OTLP_ENDPOINT: must be an http or https URL, such as http://collector:4318")
	}
	if u.User != nil {
		return "", errors.New("OTEL_EXPORTER_OTLP_ENDPOINT: the exporter would ignore its user and password; give them in OTEL_EXPORTER_OTLP_HEADERS")
	}
	u.Path = cmp.Or(u.Path, "/")
	return u.String(), nil
}

// checkBatching refuses the numbers that the SDK would use unchecked. It panics at a size that is
// negative or huge, and spins at a delay of zero (sdk v1.47.0, NewBatchSpanProcessor).
func checkBatching(getenv func(string) string) error {
	for name, most := range map[string]int{"OTEL_BSP_MAX_QUEUE_SIZE": maxSpans, "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": maxSpans, "OTEL_BSP_SCHEDULE_DELAY": math.MaxInt32} {
		if n, err := strconv.Atoi(getenv(name)); err == nil && (n < 1 || n > most) {
			return fmt.Errorf("%s: must be from 1 to %d", name, most)
		}
	}
	return nil
}

// secrets matches the path of a URL, and the body of the collector's reply. The exporter's errors quote
// both, and either may hold a credential.
var secrets = regexp.MustCompile(`(https?://[^/\s]+)/[^\s"]*|(?s: ?\(?body: .*)`)

func withoutSecrets(err error) string { return secrets.ReplaceAllString(err.Error(), "$1") }

// withoutValues logs only the SDK's messages. With them it gives the value of a header that it cannot
// parse, which is often a credential (otlptracehttp v1.47.0, internal/envconfig, stringToHeader).
type withoutValues struct{ slog.Handler }

func (h withoutValues) Handle(ctx context.Context, r slog.Record) error {
	return h.Handler.Handle(ctx, slog.NewRecord(r.Time, r.Level, "OpenTelemetry: "+r.Message, r.PC))
}
