use postroad_model::{Acks, ComputerOptions, Draft, Journal, OutgoingState};
use postroad_protocol::ActionKind;

use super::{
    A, B, Class, ErrorKind, HQ, QueueOptions, R, Routing, SECOND, alone, assert_empty, direct,
    join, only, problems, refusal, relayed, route_by, text, via,
};
use crate::{
    ledger::{Proposal, Work},
    tests::rig::{Commit, name, send},
};

/// Room for this many messages with a body of one byte.
fn room_for(messages: u64) -> u64 {
    messages * Draft::from("x").size() as u64
}

#[test]
fn a_full_queue_fails_a_local_send_and_returns_a_remote_one() {
    let mut world = relayed();
    world.set_queue(B, "plain", QueueOptions::new().quota(room_for(1)));
    let both = Work { sends: vec![send("plain", "x"); 2], ..world.work(B) };
    assert_eq!(refusal(world.commit(B, both)), ErrorKind::QueueQuotaExceeded);
    world.send(A, "plain@b", "1");
    world.send(A, "plain@b", "2");
    assert_eq!(world.texts(B, "plain"), ["1"]);
    let dead = only(&mut world, A, "system:deadletter");
    assert_eq!((text(&dead), dead.class()), ("2".into(), Class::NACK_Q_EXCEED_QUOTA));
}

#[test]
fn a_full_transactional_queue_makes_its_source_wait_in_order_and_say_why() {
    for mut world in [relayed(), direct()] {
        world.set_queue(B, "paid", QueueOptions::new().quota(room_for(2)));
        for body in ["1", "2", "3", "4", "5"] {
            world.pay(A, "paid@b", Draft::from(body).journal(Journal::Positive));
        }
        world.send(A, "plain@b", "passes");
        world.wait(SECOND * 600);
        let waiting = world.outgoing(A, "paid@b");
        assert_eq!((waiting.state, waiting.unsent), (OutgoingState::Waiting, 3));
        assert!(waiting.last_error.unwrap().contains("no room within its quota"));
        assert_eq!(world.total(R).0, world.peek_all(R, "system:journal").len() as u64);
        only(&mut world, B, "plain");
        for (number, expected) in ["1", "2", "3", "4", "5", "6"].into_iter().enumerate() {
            if number == 1 {
                world.restart(A);
                world.pay(A, "paid@b", "6");
            }
            world.wait(SECOND * 5);
            assert_eq!(text(&world.receive(B, "paid")), expected);
        }
        assert_empty(&mut world, A, "system:deadxact");
        assert_eq!(world.peek_all(A, "system:journal").len(), 5);
    }
}

#[test]
fn a_transactional_message_waits_for_room_unless_it_expires_or_could_never_fit() {
    let mut world = relayed();
    world.set_queue(B, "paid", QueueOptions::new().quota(room_for(1)));
    world.pay(A, "paid@b", "1");
    let brief = Draft::from("2").time_to_reach_queue(SECOND * 20).journal(Journal::Negative);
    for draft in [brief, "too large".into(), "3".into()] {
        world.pay(A, "paid@b", draft);
    }
    world.wait(SECOND * 30);
    let dead = world.peek_all(A, "system:deadxact");
    let causes: Vec<_> = dead.iter().map(|it| it.class()).collect();
    assert_eq!(causes, [Class::NACK_REACH_QUEUE_TIMEOUT, Class::NACK_Q_EXCEED_QUOTA]);
    assert!(dead[0].reason().unwrap().contains("no room"));
    world.receive(B, "paid");
    world.wait(SECOND * 5);
    assert_eq!(world.texts(B, "paid"), ["3"]);
}

#[test]
fn a_full_computer_makes_the_hop_before_it_wait_and_no_one_else() {
    let mut world = direct();
    world.set_computer(B, ComputerOptions::new().quota(room_for(1)));
    for body in ["1", "2", "3"] {
        world.send(A, "plain@b", body);
    }
    world.send(A, "plain@r", "elsewhere");
    world.wait(SECOND * 5);
    assert_eq!(refusal(world.try_send(B, "plain", "x")), ErrorKind::ComputerQuotaExceeded);
    let waiting = world.outgoing(A, "plain@b");
    assert_eq!((waiting.state, waiting.unsent), (OutgoingState::Waiting, 2));
    assert!(waiting.last_error.unwrap().contains("b is full"));
    only(&mut world, R, "plain");
    for expected in ["1", "2", "3"] {
        assert_eq!(text(&world.receive(B, "plain")), expected);
        world.wait(SECOND);
    }
}

#[test]
fn a_computer_that_is_offline_fills_only_its_own_share_of_a_router() {
    let mut world = relayed();
    let c = join(&mut world, "c", false, via(&["r"]));
    world.set_computer(R, ComputerOptions::new().transit_quota(room_for(2)));
    world.kill(B);
    for body in ["1", "2", "3", "4"] {
        world.send(A, "plain@b", body);
        world.send(A, "plain@c", body);
    }
    assert_eq!([R, A].map(|host| world.outgoing(host, "plain@b").unsent), [2, 2]);
    assert_eq!(world.peek_all(c, "plain").len(), 4);
    world.start(B);
    world.wait(SECOND * 5);
    assert_eq!(world.texts(B, "plain"), ["1", "2", "3", "4"]);
}

