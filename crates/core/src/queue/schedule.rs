//! Noticing that scheduled messages are due. They wait in the store, which lists them by their time,
//! so the machine keeps only its place in that list.

use std::{
    cmp::Reverse,
    ops::ControlFlow::{Break, Continue},
    time::Duration,
};

use postroad_model::Timestamp;

use crate::{
    Due, Entry, Scale,
    index::{Context, Index},
};

/// How often the wall clock is read while a message waits for it, as it may be set at any time.
const WALL_CHECK: Duration = Duration::from_secs(1);
/// The ledger loads all that becomes due together, so these bound its memory and its pause.
const PIECE_MESSAGES: usize = 1024;
const PIECE_BYTES: u64 = 8 << 20;
const NOTHING: (Timestamp, u64) = (Timestamp::NEVER, 0);

#[derive(Debug)]
pub(super) struct Schedule {
    /// For each scale, a time and a lookup id that no message in the index is before.
    next: [(Timestamp, u64); 2],
    /// In steady time.
    pub(super) look_at: Timestamp,
}

impl Default for Schedule {
    fn default() -> Self {
        Self { next: [NOTHING; 2], look_at: Timestamp::NEVER }
    }
}

impl Schedule {
    /// For a queue that has scheduled messages at its start.
    pub(super) fn recover(&mut self) {
        self.next = Default::default();
    }

    /// For each message that enters the index.
    pub(super) fn note(&mut self, lookup: u64, entry: &Entry) {
        if let Some(Due { scale, at }) = entry.due.filter(|_| entry.is_scheduled()) {
            let next = &mut self.next[scale as usize];
            *next = (at, lookup).min(*next);
        }
    }

    /// The next piece of what is due, in the order in which it became so. The caller takes it from
    /// the index.
    pub(super) fn next_piece(
        &mut self,
        index: &Index,
        context: Context<'_>,
        wall: Timestamp,
    ) -> Vec<(u64, Entry)> {
        let (mut found, most) = (Vec::new(), context.pages.sizes().piece.min(PIECE_MESSAGES));
        for scale in Scale::ALL {
            let (now, next) = (scale.pick(context.now, wall), &mut self.next[scale as usize]);
            if next.0 > now {
                continue;
            }
            let ((at, lookup), earlier) = (std::mem::replace(next, NOTHING), found.len());
            index.visit_due((Due { scale, at }, lookup), context, &mut |lookup, entry| {
                let at = entry.due.map_or(now, |due| due.at);
                if at > now || found.len() - earlier == most {
                    *next = (at, lookup);
                    return Break(());
                }
                found.push((Reverse(now.since(at)), lookup, entry.clone()));
                Continue(())
            });
        }
        found.sort_by_key(|(lateness, lookup, _)| (*lateness, *lookup));
        let (mut piece, mut bytes) = (Vec::new(), 0);
        for (_, lookup, entry) in found {
            if piece.len() < most && bytes < PIECE_BYTES {
                bytes += u64::from(entry.size);
                piece.push((lookup, entry));
            } else {
                self.note(lookup, &entry);
            }
        }
        let [(steady, _), (by_wall, _)] = self.next;
        let wait = by_wall.remaining(wall).map(|wait| wait.min(WALL_CHECK));
        self.look_at = steady.min(context.now.deadline(wait));
        piece
    }
}
