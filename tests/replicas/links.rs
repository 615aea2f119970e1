//! Other computers, while the leader changes.

use super::{assert_holds, members::warnings};
use crate::support::{Computer, PATIENT, Port, Replicas, eventually, leader_among, numbered};

fn send(shop: &Computer, numbers: std::ops::Range<usize>) {
    shop.command("send orders@hq --lines --transactional").stdin(numbered(numbers)).run();
}

#[test]
fn a_shop_finds_each_new_leader_and_keeps_its_messages_while_there_is_none() {
    let hq = Computer::founder("hq").flags(PATIENT).started();
    hq.run("queue create orders --transactional");
    // It joins before there are replicas, and learns their addresses from the directory.
    let shop = hq.invite("shop", "").flags("--via hq").started();
    let replicas = Replicas::around(hq, 3, |replica| replica.flags(PATIENT));
    eventually(|| shop.json("computer list")[0]["addresses"].as_array().unwrap().len(), 3);

    let frozen = replicas.leader();
    let others = replicas.beside(frozen);
    send(&shop, 0..20);
    frozen.freeze();
    send(&shop, 20..40);
    assert_holds(leader_among(&others), 40);
    frozen.thaw();
    replicas.await_whole();

    let leader = replicas.leader();
    let beside = replicas.beside(leader);
    [leader, beside[0]].into_iter().for_each(Computer::kill);
    send(&shop, 40..60);
    beside[1].refuses("queue list", "no_quorum");
    leader.start();
    assert_holds(replicas.leader(), 60);
    shop.await_drained();
    beside[0].start();
    replicas.await_whole();
    for computer in [&shop, leader] {
        eventually(|| warnings(computer), Vec::<String>::new());
    }
}

#[test]
fn a_websocket_to_a_follower_leads_to_the_leader() {
    let port = Port::reserve();
    let replicas = Replicas::start(3, |replica| match &*replica.name {
        "hq-2" => replica.flags(PATIENT).flags(&format!("--websocket {}", port.address)),
        _ => replica.flags(PATIENT),
    });
    let hq = &replicas.0[0];
    hq.run("queue create orders");
    let (profile, url) = (hq.add_user("till"), format!("ws://{}", port.address));
    hq.run("queue grant orders till send");
    for leader in ["hq", "hq-2", "hq-3"] {
        hq.run(&format!("replica lead {leader}"));
        crate::support::postroad(&format!("send orders {leader} --server {url} --profile"))
            .arg(&profile)
            .run();
    }
    assert_eq!(hq.depth("orders"), 3);
}
