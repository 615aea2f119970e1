use std::{sync::Arc, time::Duration};

use postroad_model::refuse;
use postroad_protocol::{ActionKind, Position, ReadMode, Request, Send};

use crate::{
    Client, Committed, Cursor, Delivery, Draft, LookupId, Message, PendingCommit, Reader, Result,
    Select, Sent, ToDestinations, ToQueueName,
    delivery::Held,
    limits,
    names::qualify_send,
    open::Open,
    outbox::Parcel,
    send::{checked_key, checked_send},
};

impl Client {
    /// Begins a transaction. Nothing reaches the computer until it receives or commits.
    pub fn transaction(&self) -> Transaction {
        let mut held = Held::default();
        held.aborts = true;
        Transaction { client: self.clone(), sends: Vec::new(), bytes: 0, held }
    }

    /// Sends messages outside any transaction, all or none, with one wait for the disk. Unlike a
    /// transaction's, they keep their priorities and need queues that are not transactional.
    /// With a `key` it is safe to repeat, as [`send_once`](Self::send_once) is.
    ///
    /// If this is cancelled, they are either all sent or none is.
    pub async fn send_all(
        &self,
        to: impl ToDestinations,
        drafts: impl IntoIterator<Item = impl Into<Draft>>,
        key: Option<&str>,
    ) -> Result<Committed> {
        let (mut batch, key) = (self.transaction(), key.map(checked_key).transpose()?);
        batch.send_all(to, drafts)?;
        batch.begin_commit(false, key).await?.await
    }
}

/// Sends, receives and moves on transactional queues that take effect all together or not at all.
/// Its messages arrive exactly once, in the order of commits. Dropping it aborts it.
///
/// A transaction that receives from another computer commits there, and may then touch only that
/// computer's queues, unless its user administers that computer. An operation that is refused
/// leaves the transaction as it was.
///
/// ```no_run
/// # use postroad_client::{Client, Draft, FOREVER, Select};
/// # async fn example(client: Client) -> postroad_client::Result<()> {
/// let orders = client.open("orders").await?;
/// let mut transaction = client.transaction();
/// if let Some(order) = transaction.receive(&orders, Select::First, FOREVER).await? {
///     transaction.send("invoices@hq", Draft::new("12.50 EUR").correlation_id(order.id()))?;
///     transaction.send("picking@warehouse", Draft::new(order.body().clone()))?;
/// }
/// transaction.commit().await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "a transaction does nothing unless it is committed"]
pub struct Transaction {
    client: Client,
    sends: Vec<Send>,
    bytes: usize,
    held: Held,
}

impl Transaction {
    /// Adds a message, to be sent at the commit.
    pub fn send(&mut self, to: impl ToDestinations, draft: impl Into<Draft>) -> Result<()> {
        self.room()?;
        let send = checked_send(to, draft)?;
        let bytes = self.bytes + send.draft.size() * send.to.queues().len();
        if bytes > limits::TRANSACTION_BYTES {
            refuse!(
                TransactionTooLarge,
                "the transaction would send {bytes} bytes and the limit is {} (64 MiB); commit it and begin another",
                limits::TRANSACTION_BYTES
            );
        }
        self.bytes = bytes;
        self.sends.push(send);
        Ok(())
    }

    /// Adds messages for one destination: all of them, or none if one is refused.
    pub fn send_all(
        &mut self,
        to: impl ToDestinations,
        drafts: impl IntoIterator<Item = impl Into<Draft>>,
    ) -> Result<()> {
        let (to, sends, bytes) = (to.to_destinations()?, self.sends.len(), self.bytes);
        drafts.into_iter().try_for_each(|draft| self.send(&to, draft)).inspect_err(|_| {
            self.sends.truncate(sends);
            self.bytes = bytes;
        })
    }

    /// Holds a message, which the commit removes from its queue.
    ///
    /// If this is cancelled, the transaction is as it was.
    pub async fn receive(
        &mut self,
        reader: &Reader,
        select: Select,
        wait: Duration,
    ) -> Result<Option<Message>> {
        Ok(self.receive_many(reader, select, 1, wait).await?.pop())
    }

    /// Holds up to `count` messages, chosen as by [`Reader::peek_many`].
    ///
    /// If this is cancelled, the transaction is as it was.
    pub async fn receive_many(
        &mut self,
        reader: &Reader,
        select: Select,
        count: usize,
        wait: Duration,
    ) -> Result<Vec<Message>> {
        if self.held.session().is_some() {
            // What it holds would not outlast a change of leader, so this does not either.
            return self
                .hold(&reader.current().await?, Position::Select(select), count, wait)
                .await;
        }
        let count = count.min(self.room()?);
        let deliveries = reader.hold(select, ReadMode::Transactional, count, wait).await?;
        self.keep(deliveries)
    }

    /// Holds the message under a cursor, as [`Cursor::receive`] does.
    ///
    /// If this is cancelled, the transaction is as it was, but the cursor may have stepped.
    pub async fn receive_at(&mut self, cursor: &Cursor, wait: Duration) -> Result<Option<Message>> {
        Ok(self.hold(&cursor.open, cursor.current(), 1, wait).await?.pop())
    }

    /// Takes over a message that was received outside the transaction, for example from a
    /// [`Subscription`](crate::Subscription). If that is refused, the message is released.
    pub fn confirm(&mut self, delivery: Delivery) -> Result<()> {
        self.room()?;
        self.held.add(delivery, ActionKind::Confirm)
    }

