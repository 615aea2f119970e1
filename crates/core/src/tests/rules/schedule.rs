//! Scheduled delivery.

use postroad_model::{Acks, Draft, Message, Select, SubscriberOptions, TopicOptions};
use postroad_protocol::{ActionKind, Position, ReadMode, call};

use super::{
    A, B, Class, ErrorKind, HQ, R, SECOND, TICK, alone, assert_empty, classes, only, refusal,
    relayed, text,
};
use crate::tests::rig::{name, send};

const HOUR: i64 = 3_600_000_000;

#[test]
fn a_message_waits_for_its_time_through_a_restart_and_holds_up_no_other() {
    let mut world = alone();
    let time = world.wall_clock(HQ) + 60 * SECOND;
    world.send(HQ, "plain", Draft::new("at").deliver_at(time));
    world.send(HQ, "plain", Draft::new("after").deliver_after(30 * SECOND));
    world.send(HQ, "plain", "now");
    world.restart(HQ);
    world.wait(30 * SECOND - TICK);
    assert_eq!(world.texts(HQ, "plain"), ["now"]);
    assert_eq!(world.texts(HQ, "plain;scheduled$"), ["at", "after"]);
    world.wait(30 * SECOND);
    assert_eq!(world.texts(HQ, "plain"), ["now", "after"]);
    world.wait(TICK);
    assert_eq!(world.texts(HQ, "plain"), ["now", "after", "at"]);
    assert_empty(&mut world, HQ, "plain;scheduled$");
}

#[test]
fn no_way_of_choosing_gets_a_message_early_and_a_waiting_reader_gets_it_on_time() {
    let mut world = alone();
    let id = world.send(HQ, "plain", Draft::new("later").deliver_after(SECOND)).ids[0];
    let lookup = only(&mut world, HQ, "plain;scheduled$").lookup_id();
    let reader = world.open(HQ, "plain");
    for select in [Select::First, Select::Last, Select::Id(id), Select::Lookup(lookup)] {
        let found = world.read(reader, Position::Select(select), ReadMode::Receive);
        assert!(!matches!(found, Ok(Some(_))), "{select:?}");
    }
    let first = Position::Select(Select::First);
    let ticket = world.begin_read(reader, first, ReadMode::Receive, 1, 9 * SECOND);
    world.wait(SECOND);
    assert_eq!(text(&world.end_read(ticket).unwrap()[0]), "later");
}

#[test]
fn it_travels_at_once_and_comes_due_while_the_line_is_down() {
    let mut world = relayed();
    let time = world.wall_clock(B) + 600 * SECOND;
    let prices = Draft::new("prices").deliver_at(time).time_to_reach_queue(10 * SECOND);
    world.pay(A, "paid@b", prices);
    world.wait(SECOND);
    world.cut(R, B);
    assert_empty(&mut world, B, "paid");
    world.wait(600 * SECOND);
    assert_eq!(only(&mut world, B, "paid").deliver_at(), Some(time));
}

#[test]
fn a_delay_counts_the_time_on_the_way_and_no_clock() {
    for skew in [-HOUR, HOUR] {
        let mut world = relayed();
        world.hosts[B].stepped = skew;
        world.kill(B);
        world.send(A, "plain@b", Draft::new("later").deliver_after(100 * SECOND));
        world.wait(40 * SECOND);
        world.start(B);
        world.wait(30 * SECOND);
        world.hosts[B].stepped += 5 * HOUR;
        world.wait(30 * SECOND - TICK);
        assert_eq!(world.texts(B, "plain;scheduled$"), ["later"]);
        world.wait(SECOND);
        assert_eq!(world.texts(B, "plain"), ["later"]);
    }
}

#[test]
fn a_delay_that_was_long_on_the_line_is_not_overtaken() {
    for to in ["plain@b", "news@b"] {
        let mut world = relayed();
        let (topic, options) = (name("news"), TopicOptions::new());
        world.call(B, call::CreateTopic { topic: topic.clone(), options }).unwrap();
        let (queue, options) = (name("plain"), SubscriberOptions::new());
        world.call(B, call::Subscribe { topic, queue, options }).unwrap();
        let later = |body| Draft::new(body).deliver_after(60 * SECOND);
        world.stall(A, R, SECOND);
        world.send(A, to, later("first"));
        world.pause(A, to, true);
        world.hosts[A].stepped = -HOUR;
        world.send(A, to, later("second"));
        world.wait(2 * SECOND);
        world.pause(A, to, false);
        world.wait(99 * SECOND);
        assert_eq!(world.texts(B, "plain"), ["first", "second"], "{to}");
    }
}

#[test]
fn a_time_follows_the_clock_when_that_is_set() {
    let mut world = alone();
    let time = world.wall_clock(HQ) + 3600 * SECOND;
    world.send(HQ, "plain", Draft::new("at").deliver_at(time));
    world.hosts[HQ].stepped = -HOUR;
    world.wait(3601 * SECOND);
    assert_empty(&mut world, HQ, "plain");
    world.hosts[HQ].stepped = 0;
    world.wait(SECOND);
    assert_eq!(world.texts(HQ, "plain"), ["at"]);
}

#[test]
fn a_receive_cancels_it_and_only_a_purge_of_the_scheduled_ones_removes_it() {
    let mut world = alone();
    for body in ["cancelled", "purged"] {
        let draft = Draft::new(body).deliver_after(SECOND).admin_queue("plain".parse().unwrap());
        world.pay(HQ, "paid", draft.acks(Acks::RECEIPT | Acks::NO_RECEIPT));
    }
    assert_eq!(text(&world.take(HQ, "paid;scheduled$", ActionKind::Confirm)), "cancelled");
    assert_eq!(world.purge(HQ, "paid"), Ok(0));
    assert_eq!(world.purge(HQ, "paid;scheduled$"), Ok(1));
    world.wait(9 * SECOND);
    assert_empty(&mut world, HQ, "paid");
    let told = classes(&mut world, HQ, "plain");
    assert!(told.len() == 2 && !told.contains(&Class::ACK_RECEIVE), "{told:?}");
}

#[test]
fn its_time_to_be_received_counts_from_the_send() {
    let mut world = alone();
    let living = |seconds| {
        Draft::new("brief").deliver_after(10 * SECOND).time_to_be_received(seconds * SECOND)
    };
    assert_eq!(refusal(world.try_send(HQ, "plain", living(10))), ErrorKind::InvalidArgument);
    world.send(HQ, "plain", living(11));
    world.wait(10 * SECOND);
    assert_eq!(world.texts(HQ, "plain"), ["brief"]);
    world.wait(SECOND);
    assert_empty(&mut world, HQ, "plain");
}

#[test]
fn the_messages_of_a_transaction_that_are_due_together_have_ends_of_their_own() {
    let mut world = relayed();
    let later = || Draft::new("later").deliver_after(60 * SECOND);
    let drafts = [later(), Draft::new("one"), Draft::new("two"), later()];
    world.transact(A, drafts.map(|draft| send("paid@b", draft)).into()).unwrap();
    world.wait(61 * SECOND);
    let ends = |it: &Message| it.transaction().map(|part| (text(it), part.first, part.last));
    let found = Vec::from_iter(world.peek_all(B, "paid").iter().flat_map(ends));
    let expected = [
        ("one", true, false),
        ("two", false, true),
        ("later", true, false),
        ("later", false, true),
    ];
    assert_eq!(found, expected.map(|(text, first, last)| (text.to_owned(), first, last)));
}
