//! A backlog stays in the store. The rig's windows hold two messages, and a piece is four.

mod model;
mod outgoing;
mod queues;
mod waiting;

use postroad_model::Draft;

use crate::{
    Section,
    tests::rig::{HostId, World},
};

const COUNT: u32 = 200;
/// Far fewer than a backlog, and enough for the windows and pieces of a few queues.
const FEW: usize = 24;

fn numbered(number: u32) -> Draft {
    Draft::new(number.to_string()).app_specific(number)
}

fn numbers(world: &mut World, host: HostId, queue: &str) -> Vec<u32> {
    world.texts(host, queue).iter().map(|text| text.parse().unwrap()).collect()
}

fn stored(world: &World, host: HostId, section: &Section) -> u64 {
    let summaries = world.hosts[host].disk.written.summaries.iter();
    summaries.filter(|(group, _)| group.section == *section).map(|(_, it)| it.messages).sum()
}

/// Runs until `is_done`, and checks at every step that few entries are in memory.
#[track_caller]
fn run_in_pieces(world: &mut World, host: HostId, is_done: impl Fn(&World) -> bool) {
    let until = world.now + 3600 * super::SECOND;
    while !is_done(world) {
        assert!(world.step(until), "it never ends");
        assert!(world.in_memory(host) <= FEW, "{} are in memory", world.in_memory(host));
    }
}
