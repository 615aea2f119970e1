//! Sites, routers, links and failover.

use serde_json::{Value, json};

use crate::{
    cluster::{await_explanation, await_numbers, outgoing, send_numbers},
    support::*,
};

/// The route that a ping takes; null while there is none.
fn route(from: &Computer, to: &str) -> Value {
    let ping = from.command(&format!("ping {to} --json")).output();
    ping.items().pop().unwrap_or_default()["route"].clone()
}

#[test]
fn computers_of_one_site_connect_directly_and_those_of_unlinked_sites_say_why_not() {
    let hq = Computer::alone();
    let [a, b] = ["a", "b"].map(|name| hq.invite(name, ""));
    let island = hq.invite("island", "").flags("--site island");
    Computer::start_all(&[&a, &b, &island]);
    Computer::await_cluster(&[&a, &hq, &b]);
    assert_eq!(a.one("computer show")["connected_to"], json!(["hq"]));

    b.run("queue create orders");
    a.send("orders@b direct");
    assert_has(&b.receive("orders"), json!({ "text": "direct", "hops": 1 }));
    let ping = a.one("ping b");
    assert_eq!(ping["route"], json!(["a", "b"]));
    assert!(ping["round_trip_seconds"].as_f64().unwrap() > 0.0);

    a.send("orders@island stuck");
    await_explanation(&a, "island", "no route leads from a to island");
}

#[test]
fn a_computer_that_only_dials_out_receives_and_can_be_managed() {
    let (hq, nobody_listens) = (Computer::alone(), Port::reserve());
    let flags = format!("--via hq --site shop --advertise {}", nobody_listens.address);
    let shop = hq.invite("shop", "").flags(&flags).started();
    Computer::await_cluster(&[&hq, &shop]);
    hq.run("queue create prices --transactional --computer shop");
    shop.stop();
    send_numbers(&hq, "prices@shop --transactional", 0..3);
    shop.start();
    await_numbers(&shop, "prices", 0..3);
}

/// ```text
/// a - west -----5----- east - b
///        \             /
///         1 - middle - 1
/// ```
#[test]
fn five_computers_on_three_sites_fail_over_and_back_with_each_message_once_and_in_order() {
    let west = Computer::founder("west").flags("--site west --link middle=1").started();
    let middle = west.invite("middle", "--router").flags("--site middle --link east=1");
    let east = west.invite("east", "--router").flags("--site east --link west=5");
    let a = west.invite("a", "").flags("--site west --via west");
    let b = west.invite("b", "").flags("--site east --via east");
    Computer::start_all(&[&middle, &east, &a, &b]);
    let cheap = json!(["a", "west", "middle", "east", "b"]);
    eventually(|| route(&a, "b"), cheap.clone());
    b.run("queue create payments --transactional");

    let mut sender = a.command("send payments@b --lines --transactional --batch 10").spawn();
    sender.write(numbered(0..300));
    wait_until("the first to arrive", || b.depth("payments") > 0);
    // What the router takes while it is paused is beyond anyone's reach once it is dead.
    middle.run("outgoing pause payments@b");
    sender.write(numbered(300..600));
    wait_until("the router to hold some", || outgoing(&middle, "payments")["unsent"] != 0);
    middle.kill();
    sender.write(numbered(600..700));
    await_numbers(&b, "payments", 0..700);
    assert_eq!(route(&a, "b"), json!(["a", "west", "east", "b"]));

    middle.start();
    sender.write(numbered(700..800));
    middle.run("outgoing resume payments@b");
    eventually(|| route(&a, "b"), cheap);
    sender.write(numbered(800..900));
    sender.finish().expect(0);
    [&a, &west, &middle, &east].iter().for_each(|computer| computer.await_drained());
    await_numbers(&b, "payments", 0..900);
    assert_eq!(b.one("peek payments --last")["hops"], 4);
    assert_eq!(a.depth("system:deadxact"), 0);
}

