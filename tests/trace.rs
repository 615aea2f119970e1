//! `postroad trace`, with no collector anywhere.

use serde_json::{Value, json};

use crate::{
    plugins::wasm,
    support::{Chain, Computer, assert_has, assert_says, column, eventually, postroad},
};

/// Each line of `trace --id` as `computer kind`.
fn sightings(items: &[Value]) -> Vec<String> {
    let pairs = column(items, "computer").into_iter().zip(column(items, "kind"));
    pairs.map(|(computer, kind)| format!("{computer} {kind}")).collect()
}

fn find(computer: &Computer, id: &str) -> Vec<Value> {
    computer.json(&format!("trace --id {id}"))
}

/// The hops of a trace that does not get through, and its error.
#[track_caller]
fn blocked(computer: &Computer, arguments: &str) -> (Vec<Value>, String) {
    let ran = computer.command(&format!("trace {arguments} --json")).output().expect(1);
    let error = ran.complaints().remove(0);
    assert_eq!(error["error"], "route_blocked", "{error}");
    (ran.items(), error["message"].as_str().unwrap().to_owned())
}

#[test]
fn a_test_message_times_each_hop_and_leaves_nothing_behind() {
    let Chain { a, r, b } = Chain::start();
    b.run("queue create payments --transactional --journal --require-encryption");
    a.run("queue create reports --report");
    a.run("computer set --report-queue reports");

    let hops = a.json("trace payments@b --wait 50s");
    assert_eq!(column(&hops, "computer"), ["a", "r", "b"]);
    assert_has(&hops[0], json!({ "hop": 0, "time_seconds": null, "problem": null }));
    assert!(hops[1..].iter().all(|hop| hop["time_seconds"].as_f64().unwrap() > 0.0), "{hops:?}");
    let text = a.run("trace payments@b --wait 50s").text();
    assert_says(&text, &["HOP  COMPUTER", r"reached b\private$\payments in 2 hops"]);
    assert_eq!(column(&b.json("trace payments"), "computer"), ["b"]);
    assert_eq!(column(&a.json("trace payments@b --dry-run"), "computer"), ["a", "r", "b"]);

    for computer in [&a, &r, &b] {
        let status = computer.one(&format!("computer show {}", computer.name));
        assert_has(&status, json!({ "messages": 0, "discards": {} }));
    }
}

#[test]
fn a_trace_says_where_it_stops_and_why() {
    let Chain { a, r, b } = Chain::start();
    b.run("queue create orders");
    b.run("queue create closed");
    b.run("queue deny closed *@a send");
    let stops = |queue: &str, wait: &str, last: &str, words: &str| {
        for how in [&format!("--wait {wait}"), "--dry-run"] {
            let (hops, error) = blocked(&a, &format!("{queue} {how}"));
            let stop = hops.iter().rfind(|hop| hop["reached"] == true).unwrap();
            assert_eq!(stop["computer"], last, "{how}: {error}");
            assert_says(stop["problem"].as_str().unwrap(), &[words]);
            assert_says(&error, &[&format!("at {last}: "), words]);
        }
    };
    stops("missing@b", "50s", "b", r"there is no queue b\private$\missing");
    stops("closed@b", "50s", "b", "denied the send right");
    assert_eq!(b.one("computer show b")["discards"], json!({ "probe": 2 }));
    for how in ["", "--dry-run"] {
        a.refuses(&format!("trace missing {how}"), "queue_not_found");
        a.refuses(&format!("trace orders@nowhere {how}"), "computer_not_found");
    }

    a.run("trace orders@b --wait 50s");
    a.run("outgoing pause orders@b");
    stops("orders@b", "1ms", "a", "paused");
    a.run("outgoing resume orders@b");

    b.stop();
    eventually(|| r.one("computer show r")["connected_to"].clone(), json!(["a"]));
    // The test message gets longer and longer, until it is enough to leave its source.
    let mut waits = (0..).map(|doublings| 100 << doublings);
    let mut last_hop = || {
        let (hops, _) = blocked(&a, &format!("orders@b --wait {}ms", waits.next().unwrap()));
        hops.last().unwrap().clone()
    };
    let stop = std::iter::repeat_with(&mut last_hop).find(|hop| hop["computer"] != "a").unwrap();
    assert_eq!(stop["computer"], "r");
    assert_says(stop["problem"].as_str().unwrap(), &["cannot reach b"]);
    let (hops, _) = blocked(&a, "orders@b --dry-run");
    assert_has(&hops[2], json!({ "computer": "b", "reached": false }));
    r.await_drained();
    assert_eq!(a.depth("system:deadletter"), 0);
}

#[test]
fn a_dry_run_dials_a_link_that_is_made_on_demand() {
    let r = Computer::founder("r").started();
    let [a, b] = ["a", "b"].map(|name| r.invite(name, "").started());
    Computer::await_cluster(&[&a, &r, &b]);
    b.run("queue create orders");
    assert_eq!(column(&a.json("trace orders@b --dry-run"), "computer"), ["a", "b"]);
    assert_eq!(a.json("outgoing list"), [Value::Null; 0]);
}

