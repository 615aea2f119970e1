//! A plugin has a message copied to more queues.

use postroad_model::inquiry::CopyOrder;

use super::*;
use crate::tests::rig::CommitPoint;

fn copying(queues: &'static [&str]) -> impl Fn(&mut Call<'_>) {
    move |call| queues.iter().for_each(|queue| call.copy(queue))
}

#[test]
fn a_copy_has_the_id_the_sender_and_the_edited_content_and_is_neither_journaled_nor_acknowledged() {
    each_way(relayed, |world| {
        on_admit(world, A, |call| {
            copying(&["audit", "audit@r"])(call);
            call.edit(Edit::Body("edited".into()));
        });
        let draft = Draft::from("x").journal(Journal::Both).acks(Acks::ARRIVAL);
        let id = world.send(A, "plain@b", draft.admin_queue(name("plain@a"))).ids[0];
        assert_eq!(only(world, B, "plain").copy_of(), None);
        for host in [A, R] {
            let copy = only(world, host, "audit");
            assert_eq!((copy.id(), copy.sender()), (id, &world.admin(A)));
            assert_eq!((text(&copy), copy.copy_of()), ("edited".into(), Some(name("plain@b"))));
        }
        assert_eq!(classes(world, A, "plain"), [Class::ACK_REACH_QUEUE]);
        assert_eq!(only(world, A, "system:journal").copy_of(), None);
    });
}

#[test]
fn a_message_its_copy_and_its_count_share_one_commit() {
    use CommitPoint::{Decided, Synced, Written};
    each_way(alone, |world| {
        on_admit(world, HQ, |call| {
            count(call);
            call.copy("audit");
        });
        for point in [Decided, Written, Synced] {
            let work = Work { sends: vec![send("plain", "x")], ..world.work(HQ) };
            world.propose(HQ, Proposal::Work(work));
            world.hosts[HQ].power_fails_at = Some(point);
            world.run_until_idle();
            assert!(!world.is_up(HQ));
            world.start(HQ);
            world.run_until_idle();
            let stored = ["plain", "audit"].map(|queue| world.peek_all(HQ, queue).len());
            assert_eq!(stored, [world.counter(HQ, "n"); 2], "{point:?}");
        }
        assert!(world.counter(HQ, "n") > 0, "what was synced is kept");
    });
}

#[test]
fn a_copy_needs_the_right_of_the_sender() {
    each_way(alone, |world| {
        on_admit(world, HQ, copying(&["audit"]));
        world.change_rights(HQ, "audit", RightsChange::Deny, "bob", "send");
        let work = Work { user: user("bob@hq"), sends: vec![send("plain", "x")], ..world.work(HQ) };
        let error = world.commit(HQ, work).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::AccessDenied);
        assert!(error.to_string().starts_with("a plugin copied the message, but "), "{error}");
        assert_eq!(world.total(HQ).0, 0);
    });
}

#[test]
fn a_copy_that_is_refused_stops_its_message_and_the_other_copies() {
    each_way(alone, |world| {
        world.set_queue(HQ, "books", QueueOptions::new().quota(1));
        for queues in [&["audit", "missing"], &["audit", "books"], &["audit", "system:journal"]] {
            on_admit(world, HQ, copying(queues));
            assert!(world.try_send(HQ, "plain", "x").is_err(), "{queues:?}");
            assert_eq!(world.total(HQ).0, 0);
        }
    });
}

#[test]
fn the_copies_of_one_commit_must_fit_together() {
    each_way(alone, |world| {
        on_admit(world, HQ, copying(&["books"]));
        let sends = |count| vec![send("paid", noise(1000)); count];
        world.set_queue(HQ, "books", QueueOptions::new().quota(2000));
        assert_eq!(refusal(world.transact(HQ, sends(2))), ErrorKind::QueueQuotaExceeded);
        world.set_computer(HQ, postroad_model::ComputerOptions::new().quota(2000));
        assert_eq!(refusal(world.transact(HQ, sends(1))), ErrorKind::ComputerQuotaExceeded);
        assert_eq!(world.total(HQ).0, 0);
    });
}

#[test]
fn a_copy_takes_the_kind_of_its_queue() {
    each_way(relayed, |world| {
        on_admit(world, A, copying(&["audit", "books", "audit@b", "books@b"]));
        world.send(A, "plain@r", Draft::from("1").priority(7).express(true));
        world.transact(A, vec![send("paid@r", "2"), send("paid@r", "3")]).unwrap();
        for host in [A, B] {
            assert_eq!(world.texts(host, "audit"), ["1", "2", "3"]);
            assert_eq!(world.texts(host, "books"), ["1", "2", "3"]);
        }
    });
}

