//! Finding the messages whose time has run out.

use std::{
    ops::ControlFlow::{Break, Continue},
    time::Duration,
};

use postroad_model::Timestamp;

use super::{Context, Index, Scan};
use crate::{Entry, Section};

/// The pause after a scan that found all that was due, so that a steady trickle of deadlines does
/// not cost a scan each. No read returns an expired message meanwhile.
const SCAN_PAUSE: Duration = Duration::from_millis(100);

impl Index {
    pub(crate) fn next_expiry(&self) -> Option<Timestamp> {
        let in_windows = self.expiries.in_windows.keys().next().map(|(at, _)| *at);
        let next = in_windows.unwrap_or(Timestamp::NEVER).min(self.expiries.next_scan());
        (next != Timestamp::NEVER).then_some(next)
    }

    /// Takes up to `limit` messages that have expired.
    pub(crate) fn take_expired(&mut self, limit: usize, context: Context<'_>) -> Vec<(u64, Entry)> {
        // The store first, or it would show again what has just left a window.
        let is_due = limit > 0 && self.expiries.next_scan() <= context.now;
        let mut expired =
            if is_due { self.take_stored_expired(limit, context) } else { Vec::new() };
        while expired.len() < limit
            && let Some((&(at, lookup), section)) = self.expiries.in_windows.first_key_value()
            && at <= context.now
        {
            let entry = self.remove(&section.clone(), lookup).expect("it is in a window");
            expired.push((lookup, entry));
        }
        expired
    }

    fn take_stored_expired(&mut self, limit: usize, context: Context<'_>) -> Vec<(u64, Entry)> {
        let (mut expired, mut next, now) = (Vec::new(), Timestamp::NEVER, context.now);
        if self.bands.values().any(|band| band.stored > 0) {
            let scan = Scan::Expiring(self.expiries.earliest_stored);
            context.pages.scan(self.queue, scan, &mut |lookup, entry| {
                if entry.expires_at > now || expired.len() == limit {
                    next = entry.expires_at;
                    return Break(());
                }
                if self.is_stored(lookup, entry, context) {
                    expired.push((lookup, entry.clone()));
                }
                Continue(())
            });
        }
        for (lookup, entry) in &expired {
            self.remove(&Section::of(entry), *lookup);
        }
        self.expiries.earliest_stored = next;
        if next > now {
            self.expiries.paused_until = now + SCAN_PAUSE;
        }
        expired
    }
}
