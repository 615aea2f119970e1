//! Topics and their subscriptions after a restore, a salvage and a change of leader.

use std::fs;

use postroad_client::{Draft, SubscriberOptions};

use super::{assert_holds, prices};
use crate::{
    disk::{noise, rot, store_files},
    support::{Computer, PATIENT, Replicas, commit, eventually, leader_among},
};

#[tokio::test(flavor = "multi_thread")]
async fn they_are_the_same_after_a_restart_a_restore_and_a_salvage() {
    let hq = Computer::alone();
    let client = prices(&hq, false, &[(&hq, "all"), (&hq, "fruit"), (&hq, "left")]).await;
    let options = SubscriberOptions::new().label("fruit".parse().unwrap()).quota(1 << 30);
    client.subscribe_queue("prices", "fruit", options).await.unwrap();
    client.unsubscribe_queue("prices", "left").await.unwrap();
    let (before, mut texts) = (client.topic("prices").await.unwrap(), Vec::new());
    let mut assert_works = async || {
        assert_eq!(client.topic("prices").await.unwrap(), before);
        texts.push(noise(texts.len(), 20_000));
        let draft = Draft::new(texts[texts.len() - 1].clone()).label("fruit");
        client.send(&before.format_name, draft).await.unwrap();
        assert_holds(&hq, "all", &texts);
        assert_holds(&hq, "fruit", &texts);
        assert_eq!(hq.depth("left"), 0);
    };
    hq.crash_and_restart();
    assert_works().await;

    hq.run("backup backup");
    hq.kill();
    fs::remove_dir_all(hq.data()).unwrap();
    hq.run("restore backup");
    hq.start();
    assert_works().await;

    hq.send("left damaged-here");
    hq.receive("left");
    hq.kill();
    assert_eq!(hq.one("check")["sound"], true);
    let damaged = |bytes: &[u8]| bytes.windows(12).position(|it| it == b"damaged-here").unwrap();
    rot(store_files(&hq, "log").last().unwrap(), damaged);
    assert!(hq.one("check --salvage")["kept"].is_string());
    hq.start();
    assert_works().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_next_leader_sends_the_copies_that_waited_and_makes_new_ones() {
    let hq = Computer::founder("hq").flags(PATIENT).started();
    let shop = hq.invite("shop", "").flags("--via hq").started();
    Computer::await_cluster(&[&hq, &shop]);
    prices(&hq, true, &[(&hq, "own"), (&shop, "till")]).await;
    let replicas = Replicas::around(hq, 3, |replica| replica.flags(PATIENT));
    eventually(|| shop.json("computer list")[0]["addresses"].as_array().unwrap().len(), 3);
    let old = replicas.leader();
    let client = old.client().await;
    shop.stop();
    let texts = [0, 1, 2].map(|number| noise(number, 20_000));
    let secret = |text: &String| Draft::new(text.clone()).encrypt(true).authenticate(true);
    commit(&client, "prices", texts[..2].iter().map(secret)).await.unwrap();
    old.kill();

    let new = leader_among(&replicas.beside(old));
    commit(&new.client().await, "prices", [secret(&texts[2])]).await.unwrap();
    shop.start();
    assert_holds(&shop, "till", &texts);
    assert_holds(new, "own", &texts);
}
