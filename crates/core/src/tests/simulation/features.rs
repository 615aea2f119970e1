//! What a run uses beyond plain sends and reads. Runs that use little reach states that the rest
//! would hide.

use std::{rc::Rc, time::Duration};

use postroad_model::{OrderedBy, QueueOptions};

use super::{
    layout::{PLAIN, TRANSACTIONAL},
    plugins::Bookkeeper,
    topics::Topic,
    workload::Flow,
};
use crate::tests::rig::World;

pub(super) struct Features {
    pub(super) schedules: bool,
    /// Whether nearly all messages have one and the same delay.
    pub(super) one_delay: bool,
    pub(super) requeues: bool,
    pub(super) ordered: bool,
    /// Whether an operator has yet to change what one queue is ordered by.
    pub(super) may_reorder: bool,
    pub(super) topics: Vec<Topic>,
    pub(super) bookkeeper: Option<Rc<Bookkeeper>>,
}

impl Features {
    /// Sets the cluster up for them, too.
    pub(super) fn choose(world: &mut World, flows: &[Flow]) -> Self {
        let is_dense = super::setting("SIMULATION_DENSE").is_some();
        let mut one_in =
            |chances| world.random.u8(..chances) == 0 || (is_dense && world.random.bool());
        let (schedules, requeues, ordered, topics) = (one_in(3), one_in(4), one_in(3), one_in(4));
        let (one_delay, plugins) = (schedules && one_in(3), one_in(4));
        for host in (0..world.hosts.len()).filter(|_| ordered) {
            for queue in [PLAIN, TRANSACTIONAL] {
                let by =
                    if world.random.u8(..3) == 0 { OrderedBy::Source } else { OrderedBy::Group };
                world.set_queue(host, queue, QueueOptions::new().ordered_by(Some(by)));
            }
        }
        let topics = if topics { Topic::create_some(world, flows) } else { Vec::new() };
        let bookkeeper = plugins.then(|| Bookkeeper::install(world));
        world.wait(Duration::from_millis(100));
        Self { schedules, one_delay, requeues, ordered, may_reorder: ordered, topics, bookkeeper }
    }
}
