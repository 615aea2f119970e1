//! The writer's care of the clock: storing it, and noticing when the wall clock is set.

use std::time::{Duration, Instant};

use postroad_core::{Commit, ledger::Batch};
use postroad_model::Result;

use crate::{
    actors::{outgoing::OutgoingMessage, tell},
    shared::Shared,
};

/// The most time that a power cut takes from an idle computer's timers.
const STORE_INTERVAL: Duration = Duration::from_secs(60);
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Timekeeper<'a> {
    shared: &'a Shared,
    stored_at: Instant,
    watched_at: Instant,
}

impl<'a> Timekeeper<'a> {
    pub(super) fn new(shared: &'a Shared) -> Self {
        Self { shared, stored_at: Instant::now(), watched_at: Instant::now() }
    }

    /// Adds the clock to a batch's commit, and puts its spans in wall time.
    pub(super) fn complete(&mut self, batch: &mut Batch) {
        let clock = &self.shared.clock;
        if !batch.commit.changes.is_empty() {
            batch.commit.changes.extend(clock.changes());
            self.stored_at = Instant::now();
        }
        for span in &mut batch.spans {
            span.started_at = clock.wall_at(span.started_at);
            span.ended_at = clock.wall_at(span.ended_at);
        }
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
        self.stored_at.elapsed() >= STORE_INTERVAL
    }

    /// Writes the clock alone. Losing that would only make timers late, so it is not synced.
    pub(super) fn store(&mut self) -> Result<()> {
        self.stored_at = Instant::now();
        self.shared.clock.check();
        let changes = self.shared.clock.changes().collect();
        self.shared.store.write(&Commit { changes, sync: false })
    }
}
