//! The Rust client and the command line, across changes of leader.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::Duration,
};

use futures_util::future::try_join_all;
use postroad_client::{Client, ErrorKind, FOREVER, NO_WAIT, OpenOptions, Select};
use tokio::{task::block_in_place, time::timeout};

use super::assert_holds;
use crate::support::{
    Computer, PATIENCE, PATIENT, Replicas, assert_says, column, eventually, leader_among, numbered,
    postroad,
};

fn addresses<'a>(replicas: impl IntoIterator<Item = &'a Computer>) -> String {
    Vec::from_iter(replicas.into_iter().map(|replica| replica.quic().to_string())).join(", ")
}

/// Makes `orders`, and returns the profile of a user who may send to it and read it.
fn prepare(hq: &Computer, flags: &str) -> PathBuf {
    hq.run(format!("queue create orders {flags}").trim());
    let profile = hq.add_user("clerk");
    hq.run("queue grant orders clerk receive");
    profile
}

async fn connect(profile: &Path, server: Option<&str>) -> Client {
    Client::from_profile(profile, server).await.unwrap()
}

/// The replica that the client is connected to.
async fn through(client: &Client) -> String {
    client.on(".").await.unwrap().identity().replicas.clone().unwrap().through
}

#[tokio::test(flavor = "multi_thread")]
async fn commits_with_keys_arrive_once_and_in_order_however_the_leader_goes() {
    const ROUND: usize = 200;
    let replicas = Replicas::three();
    let client = connect(&prepare(&replicas.0[0], "--transactional"), None).await;
    let hand_over = |leader: &Computer| {
        leader.run(&format!("replica lead {}", replicas.beside(leader)[0].name));
    };
    let start = |leader: &Computer| drop(leader.start());
    type Step<'a> = &'a dyn Fn(&Computer);
    let faults: [(Step, Step); 4] = [
        (&Computer::kill, &start),
        (&Computer::freeze, &Computer::thaw),
        (&Computer::stop, &start),
        (&hand_over, &|_| ()),
    ];
    for (round, (fail, mend)) in faults.into_iter().enumerate() {
        let (leader, mut pending) = (replicas.leader(), Vec::new());
        for (place, text) in numbered(round * ROUND..(round + 1) * ROUND).lines().enumerate() {
            if place == ROUND / 2 {
                fail(leader);
            }
            let mut transaction = client.transaction();
            transaction.send("orders", text.to_owned()).unwrap();
            pending.push(transaction.submit_once(text).await.unwrap());
        }
        try_join_all(pending).await.unwrap();
        mend(leader);
        replicas.await_whole();
    }
    assert_holds(&replicas.0[0], 4 * ROUND);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_send_with_a_key_is_repeated_and_later_sends_wait_for_it() {
    let replicas = Replicas::three();
    let (leader, profile) = (replicas.leader(), prepare(&replicas.0[0], ""));
    let client = connect(&profile, Some(&addresses(&replicas.0))).await;
    leader.freeze();
    let first = client.submit_once("1", "orders", "first").await.unwrap();
    let in_doubt = client.submit("orders", "in doubt").await.unwrap();
    drop(client.submit_once("2", "orders", "not awaited").await.unwrap());
    leader.kill();
    assert_eq!(in_doubt.await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    client.send("orders", "later").await.unwrap();
    assert!(!first.await.unwrap().repeated);
    let messages = replicas.leader().messages("orders");
    assert_eq!(column(&messages, "text"), ["first", "not awaited", "later"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_learns_of_replicas_and_leaves_a_follower_for_the_leader() {
    let hq = Computer::alone();
    let profile = prepare(&hq, "");
    let replicas = Replicas::around(hq, 3, |replica| replica.flags(PATIENT));
    let [hq, second, _] = &replicas.0[..] else { unreachable!() };
    hq.run(&format!("replica lead {}", second.name));
    // A leader that is slow to answer is passed over, so it may take more than one connection.
    let direct = async {
        loop {
            let client = connect(&profile, None).await;
            if through(&client).await == second.name {
                return client;
            }
        }
    };
    let client = timeout(PATIENCE, direct).await.unwrap();
    let confined = connect(&profile, Some(&addresses([hq]))).await;
    assert_eq!(through(&confined).await, hq.name);

    // The profile has only this address.
    hq.kill();
    second.restart();
    client.send_once("1", "orders", "found").await.unwrap();
    assert_eq!(replicas.leader().depth("orders"), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_waiting_reader_leaves_a_silent_follower() {
    let replicas = Replicas::three();
    let (leader, profile) = (replicas.leader(), prepare(&replicas.0[0], ""));
    let followers = replicas.beside(leader);
    let client = connect(&profile, Some(&addresses(followers.clone()))).await;
    let reader = client.open_peek("orders").await.unwrap();
    let waiting = tokio::spawn(async move { reader.peek(Select::First, FOREVER).await });
    let first = through(&client).await;
    followers.iter().find(|follower| follower.name == first).unwrap().freeze();
    leader.send("orders news");
    let message = timeout(PATIENCE, waiting).await.unwrap().unwrap().unwrap().unwrap();
    assert_eq!(message.text().unwrap(), "news");
    assert_ne!(through(&client).await, first);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_lost_followers_client_held_is_free_once_the_leader_misses_it() {
    let replicas = Replicas::three();
    let (leader, follower) = (replicas.leader(), replicas.beside(replicas.leader())[0]);
    leader.run("queue create orders");
    leader.send("orders held");
    let orders = follower.client().await.open("orders").await.unwrap();
    let _held = orders.receive(Select::First, NO_WAIT).await.unwrap().unwrap();
    let waiting = leader.client().await.open("orders").await.unwrap();
    follower.freeze();
    eventually(|| leader.json("replica list").iter().any(|it| it["reachable"] == false), true);
    // Far less than the silent connection would last by itself.
    let again = waiting.receive(Select::First, Duration::from_secs(3)).await.unwrap().unwrap();
    assert_eq!(again.text().unwrap(), "held");
}

#[tokio::test(flavor = "multi_thread")]
async fn readers_carry_on_and_get_again_what_they_held() {
    let replicas = Replicas::three();
    let (leader, follower) = (replicas.leader(), replicas.beside(replicas.leader())[0]);
    for queue in ["orders", "readings", "own"] {
        leader.run(&format!("queue create {queue}"));
        leader.send(&format!("{queue} held"));
    }
    let client = follower.client().await;
    let orders = client.open("orders").await.unwrap();
    let own = client.open_with("own", OpenOptions::new().exclusive(true)).await.unwrap();
    let mut readings = client.open("readings").await.unwrap().subscribe(8);
    let order = orders.receive(Select::First, NO_WAIT).await.unwrap().unwrap();
    let reading = readings.next(NO_WAIT).await.unwrap().unwrap();
    let cursor = orders.cursor().unwrap();

    let (again, ()) = tokio::join!(orders.receive(Select::First, PATIENCE), async {
        block_in_place(|| leader.kill());
    });
    let again = again.unwrap().unwrap();
    assert_eq!(again.id(), order.id());
    let ended = [
        order.confirm().await.unwrap_err(),
        cursor.peek_current(NO_WAIT).await.unwrap_err(),
        own.peek(Select::First, NO_WAIT).await.unwrap_err(),
    ];
    assert_eq!(ended.map(|error| error.kind()), [ErrorKind::ServiceUnavailable; 3]);
    again.confirm().await.unwrap();
    assert!(orders.cursor().unwrap().peek_current(NO_WAIT).await.unwrap().is_none());

    let id = reading.id();
    readings.confirm(reading).unwrap();
    assert_eq!(readings.flush().await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    let again = readings.next(PATIENCE).await.unwrap().unwrap();
    assert_eq!(again.id(), id);
    readings.confirm(again).unwrap();
    readings.flush().await.unwrap();
    assert_eq!(follower.depth("readings"), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_majority_only_what_may_have_left_is_in_doubt() {
    let replicas = Replicas::three();
    let (leader, profile) = (replicas.leader(), prepare(&replicas.0[0], ""));
    let client = connect(&profile, None).await;
    leader.freeze();
    replicas.beside(leader)[0].kill();
    let unknown = client.send_once("1", "orders", "a").await.unwrap_err();
    assert_eq!(unknown.kind(), ErrorKind::OutcomeUnknown);
    assert_says(unknown.message(), &["no majority", "same idempotency key"]);
    let refused = client.send_once("2", "orders", "b").await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::NoQuorum);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_only_reads_is_repeated_and_one_that_changes_is_not() {
    let replicas = Replicas::three();
    let (leader, follower) = (replicas.leader(), replicas.beside(replicas.leader())[0]);
    leader.run("queue create orders");
    let client = follower.client().await;
    leader.freeze();
    let (list, shown, all, health, deleted) = tokio::join!(
        client.queues(false),
        client.queue("orders"),
        client.replicas(),
        client.health(),
        client.delete_queue("orders"),
    );
    assert_eq!(deleted.unwrap_err().kind(), ErrorKind::ServiceUnavailable);
    assert_eq!(list.unwrap()[0].path, shown.unwrap().path);
    assert_eq!(all.unwrap().len(), 3);
    health.unwrap();
}

#[test]
fn a_deposed_leader_lists_what_it_is_asked_while_it_steps_down() {
    let replicas = Replicas::three();
    replicas.leader().run("queue create orders");
    for _ in 0..3 {
        let frozen = replicas.leader();
        frozen.freeze();
        let lists = [("replica list --json", 3), ("queue list --json", 1)].repeat(4);
        let ask = |(command, rows)| (frozen.command(command).spawn(), rows);
        let asked = Vec::from_iter(lists.into_iter().map(ask));
        leader_among(&replicas.beside(frozen));
        frozen.thaw();
        for (command, rows) in asked {
            assert_eq!(command.finish().expect(0).items().len(), rows);
        }
        replicas.await_whole();
    }
}

#[test]
fn commands_that_send_with_keys_or_follow_carry_on() {
    let replicas = Replicas::three();
    let (leader, profile) = (replicas.leader(), prepare(&replicas.0[0], ""));
    let follower = replicas.beside(leader)[0];
    let mut consumer = follower.command("receive orders --follow --lines").spawn();
    let producer = postroad("send orders --lines --idempotency-key day --profile").arg(profile);
    let mut producer = producer.env("POSTROAD_SERVER", addresses(&replicas.0)).spawn();
    producer.write(numbered(0..100));
    let mut seen = BTreeSet::from([consumer.line()]);
    leader.freeze();
    producer.write(numbered(100..200));
    leader.kill();
    while seen.len() < 200 {
        seen.insert(consumer.line());
    }
    assert_eq!(seen, numbered(0..200).lines().map(str::to_owned).collect());
    producer.finish().expect(0);
    eventually(|| follower.depth("orders"), 0);
}
