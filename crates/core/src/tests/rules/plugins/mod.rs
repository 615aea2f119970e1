//! What the rules make of plugins' answers. `routing.rs` has where messages go next.

mod arrival;
mod copies;
mod deadlines;
mod edits;
mod holds;
mod reports;
mod state;

use std::{cell::Cell, rc::Rc};

use postroad_model::{Acks, Journal, RightsChange, User, inquiry::Edit};
use postroad_protocol::{
    call,
    import::{Fate, Import},
};

use super::{
    topics::{subscribe, topic},
    *,
};
use crate::{
    ledger::{Proposal, Work},
    tests::rig::{Commit, DEADLINE, Shape, name, noise, send},
};

/// Runs a test with plugins asked ahead of each job, and again with them asked only in rounds. Each
/// computer also has the queues `audit` and, transactional, `books`.
fn each_way(build: fn() -> World, test: impl Fn(&mut World)) {
    for asks_ahead in [true, false] {
        let mut world = build();
        for host in 0..world.hosts.len() {
            world.create(host, "audit", QueueOptions::new());
            world.create(host, "books", QueueOptions::new().transactional(true));
        }
        // For the directory to list them.
        world.wait(SECOND * 10);
        println!("asks ahead: {asks_ahead}");
        world.asks_ahead = Some(asks_ahead);
        test(&mut world);
    }
}

fn on_arrive(world: &mut World, host: HostId, script: impl Fn(&mut Call<'_>) + 'static) {
    world.load_plugin(host, Plugin::default().arrive(script));
}

/// A script that counts its messages under `n`.
fn count(call: &mut Call<'_>) {
    call.count("n");
}

/// A script that misses its first deadlines, and then does as `then` does.
fn late(times: u32, then: fn(&mut Call<'_>)) -> impl Fn(&mut Call<'_>) {
    // A call that is asked ahead is made again in a round, so only those in rounds are counted.
    let left = Cell::new(times);
    move |call| match left.get() {
        0 => then(call),
        _ => {
            left.update(|left| left - u32::from(!call.is_ahead));
            call.miss_deadline();
        }
    }
}

fn import(world: &mut World, host: HostId, queue: &str, draft: Draft) -> Fate {
    world.import(host, world.admin(host), Import::new(name(queue), draft)).unwrap().fate
}

fn user(text: &str) -> User {
    text.parse().unwrap()
}

fn decisions(world: &World, host: HostId) -> Vec<&str> {
    use crate::SpanKind::{Arrival, Send};
    Vec::from_iter(world.hosts[host].spans.iter().filter_map(|span| match &span.kind {
        Send { decision } | Arrival { decision, .. } => decision.as_deref(),
        _ => None,
    }))
}
