//! What crosses a slow line, and when. Bytes are counted with the headers of their datagrams.

mod bytes;
mod full;
mod partials;
mod polls;
mod sharing;

use std::time::Duration;

use postroad_model::Draft;
use postroad_protocol::Send;

use super::*;
use crate::{
    QueueId,
    ledger::Work,
    tests::rig::{Shape, name, noise, send},
};

/// The computers of `relayed`, with a slow line between the router and one of the others.
fn with_line(host: HostId, kbit: u64, round_trip_ms: u64) -> World {
    let mut world = relayed();
    world.shape(R, host, Shape::kbit(kbit, round_trip_ms));
    world.wait(SECOND * 90);
    world
}

fn depth(world: &World, host: HostId, queue: &str) -> usize {
    let id: QueueId = world.view(host).local(&name(queue)).unwrap().id;
    world.hosts[host].disk.written.messages.keys().filter(|key| key.queue == id).count()
}

/// How long it takes until a queue holds this many messages.
#[track_caller]
fn time_until(world: &mut World, host: HostId, queue: &str, messages: usize) -> Duration {
    let start = world.now;
    while depth(world, host, queue) < messages {
        assert!(world.now.since(start) < SECOND * 3600, "{queue} never gets {messages} messages");
        world.wait(SECOND / 20);
    }
    world.now.since(start)
}

fn send_all(world: &mut World, host: HostId, sends: Vec<Send>, transactional: bool) {
    world.commit(host, Work { sends, transactional, ..world.work(host) }).unwrap();
}

fn send_one(world: &mut World, host: HostId, to: &str, draft: impl Into<Draft>) {
    send_all(world, host, vec![send(to, draft)], to.starts_with("paid"));
}

/// How many records of partial messages a computer has stored.
fn partial_records(world: &World, host: HostId) -> usize {
    let stored = &world.hosts[host].disk.written;
    stored
        .state
        .keys()
        .chain(stored.history.keys())
        .filter(|key| key.starts_with("partial/"))
        .count()
}
