//! Transactions, idempotency keys, subqueues and poison messages.

mod poison;

use std::time::{Duration, Instant};

use postroad_client::{Draft, ErrorKind, NO_WAIT, Select, limits};
use serde_json::json;

use crate::support::{Chain, Computer, PATIENCE, assert_has, assert_says, column, numbered};

/// A computer with the transactional queues `in`, which holds "0" and "1", and `out`.
fn two_queues(flags: &str) -> Computer {
    let hq = Computer::alone();
    hq.run(&format!("queue create in --transactional {flags}"));
    hq.run("queue create out --transactional");
    hq.command("send in --lines --transactional").stdin(numbered(0..2)).run();
    hq
}

#[tokio::test]
async fn sends_receives_and_moves_take_effect_together_or_not_at_all() {
    let hq = two_queues("--journal");
    let client = hq.client().await;
    let reader = client.open("in").await.unwrap();
    let last = reader.peek(Select::Last, NO_WAIT).await.unwrap().unwrap().lookup_id();
    let depths = || ["in", "in:later", "in:journal", "out"].map(|queue| hq.depth(queue));
    for (also_to, succeeds) in [("missing", false), ("out", true)] {
        let mut transaction = client.transaction();
        let first = transaction.receive(&reader, Select::First, NO_WAIT).await.unwrap().unwrap();
        assert_eq!(first.text().unwrap(), "0");
        transaction.move_message(&reader, last, "in:later").await.unwrap();
        transaction.send("out", "invoice").unwrap();
        transaction.send(also_to, "receipt").unwrap();
        hq.command("peek in").fails(3, "message_not_found");
        assert_eq!(depths(), [2, 0, 0, 0]);
        assert_eq!(transaction.commit().await.is_ok(), succeeds);
    }
    hq.crash_and_restart();
    assert_eq!(depths(), [0, 1, 1, 2]);
}

#[tokio::test]
async fn a_lost_client_aborts_its_transaction() {
    let hq = two_queues("");
    let client = hq.client().await;
    let (reader, mut transaction) = (client.open("in").await.unwrap(), client.transaction());
    transaction.receive_many(&reader, Select::First, 2, NO_WAIT).await.unwrap();
    transaction.send("out", "never").unwrap();
    // Forgotten, so that only the end of the connection can tell the computer.
    std::mem::forget((transaction, reader));
    client.close().await;
    let back = hq.json("receive in -n 2 --wait 50s");
    assert_has(&back[0], json!({ "text": "0", "abort_count": 1 }));
    assert_eq!((back.len(), hq.depth("out")), (2, 0));
}

#[test]
fn transactions_arrive_as_groups_with_their_ends_marked_and_a_mismatch_is_explained() {
    let Chain { a, r: _r, b } = Chain::start();
    b.run("queue create ordered --transactional");
    b.run("queue create plain");
    a.command("send ordered@b --lines --transactional --batch 3").stdin(numbered(0..4)).run();
    let arrived = b.await_messages("ordered", 4);
    for (message, (first, last)) in
        arrived.iter().zip([(true, false), (false, false), (false, true), (true, true)])
    {
        assert_has(
            message,
            json!({ "transactional": true, "first_in_transaction": first, "last_in_transaction": last }),
        );
    }
    let ids = column(&arrived, "transaction_id");
    assert!(ids[0] == ids[2] && ids[2] != ids[3], "{ids:?}");

    for (send, dead_letters, class) in [
        ("ordered@b x", "system:deadletter", "nack_not_transactional_msg"),
        ("plain@b x --transactional", "system:deadxact", "nack_not_transactional_q"),
    ] {
        assert_says(&b.refuses(&format!("send {send}"), "transaction_usage"), &["transaction"]);
        let id = a.send(send);
        let dead = a.receive(dead_letters);
        assert_has(&dead, json!({ "id": id, "class": class }));
        assert_says(dead["reason"].as_str().unwrap(), &["transaction"]);
    }
    assert_eq!((b.depth("ordered"), b.depth("plain")), (4, 0));
}