#[test]
fn messages_that_two_full_next_hops_put_off_at_once_both_move_again() {
    let mut world = direct();
    world.send(A, "plain@b", "opens the link");
    route_by(&mut world, A, |label| Routing::Via(label.to_owned()));
    [R, B].into_iter().for_each(|host| world.set_disk_problem(host, Some("no room")));
    let sends = ["r", "b"].map(|hop| send("plain@b", Draft::from(hop).label(hop))).into();
    world.commit(A, Work { sends, ..world.work(A) }).unwrap();
    [R, B].into_iter().for_each(|host| world.set_disk_problem(host, None));
    world.wait(SECOND * 5);
    assert_eq!(world.peek_all(B, "plain").len(), 3);
}

#[test]
fn a_full_disk_refuses_sends_but_lets_messages_be_received_and_passed_along() {
    let mut world = alone();
    world.transact(HQ, vec![send("paid", "x"); 2]).unwrap();
    world.set_disk_problem(HQ, Some("no room"));
    assert_eq!(refusal(world.try_send(HQ, "plain", "x")), ErrorKind::DiskFull);
    world.receive(HQ, "paid");
    let reader = world.open(HQ, "paid");
    let actions = vec![reader.action(&world.hold(reader), ActionKind::Confirm)];
    let sends = vec![send("paid", "y")];
    world.commit_on(reader, Commit { sends, actions, ..Commit::transaction() }).unwrap();
    assert_eq!(world.texts(HQ, "paid"), ["y"]);
}

#[test]
fn a_full_journal_skips_copies_counts_them_and_says_so_once() {
    let mut world = alone();
    world.set_queue(HQ, "plain", QueueOptions::new().journal(true).journal_quota(room_for(1)));
    for body in ["1", "2", "3"] {
        world.send(HQ, "plain", body);
        world.receive(HQ, "plain");
    }
    assert_empty(&mut world, HQ, "plain");
    assert_eq!(world.texts(HQ, "plain:journal"), ["1"]);
    assert_eq!(world.hosts[HQ].discards["journal_full"], 2);
    assert_eq!(problems(&world, HQ), ["journal_full"]);
}

#[test]
fn dead_letters_are_never_dropped_and_past_their_budget_stop_new_sends() {
    let mut world = relayed();
    world.set_computer(A, ComputerOptions::new().dead_letter_quota(room_for(1)));
    world.commit(A, Work { sends: vec![send("missing@b", "x"); 3], ..world.work(A) }).unwrap();
    for _ in 0..3 {
        assert_eq!(refusal(world.try_send(A, "plain", "x")), ErrorKind::DeadLettersFull);
        world.receive(A, "system:deadletter");
    }
    world.send(A, "plain", "x");
}

#[test]
fn returned_messages_fill_only_a_reserve_below_the_disk_floor_and_none_is_lost() {
    let mut world = relayed();
    for _ in 0..40 {
        world.send(A, "plain@b", Draft::new(vec![0; 1 << 20]).journal(Journal::Negative));
    }
    world.pay(A, "paid@b", Draft::from("x").journal(Journal::Negative));
    [A, R].into_iter().for_each(|host| world.set_disk_problem(host, Some("no room")));
    world.purge(B, "plain").unwrap();
    world.wait(SECOND * 30);
    // The notice of this receipt passes them all the same, and frees the source's copy.
    world.receive(B, "paid");
    assert_eq!([A, R, B].map(|host| world.total(host).0), [16, 16, 8]);

    for _ in 0..40 {
        world.receive(A, "system:deadletter");
        world.wait(SECOND * 2);
    }
    assert_eq!([A, R, B].map(|host| world.total(host).0), [0; 3]);
}

#[test]
fn a_full_target_puts_off_what_it_would_return_and_two_full_computers_free_each_other() {
    let mut world = direct();
    world.cut(A, R);
    world.send(A, "plain@b", Draft::from("returned").journal(Journal::Negative));
    world.stall(A, B, SECOND);
    world.send(A, "missing@b", "put off");
    world.pay(A, "absent@b", "refused by a notice");
    [A, B].into_iter().for_each(|host| world.set_disk_problem(host, Some("no room")));
    world.purge(B, "plain").unwrap();
    world.wait(SECOND * 5);
    assert_eq!(world.texts(A, "system:deadletter"), ["returned"]);
    assert_eq!(world.texts(A, "system:deadxact"), ["refused by a notice"]);
    assert_eq!(world.total(B), (0, 0));
    assert!(world.outgoing(A, "missing@b").last_error.unwrap().contains("disk of b is full"));
    world.set_disk_problem(B, None);
    world.wait(SECOND * 2);
    assert_eq!(world.texts(A, "system:deadletter"), ["returned", "put off"]);
}

#[test]
fn neither_acknowledgments_nor_one_large_commit_pass_the_limit_on_outgoing_queues() {
    let mut world = alone();
    let sends = (0..50_001).map(|n| send(&format!("q{n}@gone"), "x")).collect();
    let refused = world.commit(HQ, Work { sends, ..world.work(HQ) });
    assert_eq!(refusal(refused), ErrorKind::LimitExceeded);

    let asking = |n| Draft::from("x").admin_queue(name(&format!("q{n}@gone"))).acks(Acks::ARRIVAL);
    let sends = (0..51_000).map(|n| send("plain", asking(n))).collect();
    let ticket = world.propose(HQ, Proposal::Work(Work { sends, ..world.work(HQ) }));
    while !world.answers.contains_key(&ticket) {
        assert!(world.step(world.now));
    }
    assert_eq!(world.view(HQ).catalog.outgoing.keys().count(), 50_000);
    assert_eq!(world.hosts[HQ].discards["outgoing_limit"], 1_000);
}
