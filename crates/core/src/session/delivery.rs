//! From a queue's answer to the messages that the client is given.
//!
//! A queue knows only lookup ids. The session decides whether the client may have those messages,
//! and its driver then loads them.

use std::{sync::Arc, time::Duration};

use postroad_model::{Error, LookupId, Message, Result, Timestamp, refuse};
use postroad_protocol::ReadMode;

use super::{
    commands::{Command, CommandKind, Found, PendingRead},
    machine::Session,
    readers::Reader,
};
use crate::{Access, Stored, policy::Keys, queue};

/// What to do with a queue's answer.
#[derive(Debug)]
pub enum Delivery<M> {
    /// Load these from the read's queue, and give them to `Session::handle_loaded`.
    Load(Vec<LookupId>),
    /// Reply with the error. The command gives back what the queue had set aside for the read.
    Fail(Error, Option<(M, Command)>),
}

/// What to do with the loaded messages.
#[derive(Debug)]
pub enum Progress<M> {
    /// Reply with [`messages`], and then with `Done`.
    Answer,
    /// Hand the read to its queue again.
    ReadAgain(M),
}

impl<M: Clone> Session<M> {
    /// The right to read is checked again, since it may have been lost while the read waited.
    pub fn handle_found(&mut self, read: &PendingRead, found: Found) -> Delivery<M> {
        let delivery = self.hold(read, found).unwrap_or_else(|it| Delivery::Fail(it, None));
        if matches!(delivery, Delivery::Fail(..)) {
            self.finish(read);
        }
        delivery
    }

    /// A message is absent from `loaded` if it has left its queue since it was found.
    pub fn handle_loaded(
        &mut self,
        read: &mut PendingRead,
        loaded: &[(LookupId, Option<Arc<Stored>>)],
    ) -> Result<Progress<M>> {
        let are_all_gone = !loaded.is_empty() && loaded.iter().all(|(_, stored)| stored.is_none());
        read.is_seen = self.may_see(read);
        let progress = match read.read.mode {
            _ if !are_all_gone => Ok(Progress::Answer),
            // A peek holds nothing, so another reader can receive what it found.
            ReadMode::Peek => self.read_again(read),
            // A held message leaves only with its queue.
            _ => Err(queue::deleted()),
        };
        if !matches!(progress, Ok(Progress::ReadAgain(_))) {
            self.finish(read);
        }
        progress
    }

    /// Any read but a move has passed a check that lets it see.
    fn may_see(&mut self, pending: &PendingRead) -> bool {
        let read = &pending.read;
        read.mode != ReadMode::Move
            || self.readers.get(read.handle).and_then(|it| same(it, pending)).is_ok_and(|reader| {
                self.view.require_access(&self.user, Access::Peek, &reader.queue).is_ok()
            })
    }

    fn hold(&mut self, pending: &PendingRead, found: Found) -> Result<Delivery<M>> {
        let lookups: Vec<LookupId> = found?.into_iter().map(|(lookup, _)| lookup).collect();
        let reader = self.readers.get(pending.read.handle).and_then(|it| same(it, pending))?;
        let holds = pending.read.mode != ReadMode::Peek;
        if let Err(error) = reader.check_read(&self.view, &self.user, pending.read.mode) {
            let release = holds.then(|| reader.command(CommandKind::Release(lookups)));
            return Ok(Delivery::Fail(error, release));
        }
        if holds {
            reader.hold(&lookups, pending.read.mode);
        }
        Ok(Delivery::Load(lookups))
    }

    fn read_again(&mut self, pending: &mut PendingRead) -> Result<Progress<M>> {
        // The cancellation reached the queue while this read was not there. Without this, the read
        // would wait again.
        if self.readers.is_cancelled(pending.id) {
            pending.read.wait = Duration::ZERO;
        }
        let reader = same(self.readers.get(pending.read.handle)?, pending)?;
        Ok(Progress::ReadAgain(reader.mailbox.clone()))
    }

    fn finish(&mut self, read: &PendingRead) {
        if read.waits {
            self.readers.end_wait(read.id);
        }
    }
}

/// Fails if the handle names a new reader by now. Closing the earlier one gave its messages back.
fn same<'a, M>(reader: &'a mut Reader<M>, read: &PendingRead) -> Result<&'a mut Reader<M>> {
    if reader.id != read.reader {
        refuse!(Cancelled, "the reader was closed while it read; open the queue again");
    }
    Ok(reader)
}

/// The loaded messages as a client sees them. Their times of arrival are in steady time.
///
/// An encrypted body stays sealed on disk, and is opened here if this computer's keys can open it.
pub fn messages(
    loaded: Vec<(LookupId, Option<Arc<Stored>>)>,
    keys: &dyn Keys,
    now: Timestamp,
) -> impl Iterator<Item = Message> {
    loaded.into_iter().filter_map(move |(lookup, stored)| {
        let mut message = stored?.to_message(lookup, now);
        if let Some(body) = message.is_sealed().then(|| keys.open(&message.envelope)).flatten() {
            let envelope = Arc::make_mut(&mut message.envelope);
            (envelope.draft.body, envelope.sealed) = (body, false);
        }
        Some(message)
    })
}
