//! The writer's care of the clock: storing it, and noticing when the wall clock is set.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use postroad_core::{Change, pipeline::Pipeline};

use crate::{clock::Clock, run::handles::Mailboxes};

/// The most time that a power cut takes from an idle computer's timers.
const STORE_INTERVAL: Duration = Duration::from_secs(60);
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Timekeeper<'a> {
    clock: &'a Clock,
    mailboxes: &'a Mailboxes,
    stored_at: Cell<Instant>,
    watched_at: Instant,
}

impl<'a> Timekeeper<'a> {
    pub(super) fn new(clock: &'a Clock, mailboxes: &'a Mailboxes) -> Self {
        Self { clock, mailboxes, stored_at: Instant::now().into(), watched_at: Instant::now() }
    }

    /// What each commit carries, so that the clock is as durable as the timers that rest on it.
    pub(super) fn changes(&self) -> Vec<Change> {
        self.stored_at.set(Instant::now());
        self.clock.changes().collect()
    }

    /// Call it often. A routing plugin works out its delays from the wall clock, so a jump of that
    /// clock ends them and the plugin is asked again.
    pub(super) fn watch(&mut self) {
        if self.watched_at.elapsed() < WATCH_INTERVAL {
            return;
        }
        self.watched_at = Instant::now();
        self.clock.check();
        if self.clock.take_step() {
            self.mailboxes.policy_changed();
        }
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.stored_at.get().elapsed() >= STORE_INTERVAL
    }

    /// Has the clock stored, even in a commit with nothing else. Losing that commit only makes
    /// timers late, so it needs no sync.
    pub(super) fn store<T>(&self, pipeline: &mut Pipeline<T>) {
        self.clock.check();
        pipeline.store_clock();
    }
}
