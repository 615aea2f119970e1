use postroad_model::{Draft, Journal, OutgoingState, limits};
use postroad_protocol::ActionKind;

use super::{
    A, B, Class, ErrorKind, QueueOptions, R, Routing, SECOND, World, assert_empty, classes, direct,
    only, refusal, relayed, route_by,
};
use crate::{
    QueueId,
    ledger::Work,
    tests::rig::{CommitPoint, name, noise, send},
};

#[test]
fn the_largest_message_crosses_a_router_intact() {
    let mut world = relayed();
    let largest = Draft::new(vec![7; limits::MESSAGE_BYTES - limits::FIXED_PROPERTY_BYTES]);
    let too_large = world.try_send(A, "plain@b", largest.clone().label("x"));
    assert_eq!(refusal(too_large), ErrorKind::MessageTooLarge);
    world.send(A, "plain@b", largest.clone());
    assert!(only(&mut world, B, "plain").properties() == &largest);
}

#[test]
fn a_power_failure_at_any_point_of_a_hop_neither_loses_nor_repeats() {
    use CommitPoint::{Answered, Decided, Synced, Written};
    for (host, point) in [R, B]
        .into_iter()
        .flat_map(|host| [Decided, Written, Synced, Answered].map(|it| (host, it)))
    {
        let mut world = relayed();
        world.hosts[host].power_fails_at = Some(point);
        world.send(A, "plain@b", "x");
        world.start(host);
        world.wait(SECOND * 5);
        world.hosts[host].power_fails_at = Some(point);
        world.pay(A, "paid@b", "x");
        world.start(host);
        world.wait(SECOND * 10);
        assert_eq!([A, R, B].map(|host| world.total(host).0), [0, 0, 2], "{host} {point:?}");
    }
}

#[test]
fn both_spellings_of_a_queue_share_one_lane() {
    let mut world = relayed();
    let QueueId::Application(number) = world.view(B).local(&name("paid")).unwrap().id else {
        unreachable!()
    };
    let by_number = format!(r"PRIVATE={}\{number:x}", world.hosts[B].peer.id);
    world.cut(A, R);
    for (body, to) in [("1", "paid@b"), ("2", &by_number), ("3", r"B\PRIVATE$\Paid")] {
        world.pay(A, to, body);
    }
    assert_eq!(world.outgoing(A, "paid@b").unsent, 3);
    world.mend(A, R);
    world.wait(SECOND * 5);
    assert_eq!(world.texts(B, "paid"), ["1", "2", "3"]);
}

#[test]
fn no_refusal_hides_behind_a_confirmation_however_many_there_are() {
    let mut world = direct();
    world.set_queue(B, "paid", QueueOptions::new().require_authentication(true));
    world.pay(A, "paid@b", Draft::from("opens the link").authenticate(true));
    // The target's notices wait, so that all the refusals are outstanding at once.
    let notices = name(r"a\system$;JOURNAL")
        .with_part(postroad_model::internal::Part::Subqueue("notices".into()));
    world.pause(B, notices.as_str(), true);
    let sends =
        (0..1100).map(|number| send("paid@b", Draft::from("x").authenticate(number % 2 == 0)));
    world.transact(A, sends.collect()).unwrap();
    world.pause(B, notices.as_str(), false);
    world.wait(SECOND * 60);
    assert_eq!(world.peek_all(B, "paid").len(), 551);
    assert_eq!(classes(&mut world, A, "system:deadxact"), [Class::NACK_BAD_SIGNATURE; 550]);
    assert_eq!(world.total(A).0, 550);
}

#[test]
fn a_redirect_mends_a_mistyped_name_and_keeps_ids_and_order() {
    let mut world = relayed();
    let ids = ["1", "2", "3"].map(|body| world.pay(A, "paid@bb", body).ids[0]);
    world.restart(A);
    world.wait(SECOND);
    assert_eq!(world.redirect(A, "paid@bb", "paid@b", false).redirected, 3);
    assert_eq!(world.peek_all(B, "paid").iter().map(|it| it.id()).collect::<Vec<_>>(), ids);
    assert_eq!(world.total(A), (0, 0));
}

