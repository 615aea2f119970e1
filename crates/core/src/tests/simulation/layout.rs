//! The clusters that are simulated, and the queues on each computer.

use std::time::Duration;

use postroad_model::{ComputerOptions, QueueOptions};

use crate::{
    cluster::Location,
    tests::rig::{HostId, World, name},
};

pub(super) const PLAIN: &str = "plain";
pub(super) const TRANSACTIONAL: &str = "paid";

/// With `replicas`, most of the computers get some.
pub(super) fn build(world: &mut World, replicas: bool) {
    let at = |site: &str, via: &[&str], links: &[(&str, u32)]| Location {
        site: site.to_owned(),
        addresses: Vec::new(),
        via: via.iter().map(|name| (*name).to_owned()).collect(),
        link_costs: links.iter().map(|(name, cost)| ((*name).to_owned(), *cost)).collect(),
    };
    let mut cost = || world.random.u32(1..5);
    let costs = [cost(), cost(), cost()];
    // Routers are the computers whose names begin with r.
    let members = match world.random.u8(..6) {
        0 => vec![("a", at("x", &[], &[]))],
        // One site, where the router steps in when a direct link fails.
        1 => vec![("a", at("x", &[], &[])), ("b", at("x", &[], &[]))],
        // Shops behind NAT.
        2 => vec![("a", at("x", &["r1"], &[])), ("b", at("x", &["r1"], &[]))],
        3 => vec![
            ("r2", at("x", &[], &[])),
            ("a", at("x", &["r1", "r2"], &[])),
            ("b", at("x", &["r2", "r1"], &[])),
        ],
        // Two sites in a row, and three in a ring.
        4 => vec![
            ("r2", at("y", &[], &[("r1", costs[0])])),
            ("a", at("x", &[], &[])),
            ("b", at("y", &["r2"], &[])),
        ],
        _ => vec![
            ("r2", at("y", &[], &[("r1", costs[0])])),
            ("r3", at("z", &[], &[("r1", costs[1]), ("r2", costs[2])])),
            ("a", at("x", &["r1"], &[])),
            ("b", at("z", &["r3", "r2"], &[])),
        ],
    };
    // Clocks are only set forward, since a running computer's steady time never goes back.
    let founder = world.add("r1", true, at("x", &[], &[]));
    world.hosts[founder].skew = 300_000_000;
    for (name, location) in members {
        let host = world.add(name, name.starts_with('r'), location);
        world.hosts[host].skew = world.random.i64(0..600_000_000);
    }
    for host in 0..world.hosts.len() {
        furnish(world, host);
        if replicas && world.random.u8(..4) > 0 {
            world.replicate(host);
        }
    }
    world.wait(Duration::from_secs(2));
}

pub(super) fn options_of(queue: &str) -> QueueOptions {
    QueueOptions::new().transactional(queue == TRANSACTIONAL)
}

fn furnish(world: &mut World, host: HostId) {
    for queue in [PLAIN, TRANSACTIONAL] {
        let options = options_of(queue)
            .journal(world.random.bool())
            .retry_limit(world.random.bool().then_some(1))
            .retry_delay(world.random.bool().then_some(Duration::from_millis(300)));
        world.create(host, queue, options);
    }
    world.create(host, "acks", QueueOptions::new());
    world.create(host, "reports", QueueOptions::new());
    let report_queue = ["reports", "reports@r1"].get(world.random.usize(..3)).map(|it| name(it));
    world.set_computer(host, ComputerOptions::new().report_queue(report_queue));
}
