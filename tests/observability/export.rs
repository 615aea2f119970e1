//! Getting spans to a collector: its protocols, its settings and its failures.

use std::sync::Arc;

use rustls::{RootCertStore, ServerConfig, pki_types::PrivateKeyDer, server::WebPkiClientVerifier};
use serde_json::json;

use super::{
    collector::{Collector, HEADERS_ONLY, LONG_PAUSE, RETRY_AFTER_SECONDS, SILENCE},
    metrics::Metrics,
    spans::exporting,
};
use crate::support::{Computer, Port, assert_has, assert_says, eventually, numbered, wait_until};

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

/// Whether it is gRPC, and its name.
pub(super) const PROTOCOLS: [(bool, &str); 2] = [(false, "http/protobuf"), (true, "grpc")];

pub(super) fn send_one(hq: &Computer) -> String {
    hq.run("queue create orders");
    hq.send("orders x")
}

#[test]
fn the_file_sets_up_either_protocol_over_mutual_tls() {
    for (grpc, protocol) in PROTOCOLS {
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
            .env("OTEL_RESOURCE_ATTRIBUTES", "region=north%2C%20K%C3%B6ln");
        let config = format!(
            "otlp_endpoint = '{}'\ntrace_ratio = 0\notlp_header = {{ x-key = 'old' }}",
            overridden.url
        );
        hq.write("hq.toml", config);
        hq.start();
        let resource = json!({ "service.name": "head-office", "postroad.computer": "hq", "region": "north, Köln" });
        assert_has(&collector.await_spans(&send_one(&hq), 1)[0], resource);
        assert_eq!(collector.header("x-key").unwrap(), "two words");
        assert_eq!(collector.header(encoding).unwrap(), "gzip");
        assert!(overridden.spans().is_empty());
    }
}

