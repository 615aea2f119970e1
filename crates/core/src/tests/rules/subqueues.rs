use postroad_model::{Draft, Journal};
use postroad_protocol::ActionKind;

use super::{
    Class, ErrorKind, HQ, QueueOptions, SECOND, TICK, alone, assert_empty, classes, only, refusal,
    text,
};

fn aside() -> ActionKind {
    ActionKind::Move(Some("aside".into()))
}

#[test]
fn a_move_keeps_the_lookup_id_resets_the_abort_count_and_is_no_receipt() {
    let mut world = alone();
    world.set_queue(HQ, "paid", QueueOptions::new().journal(true));
    world.pay(HQ, "paid", "x");
    let reader = world.open(HQ, "paid");
    let original = world.hold(reader);
    world.abort(reader, &original);
    world.take(HQ, "paid", aside());
    world.restart(HQ);
    assert_empty(&mut world, HQ, "paid");
    world.take(HQ, "paid;aside", ActionKind::Move(None));
    let back = only(&mut world, HQ, "paid");
    assert_eq!((back.lookup_id(), back.abort_count()), (original.lookup_id(), 0));
    assert_eq!(back.move_count(), 2);
    assert_empty(&mut world, HQ, "paid:journal");
}

#[test]
fn a_subqueue_shares_the_quota_journal_and_timers_of_its_queue() {
    let mut world = alone();
    let size = Draft::from("a").size() as u64;
    world.set_queue(HQ, "plain", QueueOptions::new().journal(true).quota(2 * size));
    world.send(HQ, "plain", "a");
    world.send(HQ, "plain", Draft::from("b").time_to_be_received(SECOND));
    world.take(HQ, "plain", aside());
    world.take(HQ, "plain", aside());
    assert_eq!(refusal(world.try_send(HQ, "plain", "c")), ErrorKind::QueueQuotaExceeded);
    world.wait(SECOND);
    world.receive(HQ, "plain;aside");
    assert_empty(&mut world, HQ, "plain;aside");
    assert_eq!(world.texts(HQ, "plain:journal"), ["a"]);
}

#[test]
fn an_aborted_message_waits_out_the_retry_delay_and_past_the_limit_is_poison() {
    let mut world = alone();
    world.set_queue(HQ, "paid", QueueOptions::new().retry_limit(2).retry_delay(SECOND));
    world.pay(HQ, "paid", "bad");
    for attempt in 1..=3 {
        let reader = world.open(HQ, "paid");
        let message = world.hold(reader);
        world.abort(reader, &message);
        world.restart(HQ);
        world.wait(SECOND - TICK);
        assert_empty(&mut world, HQ, "paid");
        assert_eq!(world.peek_all(HQ, "paid:poison").len(), usize::from(attempt == 3));
        world.wait(TICK);
    }
    assert_empty(&mut world, HQ, "paid");
}

#[test]
fn a_purge_spares_subqueues_and_takes_a_held_message_only_if_it_comes_back() {
    let mut world = alone();
    for body in ["moved", "confirmed", "aborted", "abandoned", "waiting"] {
        world.pay(HQ, "paid", Draft::from(body).journal(Journal::Negative));
    }
    world.take(HQ, "paid", aside());
    let reader = world.open(HQ, "paid");
    let [confirmed, aborted, _] = [(); 3].map(|()| world.hold(reader));
    assert_eq!(world.purge(HQ, "paid"), Ok(1));
    world.act(reader, &confirmed, ActionKind::Confirm).unwrap();
    world.abort(reader, &aborted);
    world.close(reader);
    assert_empty(&mut world, HQ, "paid");
    assert_eq!(text(&only(&mut world, HQ, "paid;aside")), "moved");
    assert_eq!(world.texts(HQ, "system:deadxact"), ["waiting", "aborted", "abandoned"]);
    assert_eq!(classes(&mut world, HQ, "system:deadxact"), [Class::NACK_Q_PURGED; 3]);
}

#[test]
fn a_deletion_that_a_power_failure_cut_short_is_finished_at_the_next_start() {
    let mut world = alone();
    world.set_queue(HQ, "plain", QueueOptions::new().journal(true));
    for _ in 0..3 {
        world.send(HQ, "plain", Draft::from("x").journal(Journal::Negative));
    }
    world.receive(HQ, "plain");
    world.take(HQ, "plain", aside());
    world.hosts[HQ].power_fails_at = Some(crate::tests::rig::CommitPoint::Answered);
    world.delete(HQ, "plain");
    world.start(HQ);
    world.run_until_idle();
    assert_eq!(classes(&mut world, HQ, "system:deadletter"), [Class::NACK_Q_DELETED; 2]);
    assert_eq!(world.total(HQ).0, 2);
}
