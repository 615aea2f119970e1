//! The fence of a replica's store, the choice of voters, and the retention of the log.

use std::collections::BTreeSet;

use crate::replicas::{Position, Retention, Seat, has_majority, next_voters, successor};

/// Voters are in upper case, and a `?` marks one that is behind. Ids count from 1.
fn seats(words: &str) -> Vec<Seat<'static>> {
    let seat = |(id, word): (u64, &str)| Seat {
        id,
        name: word.trim_end_matches('?').to_lowercase().leak(),
        votes: word.starts_with(char::is_uppercase),
        keeps_up: !word.ends_with('?'),
        applied: id,
    };
    (1..).zip(words.split(' ')).map(seat).collect()
}

#[test]
fn only_the_next_commit_of_the_current_run_is_applied() {
    let mut position = Position::begin(7);
    let offered = [(7, 1), (7, 3), (7, 1), (6, 2), (7, 2), (7, 3)];
    let taken = offered.map(|(epoch, number)| position.advance(Position { epoch, number }));
    assert_eq!(taken, [true, false, false, false, true, true]);
}

#[test]
fn learners_become_voters_two_at_a_time_or_in_place_of_their_name() {
    for (words, expected) in [
        ("A", &[][..]),
        ("A b", &[]),
        ("A b c?", &[]),
        ("A b c", &[1, 2, 3]),
        ("A b c d", &[1, 2, 3]),
        ("A B c", &[1, 2, 3]),
        ("A B", &[]),
        ("A B C d", &[]),
        ("A B C d e", &[1, 2, 3, 4, 5]),
        ("A B C D E f g", &[]),
        ("A B C? c", &[1, 2, 4]),
        ("A B C? c?", &[]),
        ("A B C? c d", &[1, 2, 4]),
    ] {
        let next = next_voters(&seats(words)).unwrap_or_default();
        assert_eq!(Vec::from_iter(next), expected, "{words}");
    }
}

#[test]
fn the_lead_goes_to_the_voter_that_is_furthest() {
    assert_eq!(successor(&seats("A B C D? e"), 1), Some(3));
    assert_eq!(successor(&seats("A B? c"), 1), None);
}

#[test]
fn half_is_no_majority() {
    let voters = |count| BTreeSet::from_iter(1..=count);
    let outcomes = [2, 3, 4, 5].map(|count| has_majority(&voters(count), |id| id <= 2));
    assert_eq!(outcomes, [true, true, false, false]);
}

#[test]
fn the_log_grows_for_a_snapshot_and_shrinks_for_a_full_disk() {
    let usual = Retention { budget_bytes: 100, spare_bytes: 10_000, snapshot_bytes: None };
    assert_eq!(usual.limit_bytes(), 100);
    assert_eq!(Retention { snapshot_bytes: Some(900), ..usual }.limit_bytes(), 1000);
    assert_eq!(Retention { snapshot_bytes: Some(9000), ..usual }.limit_bytes(), 5000);
    assert_eq!(Retention { spare_bytes: 0, ..usual }.limit_bytes(), 0);
}
