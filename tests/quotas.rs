//! Quotas, purging and deleting.

use serde_json::json;

use crate::cluster::{await_explanation, send_numbers};
use crate::support::{Chain, Computer, assert_has, assert_says, column, numbered};

#[test]
fn a_full_queue_or_computer_refuses_a_send_until_there_is_room() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    for (quota, error) in
        [("queue set orders", "queue_quota_exceeded"), ("computer set", "computer_quota_exceeded")]
    {
        hq.run(&format!("{quota} --quota 600"));
        let sent =
            hq.command("send orders --lines --json").stdin(numbered(0..4)).output().expect(1);
        assert_eq!(sent.items().len(), 2);
        assert_has(&sent.complaints()[0], json!({ "error": error }));
        assert_says(
            &sent.stderr,
            &["line 3: ", "600", "Sent: lines 1 to 2. No other line was sent."],
        );
        hq.receive("orders");
        hq.send("orders fits");
        hq.run(&format!("{quota} --no-quota"));
        hq.send("orders free");
        assert_eq!(column(&hq.json("receive orders --all"), "text"), ["1", "fits", "free"]);
    }
}

#[test]
fn the_names_in_a_message_count_toward_its_quota() {
    let hq = Computer::alone();
    hq.run("queue create orders --quota 100KiB");
    let names: Vec<_> = (0..64).map(|number| format!(r"far\{number:096}")).collect();
    let send = format!("send orders --lines --json --response-queue {}", names.join(","));
    let sent = hq.command(&send).stdin("x\n".repeat(20)).output().expect(1);
    assert_has(&sent.complaints()[0], json!({ "error": "queue_quota_exceeded" }));
    let each = 1 + 256 + (6400 + r"hq\private$\orders".len() + "hq".len() + "admin@hq".len() - 128);
    assert_has(&hq.one("queue show orders"), json!({ "messages": 15, "bytes": 15 * each }));
}

#[test]
fn a_full_journal_skips_the_copy_and_counts_it() {
    let hq = Computer::alone();
    hq.run("queue create orders --journal --journal-quota 600");
    hq.command("send orders --lines").stdin(numbered(0..5)).run();
    assert_eq!(hq.json("receive orders --all").len(), 5);
    assert_eq!(column(&hq.messages("orders:journal"), "text"), ["0", "1"]);
    let discards = hq.one("computer show")["discards"].clone();
    assert!(
        discards
            .as_object()
            .unwrap()
            .iter()
            .any(|(why, count)| why.contains("journal") && count == 3),
        "{discards}"
    );
    assert_says(&hq.log(), &["journal"]);
}

#[test]
fn dead_letters_are_never_dropped_and_refuse_new_sends_when_they_fill_their_budget() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    hq.run("computer set --dead-letter-quota 600");
    hq.command("send orders --lines --journal negative").stdin(numbered(0..5)).run();
    hq.run("queue purge orders --yes");
    hq.await_messages("system:deadletter", 5);
    assert_says(&hq.refuses("send orders x", "dead_letters_full"), &["dead"]);

    // Requeueing is the way out, so it must work while the budget is full.
    assert_eq!(hq.one("requeue system:deadletter --all")["requeued"], 5);
    hq.send("orders x");
}

#[test]
fn application_and_outgoing_queues_can_be_purged_but_journals_and_dead_letters_cannot() {
    let hq = Computer::alone();
    hq.run("queue create orders --journal");
    hq.command("send orders,orders@nowhere --lines --journal negative").stdin(numbered(0..3)).run();
    hq.receive("orders");
    for (purge, count) in [("queue purge orders", 2), ("outgoing purge orders@nowhere", 3)] {
        assert_says(&hq.refuses(purge, "not_confirmed"), &["--yes"]);
        assert_eq!(hq.one(&format!("{purge} --yes"))["purged"], count);
    }
    hq.await_drained();
    let dead = hq.await_messages("system:deadletter", 5);
    assert_eq!(
        column(&dead, "class"),
        [["nack_q_purged"; 2].as_slice(), &["nack_purged"; 3]].concat()
    );

    for queue in ["orders:journal", "system:journal", "system:deadletter", "system:deadxact"] {
        assert_says(
            &hq.refuses(&format!("queue purge {queue}"), "unsupported_operation"),
            &["receiv"],
        );
        hq.refuses(&format!("queue delete {queue}"), "unsupported_operation");
        hq.refuses(&format!("send {queue} x"), "unsupported_operation");
    }
    assert_eq!(
        ["orders", "orders:journal", "system:deadletter"].map(|queue| hq.depth(queue)),
        [0, 1, 5]
    );

    assert_says(&hq.refuses("queue delete orders", "not_confirmed"), &["1 in its journal"]);
    hq.receive("orders:journal");
    hq.run("queue delete orders");
    assert!(hq.json("queue list").is_empty());
}

#[test]
fn a_full_transactional_queue_makes_a_source_behind_a_router_wait_and_leaves_no_hole() {
    let Chain { a, r: _r, b } = Chain::start();
    b.run("queue create payments --transactional --quota 900");
    send_numbers(&a, "payments@b --transactional", 0..8);
    await_explanation(&a, "payments", "no room within its quota");
    let first = b.run("receive payments -n 3 --lines").text();
    send_numbers(&a, "payments@b --transactional", 8..10);
    let rest = b.run("receive payments -n 7 --wait 50s --lines").text();
    assert_eq!(first + &rest, numbered(0..10));
    assert_eq!(a.depth("system:deadxact"), 0);
}
