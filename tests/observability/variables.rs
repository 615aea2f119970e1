//! Settings of tracing that cannot be used: Postroad's own stop the start, standard ones do not.

use serde_json::json;

use super::{collector::Collector, export::send_one, spans::exporting};
use crate::support::{Computer, assert_has, assert_says};

#[test]
fn a_standard_variable_that_cannot_be_used_gets_one_warning_without_secrets() {
    let hq = Computer::founder("hq").flags("--check --json");
    hq.write("empty.pem", "");
    for (variable, value, words) in [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "secret@collector:4318", "must begin with http://"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://secret:port", "is not a URL"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json", "http/protobuf"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s", "without a unit"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zstd", "use gzip or none"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "empty.pem", "empty.pem holds no certificate"),
        ("OTEL_EXPORTER_OTLP_CLIENT_KEY", "empty.pem", "give both or neither"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=1,authorization: secret,", "item 2"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "key=secret%0Aline", "item 1"),
        ("OTEL_RESOURCE_ATTRIBUTES", "region=%FF", "item 1"),
        ("OTEL_TRACES_SAMPLER", "xray", "always_on"),
        ("OTEL_TRACES_SAMPLER_ARG", "NaN", "is not a ratio"),
        ("OTEL_TRACES_EXPORTER", "zipkin", "use otlp or none"),
        ("OTEL_SDK_DISABLED", "1", "use true or false"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "0", "a whole number from 1"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "99999999999", "a whole number from 1"),
    ] {
        let serve = hq.serve().env("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4318");
        let warnings = serve.env(variable, value).run().complaints();
        assert_eq!(warnings.len(), 1, "{value}: {warnings:?}");
        assert_eq!(warnings[0]["warning"], "ignored_variable");
        let message = warnings[0]["message"].as_str().unwrap();
        assert_says(message, &[variable, words]);
        assert!(!message.contains("secret"), "{message}");
    }
}

#[test]
fn what_an_ignored_variable_would_override_still_applies() {
    let collector = Collector::http();
    let hq = exporting(Computer::founder("hq").flags("--config hq.toml"), &collector)
        .env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "collector:4317")
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
        .env("OTEL_EXPORTER_OTLP_COMPRESSION", "zstd")
        .env("OTEL_EXPORTER_OTLP_CERTIFICATE", "absent.pem")
        .env("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "")
        .env("OTEL_EXPORTER_OTLP_HEADERS", "broken,x-key=1")
        .env("OTEL_RESOURCE_ATTRIBUTES", "broken,region=north")
        .env("OTEL_TRACES_SAMPLER", "parentbased_jaeger_remote")
        .env("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "0");
    hq.write("hq.toml", "trace_sampler = 'always_on'\ntrace_ratio = 0");
    hq.start();
    assert_has(&collector.await_spans(&send_one(&hq), 1)[0], json!({ "region": "north" }));
    assert_eq!(collector.header("x-key").unwrap(), "1");
    assert_eq!(hq.log().matches("is ignored").count(), 8, "{}", hq.log());
}

#[test]
fn a_mistake_in_its_own_settings_stops_the_start_and_shows_no_secret() {
    let hq = Computer::founder("hq");
    hq.write("empty.pem", "");
    for (variable, value, words) in [
        ("POSTROAD_OTLP_ENDPOINT", "secret@collector:4318", "must begin with http://"),
        ("POSTROAD_OTLP_ENDPOINT", "http://secret:port", "is not a URL"),
        ("POSTROAD_OTLP_PROTOCOL", "thrift", "use one of http/protobuf, grpc"),
        ("POSTROAD_OTLP_CERTIFICATE", "empty.pem", "empty.pem holds no certificate"),
        ("POSTROAD_OTLP_CLIENT_KEY", "empty.pem", "give both or neither"),
        ("POSTROAD_TRACE_RATIO", "1%", "POSTROAD_TRACE_RATIO: trace_ratio"),
        ("POSTROAD_OTLP_HEADER", "authorization: secret", "a header is NAME=VALUE"),
        ("POSTROAD_OTLP_HEADER", "key=secret\nline", "a character that HTTP forbids"),
    ] {
        let serve = hq.serve().env("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4318");
        let message = serve.env(variable, value).fails(1, "invalid_configuration");
        assert!(message.contains(words) && !message.contains("secret"), "{value}: {message}");
    }
    assert!(!hq.data().exists());
}
