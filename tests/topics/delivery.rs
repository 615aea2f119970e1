//! Which subscribers get a message, and when.

use postroad_client::{Draft, ErrorKind, QueueOptions, SubscriberOptions, TopicOptions, Warning};

use super::{assert_holds, prices, subscribe, subscribers};
use crate::{
    cluster::await_problem,
    support::{Chain, Computer, assert_says, commit, wait_for_async},
};

#[tokio::test(flavor = "multi_thread")]
async fn each_subscriber_gets_each_transaction_once_and_in_order_while_one_is_offline() {
    const MESSAGES: usize = 300;
    let Chain { a, r, b } = Chain::start();
    let c = r.invite("c", "").flags("--via r").started();
    Computer::await_cluster(&[&a, &r, &b, &c]);
    prices(&a, true, &[(&a, "own"), (&b, "till"), (&c, "till")]).await;
    c.kill();

    // Long enough for the copies to share their bodies.
    let texts = Vec::from_iter((0..MESSAGES).map(|number| format!("{number:0300}")));
    let publisher = b.client().await;
    for (round, transaction) in texts.chunks(10).enumerate() {
        commit(&publisher, "prices@a", transaction.to_vec()).await.unwrap();
        match round {
            8 | 24 => a.crash_and_restart(),
            16 => r.crash_and_restart(),
            _ => {}
        }
    }
    b.crash_and_restart();
    assert_holds(&a, "own", &texts);
    assert_holds(&b, "till", &texts);
    let client = a.client().await;
    let only_c_is_behind = async || {
        let all = subscribers(&client).await;
        all.iter().map(|it| it.behind).eq([false, false, true]).then(|| all[2].clone())
    };
    let behind = wait_for_async("only c to be behind", only_c_is_behind).await;
    assert_eq!((behind.waiting, behind.discarded), (MESSAGES as u64, 0));

    c.start();
    assert_holds(&c, "till", &texts);
    a.await_drained();
    assert!(subscribers(&client).await.iter().all(|it| !it.behind));
    assert_holds(&b, "till", &texts);
    assert_eq!([&a, &b].map(|computer| computer.depth("system:deadxact")), [0, 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn filters_choose_the_copies_and_a_router_tells_who_is_behind() {
    let Chain { a, r, b } = Chain::start();
    let client = prices(&a, false, &[(&a, "all"), (&b, "north")]).await;
    let northern = SubscriberOptions::new().header("region", "north*".parse().unwrap());
    let northern = northern.label("fruit".parse().unwrap());
    client.subscribe_queue("prices", "north@b", northern).await.unwrap();
    let list = client.topic("prices").await.unwrap().format_name.to_string();
    assert_says(&list, &["DL="]);
    let publisher = r.client().await;
    wait_for_async("r to learn of the topic", async || publisher.queue(&list).await.ok()).await;

    b.stop();
    let sent = [("north-east", "fruit"), ("south", "fruit"), ("north", "bread")];
    for (region, label) in sent {
        let draft = Draft::new(region).header("region", region).label(label);
        publisher.send(&list, draft).await.unwrap();
    }
    assert_holds(&a, "all", &sent.map(|(region, _)| region));
    a.await_drained();
    let behind = async || subscribers(&client).await.into_iter().find(|it| it.behind);
    let north = wait_for_async("the router to tell what it holds", behind).await;
    assert_eq!((north.waiting, north.via), (1, vec!["r".to_owned()]));

    client.unsubscribe_queue("prices", "north@b").await.unwrap();
    client.send("prices", Draft::new("x").header("region", "north").label("fruit")).await.unwrap();
    a.send("north@b last");
    b.start();
    assert_holds(&b, "north", &["north-east", "last"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn copies_past_a_subscriptions_quota_are_discarded_counted_and_reported() {
    let hq = Computer::alone();
    let shop = hq.invite("shop", "").flags("--via hq").started();
    Computer::await_cluster(&[&hq, &shop]);
    let client = prices(&hq, true, &[(&hq, "own"), (&shop, "till")]).await;
    let bounded = SubscriberOptions::new().quota(35_000);
    client.subscribe_queue("prices", "till@shop", bounded).await.unwrap();
    shop.stop();
    let texts = Vec::from_iter((0..10).map(|number| format!("{number:010000}")));
    for transaction in texts.chunks(5) {
        commit(&client, "prices", transaction.to_vec()).await.unwrap();
    }
    assert_says(&await_problem(&hq, "copies_discarded"), &["prices", "till"]);
    assert_holds(&hq, "own", &texts);

    hq.crash_and_restart();
    let till = subscribers(&client).await.remove(1);
    assert_eq!((till.waiting, till.discarded), (3, 7));
    shop.start();
    hq.await_drained();
    commit(&client, "prices", ["again"]).await.unwrap();
    assert_holds(&shop, "till", &[&texts[0], &texts[1], &texts[2], "again"]);
    assert_eq!(hq.depth("system:deadxact"), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_subscriber_beside_the_topic_makes_a_transaction_wait_and_loses_none() {
    let hq = Computer::alone();
    let shop = hq.invite("shop", "").flags("--via hq").started();
    Computer::await_cluster(&[&hq, &shop]);
    let client = prices(&hq, true, &[(&hq, "small"), (&shop, "till")]).await;
    client.set_queue("small", QueueOptions::new().quota(150_000)).await.unwrap();
    let texts = Vec::from_iter((0..3).map(|number| number.to_string().repeat(100_000)));
    commit(&shop.client().await, "prices@hq", texts.clone()).await.unwrap();
    hq.await_messages("small", 1);
    let full = commit(&client, "prices", texts[..1].to_vec()).await.unwrap_err();
    assert_eq!(full.kind(), ErrorKind::QueueQuotaExceeded);
    for text in &texts {
        assert!(hq.receive("small")["text"] == *text);
    }
    assert_holds(&shop, "till", &texts);
}

#[tokio::test(flavor = "multi_thread")]
async fn topics_that_feed_each_other_pass_each_message_on_once() {
    let Chain { a, r, b } = Chain::start();
    let at_a = prices(&a, false, &[(&a, "till")]).await;
    let at_b = prices(&b, false, &[(&b, "till")]).await;
    at_b.create_topic("local", TopicOptions::new()).await.unwrap();
    subscribe(&at_a, "prices", "prices@b").await;
    for (topic, subscriber) in
        [("prices", "local"), ("local", "prices"), ("local", "till"), ("local", "prices@a")]
    {
        subscribe(&at_b, topic, subscriber).await;
    }
    let secret = |text| Draft::new(text).encrypt(true).authenticate(true);
    at_a.send("prices", secret("from a")).await.unwrap();
    b.await_messages("till", 1);
    at_b.send("prices", secret("from b")).await.unwrap();
    a.await_messages("till", 2);
    [&a, &r, &b, &r, &a].into_iter().for_each(Computer::await_drained);
    for computer in [&a, &b] {
        assert_holds(computer, "till", &["from a", "from b"]);
        assert!(computer.messages("till").iter().all(|copy| copy["authenticated"] == true));
        assert_eq!(computer.depth("system:deadletter"), 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_send_of_the_wrong_kind_to_a_known_queue_or_topic_warns_at_once() {
    let hq = Computer::alone();
    hq.run("queue create plain");
    prices(&hq, true, &[(&hq, "payments")]).await;
    let shop = hq.invite("shop", "").flags("--via hq").started();
    let client = shop.client().await;
    let codes = |warnings: Vec<Warning>| Vec::from_iter(warnings.into_iter().map(|it| it.code));
    let plainly = async |queue| codes(client.send(queue, "x").await.unwrap().warnings);
    let in_transaction =
        async |queue| codes(commit(&client, queue, ["x"]).await.unwrap().remove(0).warnings);
    let warns = async || (plainly("prices@hq").await == ["transaction_mismatch"]).then_some(());
    wait_for_async("the shop to learn of the topic", warns).await;

    hq.stop();
    assert_eq!(plainly("payments@hq").await, ["transaction_mismatch"]);
    assert_eq!(in_transaction("plain@hq").await, ["transaction_mismatch"]);
    assert!(plainly("plain@hq").await.is_empty());
    assert!(in_transaction("payments@hq").await.is_empty());
    assert!(in_transaction("prices@hq").await.is_empty());
}
