//! Topics: who gets a copy, and what becomes of one that cannot be delivered.

use postroad_model::{
    Acks, Draft, QueueName, RightsChange, SubscriberOptions, TopicOptions, Warning, limits,
};
use postroad_protocol::call;

use super::{
    A, B, Class, ErrorKind, HQ, QueueOptions, R, SECOND, alone, assert_empty, classes, join, only,
    problems, refusal, relayed, via,
};
use crate::{
    calls::Query,
    ledger::Management,
    tests::rig::{HostId, Shape, World, name, noise, send},
};

/// Returns its format name.
pub(super) fn topic(
    world: &mut World,
    host: HostId,
    topic: &str,
    transactional: bool,
) -> QueueName {
    let options = TopicOptions::new().transactional(transactional);
    world.call(host, call::CreateTopic { topic: name(topic), options }).unwrap().format_name
}

fn subscribe_with(world: &mut World, host: HostId, names: [&str; 2], options: SubscriberOptions) {
    let [topic, queue] = names.map(name);
    world.call(host, call::Subscribe { topic, queue, options }).unwrap();
}

pub(super) fn subscribe(world: &mut World, host: HostId, topic: &str, queue: &str) {
    subscribe_with(world, host, [topic, queue], SubscriberOptions::new());
}

#[test]
fn each_subscriber_gets_what_fits_its_filters() {
    let mut world = relayed();
    topic(&mut world, A, "news", false);
    subscribe(&mut world, A, "news", "plain@a");
    let north = SubscriberOptions::new().header("region", "north*".parse().unwrap());
    subscribe_with(&mut world, A, ["news", "plain@b"], north.clone());
    subscribe_with(&mut world, A, ["news", "plain@r"], north.label("price".parse().unwrap()));
    world.send(A, "news", "bare");
    world.send(A, "news", Draft::new("north").header("region", "north-east"));
    world.send(A, "news", Draft::new("price").header("region", "north").label("price"));
    world.wait(SECOND);
    assert_eq!(world.texts(A, "plain"), ["bare", "north", "price"]);
    assert_eq!(world.texts(B, "plain"), ["north", "price"]);
    assert_eq!(only(&mut world, R, "plain").topic(), Some(name("news@a")));
}

#[test]
fn a_remote_publisher_reaches_a_topic_by_either_name_and_hears_from_it_once() {
    let mut world = relayed();
    let list = topic(&mut world, R, "news", false).to_string();
    subscribe(&mut world, R, "news", "plain@r");
    subscribe(&mut world, R, "news", "plain@b");
    world.wait(9 * SECOND);
    world.send(A, &list, Draft::new("list").acks(Acks::ARRIVAL).admin_queue(name("plain@a")));
    world.wait(SECOND);
    assert_eq!(classes(&mut world, A, "plain"), [Class::ACK_REACH_QUEUE]);
    assert_eq!(only(&mut world, B, "plain").publisher(), Some(world.admin(A)));
    world.send(A, "news@r", "path");
    world.wait(SECOND);
    assert_eq!(world.texts(B, "plain"), ["list", "path"]);
}

#[test]
fn a_subscriber_that_is_down_holds_up_no_other_and_gets_all_once_and_in_order() {
    let mut world = relayed();
    topic(&mut world, A, "news", true);
    subscribe(&mut world, A, "news", "paid@b");
    subscribe(&mut world, A, "news", "paid@r");
    assert_eq!(refusal(world.try_send(A, "news", "plain")), ErrorKind::TransactionUsage);
    world.kill(B);
    for body in ["1", "2", "3"] {
        world.pay(A, "news", body);
        world.restart(A);
    }
    world.wait(60 * SECOND);
    assert_eq!(world.texts(R, "paid"), ["1", "2", "3"]);
    world.start(B);
    world.wait(120 * SECOND);
    assert_eq!(world.texts(B, "paid"), ["1", "2", "3"]);
}

#[test]
fn a_body_crosses_the_first_link_once_whether_it_is_sealed_or_not() {
    for (size, is_secured) in [(200_000, false), (200_000, true), (2_000_000, true)] {
        let mut world = relayed();
        world.shape(A, R, Shape::kbit(100_000, 10));
        topic(&mut world, A, "news", false);
        let shops = Vec::from_iter((0..6).map(|number| {
            let shop = join(&mut world, &format!("shop{number}"), false, via(&["r"]));
            subscribe(&mut world, A, "news", &format!("plain@shop{number}"));
            shop
        }));
        world.wait(9 * SECOND);
        let (before, body) = (world.bytes_between(A, R), noise(size));
        let draft = Draft::new(body.clone()).encrypt(is_secured).authenticate(is_secured);
        world.send(A, "news", draft);
        world.wait(9 * SECOND);
        let crossed = world.bytes_between(A, R) - before;
        assert!((size..size + size / 10).contains(&(crossed as usize)), "{crossed} of {size}");
        for shop in shops {
            let copy = only(&mut world, shop, "plain");
            assert!(*copy.body() == body && copy.is_authenticated() == is_secured);
        }
    }
}