#[test]
fn a_collector_with_an_unknown_certificate_gets_nothing() {
    for (grpc, protocol) in PROTOCOLS {
        let hq = Computer::founder("hq").env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
        let collector = secure_collector(grpc, &hq);
        let flags = "--otlp-certificate client.pem --otlp-client-certificate client.pem --otlp-client-key client.key";
        let hq = exporting(hq, &collector).flags(flags).started();
        send_one(&hq);
        wait_until("the failure to be logged", || hq.log().contains("invalid peer certificate"));
        assert!(collector.spans().is_empty());
    }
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
fn spans_wait_out_an_outage_that_health_shows() {
    for (grpc, protocol) in PROTOCOLS {
        let port = Port::reserve();
        // An outage many times as long as the timeout of one attempt.
        let hq = Computer::founder("hq")
            .flags(&format!("--otlp-endpoint http://{} --otlp-protocol {protocol}", port.address))
            .env("OTEL_EXPORTER_OTLP_TIMEOUT", "1000")
            .env("OTEL_BSP_SCHEDULE_DELAY", "20")
            .started();
        let first = send_one(&hq);
        wait_until("the outage to be logged", || hq.log().contains("takes no spans"));
        let problem = hq.one("health")["problems"][0].clone();
        assert_eq!(problem["warning"], "collector_failing");
        assert_says(problem["message"].as_str().unwrap(), &["refused"]);

        let collector = Collector::start_answering(503, port.address, grpc, None);
        let second = hq.send("orders x");
        wait_until("further attempts", || collector.attempts().len() >= 3);
        collector.answer_with(200);
        wait_until("both spans", || collector.was_sent(&first) && collector.was_sent(&second));
        eventually(|| Metrics::of(&hq).get("spans_exported_total"), 2.0);
        assert_eq!(Metrics::of(&hq).get(r#"spans_dropped_total{reason="export_failed"}"#), 0.0);
        eventually(|| hq.one("health")["problems"].clone(), json!([]));
    }
}

#[test]
fn a_batch_outlives_a_collector_that_dies_before_it_answers() {
    for (grpc, protocol) in PROTOCOLS {
        let port = Port::reserve();
        let dying = Collector::start_answering(SILENCE, port.address, grpc, None);
        let hq = exporting(Computer::founder("hq"), &dying)
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
            .started();
        let id = send_one(&hq);
        wait_until("an attempt", || !dying.attempts().is_empty());
        drop(dying);
        Collector::start_answering(200, port.address, grpc, None).await_spans(&id, 1);
    }
}

#[test]
fn an_answer_that_stops_after_its_headers_ends_the_attempt() {
    let collector = Collector::start(true, None);
    collector.answer_with(HEADERS_ONLY);
    let hq = exporting(Computer::founder("hq"), &collector)
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
        .env("OTEL_EXPORTER_OTLP_TIMEOUT", "1000")
        .started();
    send_one(&hq);
    wait_until("another attempt", || collector.attempts().len() >= 2);
}

#[test]
fn a_collector_that_asks_for_a_pause_gets_it_and_then_the_spans() {
    let collector = Collector::http();
    collector.answer_with(429);
    let hq = exporting(Computer::founder("hq"), &collector).started();
    let id = send_one(&hq);
    wait_until("an attempt", || !collector.attempts().is_empty());
    collector.answer_with(200);
    collector.await_spans(&id, 1);
    let attempts = collector.attempts();
    assert!((attempts[1] - attempts[0]).as_secs() >= RETRY_AFTER_SECONDS, "{attempts:?}");
}

#[test]
fn a_pause_that_outlasts_a_batch_shows_in_health() {
    let collector = Collector::http();
    collector.answer_with(LONG_PAUSE);
    let hq = exporting(Computer::founder("hq"), &collector).started();
    send_one(&hq);
    eventually(|| hq.one("health")["problems"][0]["warning"].clone(), json!("collector_failing"));
}

#[test]
fn spans_that_a_collector_rejects_are_counted_as_dropped() {
    for (grpc, protocol) in PROTOCOLS {
        let collector = Collector::start(grpc, None);
        collector.reject(2);
        let hq = exporting(Computer::founder("hq"), &collector)
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
            .env("OTEL_BSP_SCHEDULE_DELAY", "3600000")
            .env("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "5")
            .started();
        hq.run("queue create orders");
        for batches in [1.0, 2.0] {
            hq.command("send orders --lines").stdin(numbered(0..5)).run();
            eventually(|| Metrics::of(&hq).get("spans_exported_total"), 3.0 * batches);
            let rejected = Metrics::of(&hq).get(r#"spans_dropped_total{reason="rejected"}"#);
            assert_eq!(rejected, 2.0 * batches);
        }
        assert_eq!(hq.log().matches("too old").count(), 1, "{}", hq.log());
    }
}

#[test]
fn the_user_and_query_of_a_url_reach_the_collector_and_not_the_log() {
    for (grpc, protocol) in PROTOCOLS {
        let collector = Collector::start(grpc, None);
        let url = collector.url.replace("://", "://ops:secret%40hq@") + "/?key=secret/1";
        let hq = exporting(Computer::founder("hq").flags("--log-level trace"), &collector)
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &url)
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
            .started();
        collector.await_spans(&send_one(&hq), 1);
        assert_eq!(collector.header("authorization").unwrap(), "Basic b3BzOnNlY3JldEBocQ==");
        assert_eq!(collector.query().as_deref(), (!grpc).then_some("key=secret/1"));
        assert!(!hq.log().contains("secret"), "{}", hq.log());
    }
}

#[test]
fn a_proxy_gets_the_spans_for_another_machine_and_none_for_this_one() {
    let (collector, proxy) = (Collector::http(), Collector::http());
    let hq = exporting(Computer::founder("hq"), &collector).env("HTTP_PROXY", &proxy.url).started();
    collector.await_spans(&send_one(&hq), 1);
    assert!(proxy.attempts().is_empty());

    hq.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", "http://collector.invalid:4318");
    hq.restart();
    proxy.await_spans(&hq.send("orders x"), 1);
}
