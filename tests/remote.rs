//! Reading and managing queues that are on another computer.

use postroad_client::{ErrorKind, NO_WAIT, Select};
use serde_json::json;

use crate::{
    cluster::{await_numbers, send_numbers},
    support::*,
};

#[test]
fn a_remote_queue_is_peeked_and_received_through_a_router_by_whoever_has_the_right() {
    let Chain { a, r, b } = Chain::start();
    b.run("queue create orders");
    send_numbers(&b, "orders", 0..2);
    assert_eq!(a.depth("orders@b"), 2);
    assert_says(&a.refuses("peek orders@b", "access_denied"), &["admin@a", "peek"]);

    b.run("queue grant orders admin@a peek");
    assert_eq!(a.one("peek orders@b --last")["text"], "1");
    a.refuses("receive orders@b", "access_denied");
    b.run("queue grant orders *@a receive");
    assert_eq!(column(&a.json("receive orders@b --all"), "text"), ["0", "1"]);

    let waiting = a.command("receive orders@b --wait 50s --raw").spawn();
    eventually(|| b.one("queue show orders")["readers"].clone(), 1);
    b.send("orders later");
    assert_eq!(waiting.finish().expect(0).text(), "later");
    assert_eq!(b.depth("orders"), 0);

    r.stop();
    assert_says(&a.refuses("peek orders@b", "computer_unreachable"), &["cannot reach r"]);
}

#[test]
fn every_spelling_of_a_journal_reads_the_right_one_and_none_can_be_sent_to() {
    let Chain { a, r, b } = Chain::start();
    let format_name = |name: &str| {
        let created = b.one(&format!("queue create {name} --journal"));
        created["format_name"].as_str().unwrap().to_owned()
    };
    let (public, private) = (format_name(r".\q"), format_name("q"));
    r.run("queue create elsewhere");
    b.send("elsewhere@r computer --journal positive");
    for (queue, text) in [(r".\q", "public"), ("q", "private")] {
        b.send(&format!("{queue} {text}"));
        b.receive(queue);
        b.run(&format!("queue grant {queue} admin@a receive-journal"));
    }
    b.run("computer grant admin@a receive-journal");
    b.await_messages("system:journal", 1);
    wait_until("a to learn of the queue", || {
        a.command(&format!("queue show {public}")).output().status == Some(0)
    });

    let machine = format!("MACHINE={}", b.one("computer show")["id"].as_str().unwrap());
    for (queue, text) in [
        (public.as_str(), "public"),
        (r"DIRECT=OS:B\q", "public"),
        (&private, "private"),
        (r"DIRECT=OS:B\PRIVATE$\q", "private"),
        (&machine, "computer"),
        (r"DIRECT=OS:B\SYSTEM$", "computer"),
    ] {
        for reader in [&a, &b] {
            assert_eq!(column(&reader.messages(&format!("{queue};JOURNAL")), "text"), [text]);
        }
        let refused = a.command(&format!("send {queue};JOURNAL text")).output();
        assert_ne!(refused.status, Some(0));
        assert_says(&refused.stderr, &["cannot be sent to"]);
    }
    assert_eq!(a.receive("q:journal@b")["text"], "private");
    assert_eq!(b.depth("q:journal"), 0);
    a.refuses("receive q@b", "access_denied");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_transaction_that_receives_elsewhere_commits_there_and_touches_only_that_computer() {
    let Chain { a, r: _r, b } = Chain::start();
    for computer in [&a, &b] {
        computer.run("queue create done --transactional");
    }
    b.run("queue create work --transactional");
    b.run("queue grant work admin@a receive");
    send_numbers(&b, "work --transactional", 0..2);
    let client = a.client().await;
    let work = client.open("work@b").await.unwrap();
    let attempt = async |to: &str| {
        let mut transaction = client.transaction();
        let message = transaction.receive(&work, Select::First, PATIENCE).await?.unwrap();
        transaction.send(to, message.properties().clone())?;
        transaction.commit().await
    };

    let refused = attempt("done@a").await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::UnsupportedOperation, "{refused}");
    eventually(|| b.one("queue show work")["locked_messages"].clone(), 0);
    assert_eq!((b.depth("work"), a.depth("done")), (2, 0));

    let mut aborted = client.transaction();
    aborted.receive(&work, Select::First, NO_WAIT).await.unwrap().unwrap();
    aborted.abort().await.unwrap();
    for _ in 0..2 {
        attempt("done@b").await.unwrap();
    }
    await_numbers(&b, "done", 0..2);
    assert_eq!((b.depth("work"), b.one("peek done")["sender"].clone()), (0, json!("admin@a")));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_held_message_returns_when_its_reader_or_anything_on_the_way_to_it_vanishes() {
    let Chain { a, r, b } = Chain::start();
    b.run("queue create orders");
    b.run("queue grant orders admin@a receive");
    b.send("orders precious");
    for vanishing in [None, Some(&a), Some(&r)] {
        let client = a.client().await;
        let orders = client.open("orders@b").await.unwrap();
        let held = orders.receive(Select::First, NO_WAIT).await.unwrap().unwrap();
        b.command("receive orders").output().expect(3);
        match vanishing {
            Some(computer) => computer.crash_and_restart(),
            None => client.close().await,
        }
        assert_eq!(b.one("peek orders --wait 50s")["text"], "precious");
        assert!(held.confirm().await.is_err());
        Computer::await_cluster(&[&a, &r, &b]);
    }
    assert_eq!(b.depth("orders"), 1);
}

#[test]
fn the_founders_admin_manages_every_computer_and_other_admins_only_their_own() {
    let Chain { a, r, b } = Chain::start();
    let created = r.json("queue create audit --all-computers");
    assert_eq!(column(&created, "computer"), ["a", "b", "r"]);
    r.run("computer set --quota 1MiB --computer b");
    assert_eq!(b.one("computer show")["quota"], 1 << 20);
    r.run("outgoing pause audit@a --computer b");
    assert_eq!(r.one("outgoing list --computer b")["state"], "paused");
    r.run("user add till --computer b --out till.profile");
    let till = postroad("send audit hello --profile").arg(r.path("till.profile"));
    till.run();
    assert_eq!(r.receive("audit@b")["sender"], "till@b");

    assert_eq!(column(&a.json("queue list --all-computers"), "computer"), ["a", "b", "r"]);
    for command in [
        "queue create mine",
        "queue delete audit --yes",
        "queue purge audit --yes",
        "queue set audit --label mine",
        "queue grant audit admin@a receive",
        "computer set --quota 1",
        "computer grant admin@a manage",
        "outgoing resume audit@a",
        "outgoing purge audit@a --yes",
        "outgoing redirect audit@a audit@r",
        "user list",
        "user add spy --out spy.profile",
        "user token admin",
        "user remove till",
    ] {
        a.refuses(&format!("{command} --computer b"), "access_denied");
    }
    a.refuses("computer remove b --yes --computer r", "access_denied");
}
