use postroad_model::Draft;

use super::{
    A, B, Class, ErrorKind, HostId, QueueOptions, R, SECOND, World, classes, direct, only,
    problems, refusal, relayed,
};
use crate::{
    cluster::{Document, MemberRecord, Removal},
    tests::rig::{Contents, name},
};

fn back_up(world: &World, host: HostId) -> Contents {
    world.hosts[host].disk.written.clone()
}

fn restore(world: &mut World, host: HostId, backup: Contents) {
    world.kill(host);
    world.hosts[host].disk.restore(backup);
    world.start(host);
    world.wait(SECOND * 5);
}

/// Has the router learn a record of `a` from a life that a restore undid.
fn recall_undone_life(world: &mut World, version: u64) {
    let record = MemberRecord {
        version,
        epoch: 7,
        live_epochs: vec![7],
        // Its clock was ahead.
        started_at: world.wall_clock(A) + SECOND * 86_400,
        ..world.view(R).directory.get(world.hosts[A].peer.id).unwrap().clone()
    };
    world.publish(R, Document::Member(Box::new(record)));
    world.wait(SECOND);
}

#[track_caller]
pub(super) fn assert_sends_only_locally(world: &mut World, host: HostId, words: &str) {
    for destination in ["plain@r", "plain@nobody", "plain,plain@r"] {
        let error = world.try_send(host, destination, "x").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ComputerUnreachable);
        assert!(error.message().contains(words), "{error}");
    }
    world.send(host, "plain", "local");
    world.receive(host, "plain");
}

pub(super) fn send_both_kinds(world: &mut World, host: HostId, body: &str) {
    world.send(host, "plain@b", body);
    world.pay(host, "paid@b", body);
}

#[test]
fn a_public_queue_is_found_by_its_label_from_anywhere_even_when_cut_off() {
    let mut world = relayed();
    world.create(B, r".\orders", QueueOptions::new().label("Orders"));
    world.wait(SECOND);
    world.cut(A, R);
    world.restart(A);
    world.send(A, "Label:orders", "x");
    world.mend(A, R);
    world.create(R, r".\others", QueueOptions::new().label("Orders"));
    world.wait(SECOND * 5);
    only(&mut world, B, r".\orders");
    assert_eq!(refusal(world.try_send(A, "Label:Orders", "x")), ErrorKind::AmbiguousName);
}

#[test]
fn nothing_new_from_a_wiped_or_restored_source_is_taken_for_something_old() {
    for wiped in [true, false] {
        let mut world = relayed();
        let backup = if wiped { Contents::default() } else { back_up(&world, A) };
        send_both_kinds(&mut world, A, "before");
        restore(&mut world, A, backup);
        send_both_kinds(&mut world, A, "after");
        for queue in ["plain", "paid"] {
            assert_eq!(world.texts(B, queue), ["before", "after"]);
        }
    }
}

#[test]
fn a_restored_computer_says_so_and_reuses_no_queue_number() {
    let mut world = relayed();
    let backup = back_up(&world, B);
    let mut numbers = Vec::new();
    for queue in ["lost", "also-lost", "new"] {
        if queue == "new" {
            restore(&mut world, B, backup.clone());
        }
        world.create(B, queue, QueueOptions::new());
        world.wait(SECOND);
        numbers.push(world.view(B).local(&name(queue)).unwrap().id);
    }
    assert!(numbers.is_sorted_by(|a, b| a < b), "{numbers:?}");
    assert_eq!(problems(&world, B), ["rolled_back"]);
}

#[test]
fn a_restored_target_resumes_unaided_and_reports_the_gap() {
    let mut world = relayed();
    world.pay(A, "paid@b", "1");
    let backup = back_up(&world, B);
    world.pay(A, "paid@b", "2");
    world.stall(B, R, SECOND * 1000);
    world.pay(A, "paid@b", "3");
    restore(&mut world, B, backup);
    world.pay(A, "paid@b", "4");
    world.wait(SECOND * 10);
    assert_eq!(world.texts(B, "paid"), ["1", "3", "4"]);
    assert!(problems(&world, B).contains(&"gap"));
}

