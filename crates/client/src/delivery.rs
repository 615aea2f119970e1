use std::{
    collections::{BTreeMap, HashMap},
    mem,
    ops::Deref,
    sync::Arc,
    time::Duration,
};

use postroad_model::refuse;
use postroad_protocol::{Action, ActionKind, Handle, Position, ReadMode, Request, Send};
use tokio::sync::OwnedSemaphorePermit;

use crate::{
    LookupId, Message, Result, limits,
    open::Open,
    session::{CommitReply, Kept, Session},
};

/// A message that is held for its reader, hidden from others but still in its queue.
/// Dropping it puts the message back in its place. If a panic drops it, or the connection is lost
/// while it is held, that counts as a failed attempt.
#[derive(Debug)]
#[must_use = "the message returns to its queue unless it is confirmed"]
pub struct Delivery {
    message: Message,
    reader: Arc<Open>,
    /// Cleared when something else takes over the duty to settle or release the message.
    held: bool,
}

impl Delivery {
    pub(crate) fn new(message: Message, reader: Arc<Open>) -> Self {
        reader.lend();
        Self { message, reader, held: true }
    }

    /// The message. Cloning it is cheap.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// Removes the message from its queue, and returns once that is on disk.
    ///
    /// If this is cancelled, the message is either removed or back in its place.
    pub async fn confirm(self) -> Result<()> {
        self.settle(ActionKind::Confirm).await
    }

    /// Confirms many messages of one computer, all or none, with one wait for the disk.
    ///
    /// If this is cancelled, they are either all removed or all back in their places.
    pub async fn confirm_all(deliveries: impl IntoIterator<Item = Self>) -> Result<()> {
        Self::settle_all(deliveries, ActionKind::Confirm).await
    }

    /// [Rejects](Self::reject) many messages of one computer, all or none, with one wait for the disk.
    ///
    /// If this is cancelled, they are either all rejected or all back in their places.
    pub async fn reject_all(deliveries: impl IntoIterator<Item = Self>) -> Result<()> {
        Self::settle_all(deliveries, ActionKind::Reject).await
    }

    async fn settle_all(
        deliveries: impl IntoIterator<Item = Self>,
        kind: ActionKind,
    ) -> Result<()> {
        let mut held = Held::default();
        for delivery in deliveries {
            if held.len() == limits::TRANSACTION_OPERATIONS {
                refuse!(
                    LimitExceeded,
                    "at most {} messages can be confirmed or rejected at once; do it in parts",
                    limits::TRANSACTION_OPERATIONS
                );
            }
            held.add(delivery, kind.clone())?;
        }
        held.settle_alone().await
    }

    /// Removes the message as one that will not be processed. Its sender gets the negative
    /// acknowledgment and dead letter that it asked for.
    ///
    /// If this is cancelled, the message is either rejected or back in its place.
    pub async fn reject(self) -> Result<()> {
        self.settle(ActionKind::Reject).await
    }

    /// Puts the message back in its place as if it had not been received, and waits until it is.
    ///
    /// Cancelling it releases the message all the same.
    pub async fn release(self) -> Result<()> {
        Self::put_back([self], false).await
    }

    /// [Releases](Self::release) many messages of one computer.
    ///
    /// Cancelling it releases them all the same.
    pub async fn release_all(deliveries: impl IntoIterator<Item = Self>) -> Result<()> {
        Self::put_back(deliveries, false).await
    }

    /// Puts the message back as a failed attempt, which counts toward the queue's retry limit.
    ///
    /// If this is cancelled, the message is back in its place, with the attempt counted or not.
    pub async fn abort(self) -> Result<()> {
        Self::put_back([self], true).await
    }

    /// Puts back many messages of one computer after a failure that any of them may have caused.
    /// It counts for each, but none becomes poison before it has been tried by itself.
    ///
    /// If this is cancelled, they are back in their places, with the attempt counted or not.
    pub async fn abort_all(deliveries: impl IntoIterator<Item = Self>) -> Result<()> {
        Self::put_back(deliveries, true).await
    }

    async fn put_back(deliveries: impl IntoIterator<Item = Self>, aborted: bool) -> Result<()> {
        let mut held = Held::default();
        held.aborts = aborted;
        deliveries.into_iter().try_for_each(|delivery| held.add(delivery, ActionKind::Confirm))?;
        held.release().await
    }

    pub(crate) async fn settle(self, kind: ActionKind) -> Result<()> {
        let mut held = Held::default();
        held.add(self, kind)?;
        held.settle_alone().await
    }

    pub(crate) fn reader(&self) -> &Arc<Open> {
        &self.reader
    }
}

impl Deref for Delivery {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        self.reader.end_loan(self.held.then(|| self.lookup_id()));
    }
}

