//! A plugin that misses its deadline rejects nothing, whichever way the message comes.

use postroad_model::{ComputerOptions, inquiry::ReportOrder};
use postroad_protocol::ActionKind;

use super::*;
use crate::tests::rig::Answer;

#[test]
fn a_sender_is_told_to_retry_and_what_it_received_counts_no_failed_attempt() {
    for load in [on_admit, on_arrive] {
        each_way(alone, |world| {
            world.pay(HQ, "paid", "in");
            load(world, HQ, late(1, count));
            let reader = world.open(HQ, "paid");
            for expected in [Err(ErrorKind::Busy), Ok(())] {
                let message = world.hold(reader);
                assert_eq!(message.abort_count(), 0);
                let commit = Commit {
                    sends: vec![send("books", "out")],
                    actions: vec![reader.action(&message, ActionKind::Confirm)],
                    key: Some("key".into()),
                    ..Commit::transaction()
                };
                let ticket = world.begin_commit(reader.client, commit);
                world.wait(DEADLINE);
                assert_eq!(world.outcome(ticket).map(drop).map_err(|it| it.kind()), expected);
            }
            assert_eq!(world.texts(HQ, "books"), ["out"]);
            assert_eq!((world.total(HQ).0, world.counter(HQ, "n")), (1, 1));
        });
    }
}

#[test]
fn a_producer_outside_the_cluster_is_told_to_retry() {
    for load in [on_admit, on_arrive] {
        each_way(alone, |world| {
            load(world, HQ, late(1, count));
            let letter = Box::new(Import::new(name("plain"), "x".into()));
            let ticket = world.propose(HQ, Proposal::Import(world.admin(HQ), letter));
            world.wait(DEADLINE);
            let Some(Answer::Imported(outcome)) = world.answers.remove(&ticket) else { panic!() };
            assert_eq!((refusal(outcome), world.total(HQ).0), (ErrorKind::Busy, 0));
            assert_eq!(import(world, HQ, "plain", "x".into()), Fate::Stored);
        });
    }
}

#[test]
fn a_peers_messages_are_deferred_and_then_arrive_once_and_in_order() {
    for queue in ["plain", "paid"] {
        each_way(relayed, |world| {
            on_arrive(world, B, late(2, count));
            let sends = ["1", "2", "3"].map(|it| send(&format!("{queue}@b"), it)).into();
            let work = Work { sends, transactional: queue == "paid", ..world.work(A) };
            world.commit(A, work).unwrap();
            world.wait(DEADLINE);
            assert_empty(world, B, queue);
            world.wait(SECOND * 120);
            assert_eq!(world.texts(B, queue), ["1", "2", "3"]);
            assert_eq!((world.counter(B, "n"), world.total(A).0), (3, 0));
        });
    }
}

#[test]
fn a_departure_waits_and_is_asked_about_again() {
    let (mut world, first) = (relayed(), Cell::new(Some(Refusal::Late("too slow".into()))));
    route_by(&mut world, A, move |_| first.take().map_or(Routing::Default, Routing::Refused));
    world.transact(A, vec![send("paid@b", "1"), send("paid@b", "2")]).unwrap();
    world.wait(SECOND * 5 - TICK);
    assert_empty(&mut world, B, "paid");
    world.wait(TICK);
    assert_eq!(world.texts(B, "paid"), ["1", "2"]);
}

#[test]
fn an_operators_redirect_is_asked_about_again_and_keeps_its_order() {
    each_way(relayed, |world| {
        world.transact(A, ["1", "2", "3"].map(|it| send("paid@typo", it)).into()).unwrap();
        on_admit(world, A, late(2, count));
        let (number, ticket) = (world.view(A).outgoing(&name("paid@typo"))[0], world.number());
        world.tell_outgoing(A, number, move |queue, _| {
            queue.handle_redirect(&name("paid@b"), false, crate::tests::rig::some_act(), ticket);
        });
        world.wait(DEADLINE * 3);
        assert!(matches!(world.answers[&ticket], Answer::Redirected(it) if it.redirected == 3));
        assert_eq!(world.texts(B, "paid"), ["1", "2", "3"]);
        assert_eq!((world.counter(A, "n"), world.total(A).0), (3, 0));
    });
}

#[test]
fn a_report_policy_is_asked_again() {
    for (host, passages) in [(A, 1), (R, 2), (B, 1)] {
        each_way(relayed, |world| {
            world.set_computer(A, ComputerOptions::new().report_queue(name("plain@a")));
            let policy = late(2, |call| {
                call.verdict.reports = Some(vec![ReportOrder::Route(name("audit"))]);
            });
            world.load_plugin(host, Plugin::default().reports(policy));
            world.pay(A, "paid@b", Draft::from("x").trace(true));
            world.wait(SECOND * 60);
            only(world, B, "paid");
            assert_eq!(world.peek_all(host, "audit").len(), passages);
            assert_eq!(world.peek_all(A, "plain").len(), 4 - passages);
        });
    }
}
