//! What a message counts toward quotas, beside what its sender wrote.

use postroad_model::{ComputerOptions, Destinations, Draft, Journal, Select, limits};
use postroad_protocol::{ActionKind, Position, ReadMode};

use super::{A, B, Class, ErrorKind, HQ, QueueOptions, R, SECOND, alone, only, refusal, relayed};
use crate::{
    ledger::Work,
    state::directory::Document,
    tests::rig::{Commit, send},
};

/// Its 64 response queues have 100 bytes each.
fn with_long_names(body_bytes: usize) -> Draft {
    let names = (0..64).map(|number| format!(r"far\{number:096}").parse().unwrap());
    Draft::new(vec![0; body_bytes]).response_queue(Destinations::new(names).unwrap())
}

/// What such a message from `a` to `b\private$\plain` counts.
fn size(body_bytes: usize) -> u64 {
    let names = 6400 + r"b\private$\plain".len() + "a".len() + "admin@a".len();
    (body_bytes + 256 + names - 128) as u64
}

#[test]
fn names_count_the_same_on_each_computer_whether_a_message_is_offered_or_comes_whole() {
    for body_bytes in [1, limits::MESSAGE_BYTES - limits::FIXED_PROPERTY_BYTES] {
        let (mut world, size) = (relayed(), size(body_bytes));
        world.set_computer(B, ComputerOptions::new().quota(size - 1));
        world.send(A, "plain@b", with_long_names(body_bytes));
        world.wait(SECOND * 5);
        assert_eq!([R, B].map(|host| world.total(host)), [(1, size), (0, 0)]);
        let crossed = world.bytes_between(R, B);
        world.wait(SECOND * 120);
        assert!(
            world.bytes_between(R, B) - crossed < 1 << 20,
            "the offer has room, the whole none"
        );

        world.set_computer(B, ComputerOptions::new().quota(size));
        world.wait(SECOND * 5);
        world.restart(B);
        assert_eq!([A, R, B].map(|host| world.total(host)), [(0, 0), (0, 0), (1, size)]);
        world.receive(B, "plain");
        assert_eq!(world.total(B), (0, 0));
    }
}

#[test]
fn a_dead_letter_counts_its_reason() {
    let mut world = relayed();
    world.set_queue(B, "plain", QueueOptions::new().quota(size(1) - 1));
    world.send(A, "plain@b", with_long_names(1));
    let dead = only(&mut world, A, "system:deadletter");
    assert_eq!(dead.class(), Class::NACK_Q_EXCEED_QUOTA);
    assert_eq!(world.total(A), (1, size(1) + dead.reason().unwrap().len() as u64));
}

#[test]
fn a_signature_and_a_seal_cannot_take_a_computer_past_its_quota() {
    let mut world = alone();
    let draft = with_long_names(1).authenticate(true).encrypt(true);
    world.send(HQ, "plain", draft.clone());
    let (_, size) = world.total(HQ);
    // The length of a signature may vary by a few bytes.
    world.set_computer(HQ, ComputerOptions::new().quota(2 * size - 10));
    assert_eq!(refusal(world.try_send(HQ, "plain", draft)), ErrorKind::ComputerQuotaExceeded);
}

#[test]
fn names_count_toward_the_limit_of_a_commit() {
    let mut world = alone();
    let sends = vec![send("plain", with_long_names(limits::MESSAGE_BYTES - 1024)); 16];
    let refused = world.commit(HQ, Work { sends, ..world.work(HQ) });
    assert_eq!(refusal(refused), ErrorKind::TransactionTooLarge);
}

#[test]
fn a_full_computer_can_requeue_a_message_whose_names_become_longer() {
    let mut world = alone();
    let longer = "q".repeat(120);
    world.create(HQ, &longer, QueueOptions::new());
    world.send(HQ, "plain", with_long_names(1).journal(Journal::Negative));
    world.purge(HQ, "plain").unwrap();
    world.set_computer(HQ, ComputerOptions::new().quota(1).dead_letter_quota(1));
    let reader = world.open(HQ, "system:deadletter");
    let dead =
        world.read(reader, Position::Select(Select::First), ReadMode::Move).unwrap().unwrap();
    let actions = vec![reader.action(&dead, ActionKind::Confirm)];
    let sends = vec![send(&longer, dead.properties().clone())];
    world.commit_on(reader, Commit { sends, actions, ..Commit::default() }).unwrap();
    only(&mut world, HQ, &longer);
}

#[test]
fn a_directory_record_of_millions_of_values_is_refused_before_it_is_parsed() {
    let record = format!(r#"{{"member":{{"via":[{}""]}}}}"#, r#""","#.repeat(3_000_000));
    assert!(Document::parse(&record).unwrap_err().message().contains("more than 3000000 values"));
}
