//! `--metered` and `--link-rate`, and idle links. What they cost on a bad line is tested in
//! `postroad-transport`, on a paused clock.

use std::time::{Duration, Instant};

use crate::support::{Computer, assert_says, wait_until};

fn hub_and_shop(hub_flags: &str, shop_flags: &str) -> [Computer; 2] {
    let hub = Computer::founder("hub").flags(hub_flags).started();
    let shop = hub.invite("shop", "").flags(&format!("--via hub {shop_flags}")).started();
    for computer in [&hub, &shop] {
        computer.run("queue create q");
    }
    Computer::await_cluster(&[&hub, &shop]);
    [hub, shop]
}

#[test]
fn the_rate_of_one_end_holds_in_both_directions() {
    let [hub, shop] = hub_and_shop("--link-rate 160kbit", "");
    let mut body = vec![0; 60_000];
    fastrand::Rng::with_seed(1).fill(&mut body);
    for (from, to, queue) in [(&shop, &hub, "q@hub"), (&hub, &shop, "q@shop")] {
        let began = Instant::now();
        from.command(&format!("send {queue}")).stdin(body.clone()).run();
        to.await_messages("q", 1);
        // A loaded machine only makes it slower.
        assert!(began.elapsed() > Duration::from_millis(2500), "{:?}", began.elapsed());
    }
}

#[test]
fn a_rate_that_cannot_work_is_refused() {
    let hub = Computer::blank("hub");
    let refusal = hub.refuses("serve --check --link-rate 1kbit", "invalid_configuration");
    assert_says(&refusal, &["1000 bit/s", "at least 4800"]);
}

/// The shop's next keep-alive is further off than this test waits.
#[test]
fn a_router_that_has_crashed_reaches_an_idle_metered_shop() {
    let [hub, shop] = hub_and_shop("", "--metered");
    let (mut sent, mut since) = (None, Instant::now());
    wait_until("the link to be idle", || {
        let now_sent = shop.one("link list")["bytes_sent"].as_u64();
        if now_sent != sent {
            (sent, since) = (now_sent, Instant::now());
        }
        since.elapsed() > Duration::from_secs(3)
    });
    hub.crash_and_restart();
    hub.send("q@shop hello");
    shop.await_messages("q", 1);
}

#[test]
fn a_ping_fails_soon_after_the_peer_of_an_idle_metered_link_has_frozen() {
    let [hub, shop] = hub_and_shop("--metered", "");
    shop.run("ping hub");
    hub.freeze();
    assert_says(&shop.refuses("ping hub", "computer_unreachable"), &["hub cannot be asked now"]);
    wait_until("the link to be down", || shop.one("link list")["up"] == false);
    hub.thaw();
}
