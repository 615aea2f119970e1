# An OpenTelemetry Collector beside a Postroad computer:
#
#   TRACES_BACKEND=tempo.example:4317 otelcol-contrib --config otel-collector.yaml
#   OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 postroad serve
#
# Postroad drops the spans that its collector does not take. This one keeps them on disk until
# the backend can be reached, so a site that was offline for a day still has its whole traces.

receivers:
  otlp:
    protocols:
      http:
        endpoint: 127.0.0.1:4318
      grpc:
        endpoint: 127.0.0.1:4317

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 256
  batch:

extensions:
  file_storage:
    directory: /var/lib/otelcol/spans
    create_directory: true

exporters:
  # Jaeger, Tempo and hosted services all take OTLP.
  otlp:
    endpoint: ${env:TRACES_BACKEND}
    sending_queue:
      storage: file_storage
      queue_size: 100000
    retry_on_failure:
      # Never give up.
      max_elapsed_time: 0

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlp]
