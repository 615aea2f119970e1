//! Pools of readers on queues that are ordered by group or by source.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
    time::Duration,
};

use futures_util::future::join_all;
use postroad_client::{
    Delivery, Draft, Message, NO_WAIT, OpenOptions, OrderedBy, QueueOptions, Select,
};

use crate::support::{Chain, Computer, PATIENCE, column, commit, numbered};

const EACH: usize = 30;
/// The message of each group that fails every time.
const POISON: usize = 11;
const RETRIES: usize = 2;

fn number_of(message: &Message) -> usize {
    message.text().unwrap().parse().unwrap()
}

/// How often a message is handed out.
fn tries(number: usize) -> usize {
    if number == POISON { 1 + RETRIES } else { 1 + usize::from(number.is_multiple_of(7)) }
}

async fn create_orders(computer: &Computer, by: OrderedBy) {
    let options = QueueOptions::new().ordered_by(by).retry_limit(RETRIES as u32);
    let options = options.retry_delay(Duration::from_millis(20));
    computer.client().await.create_queue("orders", options).await.unwrap();
}

/// Has four readers work through `orders`, which gets [`EACH`] numbered messages of each group.
async fn assert_pool_keeps_order(on: &Computer, groups: usize, group_of: fn(&Message) -> String) {
    let expected = Vec::from_iter((0..EACH).flat_map(|number| vec![number; tries(number)]));
    let (busy, seen) = (Mutex::new(BTreeSet::new()), Mutex::new(BTreeMap::<_, Vec<_>>::new()));
    let (finished, mut all_finished) = tokio::sync::watch::channel(0);
    let work = async || {
        let orders = on.client().await.open("orders").await.unwrap();
        loop {
            let order = orders.receive(Select::First, PATIENCE).await.unwrap().unwrap();
            let (group, number) = (group_of(&order), number_of(&order));
            assert!(busy.lock().unwrap().insert(group.clone()), "two readers have {group}");
            seen.lock().unwrap().entry(group.clone()).or_default().push(number);
            // Uneven work is what makes a pool overtake.
            tokio::time::sleep(Duration::from_millis(number as u64 % 3)).await;
            busy.lock().unwrap().remove(&group);
            if number == POISON || order.abort_count() as usize + 1 < tries(number) {
                order.abort().await.unwrap();
            } else {
                order.confirm().await.unwrap();
                finished.send_modify(|count| *count += usize::from(number == EACH - 1));
            }
        }
    };
    tokio::select! {
        _ = join_all((0..4).map(|_| work())) => unreachable!("the readers never end"),
        _ = all_finished.wait_for(|count| *count == groups) => {}
    }
    assert_eq!(Vec::from_iter(seen.into_inner().unwrap().into_values()), vec![expected; groups]);
    assert_eq!(column(&on.messages("'orders;poison'"), "text"), vec![POISON.to_string(); groups]);
    assert_eq!(on.depth("orders"), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pool_handles_each_group_in_order_with_retries_and_poison() {
    const GROUPS: usize = 6;
    let hq = Computer::alone();
    create_orders(&hq, OrderedBy::Group).await;
    let client = hq.client().await;
    let send = async {
        for (group, number) in (0..GROUPS).flat_map(|group| (0..EACH).map(move |it| (group, it))) {
            let draft = Draft::new(number.to_string()).group(format!("shop-{group}"));
            client.send("orders", draft).await.unwrap();
        }
    };
    tokio::join!(send, assert_pool_keeps_order(&hq, GROUPS, |it| it.group().unwrap()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pool_handles_each_source_in_order() {
    let Chain { a, r, b } = Chain::start();
    create_orders(&b, OrderedBy::Source).await;
    for source in [&a, &r, &b] {
        source.command("send orders@b --lines").stdin(numbered(0..EACH)).run();
    }
    assert_pool_keeps_order(&b, 3, |it| it.source_computer().to_owned()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_group_too_long_for_memory_holds_up_no_other_and_keeps_its_order_through_a_crash() {
    const LONG: usize = 12_000;
    let hq = Computer::alone();
    let options = QueueOptions::new().transactional(true).ordered_by(OrderedBy::Group);
    let client = hq.client().await;
    client.create_queue("orders", options).await.unwrap();
    let draft = |group, number: usize| Draft::new(number.to_string()).group(group);
    let drafts = (0..LONG).map(|number| draft("long", number)).chain([draft("short", 0)]);
    commit(&client, "orders", drafts).await.unwrap();
    let assert_only_heads_come = async || {
        let orders = hq.client().await.open("orders").await.unwrap();
        let heads = orders.receive_many(Select::First, 10, NO_WAIT).await.unwrap();
        let found = heads.iter().map(|it| (it.group().unwrap(), number_of(it)));
        assert_eq!(Vec::from_iter(found), [("long".into(), 0), ("short".into(), 0)]);
        assert!(orders.receive(Select::First, NO_WAIT).await.unwrap().is_none());
        heads
    };
    let _lost = assert_only_heads_come().await;
    hq.crash_and_restart();
    let mut heads = assert_only_heads_come().await;
    heads.pop().unwrap().confirm().await.unwrap();
    heads.pop().unwrap().release().await.unwrap();

    let orders =
        hq.client().await.open_with("orders", OpenOptions::new().runs(true)).await.unwrap();
    let mut numbers = Vec::new();
    while numbers.len() < LONG {
        let run = orders.receive_many(Select::First, 1000, PATIENCE).await.unwrap();
        assert!(!run.is_empty(), "nothing came after {}", numbers.len());
        numbers.extend(run.iter().map(|it| number_of(it)));
        Delivery::confirm_all(run).await.unwrap();
    }
    assert!(numbers.into_iter().eq(0..LONG));
}
