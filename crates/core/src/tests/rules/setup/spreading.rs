//! How a set-up and the statuses travel.

use std::{collections::BTreeMap, sync::Arc};

use postroad_model::{
    ApplyOptions, ComputerId, ComputerOptions, QueueOptions, Right, Setup, SetupQueue,
    SetupState::*, SetupTopic,
};
use uuid::Uuid;

use super::{apply, group, has, issue, queue, row, state};
use crate::{
    cluster::{Document, Peer, Removal},
    ledger::{Proposal, SetupStep},
    tests::{
        rig::name,
        rules::{A, B, HostId, R, SECOND, World, assert_empty, join, only, relayed, via},
    },
};

fn add_tagged(world: &mut World, name: &str, tag: &str) -> HostId {
    let id = ComputerId(Uuid::from_u128(world.random.u128(..)));
    let peer = Peer { tags: vec![tag.into()], ..Peer::new(id, name, false) };
    let host = world.add_stopped(Arc::new(peer), via(&["r"]));
    world.start(host);
    world.wait(SECOND * 5);
    host
}

#[test]
fn a_message_never_overtakes_the_set_up_that_declares_its_queue() {
    for seed in 0..12 {
        let mut world = World::new(seed);
        join(&mut world, "hq", true, Default::default());
        let router = join(&mut world, "r", true, via(&["hq"]));
        let shop = join(&mut world, "shop", false, via(&["r"]));
        let paid = SetupQueue::new("orders", QueueOptions::new().transactional(true));
        let setup = Setup::new([group("shop").queue(queue("prices")).queue(paid)]);
        // The shop is back first, and finds a router that is as far behind.
        world.kill(shop);
        world.cut(R, router);
        let admin = world.admin(R);
        issue(&mut world, (R, admin), (&setup, &ApplyOptions::new()), BTreeMap::new()).unwrap();
        world.send(R, "prices@shop", "new");
        world.pay(R, "orders@shop", "new");
        world.start(shop);
        world.wait(SECOND * 5);
        assert_eq!(state(&world, shop), (Pending, 0));
        world.latency = SECOND / 100;
        world.mend_all();
        world.wait(SECOND * 200);
        world.latency = Default::default();
        only(&mut world, shop, "prices");
        only(&mut world, shop, "orders");
        assert_eq!(state(&world, shop), (Applied, 1));
    }
}

#[test]
fn a_peer_that_names_a_set_up_and_never_brings_it_holds_up_only_its_own_messages_for_a_time() {
    let mut world = relayed();
    let claim = SetupStep::PeerHas(world.hosts[A].peer.id, (9, 9));
    world.decide(R, Proposal::Setup(Box::new(claim))).unwrap();
    world.send(A, "plain@r", "held");
    world.pay(B, "paid@r", "free");
    world.wait(SECOND * 500);
    assert_empty(&mut world, R, "plain");
    only(&mut world, R, "paid");
    world.wait(SECOND * 200);
    only(&mut world, R, "plain");
}

#[test]
fn a_topic_has_the_queue_of_each_member_that_fits_as_they_come_and_go() {
    let mut world = relayed();
    let mut prices = queue("prices").subscribe("news@b");
    prices.rights.revoke.insert("*".into(), vec![Right::Send]);
    let topic = SetupTopic::new("news", QueueOptions::new());
    apply(&mut world, [group("b").topic(topic), group("a tag:north").queue(prices)]);
    let (north, south) =
        (add_tagged(&mut world, "c", "north"), add_tagged(&mut world, "d", "south"));
    world.send(B, "news", "cheaper");
    world.wait(SECOND * 5);
    for host in [A, north] {
        only(&mut world, host, "prices");
    }
    assert!(!has(&world, south, "prices"));

    let id = world.hosts[north].peer.id;
    world.publish(R, Document::Removal(Removal { id, name: "c".into() }));
    world.wait(SECOND * 5);
    let subscribes = |queue| world.view(B).declared_subscriber("news", queue).is_some();
    assert_eq!(["prices@a", "prices@c", "prices@d"].map(subscribes), [true, false, false]);
    assert_eq!((state(&world, B), row(&world, B).drift.len()), ((Applied, 1), 0));
}

#[test]
fn a_change_leaves_the_members_records_as_they_are() {
    let mut world = relayed();
    world.wait(SECOND * 10);
    let records = |world: &World| Vec::from_iter(world.view(R).directory.members().cloned());
    let before = records(&world);
    let prices = SetupQueue::new("prices", QueueOptions::new().transactional(true));
    let settings = ComputerOptions::new().report_queue(name("plain"));
    apply(&mut world, [group("*").queue(prices).settings(settings)]);
    world.wait(SECOND * 10);
    assert_eq!((state(&world, A), records(&world)), ((Applied, 1), before));
    assert_eq!(world.topology(R).members()[0].report_queue, Some(name("plain@a")));
}

#[test]
fn a_wiped_computer_is_set_up_again_and_a_wiped_holder_hears_every_status_again() {
    let mut world = relayed();
    apply(&mut world, [group("a b").queue(queue("prices"))]);
    world.delete(B, "prices");
    for host in [A, R] {
        world.wait(SECOND * 10);
        world.kill(host);
        world.hosts[host].disk = Default::default();
        world.start(host);
        world.wait(SECOND * 100);
    }
    assert!(has(&world, A, "prices"));
    assert_eq!((state(&world, A), row(&world, B).drift.len()), ((Applied, 1), 1));
}

#[test]
fn messages_wait_for_a_set_up_that_an_earlier_link_named_and_did_not_bring() {
    let mut world = relayed();
    let name_it = |world: &mut World| {
        let claim = SetupStep::PeerHas(world.hosts[R].peer.id, (9, 9));
        world.decide(A, Proposal::Setup(Box::new(claim))).unwrap();
    };
    name_it(&mut world);
    world.wait(SECOND * 1000);
    name_it(&mut world);
    world.send(R, "plain@a", "held");
    world.wait(SECOND * 100);
    assert_empty(&mut world, A, "plain");
}