#[test]
fn an_idempotency_key_returns_the_first_id_after_a_crash_and_belongs_to_its_user() {
    let hq = Computer::alone();
    let alice = hq.add_user("alice");
    for (queue, flag) in [("plain", ""), ("ordered", "--transactional")] {
        hq.run(&format!("queue create {queue} {flag}"));
        let send = format!("send {queue} x {flag} --idempotency-key {queue}-17");
        let first = hq.one(&send);
        hq.crash_and_restart();
        assert_eq!(hq.one(&send), json!({ "id": first["id"], "repeated": true }));
        assert_eq!(
            crate::support::postroad(&send).arg("--profile").arg(&alice).json()[0]["repeated"],
            false
        );
        assert_eq!(hq.depth(queue), 2);
    }
}

#[test]
fn an_idempotency_key_covers_each_line_however_the_input_has_grown_or_is_batched() {
    let hq = Computer::alone();
    for (queue, runs) in [
        ("plain", ["", "", ""]),
        ("ordered", ["--transactional", "--transactional --batch 2", "--transactional"]),
    ] {
        hq.run(&format!("queue create {queue} {}", runs[0]));
        let mut earlier = String::new();
        for (flags, lines) in runs.into_iter().zip([3, 6, 7]) {
            let command =
                hq.command(&format!("send {queue} --lines --idempotency-key {queue} {flags}"));
            let ids = command.stdin(numbered(0..lines)).run().text();
            assert!(
                ids.starts_with(&earlier) && ids.lines().count() == lines,
                "{ids} after {earlier}"
            );
            earlier = ids;
        }
        assert_eq!(hq.run(&format!("receive {queue} --all --lines")).text(), numbered(0..7));
    }
}

#[test]
fn a_key_that_was_used_for_other_lines_or_another_queue_sends_nothing() {
    let hq = Computer::alone();
    for (kind, flag) in [("plain", ""), ("ordered", "--transactional")] {
        for queue in ["billing", "shipping"] {
            hq.run(&format!("queue create {kind}-{queue} {flag}"));
        }
        let send = |queue: &str, more: &str, lines: &str| {
            let flags = format!("--lines --idempotency-key {kind} {flag} {more}");
            hq.command(&format!("send {kind}-{queue} {flags}")).stdin(lines)
        };
        send("billing", "", "a\nb\nc\n").run();
        let refusal = send("shipping", "", "a\nb\nc\nd\n").fails(1, "idempotency_conflict");
        assert!(refusal.contains("Nothing was sent"), "{refusal}");
        let smaller = if flag.is_empty() { "" } else { "--batch 1" };
        for batch in ["", smaller] {
            send("billing", batch, "a\nb\nchanged\n").fails(1, "idempotency_conflict");
        }
        assert_eq!(hq.depth(&format!("{kind}-shipping")), 0);
        assert_eq!(hq.depth(&format!("{kind}-billing")), 3);

        let import = format!("import {kind}-shipping --idempotency-key {kind}-import");
        hq.command(&import).stdin("{\"text\":\"a\"}\n").run();
        hq.command(&import).stdin("{\"text\":\"b\"}\n").fails(1, "idempotency_conflict");
    }
}

#[test]
fn no_batch_of_lines_is_taken_behind_one_that_was_refused() {
    let hq = Computer::alone();
    hq.run("queue create q --transactional --quota 2000");
    let lines = format!("first\n{}\nthird\n", "x".repeat(1900));
    let send = hq.command("send q --lines --transactional --batch 1").stdin(lines);
    send.fails(1, "queue_quota_exceeded");
    assert_eq!(hq.run("receive q --all --lines").text(), "first\n");
}