    /// Has the commit [reject](Delivery::reject) a message that this transaction received.
    pub fn reject(&mut self, reader: &Reader, lookup: LookupId) -> Result<()> {
        let open = reader.latest();
        if let Some(session) = self.held.session().filter(|it| !Arc::ptr_eq(it, &open.session)) {
            // The reader may have been opened again since.
            session.check_alive()?;
        }
        let Some(action) = self.held.action(&open, lookup) else {
            refuse!(
                MessageNotFound,
                "the transaction holds no message {lookup} of {}; receive it in the transaction first",
                reader.queue()
            );
        };
        *action = ActionKind::Reject;
        Ok(())
    }

    /// Has the commit [move](Reader::move_message) a message, which may be one that this
    /// transaction received.
    ///
    /// If this is cancelled, the transaction is as it was.
    pub async fn move_message(
        &mut self,
        reader: &Reader,
        lookup: LookupId,
        to: impl ToQueueName,
    ) -> Result<()> {
        let open = reader.current().await?;
        self.held.check_reader(&open)?;
        let kind = reader.move_action(to.to_queue_name()?).await?;
        if let Some(action) = self.held.action(&open, lookup) {
            *action = kind;
            return Ok(());
        }
        self.room()?;
        self.held.add(reader.hold_to_move(lookup).await?, kind)
    }

    /// Commits, and returns once that is on disk, with an answer for each send. Warnings come
    /// with the first. If the commit is refused, nothing takes effect: its messages go back to
    /// their places, and a failed attempt is counted.
    ///
    /// If this is cancelled, the transaction is either committed or aborted.
    pub async fn commit(self) -> Result<Vec<Sent>> {
        Ok(self.submit().await?.await?.sent)
    }

    /// Like [`commit`](Self::commit), but safe to repeat: if this user has used `key` within a
    /// week, nothing is sent, the held messages are released, and the first ids are returned. If
    /// the key was used to send something else, the error is
    /// [`IdempotencyConflict`](crate::ErrorKind::IdempotencyConflict). An empty transaction gets
    /// the first ids whatever they were, and uses up a key that was free.
    ///
    /// If it holds no message, it repeats itself across a [change of leader](crate#replicas).
    ///
    /// If this is cancelled, or its outcome is unknown, repeat the transaction with the same key.
    pub async fn commit_once(self, key: impl Into<String>) -> Result<Committed> {
        self.submit_once(key).await?.await
    }

    /// Begins the commit, waiting only while too many are unanswered. Transactions commit in the
    /// order submitted, and each succeeds or fails by itself.
    ///
    /// If this is cancelled, the transaction is aborted.
    pub async fn submit(self) -> Result<PendingCommit> {
        self.begin_commit(true, None).await
    }

    /// [`submit`](Self::submit), with the key of [`commit_once`](Self::commit_once).
    ///
    /// If this is cancelled, the transaction is aborted.
    pub async fn submit_once(self, key: impl Into<String>) -> Result<PendingCommit> {
        self.begin_commit(true, Some(checked_key(key)?)).await
    }

    /// Forgets the sends, and waits until the held messages are back in their places. That counts
    /// toward their queues' retry limits.
    ///
    /// Cancelling it aborts the transaction all the same.
    pub async fn abort(self) -> Result<()> {
        self.held.release().await
    }

    /// The size of what the transaction sends, as [`limits::TRANSACTION_BYTES`] counts it.
    pub fn size(&self) -> usize {
        self.bytes
    }

    async fn hold(
        &mut self,
        reader: &Arc<Open>,
        position: Position,
        count: usize,
        wait: Duration,
    ) -> Result<Vec<Message>> {
        self.held.check_reader(reader)?;
        let count = count.min(self.room()?);
        let deliveries = reader.hold(position, ReadMode::Transactional, count, wait).await?;
        self.keep(deliveries)
    }

    fn keep(&mut self, deliveries: Vec<Delivery>) -> Result<Vec<Message>> {
        let keep = |delivery: Delivery| {
            let message = delivery.message().clone();
            self.held.add(delivery, ActionKind::Confirm).map(|()| message)
        };
        deliveries.into_iter().map(keep).collect()
    }

    /// How many more operations fit, if any do.
    fn room(&self) -> Result<usize> {
        match limits::TRANSACTION_OPERATIONS.saturating_sub(self.sends.len() + self.held.len()) {
            0 => refuse!(
                TransactionTooLarge,
                "the transaction has {} operations, which is the limit; commit it and begin another",
                limits::TRANSACTION_OPERATIONS
            ),
            room => Ok(room),
        }
    }

    async fn begin_commit(
        mut self,
        transactional: bool,
        key: Option<String>,
    ) -> Result<PendingCommit> {
        let session = match self.held.session() {
            Some(session) => session.clone(),
            None => self.client.sending().await?,
        };
        if let Some(computer) = self.client.qualifier(&session) {
            self.sends.iter_mut().try_for_each(|send| qualify_send(send, computer))?;
        }
        let Client { sessions, outbox, .. } = &self.client;
        if sessions.may_fail_over(&session) {
            if self.held.session().is_none() {
                let (actions, has_key) = (Vec::new(), key.is_some());
                let settle = Request::Settle { actions, transactional, key, unhurried: false };
                let requests = self.sends.into_iter().map(Request::Stage).chain([settle]).collect();
                let parcel = Parcel { requests, bytes: self.bytes, has_key };
                return Box::pin(outbox.submit(sessions, session, parcel)).await.map(PendingCommit);
            }
            outbox.await_repeats().await;
        }
        let room = session.room_to_send(self.bytes).await?;
        self.held.settle(&session, self.sends, Some(room), transactional, key).map(PendingCommit)
    }
}
