//! Two administrators, and two holders.

use std::collections::BTreeMap;

use postroad_model::{ApplyOptions, Setup, SetupState::Applied};

use super::{apply, apply_on, group, has, plan, queue, row_on, signed};
use crate::{
    ledger::{Management, Proposal},
    state::directory::Step,
    tests::rules::{A, B, ErrorKind, R, SECOND, World, refusal, relayed},
};

fn with_a_as_holder() -> World {
    let mut world = relayed();
    apply(&mut world, [group("b").queue(queue("first"))]);
    let holding = world.view(R).holding(world.hosts[A].peer.id, Step::Raise, vec![0], world.now);
    world.decide(R, Proposal::Learn(signed(holding.unwrap()))).unwrap();
    world.wait(SECOND);
    world
}

fn declaring(name: &str) -> Setup {
    Setup::new([group("b").queue(queue(name))])
}

#[test]
fn a_new_holder_gets_the_statuses() {
    let world = with_a_as_holder();
    assert_eq!([R, B].map(|member| row_on(&world, A, member).state), [Applied; 2]);
}

#[test]
fn nobody_replaces_a_version_unseen() {
    let (mut world, plain) = (with_a_as_holder(), ApplyOptions::new());
    let (mut second, mut stale) = (declaring("second"), declaring("stale"));
    let confirmed = plain.clone().confirmed(&plan(&world, R, &stale, &plain));
    assert_eq!(refusal(apply_on(&mut world, A, &second, &plain)), ErrorKind::SetupConflict);
    second.based_on = Some(1);
    for _ in 0..2 {
        assert_eq!(apply_on(&mut world, A, &second, &plain).unwrap().version, 2);
    }
    stale.based_on = Some(1);
    for options in [plain.clone(), plain.clone().overwrite(1), confirmed.overwrite(2)] {
        assert_eq!(refusal(apply_on(&mut world, R, &stale, &options)), ErrorKind::SetupConflict);
    }
    assert_eq!(apply_on(&mut world, R, &stale, &plain.overwrite(2)).unwrap().version, 3);
}

#[test]
fn the_ledger_takes_a_version_only_on_a_holder_and_on_top_of_the_one_that_it_was_made_from() {
    let mut world = relayed();
    let (view, admin) = (world.view(R).clone(), world.admin(R));
    let next = (declaring("late"), &ApplyOptions::new());
    let setup =
        signed(view.next_setup(&admin, next, BTreeMap::new(), world.now + SECOND * 9).unwrap());
    let order = Management::IssueSetup { base: view.setup_rank(), setup };
    assert_eq!(refusal(world.manage(B, order.clone())), ErrorKind::UnsupportedOperation);
    apply(&mut world, [group("b").queue(queue("first"))]);
    assert_eq!(refusal(world.manage(R, order)), ErrorKind::SetupConflict);
}

#[test]
fn a_version_that_was_lost_to_another_holders_is_reported_until_someone_applies_again() {
    let (mut world, options) = (with_a_as_holder(), ApplyOptions::new().overwrite(1));
    world.cut(R, A);
    apply_on(&mut world, A, &declaring("loser"), &options).unwrap();
    apply_on(&mut world, R, &declaring("winner"), &options).unwrap();
    world.mend_all();
    world.wait(SECOND * 100);
    assert_eq!(["winner", "loser"].map(|it| has(&world, B, it)), [true, false]);
    for holder in [R, A] {
        let problems = world.view(holder).setup_problems();
        assert!(problems[0].message.starts_with("version 2 of the set-up by admin@a was lost"));
    }
    let mut from_the_loser = declaring("loser");
    from_the_loser.based_on = Some(2);
    let unseen = apply_on(&mut world, A, &from_the_loser, &ApplyOptions::new());
    assert_eq!(refusal(unseen), ErrorKind::SetupConflict);

    assert_eq!(apply(&mut world, [group("b").queue(queue("winner"))]).version, 3);
    assert_eq!([R, A].map(|holder| world.view(holder).setup_problems().len()), [0, 0]);
}
