//! Report queues and conflict reports.

use serde_json::{Value, json};

use crate::support::{Chain, Computer, assert_has, assert_says, column};

/// Each computer has a queue `./reports`; `b` has `orders`.
fn chain() -> Chain {
    let chain = Chain::start();
    chain.r.run("queue create ./reports --report --all-computers");
    chain.b.run("queue create orders");
    chain
}

/// Sends a message, and returns once it and all its reports have arrived.
fn deliver(Chain { a, r, b }: &Chain, flags: &str) -> String {
    let id = a.send(&format!("orders@b x {flags}"));
    assert_eq!(b.receive("orders")["id"], id);
    [a, b, r].into_iter().for_each(Computer::await_drained);
    id
}

fn take_reports(computer: &Computer) -> Vec<Value> {
    computer.command("receive ./reports --all --json").output().items()
}

#[test]
fn the_source_gets_four_route_reports_and_other_report_queues_get_conflict_reports() {
    let chain = chain();
    chain.r.run("computer set --report-queue ./reports --all-computers");
    let id = deliver(&chain, "--trace");

    let mut reports = take_reports(&chain.a);
    reports.sort_by_key(|report| report["label"].to_string());
    let events = ["sent from a", "received by r", "sent from r", "received by b"];
    assert_eq!(column(&reports, "sender"), ["system@a", "system@r", "system@r", "system@b"]);
    let counter: u32 = id.split_once('\\').unwrap().1.parse().unwrap();
    for (report, event) in reports.iter().zip(events) {
        assert_has(report, json!({ "class": "report", "correlation_id": id }));
        assert_says(
            &report["label"].as_str().unwrap().to_lowercase(),
            &[event, &format!("{}:{counter:08x}:", &id[..4])],
        );
        assert_says(
            report["text"].as_str().unwrap(),
            &["<MESSAGE ID>", "<TARGET QUEUE>", "orders"],
        );
    }
    assert_eq!(column(&take_reports(&chain.r), "label"), ["Report Message Conflict"; 2]);
    assert_eq!(column(&take_reports(&chain.b), "label"), ["Report Message Conflict"]);
}

#[test]
fn there_is_no_conflict_when_only_the_source_names_a_report_queue_or_all_name_the_same() {
    let chain = chain();
    for setting in ["--computer a", "--all-computers"] {
        chain.r.run(&format!("computer set --report-queue a/reports {setting}"));
        deliver(&chain, "--trace");
        assert_eq!(
            [&chain.a, &chain.r, &chain.b].map(|computer| take_reports(computer).len()),
            [4, 0, 0]
        );
    }
}

#[test]
fn there_are_no_reports_without_the_trace_flag_or_without_a_report_queue_on_the_source() {
    let chain = chain();
    let Chain { a, r, b } = &chain;
    r.run("computer set --report-queue ./reports --all-computers");
    deliver(&chain, "");

    a.run("computer set --no-report-queue");
    let sent = a.run("send orders@b x --trace --json");
    assert_says(sent.complaints()[0]["message"].as_str().unwrap(), &["report queue"]);
    b.receive("orders");
    [a, b, r].into_iter().for_each(Computer::await_drained);
    assert_eq!([a, r, b].map(|computer| computer.depth("./reports")), [0, 0, 0]);
}
