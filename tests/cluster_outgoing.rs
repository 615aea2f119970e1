//! Outgoing queues: what they say, how they are steered, and that none holds up another.

use std::{
    net::{SocketAddr, UdpSocket},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use serde_json::json;

use crate::{
    cluster::{await_explanation, await_numbers, outgoing, send_numbers},
    support::*,
};

#[test]
fn an_outgoing_queue_counts_each_stage_apart_and_says_why_it_waits() {
    let Chain { a, r, b } = Chain::start();
    b.run("queue create payments --transactional");
    let send = |numbers| send_numbers(&a, "payments@b --transactional --journal both", numbers);
    send(0..1);
    eventually(|| outgoing(&a, "payments")["awaiting_receipt"].clone(), 1);
    assert_has(&outgoing(&a, "payments"), json!({ "state": "connected", "last_error": null }));

    b.stop();
    send(1..3);
    await_explanation(&a, "payments", "b is not connected to r");
    await_explanation(&r, "payments", "b was stopped");
    eventually(|| outgoing(&r, "payments")["unsent"].clone(), 2);
    eventually(|| outgoing(&a, "payments")["unacknowledged"].clone(), 2);

    a.run("outgoing pause payments@b");
    send(3..6);
    let counts = json!({ "unsent": 3, "unacknowledged": 2, "awaiting_receipt": 1 });
    assert_has(&outgoing(&a, "payments"), counts);
    assert_eq!(outgoing(&a, "payments")["state"], "paused");

    r.stop();
    a.run("outgoing resume payments@b");
    let waiting = await_explanation(&a, "payments", "cannot reach r");
    assert_has(&waiting, json!({ "state": "waiting", "next_hop": "r" }));
    assert!(waiting["next_retry_at"].is_string(), "{waiting}");
    assert!(waiting["oldest_age_seconds"].as_f64().unwrap() > 0.0);

    Computer::start_all(&[&r, &b]);
    await_numbers(&b, "payments", 0..6);
}

#[test]
fn a_pause_outlasts_a_restart_and_a_purge_takes_only_what_waits() {
    let Chain { a, r: _r, b } = Chain::start();
    for queue in ["orders", "other"] {
        b.run(&format!("queue create {queue}"));
    }
    a.run("outgoing pause orders@b");
    send_numbers(&a, "orders@b --journal negative", 0..3);
    a.crash_and_restart();
    a.send("other@b passes");
    assert_eq!(b.receive("other")["text"], "passes");
    assert_has(&outgoing(&a, "orders"), json!({ "state": "paused", "unsent": 3 }));

    assert_eq!(a.one("outgoing purge orders@b --yes")["purged"], 3);
    for letter in a.await_messages("system:deadletter", 3) {
        assert_has(&letter, json!({ "class": "nack_purged", "in_doubt": false }));
    }
    send_numbers(&a, "orders@b", 3..5);
    a.run("outgoing resume orders@b");
    await_numbers(&b, "orders", 3..5);
}

#[test]
fn messages_for_a_mistyped_computer_wait_say_why_and_can_be_redirected() {
    let Chain { a, r: _r, b } = Chain::start();
    for (queue, flag) in [("orders", ""), ("payments", "--transactional")] {
        b.run(&format!("queue create {queue} {flag}"));
        let send = a.command(&format!("send {queue}@bb --lines --json {flag}"));
        let sent = send.stdin(numbered(0..3)).run();
        assert_eq!(sent.complaints()[0]["warning"], "unknown_computer");
        await_explanation(&a, queue, "the computer bb is unknown");

        a.refuses(&format!("outgoing redirect {queue}@bb {queue}@bbb"), "computer_not_found");
        let done = a.one(&format!("outgoing redirect {queue}@bb {queue}@b"));
        assert_has(&done, json!({ "redirected": 3, "in_doubt": 0 }));
        a.await_drained();
        await_numbers(&b, queue, 0..3);
    }
}

#[test]
fn a_redirect_leaves_alone_what_may_have_left_unless_told() {
    let Chain { a, r, b } = Chain::start();
    r.run("queue create payments --transactional");
    b.stop();
    send_numbers(&a, "payments@b --transactional", 0..2);
    eventually(|| outgoing(&r, "payments")["unsent"].clone(), 2);

    let redirect = "outgoing redirect payments@b payments@r";
    assert_has(&r.one(redirect), json!({ "redirected": 0, "from_elsewhere": 2 }));
    assert_has(&a.one(redirect), json!({ "redirected": 0, "in_doubt": 2 }));
    assert_eq!(a.one(&format!("{redirect} --include-in-doubt"))["redirected"], 2);
    await_numbers(&r, "payments", 0..2);
}

#[test]
fn a_backlog_that_a_full_next_hop_put_off_is_not_in_doubt_after_a_crash() {
    let Chain { a, r, b: _b } = Chain::start();
    a.run("queue create aside");
    r.run("computer set --quota 1");
    send_numbers(&a, "orders@b", 0..21);
    await_explanation(&a, "orders", "r is full");
    // Its commit follows the one that notes the deferral.
    a.run("queue create later");
    a.kill();
    r.stop();
    a.start();
    // The first is offered again every second, so it may have been taken.
    let done = a.one("outgoing redirect orders@b aside");
    assert!(done["redirected"].as_u64() >= Some(20), "{done}");
}

#[test]
fn a_full_computer_makes_its_sender_wait_and_stalls_no_other_destination() {
    let hq = Computer::alone();
    let [a, b] = ["a", "b"].map(|name| hq.invite(name, ""));
    Computer::start_all(&[&a, &b]);
    Computer::await_cluster(&[&a, &hq, &b]);
    hq.run("queue create orders --computer b,hq");
    b.run("computer set --quota 2KiB");

    send_numbers(&a, "orders@b", 0..20);
    let waiting = await_explanation(&a, r"b\private", "b is full, at its computer quota");
    assert_eq!(waiting["state"], "waiting");
    send_numbers(&a, "orders@hq", 0..20);
    await_numbers(&hq, "orders", 0..20);
    assert!(b.depth("orders") < 20);

    let received = b.json("receive orders -n 20 --wait 50s");
    assert_eq!(column(&received, "text"), numbered(0..20).lines().collect::<Vec<_>>());
    a.await_drained();
    assert_eq!((a.depth("system:deadletter"), b.depth("orders")), (0, 0));
}

#[test]
fn a_frozen_peer_is_given_up_on_and_gets_every_message_once_when_it_thaws() {
    let a = Computer::founder("a").started();
    let b = a.invite("b", "").started();
    Computer::await_cluster(&[&a, &b]);
    b.run("queue create orders");
    let mut sender = a.command("send orders@b --lines").spawn();
    sender.write(numbered(0..1000));
    wait_until("the first to arrive", || b.depth("orders") > 0);
    b.freeze();
    sender.write(numbered(1000..2000));
    sender.finish().expect(0);

    let waiting = await_explanation(&a, "orders", "cannot reach b");
    assert_eq!(waiting["state"], "waiting");
    b.thaw();
    a.await_drained();
    await_numbers(&b, "orders", 0..2000);
}

/// A slow link: it passes datagrams between one caller and a computer until it is dropped.
struct SlowLink(Arc<AtomicBool>);

impl SlowLink {
    const BYTES_PER_SECOND: f64 = 50_000.0;

    fn new(listen: SocketAddr, computer: SocketAddr) -> Self {
        let (socket, done) = (UdpSocket::bind(listen).unwrap(), Arc::new(AtomicBool::new(false)));
        socket.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
        let link = Self(done.clone());
        thread::spawn(move || {
            let (mut caller, mut datagram) = (None, [0; 2048]);
            while !done.load(Ordering::Relaxed) {
                let Ok((length, from)) = socket.recv_from(&mut datagram) else { continue };
                let to = if from == computer { caller } else { Some(computer) };
                if from != computer {
                    caller = Some(from);
                    thread::sleep(Duration::from_secs_f64(length as f64 / Self::BYTES_PER_SECOND));
                }
                to.map(|to| socket.send_to(&datagram[..length], to));
            }
        });
        link
    }
}

impl Drop for SlowLink {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn on_a_slow_link_a_small_urgent_message_overtakes_the_largest_ones() {
    let front = Port::reserve();
    let hq = Computer::founder("hq").flags(&format!("--advertise {}", front.address)).started();
    let _link = SlowLink::new(front.address, hq.quic());
    let ship = hq.invite("ship", "").flags("--via hq").started();
    Computer::await_cluster(&[&hq, &ship]);
    hq.run("queue create inbox");
    // Each takes over a minute to cross.
    let mut noise = vec![0; 4_000_000];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    ship.write("large", noise);
    for _ in 0..2 {
        ship.send("inbox@hq --file large");
    }
    wait_until("one to be on its way", || outgoing(&ship, "inbox")["unacknowledged"] != 0);

    ship.send("inbox@hq mayday --priority 7");
    assert_eq!(hq.receive("inbox")["text"], "mayday");
    assert_eq!(hq.depth("inbox"), 0);
}
