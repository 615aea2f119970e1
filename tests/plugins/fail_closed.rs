//! No message gets past a rule: not when its plugin fails to start, and not by coming over SRMP.

use postroad_core::{Change, Table};
use postroad_store::Store;
use serde_json::json;

use super::{load_faulty, load_scripted, problem_codes, texts, wasm};
use crate::{
    http::WEB,
    srmp_sender::{Letter, post},
    support::{Chain, Computer, Port, assert_has, assert_says, column, eventually, wait_until},
};

/// Restarts a computer with the first `from` in a stored plugin changed to `to`.
fn restart_with_altered(computer: &Computer, plugin: &str, from: &[u8], to: &[u8]) {
    computer.stop();
    let store = Store::open(&computer.data().join("store")).unwrap();
    let name = format!("attachment/plugin/{plugin}");
    let (key, old) = store.state().unwrap().into_iter().find(|(key, _)| *key == name).unwrap();
    let at = old.windows(from.len()).position(|part| part == from).unwrap();
    let new = [&old[..at], to, &old[at + from.len()..]].concat();
    let changes = vec![Change::PutRecord(Table::State, key, new.into())];
    store.write(&changes, true).unwrap();
    store.close().unwrap();
    drop(store);
    computer.start();
}

/// As after a downgrade, the component is of a kind that this version cannot run.
fn restart_with_broken(computer: &Computer, plugin: &str) {
    restart_with_altered(computer, plugin, b"\0asm\x0d", b"\0asm\x0e");
}

fn taking_srmp(port: &Port) -> Computer {
    let hq = Computer::founder("hq").flags(&format!("--srmp {}", port.address)).started();
    hq.run("queue create orders");
    hq.run("queue grant orders srmp send");
    hq
}

/// Returns the status and the text of the answer.
fn post_labelled(port: &Port, number: u32, label: &str) -> (u16, String) {
    let letter = Letter { label: label.into(), ..Letter::new("orders", number) };
    post(port.address, "", &letter.entity())
}

