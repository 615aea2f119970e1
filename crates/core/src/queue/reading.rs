//! Opening and closing readers, and answering their reads.

use postroad_model::{LookupId, Result, Select, Timestamp, error, limits, refuse};
use postroad_protocol::{Position, Read, ReadMode};

use super::{
    Output, Queue, Subqueue, deleted,
    index::Hold,
    reader::{Cursor, LastTry, Reader, Wait},
    retries::Offer,
};
use crate::{
    Access, Parting, ReaderId,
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
        access: Access,
        exclusive: bool,
    ) -> Result<()> {
        if self.rules.deleted {
            return Err(deleted());
        }
        for other in self.readers.values().filter(|other| other.subqueue == subqueue) {
            if other.exclusive && access == Access::Receive {
                refuse!(
                    SharingViolation,
                    "another reader has the queue exclusively; wait until it closes"
                );
            }
            if exclusive && other.access == Access::Receive {
                refuse!(
                    SharingViolation,
                    "another reader is receiving from the queue; wait until it closes, or share the queue"
                );
            }
        }
        let (served_at, cursors) = Default::default();
        self.readers
            .insert(reader, Reader { subqueue, locks: 0, served_at, access, exclusive, cursors });
        Ok(())
    }

    /// Queues a read behind those that wait. `poll` answers it.
    pub fn handle_read(&mut self, request: ReadRequest<R>, now: Timestamp) {
        let ReadRequest { reader, mut read, ticket } = request;
        match self.begin_read(reader, &mut read) {
            Ok(()) => {
                let until = now + read.wait;
                self.waits.push_back(Wait { ticket, until, withheld_until: None, reader, read });
            }
            Err(error) => self.outputs.push(Output::Read(ticket, Err(error))),
        }
    }

    /// Ends the waits of a reader that `which` picks, as if their time were up.
    pub fn handle_cancel(&mut self, reader: ReaderId, which: impl Fn(&R) -> bool) {
        self.end_waits(|wait| wait.reader == reader && which(&wait.ticket), || Ok(Vec::new()));
    }

    pub fn handle_close_cursor(&mut self, reader: ReaderId, cursor: u32) {
        if let Some(reader) = self.readers.get_mut(&reader) {
            reader.cursors.remove(&cursor);
        }
    }

    /// Puts messages back in their places, without counting a failed attempt.
    pub fn handle_release(&mut self, reader: ReaderId, lookups: &[LookupId]) {
        let Some(subqueue) = self.readers.get(&reader).map(|reader| reader.subqueue.clone()) else {
            return;
        };
        for LookupId(lookup) in lookups {
            match self.index(&subqueue).hold(*lookup) {
                Some(Hold::Reader { reader: holder, purged, .. }) if holder == reader => {
                    self.count_unlock(reader);
                    self.give_back(&subqueue, *lookup, purged);
                }
                _ => {}
            }
        }
    }

    pub(super) fn close(&mut self, id: ReaderId, parting: Parting) {
        let Some(Reader { subqueue, locks, .. }) = self.readers.remove(&id) else { return };
        let cancelled = || {
            Err(error!(Cancelled, "the reader was closed while it waited; open the queue again"))
        };
        self.end_waits(|wait| wait.reader == id, cancelled);
        if locks == 0 {
            return;
        }
        let mut aborted = Vec::new();
        for (lookup, hold) in self.index(&subqueue).holds().collect::<Vec<_>>() {
            match hold {
                Hold::Reader { reader, mode, purged } if reader == id && parting.aborts(mode) => {
                    self.index(&subqueue).set_hold(lookup, Some(Hold::Aborting { purged }));
                    aborted.push(LookupId(lookup));
                }
                Hold::Reader { reader, purged, .. } if reader == id => {
                    self.give_back(&subqueue, lookup, purged)
                }
                _ => {}
            }
        }
        if !aborted.is_empty() {
            let beside_others = parting == Parting::Lost { beside_others: true };
            let abort = Proposal::Abort { queue: self.id, messages: aborted, beside_others };
            self.outputs.push(Output::Propose(abort));
        }
    }

    pub(super) fn count_unlock(&mut self, reader: ReaderId) {
        if let Some(reader) = self.readers.get_mut(&reader) {
            reader.locks -= 1;
        }
    }

    /// A cursor that waits at the end jumps to a new message, wherever that goes in the queue.
    pub(super) fn pull_waiting_cursors(&mut self, subqueue: &Subqueue, lookup: u64) {
        for wait in &self.waits {
            if let Position::CursorCurrent(cursor) = wait.read.position
                && let Some(reader) = self.readers.get_mut(&wait.reader)
                && reader.subqueue == *subqueue
                && let Some(Cursor::After(after)) = reader.cursors.get_mut(&cursor)
            {
                *after = lookup.saturating_sub(1).min(*after);
            }
        }
    }

    /// Offers what is available to the waiting reads, in the order they came.
    pub(super) fn serve_waits(&mut self, now: Timestamp) {
        for _ in 0..self.waits.len() {
            let Some(wait) = self.waits.pop_front() else { break };
            match self.try_read(wait.reader, &wait.read, now) {
                Ok(Offer { messages, withheld_until, .. })
                    if messages.is_empty() && wait.until > now && !wait.read.wait.is_zero() =>
                {
                    self.waits.push_back(Wait { withheld_until, ..wait })
                }
                offer => self.outputs.push(Output::Read(wait.ticket, offer.map(|it| it.messages))),
            }
        }
    }

    fn give_back(&mut self, subqueue: &Subqueue, lookup: u64, purged: bool) {
        self.end_try(lookup);
        if purged {
            self.discard(subqueue, lookup, Discard::Purged);
        } else {
            self.index(subqueue).set_hold(lookup, None);
            self.pull_waiting_cursors(subqueue, lookup);
        }
    }

    fn end_waits(
        &mut self,
        which: impl Fn(&Wait<R>) -> bool,
        answer: impl Fn() -> Result<Vec<(LookupId, u32)>>,
    ) {
        for wait in std::mem::take(&mut self.waits) {
            if which(&wait) {
                self.outputs.push(Output::Read(wait.ticket, answer()));
            } else {
                self.waits.push_back(wait);
            }
        }
    }

    /// Checks a read. A cursor advances here, so that it does so once however long the read waits.
    fn begin_read(&mut self, id: ReaderId, read: &mut Read) -> Result<()> {
        if self.rules.deleted {
            return Err(deleted());
        }
        let reader = self.readers.get_mut(&id).ok_or_else(closed)?;
        if read.mode != ReadMode::Peek && reader.access == Access::Peek {
            refuse!(AccessDenied, "the queue was opened only for peeking; open it for receiving");
        }
        if self.waits.iter().filter(|wait| wait.reader == id).count() >= limits::WAITS_PER_READER {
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

    fn try_read(&mut self, id: ReaderId, read: &Read, now: Timestamp) -> Result<Offer> {
        let reader = self.readers.get(&id).ok_or_else(closed)?;
        let (select, cursor) = match read.position {
            Position::Select(select) => (select, None),
            Position::Whole(select) => {
                let messages = self.peek_whole(&reader.subqueue, select, read)?;
                return Ok(Offer { messages, ..Offer::default() });
            }
            Position::CursorCurrent(number) | Position::CursorNext(number) => {
                match *reader.cursors.get(&number).ok_or_else(closed)? {
                    Cursor::After(lookup) => (Select::After(LookupId(lookup)), Some(number)),
                    Cursor::On(lookup) => (Select::Lookup(LookupId(lookup)), Some(number)),
                }
            }
        };
        let offer = self.offer(id, select, read, now);
        let (found, reader) = (&offer.messages, self.readers.get_mut(&id).ok_or_else(closed)?);
        let index = self.indexes.entry(reader.subqueue.clone()).or_default();
        if let (Select::Lookup(LookupId(lookup)), true) = (select, found.is_empty()) {
            if cursor.is_some() {
                refuse!(
                    MessageAlreadyReceived,
                    "another reader took the message under the cursor; step to the next"
                );
            }
            let locked = matches!(index.hold(lookup), Some(Hold::Reader { .. }));
            if locked && matches!(read.mode, ReadMode::Peek | ReadMode::Move) {
                refuse!(
                    MessageLocked,
                    "a reader holds message {lookup}; try again once it confirms or releases it"
                );
            }
        }
        if read.mode != ReadMode::Peek {
            if reader.locks + found.len() > limits::LOCKS_PER_READER {
                refuse!(
                    LimitExceeded,
                    "a reader can hold {} messages; confirm or release some",
                    limits::LOCKS_PER_READER
                );
            }
            reader.locks += found.len();
            for (LookupId(lookup), _) in found {
                let hold = Hold::Reader { reader: id, mode: read.mode, purged: false };
                index.set_hold(*lookup, Some(hold));
                reader.served_at = now;
                if offer.is_last_try {
                    self.last_try = Some(LastTry { reader: id, lookup: *lookup });
                }
            }
        }
        if let (Some(number), Some((LookupId(lookup), _))) = (cursor, found.first()) {
            let peeked = read.mode == ReadMode::Peek;
            let moved = if peeked { Cursor::On(*lookup) } else { Cursor::After(lookup - 1) };
            reader.cursors.insert(number, moved);
        }
        Ok(offer)
    }
}

fn closed() -> postroad_model::Error {
    error!(InvalidHandle, "the reader or cursor is closed; open another")
}