#[test]
fn copies_past_the_quota_of_a_subscription_are_discarded_counted_and_reported() {
    let mut world = relayed();
    topic(&mut world, R, "news", false);
    subscribe_with(&mut world, R, ["news", "plain@b"], SubscriberOptions::new().quota(2500));
    subscribe(&mut world, R, "news", "plain@a");
    world.kill(B);
    (0..5).for_each(|_| drop(world.send(R, "news", vec![b'x'; 800])));
    world.start(B);
    world.wait(120 * SECOND);
    assert_eq!([A, B].map(|host| world.peek_all(host, "plain").len()), [5, 2]);
    let (view, queue) = (world.view(R), name("plain@b"));
    let number = view.catalog.find(name("news").locator()).unwrap().number;
    assert_eq!(view.catalog.subscriber(number, &queue).unwrap().discarded, 3);
    assert_eq!(problems(&world, R), ["copies_discarded"]);
}

#[test]
fn a_router_holds_no_more_than_the_quota_so_the_topic_discards_the_rest() {
    let mut world = relayed();
    topic(&mut world, A, "news", false);
    subscribe_with(&mut world, A, ["news", "plain@b"], SubscriberOptions::new().quota(3000));
    world.kill(B);
    for number in 0..9 {
        world.send(A, "news", number.to_string().repeat(800));
        world.wait(SECOND);
    }
    assert_eq!([A, R].map(|host| world.indexed(host)), [2, 2]);
    assert_eq!(problems(&world, A), ["copies_discarded"]);
    world.start(B);
    world.wait(600 * SECOND);
    assert_eq!(world.texts(B, "plain"), ["0", "1", "2", "3"].map(|it| it.repeat(800)));
}

#[test]
fn a_closed_queue_that_its_own_computer_subscribes_needs_a_right_for_the_topics_computer() {
    let mut world = relayed();
    topic(&mut world, A, "news", false);
    world.change_rights(A, "news", RightsChange::Grant, "admin@b", "receive");
    world.change_rights(B, "plain", RightsChange::Revoke, "*", "send");
    let (topic, queue, options) = (name("news"), name("plain@b"), SubscriberOptions::new());
    world.call_as(A, world.admin(B), call::Subscribe { topic, queue, options }).unwrap();
    for (warnings, copies) in [(1, 0), (0, 1)] {
        let (queue, topic_computer) = (name("plain@b"), "a".to_owned());
        let check = call::CheckSubscriber { queue, topic_computer, transactional: false };
        assert_eq!(check.answer(world.view(B), &world.admin(B)).unwrap().len(), warnings);
        world.send(A, "news", "prices");
        world.wait(SECOND);
        assert_eq!(world.peek_all(B, "plain").len(), copies);
        world.change_rights(B, "plain", RightsChange::Grant, "system@a", "send");
    }
}

#[test]
fn the_subscription_of_a_removed_user_gets_nothing_until_it_is_made_again() {
    let mut world = alone();
    topic(&mut world, HQ, "news", false);
    world.change_rights(HQ, "news", RightsChange::Grant, "*", "receive");
    let (name_of_user, secret_hash) = ("clerk".to_owned(), "hash".to_owned());
    world.manage(HQ, Management::AddProfile { name: name_of_user.clone(), secret_hash }).unwrap();
    let (topic, queue, options) = (name("news"), name("plain@hq"), SubscriberOptions::new());
    world
        .call_as(HQ, "clerk@hq".parse().unwrap(), call::Subscribe { topic, queue, options })
        .unwrap();
    world.call(HQ, call::RemoveUser { name: name_of_user }).unwrap();
    world.restart(HQ);
    world.send(HQ, "news", "secret");
    assert_eq!(problems(&world, HQ), ["copies_discarded"]);
    subscribe(&mut world, HQ, "news", "plain@hq");
    world.send(HQ, "news", "allowed");
    assert_eq!(world.texts(HQ, "plain"), ["allowed"]);
}

