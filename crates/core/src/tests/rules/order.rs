//! A queue against a plain list, under any sequence of operations.

use postroad_model::{Draft, Message};
use postroad_protocol::ActionKind;
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::{HQ, alone, text};

#[derive(Clone, Copy, Debug)]
enum Operation {
    Send { priority: u8 },
    Hold,
    Confirm(usize),
    Abort(usize),
    Restart,
}

fn operation() -> impl Strategy<Value = Operation> {
    prop_oneof![
        6 => (0..8u8).prop_map(|priority| Operation::Send { priority }),
        4 => Just(Operation::Hold),
        2 => (0..8usize).prop_map(Operation::Confirm),
        2 => (0..8usize).prop_map(Operation::Abort),
        1 => Just(Operation::Restart),
    ]
}

proptest! {
    #![proptest_config(Config {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_queue_is_in_order_of_priority_and_then_of_arrival(
        operations in prop::collection::vec(operation(), 1..60),
    ) {
        let mut world = alone();
        let mut reader = world.open(HQ, "plain");
        let (mut model, mut held) = (Vec::<(u8, String)>::new(), Vec::<Message>::new());
        let available = |model: &[(u8, String)], held: &[Message]| -> Vec<String> {
            let bodies = model.iter().map(|(_, body)| body.clone());
            bodies.filter(|body| !held.iter().any(|message| text(message) == *body)).collect()
        };
        for (number, operation) in operations.into_iter().enumerate() {
            match operation {
                Operation::Send { priority } => {
                    world.send(HQ, "plain", Draft::from(number.to_string()).priority(priority));
                    let place = model.partition_point(|(earlier, _)| *earlier >= priority);
                    model.insert(place, (priority, number.to_string()));
                }
                Operation::Hold if model.len() > held.len() => {
                    let message = world.hold(reader);
                    prop_assert_eq!(&text(&message), &available(&model, &held)[0]);
                    held.push(message);
                }
                Operation::Confirm(which) if !held.is_empty() => {
                    let message = held.remove(which % held.len());
                    world.act(reader, &message, ActionKind::Confirm).unwrap();
                    model.retain(|(_, body)| *body != text(&message));
                }
                Operation::Abort(which) if !held.is_empty() => {
                    world.abort(reader, &held.remove(which % held.len()));
                }
                Operation::Restart => {
                    world.restart(HQ);
                    (reader, held) = (world.open(HQ, "plain"), Vec::new());
                }
                _ => {}
            }
            let seen = world.peek_all(HQ, "plain");
            prop_assert_eq!(seen.iter().map(text).collect::<Vec<_>>(), available(&model, &held));
            prop_assert!(seen.is_sorted_by(|a, b| a.lookup_id() < b.lookup_id()));
        }
    }
}