/// The routers `one` and `two`, and shops that go through both, in that order.
fn two_routers<const N: usize>(shops: [&str; N]) -> (Computer, Computer, [Computer; N]) {
    let one = Computer::founder("one").started();
    let two = one.invite("two", "--router");
    let shops = shops.map(|name| one.invite(name, "").flags("--via one --via two"));
    Computer::start_all(&shops.iter().chain([&two]).collect::<Vec<_>>());
    for shop in &shops {
        eventually(|| shop.one("computer show")["connected_to"].clone(), json!(["one", "two"]));
    }
    Computer::await_cluster(&shops.iter().chain([&one, &two]).collect::<Vec<_>>());
    (one, two, shops)
}

#[test]
fn a_shop_fails_over_to_its_second_router_and_returns_to_its_first() {
    let (one, two, [a, b]) = two_routers(["a", "b"]);
    b.run("queue create payments --transactional");
    eventually(|| route(&a, "b"), json!(["a", "one", "b"]));
    one.run("outgoing pause payments@b");
    send_numbers(&a, "payments@b --transactional", 0..50);
    eventually(|| outgoing(&one, "payments")["unsent"].clone(), 50);

    one.stop();
    send_numbers(&a, "payments@b --transactional", 50..100);
    await_numbers(&b, "payments", 0..100);
    assert_eq!(route(&a, "b"), json!(["a", "two", "b"]));

    one.start();
    one.run("outgoing resume payments@b");
    eventually(|| route(&a, "b"), json!(["a", "one", "b"]));
    send_numbers(&a, "payments@b --transactional", 100..150);
    [&a, &one, &two].iter().for_each(|computer| computer.await_drained());
    await_numbers(&b, "payments", 0..150);
}

#[test]
fn the_backlog_of_an_offline_shop_neither_bounces_nor_holds_up_other_shops() {
    let (one, two, [a, b, c]) = two_routers(["a", "b", "c"]);
    for shop in [&b, &c] {
        shop.run("queue create orders");
    }
    one.run("computer set --transit-quota 20KiB");
    b.stop();
    for router in [&one, &two] {
        let connected = || router.one("computer show")["connected_to"].to_string();
        wait_until("b to be missed", || !connected().contains("\"b\""));
    }
    let reachable = |member: &Value| member["name"] == "b" && member["reachable"] == true;
    wait_until("a to hear of it", || !a.json("computer list").iter().any(reachable));

    send_numbers(&a, "orders@b", 0..200);
    await_explanation(&a, r"b\private", "one is full for that computer");
    send_numbers(&a, "orders@c", 0..20);
    await_numbers(&c, "orders", 0..20);
    await_explanation(&one, r"b\private", "b was stopped");
    assert_eq!(outgoing(&two, r"b\private"), Value::Null);

    b.start();
    let arrived = b.await_messages("orders", 200);
    let mut numbers: Vec<u32> =
        column(&arrived, "text").iter().map(|n| n.parse().unwrap()).collect();
    numbers.sort();
    assert_eq!(numbers, (0..200).collect::<Vec<_>>());
    assert!(arrived.iter().all(|message| message["hops"].as_u64() <= Some(3)));
    assert_eq!(a.depth("system:deadletter"), 0);
}

#[test]
fn a_message_passes_fifteen_routers_and_comes_back_from_the_sixteenth() {
    let first = Computer::founder("r0").flags("--site s0").started();
    let router = |n: usize| {
        let flags = format!("--site s{n} --link r{}=1", n - 1);
        first.invite(&format!("r{n}"), "--router").flags(&flags)
    };
    let line: Vec<Computer> = (1..=17).map(router).collect();
    Computer::start_all(&line.iter().collect::<Vec<_>>());
    let (near, far) = (&line[15], &line[16]);
    Computer::await_cluster(&[&first, near, far]);
    eventually(|| route(&first, "r16").as_array().map(Vec::len), Some(17));

    for target in [near, far] {
        target.run("queue create orders");
        first.send(&format!("orders@{} far", target.name));
    }
    assert_eq!(near.receive("orders")["hops"], 16);
    assert_eq!(first.receive("system:deadletter")["class"], "nack_hop_count_exceeded");
    assert_eq!(far.depth("orders"), 0);
}
