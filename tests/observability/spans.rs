//! The spans of a message, as a collector gets them from three computers.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use super::{collector::Collector, metrics::Metrics};
use crate::{
    plugins::wasm,
    support::{Chain, Computer, assert_has, assert_says, numbered},
};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const SENDER: &str = "b7ad6b7169203331";

pub(super) fn exporting(computer: Computer, collector: &Collector) -> Computer {
    computer.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url).env("OTEL_BSP_SCHEDULE_DELAY", "20")
}

/// The spans from the child of `root` down. Each must be the only child of the one before.
#[track_caller]
fn lineage<'a>(spans: &'a [Value], root: &str) -> Vec<&'a Value> {
    let child = |parent: &str| spans.iter().find(|span| span["parent"] == parent);
    let line: Vec<_> =
        std::iter::successors(child(root), |span| child(span["id"].as_str()?)).collect();
    assert_eq!(line.len(), spans.len(), "{spans:#?}");
    assert!(line.iter().all(|span| span["trace"] == line[0]["trace"]), "{spans:#?}");
    line
}

fn steps(line: &[&Value]) -> Vec<String> {
    let text = |span: &Value, field| span[field].as_str().unwrap().to_owned();
    let step = |span: &&Value| {
        let (computer, operation) =
            (text(span, "service.name"), text(span, "messaging.operation.name"));
        format!("{computer} {operation} {}", span["postroad.hop"])
    };
    line.iter().map(step).collect()
}

const JOURNEY: [&str; 6] =
    ["a send 0", "a depart 0", "r arrive 1", "r depart 1", "b arrive 2", "b receive 2"];

#[test]
fn a_message_is_one_trace_from_its_sender_to_its_reader() {
    let collector = Collector::http();
    let Chain { a, r: _r, b } = Chain::start_with(|computer| exporting(computer, &collector));
    b.run("queue create orders --journal");
    let sent = a
        .command("send orders@b 'card 4111' --journal positive --correlation-id o-17")
        .env("TRACEPARENT", format!("00-{TRACE}-{SENDER}-01"))
        .run();
    let (id, received) = (sent.text().trim().to_owned(), b.receive("orders"));

    let spans = collector.await_spans(&id, 6);
    let line = lineage(&spans, SENDER);
    assert_eq!(steps(&line), JOURNEY);
    for span in &line {
        let common = json!({
            "trace": TRACE, "status": "STATUS_CODE_UNSET", "messaging.system": "postroad",
            "messaging.destination.name": r"b\private$\orders", "messaging.message.body.size": 9,
            "messaging.message.conversation_id": "o-17",
        });
        assert_has(span, common);
    }
    let send = json!({
        "name": r"send b\private$\orders", "kind": "SPAN_KIND_PRODUCER",
        "messaging.operation.type": "send",
    });
    assert_has(line[0], send);
    for (departure, next) in [(line[1], "r"), (line[3], "b")] {
        let expected = json!({
            "postroad.next_hop": next, "postroad.attempts": 1, "postroad.journal": "kept",
        });
        assert_has(departure, expected);
    }
    assert_has(line[4], json!({ "kind": "SPAN_KIND_SERVER", "postroad.previous_hop": "r" }));
    assert_has(
        line[5],
        json!({ "messaging.operation.type": "receive", "postroad.journal": "kept" }),
    );
    let receive = line[5]["id"].as_str().unwrap();
    assert_eq!(received["traceparent"], format!("00-{TRACE}-{receive}-01"));
    assert!(collector.was_sent("o-17") && !collector.was_sent("card 4111"));
}