#[test]
fn a_plain_message_is_found_at_each_place_that_it_waits() {
    let Chain { a, r, b } = Chain::start();
    b.run("queue create orders");
    a.run("trace orders@b --wait 50s");
    a.run("outgoing pause orders@b");
    r.run("outgoing pause orders@b");
    a.send("orders@b before");
    let id = a.send("orders@b wanted");

    let found = find(&a, &id);
    assert_eq!(sightings(&found), ["a in_outgoing_queue"]);
    assert_has(&found[0], json!({ "destination": r"b\private$\orders", "next_hop": "r" }));
    assert_says(found[0]["reason"].as_str().unwrap(), &["paused"]);
    a.run("outgoing resume orders@b");
    eventually(|| sightings(&find(&a, &id)), ["r in_outgoing_queue"]);
    r.run("outgoing resume orders@b");
    eventually(|| sightings(&find(&a, &id)), ["b in_queue"]);

    let lookup = find(&a, &id)[0]["lookup_id"].as_str().unwrap().to_owned();
    b.run(&format!("move orders orders:poison --lookup {lookup}"));
    assert_eq!(find(&r, &id.replace('\\', "/"))[0]["queue"], r"b\private$\orders;poison");
    assert_eq!(b.receive("orders:poison")["text"], "wanted");
    let message = a.command(&format!("trace --id {id}")).fails(3, "message_not_found");
    assert_says(&message, &["untraced, unjournaled"]);

    let refused = a.send("missing@b x");
    a.await_messages("system:deadletter", 1);
    eventually(|| sightings(&find(&a, &refused)), ["a in_dead_letter_queue"]);
    assert_eq!(find(&a, &refused)[0]["class"], "nack_bad_dst_q");
}

#[test]
fn a_traced_message_has_a_history_that_reports_keep_through_restarts() {
    let Chain { a, r, b } = Chain::start();
    b.run("queue create orders --journal");
    r.run("queue create reports --report");
    a.run("computer set --report-queue reports@r");
    let id = a.send("orders@b x --trace --journal positive");
    b.receive("orders");
    r.await_messages("reports", 4);
    let reported = ["a departed", "r arrived", "r departed", "b arrived"];
    let copies = ["a in_journal", "r in_journal", "b in_journal"];
    let all = [&["a sent"][..], &reported, &["b received"], &copies].concat();
    assert_eq!(sightings(&find(&a, &id)), all);
    let text = a.run(&format!("trace --id {id}")).text();
    assert_says(&text, &["left for r after", r"received from b\private$\orders"]);

    b.stop();
    a.restart();
    r.restart();
    Computer::await_cluster(&[&a, &r]);
    let ran = a.run(&format!("trace --id {id} --json"));
    assert_eq!(sightings(&ran.items()), [&reported[..], &copies[..2]].concat());
    let [warning] = &ran.complaints()[..] else { panic!("{}", ran.stderr) };
    assert_has(warning, json!({ "warning": "computer_not_asked", "computer": "b" }));
}

#[test]
fn a_message_is_shown_only_to_its_sender_and_to_those_who_may_peek() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    let [ann, bob] = ["ann", "bob"].map(|name| hq.add_user(name));
    let by = |profile, arguments: &str| postroad(arguments).arg("--profile").arg(profile);
    let id = by(&ann, "send orders x").run().text().trim().to_owned();
    let trace = format!("trace --id {id}");
    assert_eq!(sightings(&by(&ann, &trace).json()), ["hq in_queue"]);

    let ran = by(&bob, &trace).output().expect(3);
    assert_eq!(ran.text(), "");
    assert_says(&ran.stderr, &["bob@hq lacks the peek right", "it may be on hq"]);
    hq.run("queue grant orders bob peek");
    assert_eq!(sightings(&by(&bob, &trace).json()), ["hq in_queue"]);
}

#[test]
fn plugins_on_every_computer_have_their_say() {
    let r = Computer::founder("r").started();
    let r2 = r.invite("r2", "--router").started();
    let [a, b] = ["a", "b"].map(|name| r.invite(name, "").flags("--via r --via r2").started());
    for computer in [&a, &b] {
        let links = || computer.one(&format!("computer show {}", computer.name));
        eventually(|| links()["connected_to"].clone(), json!(["r", "r2"]));
    }
    Computer::await_cluster(&[&a, &r, &r2, &b]);
    b.run("queue create orders");
    a.run(&format!("plugin load {}", wasm("faulty-router")));

    for how in ["--wait 50s", "--dry-run"] {
        let hops = a.json(&format!("trace alias@nowhere --label 'admit redirect orders@b' {how}"));
        assert_eq!(column(&hops, "computer"), ["a", "r", "b"]);
        assert_eq!(hops[0]["decision"], r"redirect to b\private$\orders");
        assert_eq!(hops[0]["destination"], r"b\private$\orders");
        let hops = a.json(&format!("trace orders@b --label 'route via r2' {how}"));
        assert_eq!(column(&hops, "computer"), ["a", "r2", "b"]);
        assert_eq!(hops[0]["decision"], "via r2");
        a.refuses(&format!("trace orders@b --label 'admit reject no' {how}"), "plugin_refused");
    }
    let (_, error) = blocked(&a, "orders@b --label 'route delay 600000' --dry-run");
    assert_says(&error, &["at a: a plugin would delay it until"]);

    r.run(&format!("plugin load {} --set 'otherwise=route reject closed'", wasm("faulty-router")));
    for how in ["--wait 50s", "--dry-run"] {
        let (_, error) = blocked(&a, &format!("orders@b {how}"));
        assert_says(&error, &["at r: plugin faulty-router on r refused the message: closed"]);
    }
}