#[test]
fn hidden_copies_of_what_a_restored_target_lost_become_dead_letters_in_doubt() {
    for (source_restarts, sends_more) in
        [(false, false), (false, true), (true, false), (true, true)]
    {
        let mut world = relayed();
        let kept = |body: &str| Draft::from(body).journal(postroad_model::Journal::Both);
        world.pay(A, "paid@b", kept("1"));
        let backup = back_up(&world, B);
        world
            .transact(
                A,
                ["2", "3"].map(|body| crate::tests::rig::send("paid@b", kept(body))).into(),
            )
            .unwrap();
        if source_restarts {
            world.kill(A);
        }
        world.cut(A, R);
        restore(&mut world, B, backup);
        if source_restarts {
            world.start(A);
        }
        if sends_more {
            world.pay(A, "paid@b", kept("4"));
        }
        world.mend_all();
        world.wait(SECOND * 10);

        assert_eq!(world.texts(A, "system:deadxact"), ["2", "3"]);
        assert!(world.peek_all(A, "system:deadxact").iter().all(|it| it.in_doubt()));
        assert!(problems(&world, B).contains(&"gap"));
        let arrived = if sends_more { &["1", "4"][..] } else { &["1"] };
        arrived.iter().for_each(|_| drop(world.receive(B, "paid")));
        world.run_until_idle();
        assert_eq!(world.texts(A, "system:journal"), arrived);
        assert_eq!(world.outgoing(A, "paid@b").awaiting_receipt, 0);
    }
}

#[test]
fn a_restored_target_reports_its_gap_without_further_traffic_and_a_restarted_one_has_none() {
    let mut world = relayed();
    let backup = back_up(&world, B);
    world.pay(A, "paid@b", "no copy is kept");
    world.restart(B);
    world.wait(SECOND * 5);
    assert!(problems(&world, B).is_empty());
    restore(&mut world, B, backup);
    assert!(problems(&world, B).contains(&"gap"));
}

#[test]
fn a_source_that_has_restarted_since_still_finds_the_gap_of_a_restored_target() {
    let mut world = relayed();
    let backup = back_up(&world, B);
    world.pay(A, "paid@b", "no copy is kept");
    world.restart(A);
    world.wait(SECOND * 5);
    world.pay(A, "paid@b", "nor of this");
    assert!(problems(&world, B).is_empty());
    world.kill(A);
    restore(&mut world, B, backup);
    world.start(A);
    world.wait(SECOND * 5);
    world.pay(A, "paid@b", "next morning");
    assert_eq!(problems(&world, B).iter().filter(|code| **code == "gap").count(), 2);
}

#[test]
fn a_restored_source_hears_again_what_became_of_its_hidden_copies() {
    use postroad_model::Journal;
    use postroad_protocol::ActionKind;
    let mut world = relayed();
    for body in ["received", "rejected", "waiting"] {
        world.pay(A, "paid@b", Draft::from(body).journal(Journal::Both));
    }
    let backup = back_up(&world, A);
    world.receive(B, "paid");
    world.take(B, "paid", ActionKind::Reject);
    restore(&mut world, A, backup);
    assert_eq!(world.texts(A, "system:journal"), ["received"]);
    assert_eq!(world.texts(A, "system:deadxact"), ["rejected"]);
    assert_eq!(world.outgoing(A, "paid@b").awaiting_receipt, 1);
}

#[test]
fn a_computer_that_was_only_rolled_back_refuses_a_missing_queue_at_once() {
    let mut world = relayed();
    let backup = back_up(&world, B);
    for queue in ["one", "two", "three"] {
        world.create(B, queue, QueueOptions::new().transactional(true));
        world.wait(SECOND);
    }
    restore(&mut world, B, backup);
    assert!(problems(&world, B).contains(&"rolled_back"));
    world.send(A, "missing@b", "x");
    assert_eq!(classes(&mut world, A, "system:deadletter"), [Class::NACK_BAD_DST_Q]);
}

#[test]
fn a_computer_that_was_restored_twice_is_not_taken_for_a_copy() {
    let mut world = relayed();
    // The undone life had itself published above the one before it.
    recall_undone_life(&mut world, 1000);
    recall_undone_life(&mut world, 2000 + (1 << 20));
    assert_eq!(problems(&world, A), ["rolled_back"; 2]);
}