#[test]
fn a_trace_survives_an_outage_and_a_crash_and_shows_the_wait() {
    let collector = Collector::http();
    let Chain { a, r, b } = Chain::start_with(|computer| exporting(computer, &collector));
    b.run("queue create payments --transactional");
    r.stop();
    let id = a.send("payments@b 100 --transactional");
    collector.await_spans(&id, 1);
    let outage_began = SystemTime::now();
    a.crash_and_restart();
    let outage_ended = SystemTime::now();
    r.start();
    b.receive("payments");

    let spans = collector.await_spans(&id, 6);
    let line = lineage(&spans, "");
    assert_eq!(steps(&line), JOURNEY);
    let nanos = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64;
    let [start, end] = ["start", "end"].map(|field| line[1][field].as_u64().unwrap());
    assert!(start <= nanos(outage_began) && nanos(outage_ended) <= end, "{}", line[1]);
    let waited = line[1]["postroad.waited_seconds"].as_f64().unwrap();
    assert!((waited - (end - start) as f64 / 1e9).abs() < 1e-6, "{}", line[1]);
}

#[test]
fn refusals_expiries_and_dead_letters_are_errors_with_their_class() {
    let collector = Collector::http();
    let Chain { a, r: _r, b } = Chain::start_with(|computer| exporting(computer, &collector));
    b.run("queue create orders");
    let refused = a.send("missing@b x");
    let expired = a.send("orders@nowhere x --time-to-reach-queue 1ms");
    let errors = |id: &str, count| {
        let spans = collector.await_spans(id, count);
        for span in spans.iter().filter(|span| span["parent"] != "") {
            assert!(spans.iter().any(|other| other["id"] == span["parent"]), "{spans:#?}");
        }
        let mut errors = spans;
        errors.retain(|span| span["status"] == "STATUS_CODE_ERROR");
        errors.sort_by_key(|span| span["service.name"].to_string());
        errors
    };

    let [dead_letter, refusal] = &errors(&refused, 7)[..] else { panic!("two errors") };
    assert_eq!(steps(&[refusal, dead_letter]), ["b fail 2", "a dead-letter 4"]);
    for span in [refusal, dead_letter] {
        assert_has(span, json!({ "error.type": "nack_bad_dst_q", "postroad.in_doubt": false }));
        assert_says(span["status_message"].as_str().unwrap(), &["there is no queue"]);
    }
    let [expiry] = &errors(&expired, 2)[..] else { panic!("one error") };
    assert_has(expiry, json!({ "service.name": "a", "error.type": "nack_reach_queue_timeout" }));
}

#[test]
fn only_the_source_samples_and_a_traced_message_always_is() {
    let collector = Collector::http();
    let Chain { a, r, b } = Chain::start_with(|computer| {
        let ratio = if computer.name == "a" { "0" } else { "1" };
        exporting(computer, &collector).env("OTEL_TRACES_SAMPLER_ARG", ratio)
    });
    b.run("queue create orders");
    a.command("send orders@b --lines").stdin(numbered(0..20)).run();
    a.send(&format!("orders@b x --traceparent 00-{TRACE}-{SENDER}-00"));
    let followed = a.send(&format!("orders@b x --traceparent 00-{TRACE}-{SENDER}-01"));
    let traced = a.send("orders@b x --trace");
    b.await_messages("orders", 23);
    for id in [followed, traced] {
        collector.await_spans(&id, 5);
    }
    [a, r, b].iter().for_each(Computer::stop);
    assert_eq!(collector.spans().len(), 10);
}

#[test]
fn a_plugin_shows_in_spans_and_in_metrics() {
    let collector = Collector::http();
    let hq = exporting(Computer::founder("hq"), &collector).started();
    hq.run("queue create urgent");
    hq.run(&format!("plugin load {} --name faulty", wasm("faulty-router")));
    let id = hq.send("orders x --label 'admit redirect urgent'");
    hq.refuses("send urgent x --label 'admit trap'", "plugin_refused");
    let decision = &collector.await_spans(&id, 1)[0]["postroad.plugin.decision"];
    assert_eq!(decision, r"redirect to hq\private$\urgent");
    let metrics = Metrics::of(&hq);
    let count = |what| metrics.get(&format!(r#"plugin_{what}_total{{plugin="faulty"}}"#));
    assert_eq!([count("calls"), count("faults")], [2.0, 1.0]);
    assert!(count("seconds") > 0.0);
}
