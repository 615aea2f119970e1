//! Opening and closing readers, and answering their reads.

use postroad_model::{LookupId, Result, Select, Timestamp, error, limits, refuse};
use postroad_protocol::{Position, Read, ReadMode};

use super::{
    Output, Queue, Subqueue, deleted,
    holds::Hold,
    reader::{Cursor, LastTry, Opening, Reader},
    retries::Offer,
    waits::{Unmet, Wait},
};
use crate::{
    Access, Parting, ReaderId, Section,
    index::Pages,
    ledger::{Discard, Proposal},
};

#[derive(Clone, Debug)]
pub struct ReadRequest<R> {
    pub reader: ReaderId,
    pub read: Read,
    pub ticket: R,
}

impl<R, P> Queue<R, P> {
    pub fn handle_open(
        &mut self,
        reader: ReaderId,
        subqueue: Subqueue,
        opening: Opening,
    ) -> Result<()> {
        let Opening { access, exclusive, .. } = opening;
        if self.rules.deleted {
            return Err(deleted());
        }
        let others = self.tallies.of(&subqueue);
        if others.exclusive > 0 && access == Access::Receive {
            refuse!(
                SharingViolation,
                "another reader has the queue exclusively; wait until it closes"
            );
        }
        if exclusive && others.receivers > 0 {
            refuse!(
                SharingViolation,
                "another reader is receiving from the queue; wait until it closes, or share the queue"
            );
        }
        self.tallies.change(&subqueue, |tally| {
            tally.readers += 1;
            tally.receivers += u64::from(access == Access::Receive);
            tally.exclusive += u64::from(exclusive);
        });
        let (locks, served_at, cursors) = Default::default();
        self.readers.insert(reader, Reader { subqueue, locks, served_at, opening, cursors });
        Ok(())
    }

    /// Queues a read behind those that wait. `poll` answers it.
    pub fn handle_read(&mut self, request: ReadRequest<R>, now: Timestamp) {
        let ReadRequest { reader, mut read, ticket } = request;
        match self.begin_read(reader, &mut read) {
            Ok(()) => {
                let (until, subqueue) = (now + read.wait, self.readers[&reader].subqueue.clone());
                self.waits.push(Wait { ticket, until, reader, read }, subqueue);
            }
            Err(error) => self.outputs.push(Output::Read(ticket, Err(error))),
        }
    }

    /// Ends the waits of a reader that `which` picks, as if their time were up.
    pub fn handle_cancel(&mut self, reader: ReaderId, which: impl Fn(&R) -> bool) {
        let tickets = self.waits.remove_of(reader, which).into_iter();
        self.outputs.extend(tickets.map(|ticket| Output::Read(ticket, Ok(Vec::new()))));
    }

    pub fn handle_close_cursor(&mut self, reader: ReaderId, cursor: u32) {
        if let Some(reader) = self.readers.get_mut(&reader) {
            reader.cursors.remove(&cursor);
            // A read that waits at that cursor fails.
            self.waits.notify_places(&reader.subqueue);
        }
    }

    /// Puts messages back in their places, without counting a failed attempt.
    pub fn handle_release(&mut self, reader: ReaderId, lookups: &[LookupId]) {
        for &LookupId(lookup) in lookups {
            match self.holds.get(lookup) {
                Some(&(_, Hold::Reader { reader: holder, purged, .. })) if holder == reader => {
                    self.unlock(reader, lookup);
                    self.give_back(lookup, purged);
                }
                _ => {}
            }
        }
    }