#[test]
fn what_may_have_left_is_in_doubt_even_after_a_restart() {
    let mut world = relayed();
    world.cut(R, B);
    world.pay(A, "paid@b", Draft::from("left").journal(Journal::Negative));
    assert_eq!(world.redirect(R, "paid@b", "paid@a", true).from_elsewhere, 1);
    world.cut(A, R);
    world.run_until_idle();
    world.pay(A, "paid@b", "stayed");
    world.restart(A);
    world.run_until_idle();
    let outcome = world.redirect(A, "paid@b", "paid", false);
    assert_eq!((outcome.redirected, outcome.in_doubt), (1, 1));
    assert_eq!(world.texts(A, "paid"), ["stayed"]);
    assert_eq!(world.purge_outgoing(A, "paid@b"), 1);
    assert!(only(&mut world, A, "system:deadxact").in_doubt());
}

/// Crashes the source out of reach of the router, and counts what a redirect then finds in doubt.
fn in_doubt_after_a_crash(world: &mut World, queue: &str) -> u64 {
    world.lose_power(A);
    world.cut(A, R);
    world.start(A);
    world.run_until_idle();
    world.redirect(A, &format!("{queue}@b"), queue, false).in_doubt
}

#[test]
fn what_a_plugin_delayed_is_not_in_doubt_after_a_crash_though_others_left_around_it() {
    let mut world = relayed();
    route_by(&mut world, A, |label| match label {
        "later" => Routing::Delay(SECOND * 3600),
        _ => Routing::Default,
    });
    for label in ["now", "later", "now", "later", "now"] {
        world.send(A, "plain@b", Draft::from(label).label(label));
    }
    world.stall(R, A, SECOND * 1000);
    world.send(A, "plain@b", "unanswered");
    assert_eq!(in_doubt_after_a_crash(&mut world, "plain"), 1);
    assert_eq!(world.texts(A, "plain"), ["later", "later"]);
}

#[test]
fn only_the_message_that_knocks_at_a_full_next_hop_is_in_doubt_after_a_crash() {
    let mut world = relayed();
    world.pay(A, "paid@b", "opens the lane");
    world.set_disk_problem(R, Some("no room"));
    world.transact(A, vec![send("paid@b", "x"); 21]).unwrap();
    world.wait(SECOND * 5);
    assert_eq!(in_doubt_after_a_crash(&mut world, "paid"), 1);
    assert_eq!(world.peek_all(A, "paid").len(), 20);
}

#[test]
fn only_what_fitted_in_the_window_of_a_silent_link_is_in_doubt_after_a_crash() {
    let mut world = relayed();
    world.send(A, "plain@b", "opens the link");
    world.stall(R, A, SECOND * 1000);
    let sends = vec![send("plain@b", noise(100_000)); 50];
    world.commit(A, Work { sends, ..world.work(A) }).unwrap();
    let left = world.peek_all(B, "plain").len() as u64 - 1;
    let in_doubt = in_doubt_after_a_crash(&mut world, "plain");
    assert!((1..10).contains(&in_doubt) && left <= in_doubt, "{left} left, {in_doubt} in doubt");
}

#[test]
fn a_pause_takes_sends_and_outlasts_a_restart() {
    let mut world = relayed();
    world.pause(A, "plain@b", true);
    world.restart(A);
    world.send(A, "plain@b", "x");
    world.wait(SECOND * 5);
    assert_eq!(world.outgoing(A, "plain@b").state, OutgoingState::Paused);
    assert_empty(&mut world, B, "plain");
    world.pause(A, "plain@b", false);
    only(&mut world, B, "plain");
}

#[test]
fn a_payment_that_is_returned_by_two_routes_is_one_dead_letter() {
    let mut world = direct();
    world.pause(R, "system:deadletter@a", true);
    world.pay(A, "paid@b", "x");
    world.stall(A, B, SECOND * 1000);
    world.take(B, "paid", ActionKind::Reject);
    world.cut(A, B);
    world.wait(SECOND * 5);
    world.restart(B);
    world.wait(SECOND * 5);
    assert_eq!([A, R, B].map(|host| world.total(host).0), [1, 1, 0]);
    world.pause(R, "system:deadletter@a", false);
    assert_eq!([A, R, B].map(|host| world.total(host).0), [1, 0, 0]);
}
