use postroad_model::{Acks, Class, Draft, Result, Timestamp, error};

use super::{HQ, QueueOptions, SECOND, alone, problems};
use crate::{
    ledger::{
        Management,
        srmp::{Import, Step},
    },
    tests::rig::{World, name},
};

/// A message of the one lane, whose body is its stream and position.
fn letter(stream: u64, position: u64) -> Import {
    Import {
        queue: name("paid"),
        url: "http://hq/msmq/private$/paid".into(),
        draft: Draft::new(format!("{stream}.{position}")),
        id: None,
        class: Class::NORMAL,
        sent_at: None,
        receive_by: Timestamp::NEVER,
        step: Some(Step {
            lane: "lane".into(),
            stream,
            stream_id: stream.to_string(),
            position,
            previous: position - 1,
            receipts_to: None,
            usual_receipts_to: None,
            first_in_transaction: true,
            last_in_transaction: true,
            awaits_outcome: false,
        }),
        delivery_receipt: None,
        commitment_receipt: None,
        commitment_outcomes: Acks::NONE,
        flaw: None,
        hindrance: None,
    }
}

fn post(world: &mut World, import: Import) -> Result<()> {
    world.manage(HQ, Management::Import(Box::new(import))).map(drop)
}

/// A sender's rounds of all that it has no receipt for.
fn repeat(world: &mut World, rounds: usize, letters: &[Import]) {
    for _ in 0..rounds {
        letters.iter().for_each(|letter| drop(post(world, letter.clone())));
        world.wait(30 * SECOND);
    }
}

#[test]
fn a_stream_whose_earlier_messages_this_computer_has_forgotten_goes_on_and_tells_of_the_gap() {
    for (known, gap) in [(&[][..], "messages 1 to 4"), (&["7.1"], "messages 2 to 4")] {
        let mut world = alone();
        known.iter().for_each(|_| post(&mut world, letter(7, 1)).unwrap());
        world.restart(HQ);
        let unconfirmed = [letter(7, 5), letter(7, 6)];
        (0..9).for_each(|_| post(&mut world, letter(7, 6)).unwrap());
        repeat(&mut world, 2, &unconfirmed);
        assert_eq!(world.texts(HQ, "paid"), known);
        repeat(&mut world, 3, &unconfirmed);
        assert_eq!(world.texts(HQ, "paid"), [known, &["7.5", "7.6"]].concat());
        assert_eq!(problems(&world, HQ), ["srmp_stream_reset"]);
        assert!(world.hosts[HQ].problems[0].message.contains(gap));
    }
}

#[test]
fn a_sender_that_has_gone_back_is_followed_but_a_late_copy_is_not() {
    let mut world = alone();
    for stream in 7..12 {
        repeat(&mut world, 1, &[letter(stream, 1), letter(3, 1)]);
    }
    assert_eq!(world.texts(HQ, "paid").len(), 5);
    repeat(&mut world, 4, &[letter(3, 1), letter(3, 2)]);
    assert_eq!(world.texts(HQ, "paid")[5..], ["3.1", "3.2"]);
    assert_eq!(problems(&world, HQ), ["srmp_stream_reset"]);
}

#[test]
fn a_stream_does_not_pass_a_message_that_its_sender_still_has() {
    let mut world = alone();
    let hindered = Import { hindrance: Some(error!(InvalidConfiguration, "no")), ..letter(7, 1) };
    repeat(&mut world, 5, &[hindered, letter(7, 2)]);
    world.set_queue(HQ, "paid", QueueOptions::new().quota(1000));
    let large = Import { draft: Draft::new("x".repeat(2000)), ..letter(7, 1) };
    repeat(&mut world, 5, &[large, letter(7, 2)]);
    post(&mut world, letter(7, 1)).unwrap();
    assert_eq!(world.texts(HQ, "paid"), ["7.1"]);
    assert!(problems(&world, HQ).is_empty());
}

#[test]
fn a_stream_goes_on_without_a_restart_and_keeps_what_comes_late_once_and_in_doubt() {
    let mut world = alone();
    post(&mut world, letter(7, 1)).unwrap();
    repeat(&mut world, 4, &[letter(7, 5)]);
    assert_eq!(problems(&world, HQ), ["srmp_stream_reset"]);
    for position in [3, 3, 1, 5, 6] {
        post(&mut world, letter(7, position)).unwrap();
    }
    post(&mut world, letter(8, 1)).unwrap();
    world.restart(HQ);
    for (stream, position) in [(7, 4), (7, 3), (7, 2), (7, 4), (8, 2)] {
        post(&mut world, letter(stream, position)).unwrap();
    }
    assert_eq!(world.texts(HQ, "paid"), ["7.1", "7.5", "7.6", "8.1", "8.2"]);
    assert_eq!(world.texts(HQ, "system:deadxact"), ["7.3", "7.4", "7.2"]);
    assert!(world.peek_all(HQ, "system:deadxact").iter().all(|letter| letter.in_doubt()));
}

#[test]
fn a_message_that_is_over_a_limit_uses_up_its_position() {
    let mut world = alone();
    let wordy = Import { draft: Draft::new("").label("x".repeat(250)), ..letter(7, 1) };
    assert!(post(&mut world, wordy).is_err());
    post(&mut world, letter(7, 2)).unwrap();
    assert_eq!(world.texts(HQ, "paid"), ["7.2"]);
}