#[tokio::test]
async fn a_transaction_that_is_too_large_is_refused_at_once_with_the_limit() {
    let hq = two_queues("");
    let mut transaction = hq.client().await.transaction();
    let large = Draft::new(vec![0; limits::MESSAGE_BYTES - limits::FIXED_PROPERTY_BYTES]);
    transaction.send_all("out", vec![large; 16]).unwrap();
    let refused = transaction.send("out", "one more").unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::TransactionTooLarge);
    assert_says(refused.message(), &["64 MiB"]);

    let lines = "\n".repeat(limits::TRANSACTION_OPERATIONS + 1);
    let message = hq
        .command("send out --lines --transactional")
        .stdin(lines)
        .fails(1, "transaction_too_large");
    assert_says(&message, &["100000", "--batch", "Nothing was sent"]);
    assert_eq!(hq.depth("out"), 0);
}

#[test]
fn a_message_moves_between_a_queue_and_its_subqueues_and_nowhere_else() {
    let hq = two_queues("--journal");
    let lookup =
        |queue: &str| hq.one(&format!("peek {queue}"))["lookup_id"].as_str().unwrap().to_owned();
    hq.run(&format!("move in in:later --lookup {}", lookup("in")));
    hq.run(&format!("move in:later in;other --lookup {}", lookup("in:later")));
    hq.refuses(&format!("move in out --lookup {}", lookup("in")), "invalid_argument");
    hq.refuses("move in in:later --lookup 1", "message_not_found");
    hq.refuses("send in:later x", "unsupported_operation");
    hq.restart();
    assert_eq!(
        hq.one("queue show in")["subqueues"],
        json!([{ "name": "other", "messages": 1, "bytes": 257 }])
    );
    assert_has(&hq.json("export in")[0], json!({ "text": "0", "subqueue": "other" }));

    hq.run(&format!("move in:other in --lookup {}", lookup("in:other")));
    assert_has(
        &hq.one("queue show in"),
        json!({ "messages": 2, "journal_messages": 0, "subqueues": [] }),
    );
    assert_has(&hq.receive("in"), json!({ "text": "0", "move_count": 3 }));
}

#[tokio::test]
async fn a_message_that_keeps_failing_is_retried_after_a_delay_and_then_set_aside() {
    let hq = two_queues("--retry-limit 2 --retry-delay 200ms");
    let client = hq.client().await;
    let reader = client.open("in").await.unwrap();
    let id = reader.peek(Select::First, NO_WAIT).await.unwrap().unwrap().id();
    let began = Instant::now();
    for attempt in 0..3 {
        let mut transaction = client.transaction();
        let message =
            transaction.receive(&reader, Select::Id(id), PATIENCE).await.unwrap().unwrap();
        assert_eq!(message.abort_count(), attempt);
        assert!(began.elapsed() >= Duration::from_millis(200) * attempt);
        transaction.abort().await.unwrap();
    }
    assert_eq!(column(&hq.await_messages("in:poison", 1), "text"), ["0"]);
    assert_eq!(hq.one("requeue in:poison --all")["requeued"], 1);
    assert_eq!(column(&hq.messages("in"), "text"), ["1", "0"]);
}

#[tokio::test]
async fn a_rejected_message_is_removed_and_its_sender_is_told() {
    let hq = two_queues("");
    hq.run("queue create acks");
    let id = hq
        .send("out bad --transactional --journal both --admin-queue acks --ack receipt,no-receipt");
    let client = hq.client().await;
    let (reader, mut transaction) = (client.open("out").await.unwrap(), client.transaction());
    let message = transaction.receive(&reader, Select::First, NO_WAIT).await.unwrap().unwrap();
    transaction.reject(&reader, message.lookup_id()).unwrap();
    transaction.commit().await.unwrap();
    assert_has(
        &hq.receive("acks"),
        json!({ "class": "nack_receive_rejected", "correlation_id": id }),
    );
    assert_has(
        &hq.receive("system:deadxact"),
        json!({ "class": "nack_receive_rejected", "id": id }),
    );
    assert_eq!(["out", "acks", "system:journal"].map(|queue| hq.depth(queue)), [0, 0, 0]);
}
