use postroad_model::{Draft, User, limits};
use postroad_protocol::ActionKind;

use super::{ErrorKind, HQ, QueueOptions, SECOND, World, alone, assert_empty, only, refusal};
use crate::{
    ledger::Work,
    tests::rig::{Commit, send},
};

fn with_two_transactional_queues() -> World {
    let mut world = alone();
    world.create(HQ, "done", QueueOptions::new().transactional(true));
    world
}

#[test]
fn a_receive_and_a_send_take_effect_together_or_not_at_all() {
    let mut world = with_two_transactional_queues();
    world.pay(HQ, "paid", "order");
    let reader = world.open(HQ, "paid");
    for (second, succeeds) in [("missing", false), ("done", true)] {
        let actions = vec![reader.action(&world.hold(reader), ActionKind::Confirm)];
        let sends = vec![send("done", "invoice"), send(second, "receipt")];
        let work = Commit { sends, actions, ..Commit::transaction() };
        assert_eq!(world.commit_on(reader, work).is_ok(), succeeds);
        let depths = ["paid", "done"].map(|queue| world.peek_all(HQ, queue).len());
        assert_eq!(depths, if succeeds { [0, 2] } else { [1, 0] });
    }
}

#[test]
fn first_and_last_are_marked_for_each_queue_however_it_is_spelt() {
    let mut world = with_two_transactional_queues();
    let to = ["paid", "done", "PAID@hq", r"DIRECT=OS:.\private$\paid"];
    world.transact(HQ, to.map(|to| send(to, "x")).into()).unwrap();
    world.pay(HQ, "done", "x");
    let [paid, done] = ["paid", "done"].map(|queue| -> Vec<_> {
        world.peek_all(HQ, queue).iter().map(|it| it.transaction().unwrap()).collect()
    });
    let marks = paid.iter().chain(&done).map(|part| (part.first, part.last, part.id == paid[0].id));
    let expected = [
        (true, false, true),
        (false, false, true),
        (false, true, true),
        (true, true, true),
        (true, true, false),
    ];
    assert_eq!(marks.collect::<Vec<_>>(), expected);
}

#[test]
fn a_local_mismatch_fails_the_send() {
    let mut world = alone();
    assert_eq!(refusal(world.try_send(HQ, "paid", "x")), ErrorKind::TransactionUsage);
    assert_eq!(refusal(world.transact(HQ, vec![send("plain", "x")])), ErrorKind::TransactionUsage);
    assert_eq!(world.total(HQ), (0, 0));
}

#[test]
fn a_plain_queue_cannot_be_received_from_in_a_transaction() {
    let mut world = alone();
    world.send(HQ, "plain", "x");
    let reader = world.open(HQ, "plain");
    let actions = vec![reader.action(&world.hold(reader), ActionKind::Confirm)];
    let work = Commit { actions, ..Commit::transaction() };
    assert_eq!(refusal(world.commit_on(reader, work)), ErrorKind::TransactionUsage);
    assert_eq!(world.texts(HQ, "plain"), ["x"]);
}

#[test]
fn an_abort_or_a_lost_reader_restores_the_place_and_is_counted_durably() {
    let mut world = alone();
    world.transact(HQ, vec![send("paid", "a"), send("paid", "b")]).unwrap();
    let reader = world.open(HQ, "paid");
    let a = world.hold(reader);
    world.abort(reader, &a);
    world.hold(reader);
    world.close(reader);
    world.restart(HQ);
    let counts =
        world.peek_all(HQ, "paid").into_iter().map(|it| (it.body().clone(), it.abort_count()));
    assert_eq!(counts.collect::<Vec<_>>(), [("a".into(), 2), ("b".into(), 0)]);
}

#[test]
fn aborts_and_moves_read_no_bodies() {
    let mut world = alone();
    world.pay(HQ, "paid", "x");
    let reader = world.open(HQ, "paid");
    for aborts in [true, false] {
        let message = world.hold(reader);
        let before = world.hosts[HQ].disk.bodies_read.get();
        match aborts {
            true => world.abort(reader, &message),
            false => drop(world.act(reader, &message, ActionKind::Move(None)).unwrap()),
        }
        assert_eq!(world.hosts[HQ].disk.bodies_read.get(), before);
    }
}