    pub(super) fn close(&mut self, id: ReaderId, parting: Parting) {
        let Some(reader) = self.readers.remove(&id) else { return };
        self.tallies.change(&reader.subqueue, |tally| {
            tally.readers -= 1;
            tally.receivers -= u64::from(reader.opening.access == Access::Receive);
            tally.exclusive -= u64::from(reader.opening.exclusive);
            tally.locked -= reader.locks.len() as u64;
        });
        for ticket in self.waits.remove_of(id, |_| true) {
            let error =
                error!(Cancelled, "the reader was closed while it waited; open the queue again");
            self.outputs.push(Output::Read(ticket, Err(error)));
        }
        let mut aborted = Vec::new();
        for lookup in reader.locks {
            let Some(&(_, Hold::Reader { mode, purged, .. })) = self.holds.get(lookup) else {
                unreachable!("a reader's locks are holds")
            };
            if parting.aborts(mode) {
                self.holds.change(lookup, Hold::Aborting { purged });
                aborted.push(LookupId(lookup));
            } else {
                self.give_back(lookup, purged);
            }
        }
        if !aborted.is_empty() {
            let beside_others = parting == Parting::Lost { beside_others: true };
            let abort = Proposal::Abort { queue: self.id, messages: aborted, beside_others };
            self.outputs.push(Output::Propose(abort));
        }
    }

    pub(super) fn unlock(&mut self, reader: ReaderId, lookup: u64) {
        if let Some(reader) = self.readers.get_mut(&reader) {
            reader.locks.remove(&lookup);
            self.tallies.change(&reader.subqueue, |tally| tally.locked -= 1);
        }
    }

    /// A cursor that waits at the end jumps to a new message, wherever that goes in the queue.
    pub(super) fn pull_waiting_cursors(&mut self, subqueue: &Subqueue, lookup: u64) {
        for wait in self.waits.at_places(subqueue) {
            if let Position::CursorCurrent(cursor) = wait.read.position
                && let Some(reader) = self.readers.get_mut(&wait.reader)
                && let Some(Cursor::After(after)) = reader.cursors.get_mut(&cursor)
            {
                *after = lookup.saturating_sub(1).min(*after);
            }
        }
    }

    /// Offers what is available to the waiting reads, in the order they came.
    pub(super) fn serve_waits(&mut self, pages: &dyn Pages, now: Timestamp) {
        self.waits.begin_round(now);
        while let Some(number) = self.waits.next_due() {
            let &Wait { until, reader, ref read, .. } = self.waits.get(number);
            let read = read.clone();
            match self.try_read(reader, &read, pages, now) {
                Ok(Offer { messages, withheld_until, .. })
                    if messages.is_empty() && until > now && !read.wait.is_zero() =>
                {
                    self.waits
                        .keep(number, withheld_until.map_or(Unmet::NothingThere, Unmet::Withheld))
                }
                offer => {
                    let ticket = self.waits.remove(number).ticket;
                    self.outputs.push(Output::Read(ticket, offer.map(|it| it.messages)));
                }
            }
        }
    }

    fn give_back(&mut self, lookup: u64, purged: bool) {
        self.end_try(lookup);
        let entry = self.take_held(lookup);
        if purged {
            self.discard(lookup, entry, Discard::Purged);
        } else {
            self.put_back(lookup, entry);
        }
    }

    /// Checks a read. A cursor advances here, so that it does so once however long the read waits.
    fn begin_read(&mut self, id: ReaderId, read: &mut Read) -> Result<()> {
        if self.rules.deleted {
            return Err(deleted());
        }
        let reader = self.readers.get_mut(&id).ok_or_else(closed)?;
        if read.mode != ReadMode::Peek && reader.opening.access == Access::Peek {
            refuse!(AccessDenied, "the queue was opened only for peeking; open it for receiving");
        }
        if self.waits.count_of(id) >= limits::WAITS_PER_READER {
            refuse!(
                LimitExceeded,
                "a reader can have {} reads waiting; let some finish",
                limits::WAITS_PER_READER
            );
        }
        let (Position::CursorCurrent(number) | Position::CursorNext(number)) = read.position else {
            return Ok(());
        };
        if reader.cursors.len() >= limits::CURSORS_PER_READER
            && !reader.cursors.contains_key(&number)
        {
            refuse!(
                LimitExceeded,
                "a reader can have {} cursors; close some",
                limits::CURSORS_PER_READER
            );
        }
        let cursor = reader.cursors.entry(number).or_insert(Cursor::After(0));
        if read.position == Position::CursorNext(number) {
            let Cursor::On(lookup) = *cursor else {
                refuse!(
                    IllegalCursorAction,
                    "the cursor is not on a message; peek the current one before the next"
                );
            };
            *cursor = Cursor::After(lookup);
        }
        (read.position, read.count) = (Position::CursorCurrent(number), 1);
        Ok(())
    }

