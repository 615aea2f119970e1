//! A body crosses each link once, and is stored once on each computer.

use std::fs;

use postroad_client::{Draft, limits};

use super::prices;
use crate::{
    disk::files_below,
    support::{Chain, Computer, commit, first, wait_until},
};

const SIZE: usize = 1 << 20;
const QUEUES: [&str; 4] = ["one", "two", "three", "four"];

fn noise(bytes: usize) -> Vec<u8> {
    let mut body = vec![0; bytes];
    fastrand::Rng::with_seed(1).fill(&mut body);
    body
}

/// All the files of a store, end to end.
fn stored(computer: &Computer) -> Vec<u8> {
    let files = files_below(&computer.data().join("store"));
    Vec::from_iter(files.iter().map(|file| fs::read(file).unwrap_or_default())).concat()
}

#[track_caller]
fn assert_once(what: &str, bytes: usize) {
    assert!((SIZE..SIZE * 3 / 2).contains(&bytes), "{bytes} bytes {what}");
}

fn received_from(computer: &Computer, peer: &str) -> usize {
    let link = computer.json("link list").into_iter().find(|link| link["peer"] == peer);
    link.unwrap()["bytes_received"].as_u64().unwrap() as usize
}

/// Has eight copies wait on the topic's computer, and then on the router.
async fn fans_out_behind_the_router(transactional: bool, secure: bool) {
    let Chain { a, r, b } = Chain::start();
    let c = r.invite("c", "").flags("--via r").started();
    Computer::await_cluster(&[&a, &r, &b, &c]);
    let queues = [&b, &c].map(|shop| QUEUES.map(|queue| (shop, queue))).concat();
    let client = prices(&a, transactional, &queues).await;
    [&b, &c, &r].into_iter().for_each(Computer::stop);

    let body = noise(SIZE);
    let draft = Draft::new(body.clone()).encrypt(secure).authenticate(secure);
    match transactional {
        true => drop(commit(&client, "prices", [draft]).await.unwrap()),
        false => drop(client.send("prices", draft).await.unwrap()),
    }
    assert_once("are on the topic's computer", stored(&a).len());
    a.crash_and_restart();
    r.start();
    wait_until("the router to have all", || {
        let outgoing = r.json("outgoing list");
        outgoing.iter().filter(|it| it["bytes"].as_u64().unwrap() > SIZE as u64).count() == 8
    });
    let on_router = stored(&r);
    assert_once("are on the router", on_router.len());
    assert_eq!(on_router.windows(32).any(|part| *part == body[..32]), !secure);

    Computer::start_all(&[&b, &c]);
    for (shop, queue) in queues {
        let copy = first(shop, queue).await;
        assert!(*copy.body() == body && copy.is_authenticated() == secure);
    }
    a.await_drained();
    assert_once("crossed the first link", received_from(&r, "a"));
    assert_once("crossed the second", received_from(&b, "r"));
    assert_once("are in a shop", stored(&b).len());
    for computer in [&a, &r, &b] {
        computer.stop();
        assert_eq!(computer.one("check")["sound"], true);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plain_body_crosses_each_link_once_and_is_stored_once() {
    fans_out_behind_the_router(false, false).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn so_does_an_encrypted_and_signed_one_which_the_router_cannot_read() {
    fans_out_behind_the_router(true, true).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_largest_message_fits_though_its_copies_are_larger() {
    let hq = Computer::alone();
    let shop = hq.invite("shop", "").flags("--via hq").started();
    Computer::await_cluster(&[&hq, &shop]);
    prices(&hq, false, &[(&shop, "till")]).await;
    let mut draft = Draft::default().encrypt(true).authenticate(true).header("region", "north");
    draft.body = noise(limits::MESSAGE_BYTES - draft.size()).into();
    shop.client().await.send("prices@hq", draft.clone()).await.unwrap();
    assert!(*first(&shop, "till").await.body() == draft.body);
}
