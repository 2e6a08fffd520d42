// Package otlp makes the exporters that the standard OTEL_* variables ask for. It stands apart from
// telemetry so that a program which only embeds a worker does not link gRPC.
package otlp

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"

	"github.com/heddle-io/heddle/internal/telemetry"
)

const (
	protocolGRPC = "grpc"
	protocolHTTP = "http/protobuf"
)

// FromEnvironment returns an exporter for each signal that has an endpoint, or whose
// OTEL_<SIGNAL>_EXPORTER is otlp. Unlike the specification's default, nothing is sent unasked. The
// exporters read their own endpoint, header, TLS and timeout variables.
func FromEnvironment(ctx context.Context) (e telemetry.Exporters, err error) {
	traces, err := protocol("TRACES")
	if err != nil {
		return e, err
	}
	metrics, err := protocol("METRICS")
	if err != nil {
		return e, err
	}

	switch traces {
	case protocolGRPC:
		e.Spans, err = otlptracegrpc.New(ctx)
	case protocolHTTP:
		e.Spans, err = otlptracehttp.New(ctx)
	}
	if err != nil {
		return e, fmt.Errorf("set up the export of traces: %w", err)
	}
	switch metrics {
	case protocolGRPC:
		e.Metrics, err = otlpmetricgrpc.New(ctx)
	case protocolHTTP:
		e.Metrics, err = otlpmetrichttp.New(ctx)
	}
	if err != nil {
		return e, fmt.Errorf("set up the export of metrics: %w", err)
	}
	return e, nil
}

// protocol is empty when the signal is not to be exported.
func protocol(signal string) (string, error) {
	if strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return "", nil
	}
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	variable := "OTEL_" + signal + "_EXPORTER"
	switch exporter := strings.ToLower(os.Getenv(variable)); {
	case exporter == "none", exporter == "" && setting("ENDPOINT") == "":
		return "", nil
	case exporter == "prometheus" && signal == "METRICS":
		return "", nil // /metrics is always served
	case exporter != "" && exporter != "otlp":
		return "", fmt.Errorf("%s is %q: use otlp or none", variable, exporter)
	}
	chosen := strings.ToLower(cmp.Or(setting("PROTOCOL"), protocolHTTP))
	if chosen != protocolGRPC && chosen != protocolHTTP {
		return "", fmt.Errorf("the OTLP protocol %q is not supported: use %s or %s", chosen, protocolHTTP, protocolGRPC)
	}
	return chosen, nil
}