#[test]
fn a_router_that_does_not_start_refuses_sends_until_it_is_loaded_again() {
    let port = Port::reserve();
    let hq = taking_srmp(&port);
    let readiness = || WEB.get(hq.url("/readyz")).send().unwrap().status().as_u16();
    hq.send("orders before");
    load_faulty(&hq, "--name guard");
    load_faulty(&hq, "--name earlier --order -1");
    restart_with_broken(&hq, "guard");

    assert_says(&hq.refuses("send orders x", "plugin_refused"), &["guard", "did not start"]);
    assert_eq!(post_labelled(&port, 1, "plain").0, 503);
    assert_eq!((problem_codes(&hq), readiness()), (vec!["plugin_failed".to_owned()], 503));
    assert_says(&hq.command("health").output().expect(1).stderr, &["guard", "sends are refused"]);
    let listed = hq.json("plugin list");
    assert_eq!(column(&listed, "name"), ["earlier", "guard"]);
    assert_says(listed[1]["error"].as_str().unwrap(), &["build it again"]);
    let metrics = WEB.get(hq.url("/metrics")).send().unwrap().text().unwrap();
    assert_says(&metrics, &[r#"up{plugin="guard"} 0"#, r#"up{plugin="earlier"} 1"#]);

    // What it would not have been asked about goes on.
    assert_eq!(hq.receive("orders")["text"], "before");
    hq.send("orders decided --label 'admit redirect orders'");

    load_faulty(&hq, "--name guard");
    assert_eq!((problem_codes(&hq), readiness()), (vec![], 200));
    assert_eq!(post_labelled(&port, 1, "plain").0, 200);
    assert_eq!(texts(&hq.messages("orders")), ["decided", "1"]);
}

#[test]
fn a_plugin_of_unknown_kind_or_unreadable_refuses_sends_until_it_is_unloaded() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    load_faulty(&hq, "--name guard");
    restart_with_broken(&hq, "guard");
    for (from, to) in [(r#""router""#, r#""filter""#), ("{", "?")] {
        restart_with_altered(&hq, "guard", from.as_bytes(), to.as_bytes());
        hq.refuses("send orders x", "plugin_refused");
        assert_eq!(problem_codes(&hq), ["plugin_failed"]);
    }
    hq.run("plugin unload guard");
    hq.send("orders x");
    assert!(problem_codes(&hq).is_empty());
}

#[test]
fn a_router_that_does_not_start_holds_what_passes_through() {
    let Chain { a, r, b } = Chain::start();
    b.run("queue create orders");
    b.run("queue create payments --transactional");
    load_faulty(&r, "--name guard");
    restart_with_broken(&r, "guard");
    Computer::await_cluster(&[&a, &r, &b]);
    for to in ["orders@b", "payments@b --transactional"] {
        a.send(&format!("{to} one"));
        a.send(&format!("{to} card --label 'route reject no cards'"));
        a.send(&format!("{to} two"));
    }
    let held = || {
        let mut queues = r.json("outgoing list");
        queues.retain(|queue| queue["last_error"].to_string().contains("guard on r did not start"));
        queues.iter().map(|queue| queue["unsent"].as_u64().unwrap()).collect::<Vec<_>>()
    };
    eventually(held, [3, 3]);
    assert_eq!([b.depth("orders"), b.depth("payments")], [0, 0]);

    load_faulty(&r, "--name guard");
    for (queue, dead) in [("orders", "system:deadletter"), ("payments", "system:deadxact")] {
        assert_eq!(texts(&b.await_messages(queue, 2)), ["one", "two"]);
        assert_eq!(texts(&a.await_messages(dead, 1)), ["card"]);
    }
}

#[test]
fn a_router_that_does_not_start_holds_arrivals_only_if_it_took_them() {
    let hq = Computer::alone();
    let shop = hq.invite("shop", "").flags("--via hq").started();
    hq.run("queue create orders");
    load_scripted(&hq, "--name earlier --set wanted=admit");
    load_scripted(&hq, "--name sends --set wanted=admit,route,after-redirect");
    load_scripted(&hq, "--name guard --set wanted=arrive");
    restart_with_broken(&hq, "guard");
    shop.send("orders@hq card --header 'arrive=reject no cards'");
    shop.send("orders@hq held");
    let why = || shop.one("outgoing list")["last_error"].to_string();
    wait_until("hq to defer them", || why().contains("guard on hq did not start"));
    assert_says(&hq.refuses("send orders x", "plugin_refused"), &["guard", "did not start"]);
    assert_eq!(hq.depth("orders"), 0);

    load_scripted(&hq, "--name guard --set wanted=arrive");
    assert_eq!(texts(&hq.await_messages("orders", 1)), ["held"]);
    assert_eq!(texts(&shop.await_messages("system:deadletter", 1)), ["card"]);

    restart_with_broken(&hq, "sends");
    hq.refuses("send orders x --header 'admit=redirect orders'", "plugin_refused");
    shop.send("orders@hq unhindered");
    assert_eq!(texts(&hq.await_messages("orders", 2)), ["held", "unhindered"]);
}

#[test]
fn a_report_policy_that_does_not_start_writes_no_reports_and_stops_no_message() {
    let hq = Computer::alone();
    let shop = hq.invite("shop", "").flags("--via hq").started();
    hq.run("queue create orders");
    shop.run("queue create reports");
    shop.run("computer set --report-queue reports");
    shop.run(&format!("plugin load {} --name quiet", wasm("faulty-reports")));
    restart_with_broken(&shop, "quiet");
    assert_eq!(shop.one("health")["ready"], true);
    assert_eq!(problem_codes(&shop), ["plugin_failed"]);

    shop.send("orders@hq x --trace");
    hq.await_messages("orders", 1);
    shop.await_drained();
    assert_says(shop.receive("reports")["label"].as_str().unwrap(), &["received by hq"]);
    assert_eq!(shop.depth("reports"), 0);
}

#[test]
fn a_router_admits_messages_from_srmp_too() {
    let port = Port::reserve();
    let hq = taking_srmp(&port);
    hq.run("queue create urgent");
    load_faulty(&hq, "--name guard");

    let (status, answer) = post_labelled(&port, 1, "admit reject no cards");
    assert_eq!(status, 400);
    assert_says(&answer, &["guard", "no cards"]);
    assert_has(&hq.receive("system:deadletter"), json!({ "class": "nack_plugin_refused" }));

    // A redirection grants no right.
    assert_eq!(post_labelled(&port, 2, "admit redirect urgent").0, 503);
    hq.run("queue grant urgent srmp send");
    assert_eq!(post_labelled(&port, 2, "admit redirect urgent").0, 200);
    assert_eq!(texts(&hq.messages("urgent")), ["2"]);

    assert_eq!(post_labelled(&port, 3, "admit redirect orders@depot").0, 400);
    hq.run("requeue system:deadletter --all");
    assert_has(&hq.one("outgoing list"), json!({ "unsent": 1 }));
    assert_eq!(hq.depth("orders"), 0);
}
