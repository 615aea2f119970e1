//! The ledger's part in the set-up's plugins. The tests do the running computer's.

use std::collections::BTreeMap;

use postroad_model::{ApplyOptions, PluginOptions, Result, Setup, SetupPlugin, SetupState::*};

use super::{apply, group, issue, row, state};
use crate::{
    ledger::{Management, Proposal, SetupStep},
    setup::Component,
    tests::rules::{
        A, B, ErrorKind, HostId, R, SECOND, World, assert_empty, only, refusal, relayed,
    },
};

const FILE: &[u8] = b"component";

fn declare(world: &mut World, options: PluginOptions) {
    let sha256 = SetupPlugin::digest(FILE);
    world.manage(R, Management::UploadComponent(FILE.into())).unwrap();
    let setup = Setup::new([group("a").plugin(SetupPlugin::new("judge", &sha256, options))]);
    let components = BTreeMap::from([(sha256, Component { size: 9, judges_arrivals: true })]);
    issue(world, (R, world.admin(R)), (&setup, &ApplyOptions::new()), components).unwrap();
    world.wait(SECOND);
}

fn step(world: &mut World, host: HostId, step: SetupStep) -> Result<()> {
    world.decide(host, Proposal::Setup(Box::new(step))).map(drop)
}

fn bring(world: &mut World, host: HostId, offset: u64, bytes: &'static [u8]) -> Result<()> {
    step(
        world,
        host,
        SetupStep::Part { sha256: SetupPlugin::digest(FILE), offset, bytes: bytes.into() },
    )
}

fn offsets(world: &World, host: HostId) -> Vec<u64> {
    world.view(host).missing_components().iter().map(|it| it.offset).collect()
}

#[test]
fn bytes_go_on_after_a_restart_are_checked_and_are_dropped_when_unneeded() {
    let mut world = relayed();
    declare(&mut world, PluginOptions::new());
    assert_eq!(refusal(bring(&mut world, B, 0, FILE)), ErrorKind::InvalidArgument);
    bring(&mut world, A, 0, b"comp").unwrap();
    assert_eq!(refusal(bring(&mut world, A, 4, b"anion")), ErrorKind::InvalidPlugin);
    assert_eq!(offsets(&world, A), [0]);
    bring(&mut world, A, 0, b"comp").unwrap();
    world.restart(A);
    world.wait(SECOND * 10);
    assert_eq!(offsets(&world, A), [4]);
    assert_eq!(refusal(bring(&mut world, A, 4, b"onents")), ErrorKind::InvalidArgument);
    bring(&mut world, A, 4, b"onent").unwrap();

    declare(&mut world, PluginOptions::new().set("only", "settings"));
    let has_it =
        |world: &World, host| world.view(host).component(&SetupPlugin::digest(FILE)).is_some();
    assert_eq!([R, A, B].map(|host| has_it(&world, host)), [true, true, false]);
    apply(&mut world, []);
    assert_eq!([R, A].map(|host| has_it(&world, host)), [false; 2]);
}

#[test]
fn an_upload_that_no_set_up_names_is_dropped_after_an_hour() {
    let mut world = relayed();
    world.manage(R, Management::UploadComponent(FILE.into())).unwrap();
    for is_kept in [true, false] {
        world.wait(SECOND * 2000);
        step(&mut world, R, SetupStep::Tidy).unwrap();
        assert_eq!(world.view(R).component(&SetupPlugin::digest(FILE)).is_some(), is_kept);
    }
}

#[test]
fn arrivals_wait_for_a_plugin_until_it_fails_and_local_sends_do_not() {
    let mut world = relayed();
    declare(&mut world, PluginOptions::new());
    world.send(B, "plain@a", "held");
    world.pay(A, "paid", "local");
    world.wait(SECOND * 100);
    assert_empty(&mut world, A, "plain");
    only(&mut world, A, "paid");
    assert_eq!(state(&world, A), (Pending, 1));

    let job = world.view(A).plugin_jobs().remove(0);
    step(&mut world, A, SetupStep::PluginDone(job, Some("no memory".into()))).unwrap();
    world.wait(SECOND * 100);
    only(&mut world, A, "plain");
    assert_eq!(
        (state(&world, A).0, row(&world, A).reason.unwrap()),
        (Failed, "plugin judge: no memory".into())
    );
}

#[test]
fn bytes_that_never_come_do_not_hold_arrivals_for_ever() {
    let mut world = relayed();
    declare(&mut world, PluginOptions::new());
    world.send(B, "plain@a", "held");
    world.wait(SECOND * 700);
    only(&mut world, A, "plain");
    assert_eq!((state(&world, A).0, world.view(A).plugin_jobs().len()), (Failed, 1));
}

#[test]
fn time_offline_does_not_count_as_waiting_for_the_bytes() {
    let mut world = relayed();
    declare(&mut world, PluginOptions::new());
    world.send(B, "plain@a", "held");
    world.wait(SECOND * 10);
    world.cut(A, R);
    world.wait(SECOND * 1000);
    world.mend_all();
    world.wait(SECOND * 300);
    assert_empty(&mut world, A, "plain");
    world.wait(SECOND * 700);
    only(&mut world, A, "plain");
}