#[test]
fn a_topic_cannot_be_the_report_queue() {
    let mut world = alone();
    topic(&mut world, HQ, "news", false);
    let options = postroad_model::ComputerOptions::new().report_queue(name("news"));
    let refused = refusal(world.call(HQ, call::SetComputer { options }));
    assert_eq!(refused, ErrorKind::UnsupportedOperation);
}

#[test]
fn topics_that_feed_each_other_give_each_queue_one_copy() {
    let mut world = relayed();
    for (host, other, own) in [(A, "news@b", "plain@a"), (B, "news@a", "plain@b")] {
        topic(&mut world, host, "news", false);
        subscribe(&mut world, host, "news", other);
        subscribe(&mut world, host, "news", own);
    }
    world.send(A, "news", "once");
    world.wait(60 * SECOND);
    assert_eq!([A, B].map(|host| world.texts(host, "plain")), [["once"]; 2]);
    assert_eq!([A, B].map(|host| world.indexed(host)), [1, 1]);
}

#[test]
fn a_chain_of_topics_ends_at_its_limit_with_a_dead_letter() {
    let mut world = alone();
    let names = Vec::from_iter((0..=limits::TOPICS_IN_A_ROW).map(|it| format!("t{it}@hq")));
    names.iter().for_each(|it| drop(topic(&mut world, HQ, it, false)));
    names.windows(2).for_each(|pair| subscribe(&mut world, HQ, &pair[0], &pair[1]));
    subscribe(&mut world, HQ, names.last().unwrap(), "plain@hq");
    world.send(HQ, &names[0], "too far");
    world.send(HQ, &names[1], "far");
    assert_eq!(world.texts(HQ, "plain"), ["far"]);
    assert_eq!(world.texts(HQ, "system:deadletter"), ["too far"]);
}

#[test]
fn subscribing_needs_a_right_on_both_and_copies_end_with_the_right() {
    let mut world = alone();
    topic(&mut world, HQ, "news", false);
    world.change_rights(HQ, "plain", RightsChange::Revoke, "*", "send");
    let try_subscribe = |world: &mut World| {
        let (topic, queue, options) = (name("news"), name("plain@hq"), SubscriberOptions::new());
        world.call_as(HQ, "clerk@hq".parse().unwrap(), call::Subscribe { topic, queue, options })
    };
    for (object, right) in [("news", "receive"), ("plain", "send")] {
        assert_eq!(refusal(try_subscribe(&mut world)), ErrorKind::AccessDenied, "{object}");
        world.change_rights(HQ, object, RightsChange::Grant, "clerk@hq", right);
    }
    try_subscribe(&mut world).unwrap();
    world.send(HQ, "news", "allowed");
    world.change_rights(HQ, "news", RightsChange::Revoke, "clerk@hq", "receive");
    world.send(HQ, "news", "secret");
    assert_eq!(world.texts(HQ, "plain"), ["allowed"]);
}

#[test]
fn a_full_subscriber_holds_up_a_transactional_message_whole() {
    let mut world = alone();
    topic(&mut world, HQ, "news", true);
    world.create(HQ, "small", QueueOptions::new().transactional(true).quota(1500));
    subscribe(&mut world, HQ, "news", "paid@hq");
    subscribe(&mut world, HQ, "news", "small@hq");
    let large = || vec![send("news", vec![b'x'; 800])];
    world.transact(HQ, large()).unwrap();
    assert_eq!(refusal(world.transact(HQ, large())), ErrorKind::QueueQuotaExceeded);
    assert_eq!(world.peek_all(HQ, "paid").len(), 1);
    world.delete(HQ, "small");
    world.transact(HQ, large()).unwrap();
    assert_empty(&mut world, HQ, "system:deadxact");
}

#[test]
fn a_send_to_a_known_queue_of_the_other_kind_warns_at_once() {
    let mut world = relayed();
    topic(&mut world, B, "news", false);
    world.wait(9 * SECOND);
    let codes = |all: Vec<Warning>| Vec::from_iter(all.into_iter().map(|it| it.code));
    assert_eq!(codes(world.send(A, "paid@b", "x").warnings), ["transaction_mismatch"]);
    assert_eq!(codes(world.pay(A, "news@b", "x").warnings), ["transaction_mismatch"]);
    assert_eq!(codes(world.pay(A, "plain@b", "x").warnings), ["transaction_mismatch"]);
    assert_eq!(world.pay(A, "paid@b", "x").warnings, []);
    assert_eq!(world.send(A, "plain@b", "x").warnings, []);
}