impl Open {
    pub(crate) async fn hold(
        self: &Arc<Self>,
        position: Position,
        mode: ReadMode,
        count: usize,
        wait: Duration,
    ) -> Result<Vec<Delivery>> {
        let messages = self.read(position, mode, count, wait).await?;
        Ok(messages.into_iter().map(|message| Delivery::new(message, self.clone())).collect())
    }
}

/// Messages held on one session, each with what is to become of it. Dropping it releases them.
#[derive(Debug, Default)]
pub(crate) struct Held {
    actions: Vec<Action>,
    /// Where the first of the actions are. It catches up only when one is looked for.
    places: HashMap<(Handle, LookupId), usize>,
    readers: Vec<Arc<Open>>,
    /// Whether a release counts as a failed attempt.
    pub(crate) aborts: bool,
    /// Whether the application goes on without waiting for the commit.
    pub(crate) unhurried: bool,
}

impl Held {
    pub(crate) fn len(&self) -> usize {
        self.actions.len()
    }

    pub(crate) fn session(&self) -> Option<&Arc<Session>> {
        self.readers.first().map(|reader| &reader.session)
    }

    /// Checks that this reader's messages can be settled together with those held already.
    pub(crate) fn check_reader(&self, reader: &Open) -> Result<()> {
        match self.readers.first() {
            Some(first) if !Arc::ptr_eq(&first.session, &reader.session) => {
                first.session.check_alive()?;
                reader.session.check_alive()?;
                refuse!(
                    TransactionUsage,
                    "{} and {} are read on different computers or connections, and one commit cannot span them; use one for each",
                    first.queue,
                    reader.queue
                )
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn add(&mut self, mut delivery: Delivery, kind: ActionKind) -> Result<()> {
        let reader = &delivery.reader;
        self.check_reader(reader)?;
        if !self.readers.iter().any(|known| Arc::ptr_eq(known, reader)) {
            self.readers.push(reader.clone());
        }
        self.actions.push(Action { handle: reader.handle, lookup: delivery.lookup_id(), kind });
        delivery.held = false;
        Ok(())
    }

    /// What is to become of a message, if it is held here.
    pub(crate) fn action(&mut self, reader: &Open, lookup: LookupId) -> Option<&mut ActionKind> {
        self.check_reader(reader).ok()?;
        let added = self.actions.iter().enumerate().skip(self.places.len());
        self.places.extend(added.map(|(at, held)| ((held.handle, held.lookup), at)));
        let at = *self.places.get(&(reader.handle, lookup))?;
        self.actions.get_mut(at).map(|action| &mut action.kind)
    }

    /// Begins to commit the actions together with `sends`.
    pub(crate) fn settle(
        mut self,
        session: &Arc<Session>,
        sends: Vec<Send>,
        room: Option<OwnedSemaphorePermit>,
        transactional: bool,
        key: Option<String>,
    ) -> Result<CommitReply> {
        let (actions, unhurried) = (self.actions.clone(), self.unhurried);
        let settle = Request::Settle { actions, transactional, key, unhurried };
        let requests = sends.into_iter().map(Request::Stage).chain([settle]);
        let reply = session.commit(
            requests,
            room,
            self.readers.iter().map(|reader| reader.clone() as Kept).collect(),
        )?;
        // From here on the computer puts the messages back if the commit fails.
        self.actions.clear();
        Ok(reply)
    }

    /// Begins to commit the actions by themselves, if there are any.
    pub(crate) fn begin_settle_alone(self) -> Result<Option<CommitReply>> {
        let session = self.session().cloned();
        session.map(|session| self.settle(&session, Vec::new(), None, false, None)).transpose()
    }

    async fn settle_alone(self) -> Result<()> {
        match self.begin_settle_alone()? {
            Some(reply) => reply.await.map(drop),
            None => Ok(()),
        }
    }

    pub(crate) async fn release(mut self) -> Result<()> {
        let Some(session) = self.session().cloned() else { return Ok(()) };
        let replies: Vec<_> = self.releases().map(|release| session.ask(release)).collect();
        for reply in replies {
            reply?.await?;
        }
        Ok(())
    }

    fn releases(&mut self) -> impl Iterator<Item = Request> + use<> {
        let mut by_reader = BTreeMap::<Handle, Vec<LookupId>>::new();
        for action in mem::take(&mut self.actions) {
            by_reader.entry(action.handle).or_default().push(action.lookup);
        }
        let aborted = self.aborts;
        by_reader.into_iter().map(move |(handle, lookups)| Request::Release {
            handle,
            lookups,
            aborted,
        })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let releases = self.releases();
        if let Some(session) = self.session() {
            releases.for_each(|release| session.tell(release));
        }
    }
}
