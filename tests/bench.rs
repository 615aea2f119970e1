//! `postroad bench` checks what it measures. How fast it goes is no concern of a test.

use crate::support::{Chain, Computer};

#[test]
fn every_message_is_sent_and_received_across_a_router() {
    let Chain { a, r: _r, b } = Chain::start();
    b.run("queue create q --transactional --journal");
    let figures = a.one(&format!(
        "bench q@b --count 300 --transactional --receive-data {}",
        b.data().display()
    ));
    assert_eq!(figures["messages"], 300);
    assert!(figures["messages_per_second"].as_f64() > Some(0.0));
    assert!(figures["latency_p50_ms"].as_f64() <= figures["latency_p999_ms"].as_f64());
    assert_eq!((b.depth("q"), b.depth("q:journal")), (0, 300));
}

#[test]
fn a_backlog_is_built_and_drained_in_halves() {
    let a = Computer::alone();
    a.run("queue create q");
    a.run("bench q --count 50 --size 64 --only send");
    assert_eq!(a.depth("q"), 50);
    a.run("bench q --count 50 --only receive");
    assert_eq!(a.depth("q"), 0);
}

#[test]
fn the_messages_of_others_are_left_alone() {
    let a = Computer::alone();
    a.run("queue create q");
    a.send("q 'a real payment, and long enough to pass for one of ours'");
    assert!(a.refuses("bench q --count 5", "invalid_argument").contains("use an empty queue"));
    assert!(
        a.refuses("bench q --count 5 --only receive", "invalid_argument").contains("did not send")
    );
    assert_eq!(a.depth("q"), 1);
}
