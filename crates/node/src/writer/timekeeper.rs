//! The writer's care of the clock: storing it, and noticing when the wall clock is set.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use postroad_core::{Change, pipeline::Pipeline};

use crate::{
    actors::{outgoing::OutgoingMessage, tell},
    shared::Shared,
};

/// The most time that a power cut takes from an idle computer's timers.
const STORE_INTERVAL: Duration = Duration::from_secs(60);
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Timekeeper<'a> {
    shared: &'a Shared,
    stored_at: Cell<Instant>,
    watched_at: Instant,
}

impl<'a> Timekeeper<'a> {
    pub(super) fn new(shared: &'a Shared) -> Self {
        Self { shared, stored_at: Instant::now().into(), watched_at: Instant::now() }
    }

    /// What each commit carries, so that the clock is as durable as the timers that rest on it.
    pub(super) fn changes(&self) -> Vec<Change> {
        self.stored_at.set(Instant::now());
        self.shared.clock.changes().collect()
    }

    /// Call it often. A plugin works out its delays from the wall clock, so a step ends them.
    pub(super) fn watch(&mut self) {
        if self.watched_at.elapsed() < WATCH_INTERVAL {
            return;
        }
        self.watched_at = Instant::now();
        self.shared.clock.check();
        if self.shared.clock.take_step() {
            for actor in self.shared.actors.all_outgoing() {
                tell(&actor, OutgoingMessage::PolicyChanged);
            }
        }
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.stored_at.get().elapsed() >= STORE_INTERVAL
    }

    /// Has the clock stored, even alone. Losing that only makes timers late, so it needs no sync.
    pub(super) fn store<T>(&self, pipeline: &mut Pipeline<T>) {
        self.shared.clock.check();
        pipeline.store_clock();
    }
}
