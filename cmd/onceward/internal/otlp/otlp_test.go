package otlp

import (
	"fmt"
	"strings"
	"testing"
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
