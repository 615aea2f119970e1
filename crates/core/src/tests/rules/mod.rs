//! The rules, one behaviour at a time. Nothing takes time here unless a test waits.

mod acknowledgments;
mod audit;
mod authority;
mod backlog;
mod bad_transfers;
mod calls;
mod cluster;
mod delivery;
mod dialling;
mod dispatch;
mod enrolment;
mod gossip;
mod groups;
mod growth;
mod history;
mod imports;
mod invites;
mod journals;
mod links;
mod order;
mod overlay;
mod pipeline;
mod plugins;
mod poison;
mod properties;
mod quotas;
mod reading;
mod redirect;
mod replacement;
mod replicas;
mod reports;
mod returns;
mod rights;
mod rotation;
mod routing;
mod schedule;
mod sessions;
mod setup;
mod sizes;
mod slow_lines;
mod subqueues;
mod tenures;
mod timers;
mod tokens;
mod topics;
mod transactions;
mod ways;

use std::{fmt::Debug, time::Duration};

use postroad_model::{
    Class, Draft, ErrorKind, Message, QueueOptions, Result,
    inquiry::{Refusal, Routing},
};

use crate::{
    cluster::Location,
    tests::rig::{Call, HostId, Plugin, World},
};

// The computers of `relayed`.
const R: HostId = 0;
const A: HostId = 1;
const B: HostId = 2;
/// The computer of `alone`.
const HQ: HostId = 0;

const SECOND: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_micros(1);

/// One computer.
fn alone() -> World {
    let mut world = World::new(1);
    join(&mut world, "hq", true, Location::default());
    world
}

/// A source and a target, which reach each other only through a router.
fn relayed() -> World {
    cluster_of(via(&["r"]))
}

/// The same three, but the source and the target connect directly.
fn direct() -> World {
    cluster_of(Location::default())
}

fn cluster_of(location: Location) -> World {
    let mut world = World::new(1);
    join(&mut world, "r", true, Location::default());
    join(&mut world, "a", false, location.clone());
    join(&mut world, "b", false, location);
    world
}

/// Adds a computer that has a queue `plain`, and a transactional one, `paid`.
fn join(world: &mut World, name: &str, router: bool, location: Location) -> HostId {
    let host = world.add(name, router, location);
    world.create(host, "plain", QueueOptions::new());
    world.create(host, "paid", QueueOptions::new().transactional(true));
    world.wait(SECOND);
    host
}

fn via(routers: &[&str]) -> Location {
    Location { via: routers.iter().map(|name| (*name).to_owned()).collect(), ..Location::default() }
}

fn site(site: &str, links: &[(&str, u32)]) -> Location {
    let link_costs = links.iter().map(|(name, cost)| ((*name).to_owned(), *cost)).collect();
    Location { site: site.to_owned(), link_costs, ..Location::default() }
}

fn labelled(label: &str) -> Draft {
    Draft::from(label).label(label)
}

fn text(message: &Message) -> String {
    message.text().unwrap().into_owned()
}

fn classes(world: &mut World, host: HostId, queue: &str) -> Vec<Class> {
    world.peek_all(host, queue).iter().map(Message::class).collect()
}

#[track_caller]
fn only(world: &mut World, host: HostId, queue: &str) -> Message {
    let mut messages = world.peek_all(host, queue);
    assert_eq!(messages.len(), 1, "{queue} holds {messages:?}");
    messages.remove(0)
}

#[track_caller]
fn assert_empty(world: &mut World, host: HostId, queue: &str) {
    assert_eq!(world.peek_all(host, queue), [], "{queue} should be empty");
}

#[track_caller]
fn refusal<T: Debug>(outcome: Result<T>) -> ErrorKind {
    outcome.unwrap_err().kind()
}

fn problems(world: &World, host: HostId) -> Vec<&str> {
    world.hosts[host].problems.iter().map(|problem| problem.code.as_str()).collect()
}

/// Gives a computer a routing plugin that goes by the label of each message.
fn route_by(world: &mut World, host: HostId, route: impl Fn(&str) -> Routing + 'static) {
    world.load_plugin(host, Plugin::default().route(move |it, _| route(&it.draft.label)));
}

fn rejected(reason: &str) -> Routing {
    Routing::Refused(Refusal::Rejected(reason.into()))
}

/// Gives a computer a plugin that is asked about each message that starts from there.
fn on_admit(world: &mut World, host: HostId, script: impl Fn(&mut Call<'_>) + 'static) {
    world.load_plugin(host, Plugin::default().admit(script));
}