#[test]
fn an_idempotency_key_makes_a_retry_safe_for_a_week_and_belongs_to_its_user() {
    let mut world = alone();
    let sends = vec![send("plain", "a"), send("plain", "b")];
    let work = Work { sends, idempotency_key: Some("k".into()), ..world.work(HQ) };
    let first = world.commit(HQ, work.clone()).unwrap();
    world.restart(HQ);
    world.wait(SECOND * 7 * 24 * 3600);
    let again = world.commit(HQ, work.clone()).unwrap();
    assert_eq!((first.repeated, again.repeated, again.ids), (false, true, first.ids));
    assert_eq!(world.texts(HQ, "plain"), ["a", "b"]);

    let of_another = Work { user: User::new("bob", "hq").unwrap(), ..work.clone() };
    assert!(!world.commit(HQ, of_another).unwrap().repeated);
    world.wait(SECOND * 14 * 24 * 3600);
    assert!(!world.commit(HQ, work).unwrap().repeated);
}

#[test]
fn a_key_answers_only_the_same_messages_to_the_same_queues() {
    let mut world = alone();
    world.create(HQ, "other", QueueOptions::new());
    let keyed = Work { idempotency_key: Some("k".into()), ..world.work(HQ) };
    let mut commit = |sends| world.commit(HQ, Work { sends, ..keyed.clone() });
    let draft = || Draft::from("a");
    let first = commit(vec![send("plain", draft())]).unwrap();

    for sends in [
        vec![send("other", draft())],
        vec![send("plain,other", draft())],
        vec![send("plain", "b")],
        vec![send("plain", Draft::default().label("a"))],
        vec![send("plain", draft().priority(7))],
        vec![send("plain", draft().extension("e"))],
        vec![send("plain", draft().correlation_id(first.ids[0]))],
        vec![send("plain", draft()); 2],
    ] {
        assert_eq!(refusal(commit(sends)), ErrorKind::IdempotencyConflict);
    }
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01".parse().unwrap();
    for sends in [
        vec![send("PLAIN@hq", draft())],
        vec![send("plain", draft().traceparent(trace).tracestate("a=b"))],
        vec![send("plain", draft().time_to_be_received(SECOND))],
        vec![],
    ] {
        let again = commit(sends).unwrap();
        assert_eq!((again.repeated, &again.ids), (true, &first.ids));
    }
    assert_eq!(world.total(HQ).0, 1);
}

#[test]
fn a_refused_send_does_not_use_up_its_key() {
    let mut world = alone();
    let sends = vec![send("late", "x")];
    let work = Work { sends, idempotency_key: Some("k".into()), ..world.work(HQ) };
    assert_eq!(refusal(world.commit(HQ, work.clone())), ErrorKind::QueueNotFound);
    world.create(HQ, "late", QueueOptions::new());
    assert!(!world.commit(HQ, work).unwrap().repeated);
    only(&mut world, HQ, "late");
}

#[test]
fn each_queue_of_a_list_gets_one_copy_with_the_same_id_or_none_does() {
    let mut world = alone();
    world.create(HQ, "audit", QueueOptions::new());
    assert_eq!(refusal(world.try_send(HQ, "plain,missing", "x")), ErrorKind::QueueNotFound);
    assert_empty(&mut world, HQ, "plain");
    let id = world.send(HQ, "plain,audit,PLAIN@hq", "x").ids[0];
    let [one, other] = ["plain", "audit"].map(|queue| only(&mut world, HQ, queue));
    assert_eq!([one.id(), other.id()], [id; 2]);
    assert_ne!(one.lookup_id(), other.lookup_id());
    assert_eq!(other.destination().as_str(), r"hq\private$\audit");
}

#[test]
fn a_transaction_that_is_too_large_is_refused_by_name() {
    let mut world = alone();
    let large = send("paid", Draft::new(vec![0; limits::MESSAGE_BYTES / 2]));
    let error = world.transact(HQ, vec![large; 32]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TransactionTooLarge);
    assert!(error.message().contains("64"), "{error}");
    assert_eq!(world.total(HQ), (0, 0));
}
