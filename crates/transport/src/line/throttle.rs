//! What a connection's congestion controller shares with the task that watches its line.
//!
//! quinn paces by window and round trip, which cannot hold a short line to a low rate. So the
//! controller shuts its window while it is ahead of the rate, and that task opens it again.

use std::{
    sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// The time left unused that may be made up for, since timers come late.
const CATCH_UP: Duration = Duration::from_millis(20);

#[derive(Debug, Default)]
pub(super) struct Throttle {
    /// In bytes a second, or zero for no limit.
    rate: AtomicU64,
    /// When a line of that rate would have carried all that was sent.
    free_at: Mutex<Option<Instant>>,
    is_shut: AtomicBool,
    /// Set while the controller is asked to let a packet past a full window.
    wants_gap: AtomicBool,
    /// Set while the watching task wants to hear of the next packet.
    is_dozing: AtomicBool,
    pub(super) wake: Notify,
}

impl Throttle {
    pub(super) fn set_rate(&self, bytes_per_second: Option<u64>) {
        self.rate.store(bytes_per_second.unwrap_or(0), SeqCst);
    }

    pub(super) fn rate(&self) -> Option<u64> {
        Some(self.rate.load(SeqCst)).filter(|rate| *rate > 0)
    }

    pub(super) fn is_shut(&self) -> bool {
        self.is_shut.load(SeqCst)
    }

    /// quinn sends no acknowledgment while data waits for a full window. If the peer's is full too,
    /// both ends would be silent until they take their packets for lost.
    pub(super) fn ask_for_gap(&self) {
        self.wants_gap.store(true, SeqCst);
    }

    pub(super) fn wants_gap(&self) -> bool {
        self.wants_gap.load(SeqCst)
    }

    pub(super) fn doze(&self) {
        self.is_dozing.store(true, SeqCst);
    }

    pub(super) fn note_sent(&self, bytes: u64, now: Instant) {
        self.wants_gap.store(false, SeqCst);
        if let Some(rate) = self.rate() {
            let mut free_at = self.free_at.lock();
            let earliest = now.checked_sub(CATCH_UP).unwrap_or(now);
            let from = free_at.map_or(earliest, |at| at.max(earliest));
            let until = *free_at.insert(from + Duration::from_secs_f64(bytes as f64 / rate as f64));
            if until > now && !self.is_shut.swap(true, SeqCst) {
                self.wake.notify_one();
            }
        }
        if self.is_dozing.load(SeqCst) && self.is_dozing.swap(false, SeqCst) {
            self.wake.notify_one();
        }
    }

    /// When to call [`open`](Self::open).
    pub(super) fn opens_at(&self) -> Option<Instant> {
        self.free_at.lock().filter(|_| self.is_shut())
    }

    /// True if it was shut and the time has come.
    pub(super) fn open(&self, now: Instant) -> bool {
        self.free_at.lock().is_some_and(|at| at <= now && self.is_shut.swap(false, SeqCst))
    }
}
