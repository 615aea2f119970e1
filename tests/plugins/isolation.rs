//! A slow plugin delays only the messages that it is asked about, and a late one rejects none.

use std::thread;

use serde_json::{Value, json};

use super::{load_scripted, texts, wasm};
use crate::{
    http::{Api, fails},
    srmp_sender::{Letter, post},
    support::{Chain, Computer, Port, assert_says, numbered, wait_until},
};

/// So many slow messages of each kind outlast the test, which ends their calls by an unload.
const SLOW: usize = 400;

fn spinning(name: &str) -> String {
    format!("warn {name} has spun; spin 100000000")
}

fn load_both(r: &Computer, deadline: &str, router_flags: &str) {
    let limits = format!("--fuel 2000000000 --deadline {deadline}");
    load_scripted(r, &format!("{limits} {router_flags}"));
    r.run(&format!("plugin load {} {limits}", wasm("scripted-reports")));
}

fn unload_both(r: &Computer) {
    r.run("plugin unload scripted-router");
    r.run("plugin unload scripted-reports");
}

#[test]
fn slow_and_late_plugins_hold_only_their_own_messages() {
    let port = Port::reserve();
    let chain = Chain::start_with(|computer| match &*computer.name {
        "r" => computer.flags(&format!("--srmp {}", port.address)),
        _ => computer,
    });
    let Chain { a, r, b } = &chain;
    for queue in ["orders", "batches", "arrivals", "traced"] {
        r.run(&format!("queue create {queue}"));
    }
    for queue in ["admitted", "work", "results"] {
        r.run(&format!("queue create {queue} --transactional"));
    }
    r.run("queue grant orders srmp send");
    b.run("queue create orders");
    b.run("queue create routed");
    a.run("queue create reports");
    a.run("computer set --report-queue reports");

    others_go_ahead_while_calls_spin(&chain, &port);
    a_missed_deadline_rejects_nothing(&chain, &port);
    assert_eq!([a, r].map(|computer| computer.depth("system:deadletter")), [0, 0]);
}

fn others_go_ahead_while_calls_spin(chain @ Chain { a, r, b }: &Chain, port: &Port) {
    load_both(r, "60s", "");
    let send_slow = |from: &Computer, to: &str, call: &str| {
        let send = format!("send {to} --lines --header '{call}={}'", spinning(call));
        from.command(&send).stdin(numbered(0..SLOW)).spawn()
    };
    let senders = [
        send_slow(r, "admitted --transactional", "admit"),
        send_slow(a, "arrivals@r", "arrive"),
        send_slow(r, "routed@b", "route"),
        send_slow(a, "traced@r --trace", "decide"),
    ];
    let api = Api::new(r, "admin");
    let batch =
        |name| json!({ "messages": vec![json!({ "headers": { "admit": spinning(name) } }); SLOW] });
    r.send("work job --transactional");
    let id = api.make("transaction", "POST transactions", json!({}));
    assert_eq!(api.texts(&format!("POST queues/work/receive?transaction={id}")), ["job"]);
    api.call_with(&format!("POST transactions/{id}/send/results"), batch("commit"));

    let slow = [
        (r, "admitted"),
        (r, "arrivals"),
        (b, "routed"),
        (r, "traced"),
        (r, "batches"),
        (r, "results"),
    ];
    thread::scope(|scope| {
        scope.spawn(|| api.call_with("POST queues/batches/messages/batch", batch("batch")));
        scope.spawn(|| api.call(&format!("POST transactions/{id}/commit")));
        for name in ["admit", "arrive", "route", "decide", "batch", "commit"] {
            wait_until(name, || r.log().contains(&format!("{name} has spun")));
        }
        other_work(chain, &api, port);
        for (computer, queue) in slow {
            assert!(computer.depth(queue) < SLOW as u64, "{queue} did not come last");
        }
        unload_both(r);
    });
    senders.into_iter().for_each(|sender| drop(sender.finish().expect(0)));
    for (computer, queue) in slow {
        let arrived = computer.await_messages(queue, SLOW as u64);
        if !["batches", "results"].contains(&queue) {
            assert_eq!(texts(&arrived), Vec::from_iter(numbered(0..SLOW).lines()));
        }
        computer.run(&format!("queue purge {queue} --yes"));
    }
    assert_eq!(r.depth("work"), 0);
}

/// The plugins are asked about all of it, and answer at once.
fn other_work(Chain { a, r, b }: &Chain, api: &Api, port: &Port) {
    r.send("orders local");
    a.send("orders@r arrived --trace");
    assert_eq!(
        [r.receive("orders"), r.receive("orders")].map(|it| it["text"].clone()),
        ["local", "arrived"]
    );
    a.send("orders@b transit --trace");
    assert_eq!(b.receive("orders")["text"], "transit");
    assert_eq!(post(port.address, "", &Letter::new("orders", 1).entity()).0, 200);

    // The same user's slow requests share a session with these.
    api.call_with("POST queues/orders/messages", json!({ "text": "web" }));
    for (text, ending) in [("1", "release"), ("1", "confirm"), ("web", "confirm")] {
        let held = api.call("POST queues/orders/receive");
        assert_eq!(held["messages"][0]["text"], text);
        api.call(&format!("POST leases/{}/{ending}", held["lease"].as_str().unwrap()));
    }
    let reader = api.make("reader", "POST readers", json!({ "queue": "work" }));
    api.call(&format!("DELETE readers/{reader}"));
    assert_eq!(api.call("GET queues/orders")["messages"], 0);
}

fn a_missed_deadline_rejects_nothing(Chain { a, r, b }: &Chain, port: &Port) {
    load_both(r, "10ms", "--set 'admit=if {label} = 2; loop'");
    for call in ["admit", "arrive"] {
        let send = format!("send orders x --header {call}=loop");
        assert_says(&r.refuses(&send, "busy"), &["scripted-router"]);
    }
    let request = Api::new(r, "admin").request("POST queues/orders/messages");
    fails(request.json(&json!({ "label": "2" })), 429, "busy");
    let letter = Letter::new("orders", 2).entity();
    assert_eq!(post(port.address, "", &letter).0, 503);

    a.send("arrivals@r late --header arrive=loop");
    a.send("arrivals@r behind");
    a.send("routed@b late --header route=loop");
    a.send("traced@r late --trace --header decide=loop");
    for computer in [a, r] {
        let is_held = |queue: &Value| queue["last_error"].to_string().contains("scripted-router");
        wait_until("a message to be held", || computer.json("outgoing list").iter().any(is_held));
    }
    let is_late = |plugin: &Value| plugin["late"].as_u64().unwrap() > 1 && plugin["faults"] == 0;
    wait_until("both to be asked again", || r.json("plugin list").iter().all(is_late));
    assert_eq!([r.depth("arrivals"), b.depth("routed"), r.depth("traced")], [0; 3]);

    unload_both(r);
    assert_eq!(texts(&r.await_messages("arrivals", 2)), ["late", "behind"]);
    assert_eq!(texts(&b.await_messages("routed", 1)), ["late"]);
    assert_eq!(texts(&r.await_messages("traced", 1)), ["late"]);
    assert_eq!(post(port.address, "", &letter).0, 200);
    assert_eq!(texts(&r.messages("orders")), ["2"]);
}