#[test]
fn the_record_of_an_undone_life_does_not_erase_the_duplicate_filter() {
    let mut world = relayed();
    world.stall(R, A, SECOND * 1000);
    world.send(A, "plain@b", "x");
    recall_undone_life(&mut world, 1000);
    world.cut(A, R);
    world.mend(A, R);
    world.wait(SECOND * 5);
    only(&mut world, B, "plain");
    assert_eq!(world.total(A), (0, 0));
}

#[test]
fn the_duplicate_filter_forgets_a_finished_run_though_the_next_has_an_earlier_clock() {
    let mut world = relayed();
    let filtered = |world: &World| {
        let prefix = format!("accepted/{}/", world.hosts[A].peer.id);
        world.hosts[R].disk.written.state.keys().any(|key| key.starts_with(&prefix))
    };
    world.send(A, "plain@b", "x");
    assert!(filtered(&world));
    world.hosts[A].stepped = -3 * 86_400_000_000;
    world.restart(A);
    world.wait(SECOND * 5);
    assert!(!filtered(&world));
}

#[test]
fn of_two_running_copies_the_later_stands_aside_until_it_is_the_only_one() {
    let mut world = relayed();
    let original = &world.hosts[A];
    let copy = world.add_stopped(original.peer.clone(), original.location.clone());
    let backup = back_up(&world, A);
    world.hosts[copy].stepped = -3 * 86_400_000_000;
    restore(&mut world, copy, backup);
    world.wait(SECOND * 30);
    assert_eq!(problems(&world, copy).last(), Some(&"clone"));
    world.send(A, "plain@b", "from the original");
    assert_eq!(world.texts(B, "plain"), ["from the original"]);
    assert_sends_only_locally(&mut world, copy, "two computers are running as a");
    world.restart(copy);
    for _ in 0..10 {
        assert_sends_only_locally(&mut world, copy, "reidentify");
        world.wait(SECOND);
    }

    world.kill(A);
    world.restart(copy);
    world.wait(SECOND * 10);
    world.send(copy, "plain@b", "from the copy");
    assert_eq!(world.texts(B, "plain"), ["from the original", "from the copy"]);
}

#[test]
fn removing_a_computer_refuses_what_waits_for_it_and_shuts_it_out() {
    let mut world = relayed();
    world.kill(B);
    world.run_until_idle();
    send_both_kinds(&mut world, A, "x");
    world.publish(R, Document::Removal(Removal { id: world.hosts[B].peer.id, name: "b".into() }));
    world.start(B);
    world.wait(SECOND * 5);
    assert_eq!(world.link_between(R, B), None);
    for queue in ["system:deadletter", "system:deadxact"] {
        assert_eq!(classes(&mut world, A, queue), [Class::NACK_BAD_DST_Q]);
    }
    assert_eq!(refusal(world.try_send(A, "plain@b", "x")), ErrorKind::ComputerNotFound);
    assert_eq!(world.total(R), (0, 0));
}

#[test]
fn a_removed_computer_takes_no_remote_send_even_after_a_restart_while_cut_off() {
    let mut world = relayed();
    world.cut(R, B);
    world.publish(R, Document::Removal(Removal { id: world.hosts[B].peer.id, name: "b".into() }));
    world.mend(R, B);
    world.wait(SECOND * 5);
    assert!(!world.view(B).directory.is_removed(world.hosts[B].peer.id), "it was only told");
    assert_sends_only_locally(&mut world, B, "computer reidentify");
    world.cut(R, B);
    world.restart(B);
    assert_sends_only_locally(&mut world, B, "computer reidentify");
}

#[test]
fn a_computer_that_is_shut_out_does_not_make_its_callers_think_that_they_are() {
    let mut world = direct();
    [A, B].into_iter().for_each(|host| world.cut(host, R));
    world.publish(B, Document::Removal(Removal { id: world.hosts[B].peer.id, name: "b".into() }));
    world.run_until_idle();
    for body in ["dials b", "is still taken"] {
        world.send(A, "plain@b", body);
        world.wait(SECOND * 5);
    }
    assert_eq!((problems(&world, A), problems(&world, B)), (vec![], vec!["removed"]));
}
