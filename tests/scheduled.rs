//! Messages that wait at their target until they are due.

use std::time::{Duration, Instant, SystemTime};

use postroad_client::{
    Acks, Client, Draft, ErrorKind, Journal, Message, NO_WAIT, QueueName, Requeue, Select,
    Timestamp,
};
use serde_json::json;

use crate::support::{
    Chain, Computer, PATIENCE, PATIENT, Replicas, assert_has, column, commit, eventually,
    leader_among,
};

const HOUR: Duration = Duration::from_secs(3600);

fn in_hours(hours: u32) -> SystemTime {
    SystemTime::now() + hours * HOUR
}

fn set_hours_ahead(computer: &Computer, hours: i64) {
    computer.set_clock(hours * 3600);
}

fn scheduled_of(queue: &str) -> QueueName {
    queue.parse::<QueueName>().unwrap().scheduled()
}

#[track_caller]
fn await_scheduled(computer: &Computer, queue: &str, count: u64) {
    eventually(|| computer.one(&format!("queue show {queue}"))["scheduled"].clone(), count);
}

async fn list(client: &Client, queue: &str) -> Vec<Message> {
    let reader = client.open_peek(scheduled_of(queue)).await.unwrap();
    reader.peek_many(Select::First, 100, NO_WAIT).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn they_wait_at_their_target_through_a_crash_and_come_in_order_while_the_line_is_down() {
    /// More than become due in one commit.
    const TOGETHER: usize = 1500;
    let Chain { a, r, b } = Chain::start_with(|computer| computer.with_clock(0));
    b.run("queue create prices --transactional");
    let (client, six) = (a.client().await, in_hours(6));
    let mut drafts = vec![Draft::new("later").deliver_at(in_hours(7))];
    drafts.extend((0..TOGETHER).map(|number| Draft::new(number.to_string()).deliver_at(six)));
    drafts.extend([Draft::new("sooner").deliver_at(in_hours(5)), Draft::new("now")]);
    drafts.push(Draft::new("tomorrow").deliver_at(in_hours(24)));
    let sent = commit(&client, "prices@b", drafts).await.unwrap();

    assert_eq!(b.receive("prices")["text"], "now");
    await_scheduled(&b, "prices", TOGETHER as u64 + 3);
    a.await_drained();
    r.kill();
    b.crash_and_restart();
    let client = b.client().await;
    let (prices, lookup) = (client.open("prices").await.unwrap(), list(&client, "prices").await);
    let lookup = lookup[0].lookup_id();
    for select in [Select::First, Select::Last, Select::Id(sent[0].id), Select::Lookup(lookup)] {
        let early = prices.receive(select, NO_WAIT).await;
        assert!(!matches!(early, Ok(Some(_))), "{select:?} gave {early:?}");
    }

    set_hours_ahead(&b, 8);
    assert!(prices.peek(Select::First, PATIENCE).await.unwrap().is_some());
    b.crash_and_restart();
    let mut expected = vec!["sooner".to_owned()];
    expected.extend((0..TOGETHER).map(|number| number.to_string()).chain(["later".into()]));
    assert_eq!(column(&b.await_messages("prices", expected.len() as u64), "text"), expected);
    await_scheduled(&b, "prices", 1);
    b.stop();
    assert_eq!(b.one("check")["sound"], true);
}

#[tokio::test(flavor = "multi_thread")]
async fn they_can_be_listed_cancelled_and_delivered_now() {
    let hq = Computer::founder("hq").with_clock(0).started();
    hq.run("queue create prices --journal");
    hq.run("queue create acks");
    let (client, six) = (hq.client().await, Timestamp::from(in_hours(6)));
    for text in ["cancelled", "hurried", "kept"] {
        let draft = Draft::new(text).deliver_at(six).journal(Journal::Negative);
        let draft = draft.admin_queue("acks".parse().unwrap());
        client.send("prices", draft.acks(Acks::RECEIPT | Acks::NO_RECEIPT)).await.unwrap();
    }
    let doomed = Draft::new("x").deliver_at(six).time_to_be_received(HOUR);
    assert_eq!(client.send("prices", doomed).await.unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert_eq!(client.purge_queue("prices").await.unwrap(), 0);
    let listed = list(&client, "prices").await;
    assert_eq!(Vec::from_iter(listed.iter().map(Message::deliver_at)), [Some(six); 3]);

    let waiting = client.open(scheduled_of("prices")).await.unwrap();
    let cancelled = waiting.receive(Select::Id(listed[0].id()), NO_WAIT).await.unwrap().unwrap();
    cancelled.confirm().await.unwrap();
    assert_has(&hq.receive("acks"), json!({ "class": "nack_q_purged", "text": "cancelled" }));
    assert_eq!(hq.depth("prices:journal"), 0);
    waiting.move_message(listed[1].lookup_id(), "prices").await.unwrap();
    assert_eq!(hq.receive("prices")["text"], "hurried");

    client.requeue("system:deadletter", Requeue::all(), |_| ()).await.unwrap();
    assert_has(&hq.one("queue show prices"), json!({ "messages": 0, "scheduled": 2 }));
    set_hours_ahead(&hq, 7);
    assert_eq!(column(&hq.await_messages("prices", 2), "text"), ["kept", "cancelled"]);

    let last = [
        Draft::new("x").deliver_after(Duration::MAX),
        Draft::new("x").deliver_at(Timestamp::NEVER),
    ];
    for never in last {
        client.send("prices", never).await.unwrap();
    }
    assert_eq!(hq.messages(&format!("'{}'", scheduled_of("prices"))).len(), 2);
    assert_eq!(client.purge_queue(scheduled_of("prices")).await.unwrap(), 2);
    assert_has(&hq.one("queue show prices"), json!({ "messages": 2, "scheduled": 0 }));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_delay_is_as_long_whatever_the_clocks_show() {
    const DELAY: Duration = Duration::from_secs(2);
    let Chain { a, r, b } = Chain::start_with(|computer| computer.with_clock(0));
    for (computer, hours) in [(&a, -5), (&r, 20), (&b, 5)] {
        computer.run("queue create prices");
        set_hours_ahead(computer, hours);
    }
    let ways = [(&a, &b), (&b, &a)];
    let began = Instant::now();
    for (from, to) in ways {
        let (client, queue) = (from.client().await, format!("prices@{}", to.name));
        client.send(&queue, Draft::new("long").deliver_after(HOUR)).await.unwrap();
        client.send(&queue, Draft::new("short").deliver_after(DELAY)).await.unwrap();
    }
    for (_, to) in ways {
        assert_eq!(to.receive("prices")["text"], "short");
        assert!(began.elapsed() >= DELAY);
    }

    set_hours_ahead(&b, 48);
    b.crash_and_restart();
    let client = b.client().await;
    client.send("prices", Draft::new("due").deliver_after(DELAY / 100)).await.unwrap();
    assert_eq!(b.receive("prices")["text"], "due");
    let left = list(&client, "prices").await[0].deliver_at().unwrap().since(in_hours(48).into());
    assert!(left < HOUR && left > HOUR - 5 * PATIENCE, "{left:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_requeued_delay_that_has_passed_does_not_wait_for_newer_messages() {
    let hq = Computer::alone();
    let shop = hq.invite("shop", "").flags("--via hq").with_clock(0).started();
    let client = shop.client().await;
    client.send("prices@hq", Draft::new("overdue").deliver_after(HOUR)).await.unwrap();
    shop.await_messages("system:deadletter", 1);
    hq.run("queue create prices");
    set_hours_ahead(&shop, 2);
    client.send("prices@hq", Draft::new("new").deliver_after(HOUR)).await.unwrap();
    client.requeue("system:deadletter", Requeue::all(), |_| ()).await.unwrap();
    assert_eq!(hq.receive("prices")["text"], "overdue");
    await_scheduled(&hq, "prices", 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_next_leader_delivers_each_once_and_none_early() {
    let replicas = Replicas::start(3, |replica| replica.flags(PATIENT).with_clock(0));
    let old = replicas.leader();
    old.run("queue create prices");
    let client = old.client().await;
    for draft in [
        Draft::new("before").deliver_after(Duration::from_millis(10)),
        Draft::new("delayed").deliver_after(HOUR),
        Draft::new("second").deliver_at(in_hours(2)),
        Draft::new("first").deliver_at(in_hours(1)),
    ] {
        client.send("prices", draft).await.unwrap();
    }
    old.await_messages("prices", 1);
    old.kill();

    let new = leader_among(&replicas.beside(old));
    assert_has(&new.one("queue show prices"), json!({ "messages": 1, "scheduled": 3 }));
    replicas.beside(old).into_iter().for_each(|replica| set_hours_ahead(replica, 3));
    assert_eq!(column(&new.await_messages("prices", 3), "text"), ["before", "first", "second"]);
    await_scheduled(new, "prices", 1);
}
