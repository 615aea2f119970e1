use std::time::Duration;

use postroad_model::{Draft, Journal};

use super::{A, B, Class, HQ, R, SECOND, TICK, alone, assert_empty, classes, only, relayed, text};
use crate::tests::rig::send;

fn kept(body: &str) -> Draft {
    Draft::from(body).journal(Journal::Negative)
}

#[test]
fn a_message_expires_on_time_with_no_reader_and_through_a_restart() {
    let mut world = alone();
    world.send(HQ, "plain", kept("x").time_to_be_received(SECOND * 60));
    world.wait(SECOND * 20);
    world.restart(HQ);
    assert_eq!(only(&mut world, HQ, "plain").time_remaining(), Some(SECOND * 40));
    world.wait(SECOND * 40 - TICK);
    assert_empty(&mut world, HQ, "system:deadletter");
    world.wait(TICK);
    assert_eq!(classes(&mut world, HQ, "system:deadletter"), [Class::NACK_RECEIVE_TIMEOUT]);
    world.wait(SECOND * 1000);
    assert_eq!(only(&mut world, HQ, "system:deadletter").time_remaining(), None);
}

#[test]
fn a_message_does_not_expire_while_a_reader_holds_it() {
    let mut world = alone();
    world.send(HQ, "plain", kept("x").time_to_be_received(SECOND));
    let reader = world.open(HQ, "plain");
    world.hold(reader);
    world.wait(SECOND * 2);
    assert_empty(&mut world, HQ, "system:deadletter");
    world.close(reader);
    only(&mut world, HQ, "system:deadletter");
}

#[test]
fn each_message_of_a_transaction_keeps_its_own_timer() {
    let mut world = alone();
    let brief = Draft::from("brief").time_to_be_received(SECOND);
    world.transact(HQ, vec![send("paid", brief), send("paid", "lasting")]).unwrap();
    world.wait(SECOND);
    assert_eq!(world.texts(HQ, "paid"), ["lasting"]);
    assert_eq!(world.hosts[HQ].discards["nack_receive_timeout"], 1);
    assert_empty(&mut world, HQ, "system:deadxact");
}

#[test]
fn no_time_to_reach_the_queue_still_allows_one_attempt() {
    let mut world = relayed();
    for to in ["plain", "plain@b"] {
        world.send(A, to, kept("x").time_to_reach_queue(Duration::ZERO));
    }
    world.wait(SECOND * 10);
    assert_eq!([A, B].map(|host| world.peek_all(host, "plain").len()), [1, 1]);
}

#[test]
fn the_time_remaining_crosses_links_whatever_the_clocks_say() {
    let mut world = relayed();
    world.hosts[B].skew = 300_000_000;
    world.cut(R, B);
    world.send(A, "plain@b", Draft::from("x").time_to_be_received(SECOND * 60));
    world.wait(SECOND * 10);
    world.mend(R, B);
    world.wait(SECOND * 5);
    assert_eq!(only(&mut world, B, "plain").time_remaining(), Some(SECOND * 45));
}

#[test]
fn either_timer_ends_a_journey_wherever_the_message_waits() {
    for (one, other) in [(A, R), (R, B)] {
        let mut world = relayed();
        world.cut(one, other);
        world.send(A, "plain@b", kept("reach").time_to_reach_queue(SECOND));
        world.send(A, "plain@b", kept("receive").time_to_be_received(SECOND));
        world.pay(A, "paid@b", kept("paid").time_to_reach_queue(SECOND));
        world.wait(SECOND);
        let timeouts = classes(&mut world, A, "system:deadletter");
        assert_eq!(timeouts, [Class::NACK_REACH_QUEUE_TIMEOUT; 2]);
        let dead = only(&mut world, A, "system:deadxact");
        assert_eq!((dead.class(), dead.in_doubt()), (Class::NACK_REACH_QUEUE_TIMEOUT, one == R));

        world.mend_all();
        world.pay(A, "paid@b", "next");
        world.wait(SECOND * 10);
        assert_empty(&mut world, B, "plain");
        assert_eq!(text(&only(&mut world, B, "paid")), "next");
    }
}

#[test]
fn a_source_that_hears_nothing_gives_up_on_its_hidden_copy_after_a_grace() {
    let mut world = relayed();
    let draft = kept("x").time_to_be_received(SECOND * 10).time_to_reach_queue(SECOND * 4);
    world.pay(A, "paid@b", draft);
    world.cut(R, B);
    world.wait(SECOND * 14 - TICK);
    assert_empty(&mut world, A, "system:deadxact");
    world.wait(TICK);
    world.mend(R, B);
    world.wait(SECOND * 5);
    let dead = only(&mut world, A, "system:deadxact");
    assert_eq!((dead.class(), dead.in_doubt()), (Class::NACK_RECEIVE_TIMEOUT_AT_SENDER, true));
}
