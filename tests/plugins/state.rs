//! The state that plugins keep, and the figures that they publish.

use std::collections::BTreeSet;

use super::{evaluate, load_scripted, wasm};
use crate::{
    http::WEB,
    support::{Computer, assert_says, column, eventually, numbered},
};

/// Has the scripted router label each message with its count.
pub(crate) const NUMBERING: &str = "--set 'admit=add n 1; label {result}'";

/// Has several senders fill `orders`, and calls `end` while they are at it. Returns the ids that
/// they were given.
pub(crate) fn send_until(computer: &Computer, end: impl FnOnce()) -> Vec<String> {
    let mut senders = [(); 6].map(|()| computer.command("send orders --lines").spawn());
    let mut ids = Vec::new();
    for awaited in [100, 1] {
        senders.iter_mut().for_each(|sender| sender.write(numbered(0..100)));
        for sender in &mut senders {
            ids.extend((0..awaited).map(|_| sender.line()));
        }
    }
    senders.iter_mut().for_each(|sender| sender.write(numbered(0..100)));
    end();
    for sender in senders {
        ids.extend(sender.finish().text().lines().map(str::to_owned));
    }
    ids
}

/// Asserts that `orders` has these messages, and that the count has missed and repeated none.
#[track_caller]
pub(crate) fn assert_numbered(computer: &Computer, ids: &[String]) {
    let messages = computer.messages("orders");
    let numbers = Vec::from_iter((1..=messages.len()).map(|number| number.to_string()));
    assert_eq!(column(&messages, "label"), numbers);
    assert_eq!(evaluate(computer, "", "{state:n}"), messages.len().to_string());
    let stored = BTreeSet::from_iter(column(&messages, "id"));
    assert!(ids.iter().all(|id| stored.contains(&**id)));
}

#[test]
fn state_is_exact_bounded_and_counted() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    load_scripted(&hq, &format!("{NUMBERING} --state-quota 1KiB"));

    let confirmed = send_until(&hq, || hq.kill());
    hq.start();
    hq.send("orders after");
    hq.refuses("send nowhere 'is not counted'", "queue_not_found");
    assert_numbered(&hq, &confirmed);

    a_full_state_has_room_again_after_an_expiry(&hq);
    metrics_count_what_was_carried_out(&hq);
}

fn a_full_state_has_room_again_after_an_expiry(hq: &Computer) {
    assert_eq!(evaluate(hq, "fill a 600 3600000", "{result}"), "ok");
    assert_eq!(evaluate(hq, "fill b 600", "{result} {state:b}"), "full none");
    hq.crash_and_restart();
    let left: u64 = evaluate(hq, "", "{lifetime:a}").parse().unwrap();
    assert!((1..3_600_000).contains(&left), "{left}");

    assert_eq!(evaluate(hq, "fill a 600 200", "{result}"), "ok");
    eventually(|| evaluate(hq, "fill b 600", "{result} {lifetime:a}"), "ok none");
}

fn metrics_count_what_was_carried_out(hq: &Computer) {
    let script = "--header 'admit=count boxes 3; gauge load 0.5; label edited'";
    hq.send(&format!("orders x {script}"));
    hq.send(&format!("orders x {script}"));
    hq.refuses(&format!("send nowhere x {script}"), "queue_not_found");
    hq.send("orders x --header 'admit=repeat 100 count many{i} 1'");
    let metrics = WEB.get(hq.url("/metrics")).send().unwrap().text().unwrap();
    let lines = [
        "postroad_plugin_counter_total{name=\"boxes\",plugin=\"scripted-router\"} 6\n",
        "postroad_plugin_gauge{name=\"load\",plugin=\"scripted-router\"} 0.5\n",
        "postroad_plugin_decisions_total{decision=\"edit\",plugin=\"scripted-router\"} 2\n",
        "postroad_plugin_state_bytes{plugin=\"scripted-router\"} 73",
    ];
    assert_says(&metrics, &lines);
    assert_eq!(metrics.matches("\npostroad_plugin_counter_total{").count(), 63);
}

#[test]
fn the_shipped_rate_limit_lets_exactly_its_number_through() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    hq.run(&format!("plugin load {} --set limit=150 --set period=1h", wasm("rate-limit")));
    let send = || hq.command("send orders --lines").stdin(numbered(0..50)).spawn();
    let senders = [(); 6].map(|()| send());
    let sent: usize = senders.map(|sender| sender.finish().text().lines().count()).iter().sum();
    assert_eq!((sent, hq.depth("orders")), (150, 150));
    hq.crash_and_restart();
    assert_says(&hq.refuses("send orders x", "plugin_refused"), &["limit of 150"]);
}
