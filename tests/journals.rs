//! Journals, dead-letter queues and the hidden copy of a transactional message.

mod requeue;

use serde_json::json;

use crate::support::{Chain, Computer, assert_has, assert_says, column, eventually, numbered};

/// The depths of the computer journal and of the plain and transactional dead-letter queues.
fn system_depths(computer: &Computer) -> [u64; 3] {
    ["system:journal", "system:deadletter", "system:deadxact"].map(|queue| computer.depth(queue))
}

fn awaiting_receipt(computer: &Computer) -> u64 {
    computer
        .json("outgoing list")
        .iter()
        .map(|queue| queue["awaiting_receipt"].as_u64().unwrap())
        .sum()
}

#[test]
fn positive_journaling_leaves_a_copy_on_the_source_and_on_a_router_that_has_not_opted_out() {
    let Chain { a, r, b } = Chain::start();
    b.run("queue create orders");
    let first = a.send("orders@b x --journal positive");
    b.receive("orders");
    r.await_drained();
    r.run("computer set --no-journal-forwarded");
    let second = a.send("orders@b y --journal both");
    b.receive("orders");
    a.await_drained();
    r.await_drained();
    assert_eq!(column(&a.messages("system:journal"), "id"), [&first, &second]);
    assert_eq!(column(&r.messages("system:journal"), "id"), [&first]);
    assert_eq!(system_depths(&b), [0, 0, 0]);
}

#[test]
fn a_queue_journal_holds_only_what_was_received_until_that_is_received_too() {
    let hq = Computer::alone();
    hq.run("queue create orders --journal");
    let id = hq.send("orders received --time-to-be-received 1h");
    hq.receive("orders");
    hq.send("orders expires --time-to-be-received 50ms");
    hq.await_messages("orders", 0);
    hq.send("orders peeked");
    hq.run("peek orders");
    assert_eq!(hq.one("queue purge orders --yes")["purged"], 1);

    hq.crash_and_restart();
    assert_has(&hq.one("queue show orders"), json!({ "messages": 0, "journal_messages": 1 }));
    assert_has(
        &hq.receive("orders:journal"),
        json!({ "id": id, "text": "received", "class": "normal" }),
    );
    assert_eq!(hq.depth("orders:journal"), 0);
    assert_eq!(system_depths(&hq), [0, 0, 0]);
}

#[test]
fn a_transactional_message_is_journaled_when_it_arrives_and_not_if_it_is_refused() {
    let Chain { a, r: _r, b } = Chain::start();
    b.run("queue create payments --transactional");
    let arrived = a.send("payments@b x --transactional --journal positive");
    assert_eq!(column(&a.await_messages("system:journal", 1), "id"), [&arrived]);
    assert_eq!(b.depth("payments"), 1);

    b.run("queue deny payments *@a send");
    a.send("payments@b y --transactional --journal positive");
    let refused = a.send("payments@b z --transactional --journal negative");
    let dead = a.await_messages("system:deadxact", 1);
    assert_has(
        &dead[0],
        json!({ "id": refused, "class": "nack_access_denied", "in_doubt": false, "text": "z" }),
    );
    a.await_drained();
    assert_eq!((system_depths(&a), b.depth("payments")), ([1, 0, 1], 1));
}

#[test]
fn with_both_flags_a_transactional_message_ends_in_the_journal_or_the_dead_letters_never_both() {
    let Chain { a, r: _r, b } = Chain::start();
    b.run("queue create payments --transactional");
    let send =
        |to: &str, flags: &str| a.send(&format!("{to} x --transactional --journal both {flags}"));

    let received = send("payments@b", "");
    eventually(|| awaiting_receipt(&a), 1);
    a.crash_and_restart();
    assert_eq!((system_depths(&a), awaiting_receipt(&a)), ([0, 0, 0], 1));
    b.receive("payments");
    assert_eq!(column(&a.await_messages("system:journal", 1), "id"), [&received]);

    let dies_as = |id: String, classes: &[&str]| {
        let dead = a.receive("system:deadxact");
        assert!(dead["id"] == id && classes.iter().any(|class| dead["class"] == *class), "{dead}");
        assert!(dead["reason"].as_str().is_some_and(|reason| !reason.is_empty()), "{dead}");
    };
    dies_as(send("missing@b", ""), &["nack_bad_dst_q"]);

    let purged = send("payments@b", "");
    b.await_messages("payments", 1);
    b.run("queue purge payments --yes");
    dies_as(purged, &["nack_q_purged"]);

    // On a busy machine the timer may run out at any of its three stages.
    let stages =
        ["nack_receive_timeout", "nack_receive_timeout_at_sender", "nack_reach_queue_timeout"];
    dies_as(send("payments@b", "--time-to-be-received 1s"), &stages);

    a.run("outgoing pause payments@b");
    dies_as(send("payments@b", "--time-to-reach-queue 50ms"), &["nack_reach_queue_timeout"]);
    assert_eq!((system_depths(&a), awaiting_receipt(&a)), ([1, 0, 0], 0));
}

#[test]
fn a_plain_message_that_fails_elsewhere_is_a_dead_letter_on_its_source() {
    let Chain { a, r, b } = Chain::start();
    b.run("queue create orders");
    let missing = a.send("missing@b x --journal negative");
    let dead = a.receive("system:deadletter");
    assert_has(
        &dead,
        json!({ "id": missing, "class": "nack_bad_dst_q", "destination": r"b\private$\missing" }),
    );
    assert_says(dead["reason"].as_str().unwrap(), &["missing"]);

    let expired = a.send("orders@b x --journal negative --time-to-be-received 1s");
    let dead = a.receive("system:deadletter");
    assert!(
        dead["id"] == expired && dead["class"].as_str().unwrap().ends_with("_timeout"),
        "{dead}"
    );

    // By default only a refusal leaves a dead letter; with `none`, not even that.
    a.send("orders@b purged");
    b.await_messages("orders", 1);
    b.run("queue purge orders --yes");
    a.send("missing@b unwanted --journal none");
    let refused = a.send("missing@b refused");
    assert_eq!(a.receive("system:deadletter")["id"], refused);
    [&a, &b, &r].into_iter().for_each(Computer::await_drained);
    assert_eq!([&a, &r, &b].map(system_depths), [[0, 0, 0]; 3]);
    let discards = b.one("computer show")["discards"].clone();
    assert!(
        discards.as_object().unwrap().values().filter_map(|count| count.as_u64()).sum::<u64>() >= 2,
        "{discards}"
    );
}

#[test]
fn a_sender_can_name_its_own_transactional_dead_letter_queue() {
    let hq = Computer::alone();
    hq.run("queue create payments --transactional");
    hq.run("queue create failed --transactional");
    let id = hq.send("payments x --transactional --journal negative --dead-letter-queue failed");
    hq.run("queue delete payments --yes");
    assert_has(&hq.receive("failed"), json!({ "id": id, "class": "nack_q_deleted" }));
    assert_eq!(system_depths(&hq), [0, 0, 0]);
}

#[test]
fn retention_trims_journals_and_dead_letters_from_their_old_end() {
    let hq = Computer::alone();
    hq.run("queue create orders --journal --retain-size 1000");
    hq.command("send orders --lines").stdin(numbered(0..9)).run();
    hq.run("receive orders --all");
    assert_eq!(column(&hq.await_messages("orders:journal", 3), "text"), ["6", "7", "8"]);

    hq.send("orders x --journal negative --time-to-be-received 0");
    hq.await_messages("system:deadletter", 1);
    hq.run("queue set system:deadletter --retain-age 50ms");
    hq.await_messages("system:deadletter", 0);
}