    fn try_read(
        &mut self,
        id: ReaderId,
        read: &Read,
        pages: &dyn Pages,
        now: Timestamp,
    ) -> Result<Offer> {
        let reader = self.readers.get(&id).ok_or_else(closed)?;
        let (select, cursor) = match read.position {
            Position::Select(select) => (select, None),
            Position::Whole(select) => {
                let messages =
                    self.peek_whole(&reader.subqueue.clone(), select, read, pages, now)?;
                return Ok(Offer { messages, ..Offer::default() });
            }
            Position::CursorCurrent(number) | Position::CursorNext(number) => {
                match *reader.cursors.get(&number).ok_or_else(closed)? {
                    Cursor::After(lookup) => (Select::After(LookupId(lookup)), Some(number)),
                    Cursor::On(lookup) => (Select::Lookup(LookupId(lookup)), Some(number)),
                }
            }
        };
        let mut offer = self.offer(id, select, read, pages, now);
        let (found, reader) = (&offer.messages, self.readers.get_mut(&id).ok_or_else(closed)?);
        if let (Select::Lookup(LookupId(lookup)), true) = (select, found.is_empty()) {
            if cursor.is_some() {
                refuse!(
                    MessageAlreadyReceived,
                    "another reader took the message under the cursor; step to the next"
                );
            }
            let locked = matches!(self.holds.get(lookup),
                Some((entry, Hold::Reader { .. })) if entry.subqueue == reader.subqueue);
            if locked && matches!(read.mode, ReadMode::Peek | ReadMode::Move) {
                refuse!(
                    MessageLocked,
                    "a reader holds message {lookup}; try again once it confirms or releases it"
                );
            }
        }
        if read.mode != ReadMode::Peek {
            if reader.locks.len() + found.len() > limits::LOCKS_PER_READER {
                refuse!(
                    LimitExceeded,
                    "a reader can hold {} messages; confirm or release some",
                    limits::LOCKS_PER_READER
                );
            }
            self.tallies.change(&reader.subqueue, |tally| tally.locked += found.len() as u64);
            for (LookupId(lookup), _) in found {
                reader.locks.insert(*lookup);
                reader.served_at = now;
            }
        }
        if let (Some(number), Some((LookupId(lookup), _))) = (cursor, found.first()) {
            let peeked = read.mode == ReadMode::Peek;
            let moved = if peeked { Cursor::On(*lookup) } else { Cursor::After(lookup - 1) };
            reader.cursors.insert(number, moved);
        }
        for ((LookupId(lookup), _), entry) in found.iter().zip(offer.entries.drain(..)) {
            // An ordered queue has its own entries in memory, and needs no large window.
            match self.groups.is_some() && entry.subqueue.is_none() {
                true => self.index.remove(&Section::Main, *lookup),
                false => self.index.take(&Section::of(&entry), *lookup),
            };
            self.hold(*lookup, entry, Hold::Reader { reader: id, mode: read.mode, purged: false });
            if offer.is_last_try {
                self.last_try = Some(LastTry { reader: id, lookup: *lookup });
            }
        }
        Ok(offer)
    }
}

fn closed() -> postroad_model::Error {
    error!(InvalidHandle, "the reader or cursor is closed; open another")
}
