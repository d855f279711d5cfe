package otlp

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.opentelemetry.io/otel"
)

func TestTheVariablesSayWhetherAndWhereToExport(t *testing.T) {
	const base = "EXPORTER_OTLP_ENDPOINT=http://collector:4318 "
	for variables, want := range map[string]string{
		"": "",
		"SERVICE_NAME=shop EXPORTER_OTLP_PROTOCOL=grpc": "",
		base + "SDK_DISABLED=TRUE":                      "",
		base + "TRACES_EXPORTER=none":                   "",

		base:                                   "http://collector:4318/v1/traces",
		"TRACES_EXPORTER=otlp":                 "http://localhost:4318/v1/traces",
		"EXPORTER_OTLP_ENDPOINT=https://c/in/": "https://c/in/v1/traces",
		base + "EXPORTER_OTLP_TRACES_ENDPOINT=https://c":                             "https://c/",
		base + "EXPORTER_OTLP_PROTOCOL=grpc EXPORTER_OTLP_TRACES_PROTOCOL=http/json": "http://collector:4318/v1/traces",

		base + "EXPORTER_OTLP_PROTOCOL=grpc":      `OTEL_EXPORTER_OTLP_PROTOCOL: "grpc" is not supported`,
		"TRACES_EXPORTER=console":                 `OTEL_TRACES_EXPORTER: "console" is not supported`,
		"EXPORTER_OTLP_ENDPOINT=collector:4318":   "OTEL_EXPORTER_OTLP_ENDPOINT: must be an http or https URL",
		"EXPORTER_OTLP_ENDPOINT=http://u:pw@c":    "OTEL_EXPORTER_OTLP_ENDPOINT: the exporter would ignore",
		"EXPORTER_OTLP_ENDPOINT=http://u:pw@c:xx": "OTEL_EXPORTER_OTLP_ENDPOINT: must be an http or https URL",
	} {
		environment := map[string]string{}
		for variable := range strings.FieldsSeq(variables) {
			name, value, _ := strings.Cut(variable, "=")
			environment["OTEL_"+name] = value
		}
		got, err := endpointIn(func(name string) string { return environment[name] })
		if err == nil && got != want || err != nil && (got != "" || want == "" || !strings.HasPrefix(err.Error(), want) || strings.Contains(fmt.Sprint(err), "pw")) {
			t.Errorf("%s: got %q, %v; want %q", variables, got, err, want)
		}
	}
}

// logOfOneSpan returns what is logged while a span is exported to the collector.
func logOfOneSpan(t *testing.T, collector http.HandlerFunc) string {
	server := httptest.NewServer(collector)
	defer server.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL+"/secret")
	var log strings.Builder
	stop := Start(slog.New(slog.NewTextHandler(&log, nil)))
	_, span := otel.Tracer("test").Start(t.Context(), "span")
	span.End()
	stop()
	return log.String()
}

func TestAFailedExportLogsNeitherThePathNorTheReply(t *testing.T) {
	for want, collector := range map[string]http.HandlerFunc{
		"401 Unauthorized": func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no\nsecret", http.StatusUnauthorized) },
		"EOF":              func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		if log := logOfOneSpan(t, collector); !strings.Contains(log, want) || strings.Contains(log, "secret") {
			t.Errorf("want %s, and got: %s", want, log)
		}
	}
}

func TestANumberThatTheSDKCannotUseOnlyStopsTheExport(t *testing.T) {
	for name, value := range map[string]string{
		"OTEL_BSP_MAX_QUEUE_SIZE": "99999999999999999", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "-5", "OTEL_BSP_SCHEDULE_DELAY": "0",
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			if log := logOfOneSpan(t, http.NotFound); !strings.Contains(log, name+": must be") {
				t.Errorf("got: %s", log)
			}
		})
	}
}
