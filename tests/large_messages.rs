//! A message that is still crossing its link when either end stops.

use crate::support::{Computer, wait_until};

const SIZE: usize = 1 << 20;

fn bytes_received(computer: &Computer) -> usize {
    let links = computer.json("link list");
    links.iter().map(|link| link["bytes_received"].as_u64().unwrap() as usize).sum()
}

/// `interrupt` is given the hub and the shop, and returns the bytes that the hub no longer counts.
fn crosses_about_once(flags: &str, interrupt: impl Fn(&Computer, &Computer) -> usize) {
    let hub = Computer::founder("hub").started();
    let shop = hub.invite("shop", "").flags("--via hub --link-rate 800kbit").started();
    hub.run("queue create scans --transactional");
    Computer::await_cluster(&[&hub, &shop]);
    let mut body = vec![0; SIZE];
    fastrand::Rng::with_seed(1).fill(&mut body);
    shop.command(&format!("send scans@hub --transactional {flags}")).stdin(body.clone()).run();

    wait_until("half of the message to cross", || bytes_received(&hub) > SIZE / 2);
    let uncounted = interrupt(&hub, &shop);
    wait_until("the message to arrive", || hub.depth("scans") == 1);
    let crossed = uncounted + bytes_received(&hub);
    assert!(crossed < SIZE * 5 / 4, "{crossed} bytes crossed");
    assert!(hub.run("receive scans --raw").stdout == body);
}

#[test]
fn it_goes_on_after_a_crash_of_its_source() {
    crosses_about_once("--encrypt --authenticate", |_, shop| {
        shop.crash_and_restart();
        0
    });
}

#[test]
fn it_goes_on_after_a_restart_of_its_target_whose_store_is_sound_meanwhile() {
    crosses_about_once("", |hub, _| {
        let before = bytes_received(hub);
        hub.stop();
        hub.run("check");
        hub.start();
        before
    });
}
