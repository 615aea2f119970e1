//! The fleet's set-up.

mod applying;
mod plugins;
mod spreading;
mod versions;

use std::collections::BTreeMap;

use postroad_model::{
    ApplyOptions, FleetComputer, QueueOptions, Result, Setup, SetupGroup, SetupPlan, SetupQueue,
    SetupState, User,
};
use postroad_protocol::Signed;

use crate::{
    cluster::{Unsigned, Verified},
    ledger::{Management, Proposal},
    setup::Component,
    tests::rules::{HostId, R, SECOND, World},
};

fn group(computers: &str) -> SetupGroup {
    SetupGroup::new(computers.split(' ').map(|it| it.parse().unwrap()))
}

fn queue(name: &str) -> SetupQueue {
    SetupQueue::new(name, QueueOptions::new())
}

fn signed(Unsigned { document, text }: Unsigned) -> Box<Verified> {
    Box::new(Verified { document, signed: Signed { document: text, signature: String::new() } })
}

fn plan(world: &World, host: HostId, setup: &Setup, options: &ApplyOptions) -> SetupPlan {
    world.view(host).plan_setup(setup, options, &world.topology(host).reachable()).unwrap()
}

/// Does what a running holder does for the call, and lets no time pass.
fn issue(
    world: &mut World,
    (host, user): (HostId, User),
    (setup, options): (&Setup, &ApplyOptions),
    components: BTreeMap<String, Component>,
) -> Result<SetupPlan> {
    let (view, plan) = (world.view(host).clone(), plan(world, host, setup, options));
    if plan.version != plan.previous_version {
        view.require_latest(&user, setup, options)?;
        let next = view.next_setup(&user, (setup.clone(), options), components, world.now)?;
        let order = Management::IssueSetup { base: view.setup_rank(), setup: signed(next) };
        world.decide(host, Proposal::Manage(user, Box::new(order)))?;
    }
    Ok(plan)
}

fn apply_on(
    world: &mut World,
    host: HostId,
    setup: &Setup,
    options: &ApplyOptions,
) -> Result<SetupPlan> {
    let outcome = issue(world, (host, world.admin(host)), (setup, options), BTreeMap::new());
    world.wait(SECOND);
    outcome
}

fn apply<const N: usize>(world: &mut World, groups: [SetupGroup; N]) -> SetupPlan {
    apply_on(world, R, &Setup::new(groups), &ApplyOptions::new()).unwrap()
}

/// What a holder says of a member.
fn row_on(world: &World, holder: HostId, member: HostId) -> FleetComputer {
    let fleet =
        world.view(holder).fleet_status(&world.topology(holder).reachable(), &BTreeMap::new());
    fleet.computers.into_iter().find(|it| *it.computer == *world.hosts[member].peer.name).unwrap()
}

fn row(world: &World, member: HostId) -> FleetComputer {
    row_on(world, R, member)
}

fn state(world: &World, member: HostId) -> (SetupState, u64) {
    (row(world, member).state, row(world, member).version)
}

fn has(world: &World, host: HostId, queue: &str) -> bool {
    world.view(host).declared_queue(queue).is_some()
}

fn lines(plan: &SetupPlan) -> Vec<String> {
    plan.changes.iter().map(|it| format!("{it} on {}", it.computers.join(" "))).collect()
}
