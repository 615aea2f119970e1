//! Getting spans to a collector: its protocols, its settings and its failures.

use std::sync::Arc;

use rustls::{RootCertStore, ServerConfig, pki_types::PrivateKeyDer, server::WebPkiClientVerifier};
use serde_json::json;

use super::{
    collector::{Collector, SILENCE},
    metrics::Metrics,
    spans::exporting,
};
use crate::support::{Computer, assert_has, assert_says, eventually, numbered, wait_until};

/// A collector that demands a client certificate. The files for it are put beside the computer.
#[allow(deprecated, reason = "ring has no post-quantum key exchange")]
fn secure_collector(grpc: bool, computer: &Computer) -> Collector {
    let make = |name: &str| rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    let (server, client) = (make("127.0.0.1"), make("hq"));
    computer.write("collector.pem", server.cert.pem());
    computer.write("client.pem", client.cert.pem());
    computer.write("client.key", client.signing_key.serialize_pem());
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut clients = RootCertStore::empty();
    clients.add(client.cert.der().clone()).unwrap();
    let verifier = WebPkiClientVerifier::builder_with_provider(clients.into(), provider.clone());
    let key = PrivateKeyDer::try_from(server.signing_key.serialize_der()).unwrap();
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier.build().unwrap())
        .with_single_cert(vec![server.cert.der().clone()], key)
        .unwrap();
    config.alpn_protocols = vec![if grpc { "h2" } else { "http/1.1" }.into()];
    Collector::start(grpc, Some(Arc::new(config).into()))
}

fn send_one(hq: &Computer) -> String {
    hq.run("queue create orders");
    hq.send("orders x")
}

#[test]
fn the_file_sets_up_either_protocol_over_mutual_tls() {
    for (grpc, protocol) in [(false, "http/protobuf"), (true, "grpc")] {
        let hq = Computer::founder("hq").flags("--config hq.toml");
        let collector = secure_collector(grpc, &hq);
        let config = format!(
            r#"otlp_endpoint = "{}"
            otlp_protocol = "{protocol}"
            otlp_header = {{ authorization = "Basic a,b==" }}
            otlp_certificate = "collector.pem"
            otlp_client_certificate = "client.pem"
            otlp_client_key = "client.key""#,
            collector.url
        );
        hq.write("hq.toml", config);
        hq.start();
        collector.await_spans(&send_one(&hq), 1);
        assert_eq!(collector.header("authorization").unwrap(), "Basic a,b==");
    }
}