#[test]
fn a_copy_has_the_timers_and_the_schedule_of_its_message_only_on_request() {
    each_way(relayed, |world| {
        let script = |call: &mut Call<'_>| {
            call.copy("audit");
            call.verdict.copies.push(CopyOrder { queue: name("books"), keeps_timers: true });
        };
        on_admit(world, A, script);
        on_arrive(world, B, script);
        let draft = Draft::from("x").deliver_after(SECOND * 10).time_to_be_received(SECOND * 30);
        world.send(A, "plain@b", draft);
        for expected in [[1, 0], [1, 1], [1, 0]] {
            for host in [A, B] {
                assert_eq!(["audit", "books"].map(|it| world.peek_all(host, it).len()), expected);
            }
            world.wait(SECOND * 20);
        }
    });
}

#[test]
fn a_copy_of_an_encrypted_message_is_sealed_and_signed_for_its_own_target() {
    each_way(relayed, |world| {
        on_admit(world, A, copying(&["audit", "audit@r"]));
        world.send(A, "plain@b", Draft::from("secret").encrypt(true).authenticate(true));
        for (host, queue) in [(B, "plain"), (A, "audit"), (R, "audit")] {
            let it = only(world, host, queue);
            assert!(it.body() == "secret" && it.is_authenticated(), "{it:?}");
            assert!(world.is_sealed_on_disk(host, queue, &it));
        }
    });
}

#[test]
fn a_copy_into_a_topic_reaches_its_subscribers() {
    each_way(relayed, |world| {
        for (host, subscriber) in [(A, "audit@a"), (A, "audit@r"), (B, "audit@b")] {
            if world.view(host).topic(&name("news")).is_err() {
                topic(world, host, "news", false);
            }
            subscribe(world, host, "news", subscriber);
        }
        on_admit(world, A, copying(&["news"]));
        on_arrive(world, B, copying(&["news"]));
        world.pay(A, "paid@b", "x");
        [A, R, B].into_iter().for_each(|host| assert_eq!(world.texts(host, "audit"), ["x"]));
        only(world, B, "paid");
    });
}

#[test]
fn no_queue_gets_a_message_twice_and_no_plugin_sees_a_local_copy() {
    each_way(alone, |world| {
        let script = |call: &mut Call<'_>| {
            count(call);
            copying(&["audit", "AUDIT@hq", "plain"])(call);
        };
        world.load_plugin(HQ, Plugin::default().admit(script).arrive(script));
        world.send(HQ, "plain", "x");
        assert_eq!((world.total(HQ).0, world.counter(HQ, "n")), (2, 2));
    });
}

#[test]
fn plugins_that_copy_to_each_other_make_no_loop() {
    each_way(relayed, |world| {
        on_arrive(world, A, copying(&["plain@b", "audit"]));
        on_arrive(world, B, copying(&["plain@a", "audit"]));
        world.send(R, "plain@b", "x");
        world.wait(SECOND * 60);
        assert_eq!([R, A, B].map(|host| world.total(host).0), [0, 2, 2]);
    });
}

#[test]
fn a_copy_that_leaves_the_target_is_the_targets_and_rests_on_the_senders_right() {
    each_way(relayed, |world| {
        on_arrive(world, B, copying(&["books@r"]));
        let id = world.pay(A, "paid@b", Draft::from("x").authenticate(true)).ids[0];
        let copy = only(world, R, "books");
        assert_eq!((copy.id(), copy.sender().as_str()), (id, "system@b"));
        assert!(copy.publisher() == Some(world.admin(A)) && copy.is_authenticated());

        world.change_rights(R, "books", RightsChange::Deny, "admin@a", "send");
        world.pay(A, "paid@b", "y");
        world.wait(SECOND * 5);
        assert_eq!(world.texts(B, "paid"), ["x", "y"]);
        assert_eq!(world.texts(R, "books"), ["x"]);
        assert_eq!(classes(world, B, "system:deadxact"), [Class::NACK_ACCESS_DENIED]);
        assert_empty(world, A, "system:deadxact");
    });
}

#[test]
fn a_copy_that_another_computer_refuses_is_a_dead_letter_and_its_message_arrives() {
    each_way(relayed, |world| {
        on_admit(world, A, copying(&["missing@r"]));
        world.send(A, "plain@b", Draft::from("x").journal(Journal::None));
        only(world, B, "plain");
        let dead = only(world, A, "system:deadletter");
        assert_eq!((dead.copy_of(), dead.in_doubt()), (Some(name("plain@b")), false));
    });
}

#[test]
fn what_becomes_of_a_copy_on_the_target_tells_the_source_nothing() {
    each_way(relayed, |world| {
        on_arrive(world, B, copying(&["books"]));
        world.pay(A, "paid@b", Draft::from("x").journal(Journal::Both));
        world.take(B, "books", postroad_protocol::ActionKind::Reject);
        world.wait(SECOND * 5);
        assert_eq!(world.outgoing(A, "paid@b").awaiting_receipt, 1);
        world.receive(B, "paid");
        world.wait(SECOND * 5);
        only(world, A, "system:journal");
        assert_eq!(world.total(A).0, 1);
    });
}
