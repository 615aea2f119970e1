//! Every acknowledgment follows its sync. `kill -9` cannot show that, as it spares the page cache.
//!
//! Express messages are the control: they are not synced, and each check must notice.

use std::time::{Duration, Instant};

use postroad_client::{Client, Draft, ErrorKind, NO_WAIT, Result, Select};

use super::{WatchedDisk, noise};
use crate::support::{Chain, Computer, assert_says, column, numbered, wait_for, wait_for_async};

/// Enough for a commit that is synced while the next is decided.
const MANY: [&str; 100] = ["one of many"; 100];

/// Does the work while syncs are held, and tells whether its answer waited for one.
async fn waits_for_sync<T: Send + 'static>(
    computer: &Computer,
    client: &Client,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> bool {
    computer.hold_syncs();
    let work = tokio::spawn(work);
    let stuck = async || (computer.is_waiting_for_sync() || work.is_finished()).then_some(());
    wait_for_async("a sync or an answer", stuck).await;
    // Answers keep their order, so one that was given early has arrived after this.
    client.ping(".").await.unwrap();
    tokio::time::sleep(Duration::from_millis(20)).await;
    let waited = !work.is_finished();
    computer.release_syncs();
    work.await.unwrap().unwrap();
    waited
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_is_answered_only_after_the_sync() {
    let hq = Computer::founder("hq").watched().started();
    hq.run("queue create orders");
    hq.run("queue create payments --transactional");
    let client = hq.client().await;
    macro_rules! waits {
        (|$client:ident| $work:expr) => {{
            let $client = client.clone();
            waits_for_sync(&hq, &client, async move { $work.await }).await
        }};
    }
    assert!(waits!(|c| c.send("orders", "recoverable")));
    // One may wait behind a commit of the computer's own, such as its directory record.
    wait_for_async("an express send that waits for no sync", async || {
        (!waits!(|c| c.send("orders", Draft::new("express").express(true)))).then_some(())
    })
    .await;
    assert!(waits!(|c| c.send_all("orders", MANY, None)));
    assert!(waits!(|c| c.send_once("key", "orders", "keyed")));
    assert!(waits!(|c| c.send("orders@elsewhere", "outgoing")));
    assert!(waits!(|c| async {
        let mut transaction = c.transaction();
        transaction.send("payments", "transactional")?;
        transaction.commit().await
    }));
    assert!(waits!(|c| async {
        let reader = c.open("orders").await?;
        reader.receive(Select::First, NO_WAIT).await?.unwrap().confirm().await
    }));
    assert!(waits!(|c| async {
        let (reader, mut transaction) = (c.open("payments").await?, c.transaction());
        transaction.receive(&reader, Select::First, NO_WAIT).await?.unwrap();
        transaction.commit().await
    }));
    assert!(waits!(|c| c.purge_queue("orders")));
    assert!(waits!(|c| c.add_user("till")));
    assert!(waits!(|c| c.delete_queue("payments")));

    hq.hold_syncs();
    let sending = client.submit("orders", "unseen").await.unwrap();
    wait_for("the sync", || hq.is_waiting_for_sync().then_some(()));
    assert_eq!(hq.depth("orders"), 0, "readers must not see what a power cut would undo");
    hq.release_syncs();
    sending.await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_decided_during_a_sync_is_answered_after_it() {
    let hq = Computer::founder("hq").watched().started();
    hq.run("queue create orders");
    let client = hq.client().await;
    let send = || {
        let client = client.clone();
        tokio::spawn(async move { client.send_all("orders", MANY, Some("key")).await })
    };
    hq.hold_syncs();
    let first = send();
    wait_for("the sync", || hq.is_waiting_for_sync().then_some(()));
    // The repeat writes nothing, so only the sync of the first makes its answer true.
    let again = send();
    assert_eq!(hq.depth("orders"), 0);
    assert!(!first.is_finished() && !again.is_finished());
    hq.release_syncs();
    assert_eq!(
        first.await.unwrap().unwrap().sent[99].id,
        again.await.unwrap().unwrap().sent[99].id
    );
    assert_eq!(hq.depth("orders"), 100);
}

#[test]
fn a_hop_keeps_its_copy_until_the_next_has_synced() {
    let Chain { a, r, b } = Chain::start_with(WatchedDisk::watched);
    b.run("queue create orders");
    let keeps_copy = |hop: &Computer, next: &Computer, flags: &str| {
        // The first message of a burst also has the outgoing queue's record written.
        hop.send("orders@b first");
        [&a, &r].into_iter().for_each(Computer::await_drained);
        next.hold_syncs();
        hop.send(&format!("orders@b second {flags}"));
        let holds = || {
            hop.json("outgoing list").iter().any(|q| q["unsent"] != 0 || q["unacknowledged"] != 0)
        };
        wait_for("a sync or an answer", || (next.is_waiting_for_sync() || !holds()).then_some(()));
        hop.run(&format!("ping {}", next.name));
        let kept = holds();
        next.release_syncs();
        hop.await_drained();
        kept
    };
    assert!(keeps_copy(&r, &b, ""));
    assert!(!keeps_copy(&r, &b, "--express"));
    assert!(keeps_copy(&a, &r, ""));
}

#[test]
fn a_power_cut_takes_only_express_messages() {
    let hq = Computer::founder("hq").watched().started();
    hq.run("queue create orders");
    hq.command("send orders --lines").stdin(numbered(0..100)).run();
    hq.send("orders express --express");
    hq.kill();
    // Half of that last commit stays, as a torn tail.
    assert!(hq.lose_unsynced(|unsynced| unsynced / 2) > 0);
    hq.run("check");
    hq.start();
    assert_eq!(column(&hq.messages("orders"), "text").join("\n") + "\n", numbered(0..100));
}

#[test]
fn unsynced_pages_of_zeros_or_garbage_stop_neither_start_nor_check_nor_backup() {
    let hq = Computer::founder("hq").watched().started();
    for (queue, filler) in [("zeros", 0), ("garbage", 0xA7)] {
        hq.run(&format!("queue create {queue}"));
        hq.command(&format!("send {queue} --lines")).stdin(numbered(0..100)).run();
        for number in 0..3 {
            hq.command(&format!("send {queue} --express")).stdin(noise(number, 40_000)).run();
        }
        hq.kill();
        // The pages after it did reach the disk.
        hq.spoil_unsynced(|unsynced| unsynced.iter_mut().take(4096).for_each(|b| *b = filler));
        let checked = hq.one("check --salvage");
        assert!(checked["sound"] == true && checked["kept"].is_null(), "{checked}");
        assert_eq!(hq.one(&format!("backup {queue}"))["messages"], checked["messages"]);
        let copy = Computer::blank("hq");
        copy.command("restore").arg(hq.path(queue)).run();
        hq.start();
        let kept = hq.messages(queue);
        assert_eq!(column(&kept[..100], "text").join("\n") + "\n", numbered(0..100));
        assert_eq!(copy.started().depth(queue), kept.len() as u64);
    }
}

#[test]
fn a_power_cut_among_large_commits_takes_nothing_that_was_acknowledged() {
    let hq = Computer::founder("hq").watched().started();
    for round in 1..=5 {
        hq.run(&format!("queue create q{round}"));
        let send = hq.command(&format!("send q{round} --lines"));
        let mut sending = send.stdin(numbered(0..500_000)).spawn();
        let early = Vec::from_iter((0..300 * round).map(|_| sending.line()));
        hq.kill();
        let acknowledged = early.len() + sending.wait().text().lines().count();
        hq.lose_unsynced(|unsynced| unsynced / 2);
        hq.start();
        let kept = hq.run(&format!("receive q{round} --all --lines")).text();
        let count = kept.lines().count();
        assert!((acknowledged..500_000).contains(&count), "{count} of {acknowledged}");
        assert_eq!(kept, numbered(0..count));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_sync_stops_the_computer_and_acknowledges_nothing() {
    let hq = Computer::founder("hq").watched().started();
    hq.run("queue create orders");
    hq.send("orders safe");
    for (failures, doubtful) in [(1, &MANY[..1]), (2, &MANY[..])] {
        hq.fail_syncs(true);
        let failure = hq.client().await.send_all("orders", doubtful.to_vec(), None).await;
        assert_eq!(failure.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
        assert_eq!(hq.await_exit().code(), Some(1));
        assert_says(&hq.log(), &["Input/output error"]);
        assert_eq!(hq.log().matches("stopping: cannot write to the store").count(), failures);
        hq.fail_syncs(false);
        hq.start();
    }
    assert_eq!(hq.receive("orders")["text"], "safe");
}

#[test]
fn an_orderly_stop_is_quick_and_keeps_express_messages() {
    let hq = Computer::founder("hq").watched().started();
    let shop = hq.invite("shop", "").flags("--via hq").started();
    hq.run("queue create orders");
    hq.run("queue create idle");
    hq.run("ping shop");
    shop.freeze();
    let waiting = hq.command("receive idle --wait 1h").spawn();
    let _silent = std::os::unix::net::UnixStream::connect(hq.data().join("postroad.sock")).unwrap();
    hq.command("send orders --lines --express").stdin(numbered(0..100)).run();
    let began = Instant::now();
    hq.stop();
    // Within the time after which the frozen peer or the silent client would be given up.
    assert!(began.elapsed() < Duration::from_secs(5), "{:?}", began.elapsed());
    drop(waiting);
    hq.lose_unsynced(|_| 0);
    hq.start();
    assert_eq!(hq.depth("orders"), 100);
}