#[test]
fn the_standard_variables_override_the_file() {
    for (grpc, protocol, encoding) in
        [(false, "http/protobuf", "content-encoding"), (true, "grpc", "grpc-encoding")]
    {
        let (collector, overridden) = (Collector::start(grpc, None), Collector::http());
        let hq = exporting(Computer::founder("hq").flags("--config hq.toml"), &collector)
            .env("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", protocol)
            .env("OTEL_EXPORTER_OTLP_HEADERS", "x-key=two%20words")
            .env("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
            .env("OTEL_TRACES_SAMPLER", "always_on")
            .env("OTEL_SERVICE_NAME", "head-office")
            .env("OTEL_RESOURCE_ATTRIBUTES", "region=north");
        let config = format!(
            "otlp_endpoint = '{}'\ntrace_ratio = 0\notlp_header = {{ x-key = 'old' }}",
            overridden.url
        );
        hq.write("hq.toml", config);
        hq.start();
        let resource =
            json!({ "service.name": "head-office", "postroad.computer": "hq", "region": "north" });
        assert_has(&collector.await_spans(&send_one(&hq), 1)[0], resource);
        assert_eq!(collector.header("x-key").unwrap(), "two words");
        assert_eq!(collector.header(encoding).unwrap(), "gzip");
        assert!(overridden.spans().is_empty());
    }
}

#[test]
fn a_collector_with_an_unknown_certificate_gets_nothing() {
    let hq = Computer::founder("hq");
    let collector = secure_collector(false, &hq);
    let flags = "--otlp-certificate client.pem --otlp-client-certificate client.pem --otlp-client-key client.key";
    let hq = exporting(hq, &collector).flags(flags).started();
    send_one(&hq);
    wait_until("the failure to be logged", || hq.log().contains("invalid peer certificate"));
    assert!(collector.spans().is_empty());
}

#[test]
fn stopping_flushes_and_the_off_switch_holds() {
    let collector = Collector::http();
    let hq = exporting(Computer::founder("hq"), &collector)
        .env("OTEL_BSP_SCHEDULE_DELAY", "3600000")
        .env("OTEL_EXPORTER_OTLP_COMPRESSION", "none")
        .started();
    hq.run("queue create orders");
    hq.command("send orders --lines").stdin(numbered(0..1500)).run();
    hq.stop();
    assert_eq!(collector.spans().len(), 1500);

    hq.set_env("OTEL_SDK_DISABLED", "true");
    hq.start();
    hq.send("orders x --trace");
    hq.stop();
    assert_eq!(collector.spans().len(), 1500);
}

#[test]
fn a_silent_collector_holds_up_neither_messages_nor_a_stop() {
    let collector = Collector::http();
    collector.answer_with(SILENCE);
    let hq = exporting(Computer::founder("hq"), &collector)
        .env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
        .env("OTEL_BSP_MAX_QUEUE_SIZE", "10")
        .env("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1")
        .started();
    hq.run("queue create orders");
    hq.command("send orders --lines").stdin(numbered(0..500)).run();
    assert_eq!(hq.json("receive orders --all").len(), 500);
    // Of 1000 spans, one is with the collector and ten are in the queue.
    assert_eq!(Metrics::of(&hq).get(r#"spans_dropped_total{reason="queue_full"}"#), 989.0);
    hq.stop();
    assert_eq!(hq.log().matches("some are dropped").count(), 1, "{}", hq.log());
}

#[test]
fn a_failing_collector_is_counted_and_logged_once() {
    let collector = Collector::http();
    collector.answer_with(401);
    let hq = exporting(Computer::founder("hq"), &collector).started();
    hq.run("queue create orders");
    for lost in [1.0, 2.0, 3.0] {
        hq.send("orders x");
        eventually(|| Metrics::of(&hq).get(r#"spans_dropped_total{reason="export_failed"}"#), lost);
    }
    let health = hq.one("health");
    assert_eq!(health["ready"], true);
    assert_says(health["problems"][0]["message"].as_str().unwrap(), &[&collector.url, "401"]);

    collector.answer_with(200);
    hq.send("orders x");
    wait_until("the recovery to be logged", || hq.log().contains("takes spans again"));
    assert_eq!(Metrics::of(&hq).get("spans_exported_total"), 1.0);
    assert_eq!(hq.one("health")["problems"], json!([]));
    assert_eq!(hq.log().matches("takes no spans").count(), 1, "{}", hq.log());
}

#[test]
fn a_mistake_in_the_settings_is_named_and_shows_no_secret() {
    let (collector, hq) = (Collector::http(), Computer::founder("hq"));
    hq.write("empty.pem", "");
    for (variable, value, words) in [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "secret@collector:4318", "must begin with http://"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://secret:port", "is not a URL"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "thrift", "use one of http/protobuf, grpc"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s", "OTEL_EXPORTER_OTLP_TIMEOUT cannot be"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zstd", "use gzip or none"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "empty.pem", "empty.pem holds no certificate"),
        ("OTEL_EXPORTER_OTLP_CLIENT_KEY", "empty.pem", "give both or neither"),
        ("OTEL_TRACES_SAMPLER_ARG", "1%", "OTEL_TRACES_SAMPLER_ARG: trace_ratio"),
        ("OTEL_TRACES_SAMPLER_ARG", "NaN", "is not a ratio"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "0", "a whole number from 1"),
        ("POSTROAD_OTLP_HEADER", "authorization: secret", "a header is NAME=VALUE"),
        ("POSTROAD_OTLP_HEADER", "key=secret\nline", "a character that HTTP forbids"),
    ] {
        let serve = hq.serve().env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
        let message = serve.env(variable, value).fails(1, "invalid_configuration");
        assert!(message.contains(words) && !message.contains("secret"), "{value}: {message}");
    }
    assert!(!hq.data().exists());
}
