use std::{
    collections::VecDeque,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use postroad_model::refuse;
use postroad_protocol::{ActionKind, Position, ReadMode};

use crate::{
    Delivery, Reader, Result, Select,
    delivery::Held,
    limits,
    open::Open,
    reader::rest,
    session::{CommitReply, ReadReply},
};

/// Reading pauses while more confirmations are unanswered than this many full batches hold.
const UNANSWERED_BATCHES: usize = 4;
/// The largest batch, so that all that a subscription holds stays within a reader's limit.
const BATCH_MESSAGES: usize = limits::LOCKS_PER_READER / (2 * UNANSWERED_BATCHES);

impl Reader {
    /// Receives from the front of the queue, up to `batch` messages at a time, fetching the next
    /// batch while the application works on this one. A few hundred is enough for full speed.
    pub fn subscribe(&self, batch: usize) -> Subscription {
        Subscription {
            reader: self.clone(),
            open: self.latest(),
            batch: batch.clamp(1, BATCH_MESSAGES),
            fetched: VecDeque::new(),
            fetching: None,
            confirmed: Held::default(),
            confirming: VecDeque::new(),
            unanswered: 0,
            has_lost_confirmations: false,
        }
    }
}

/// A stream of deliveries that needs no round trip, and no wait for the disk, for each.
///
/// It holds up to two batches that other readers cannot see. Dropping it releases them and sends
/// the remaining confirmations, without waiting; [`flush`](Self::flush) first to be sure of them.
///
/// It carries on after a [change of leader](crate#replicas). What it held then comes again, and so
/// may messages whose confirmations were unanswered.
///
/// ```no_run
/// # use postroad_client::{Client, FOREVER};
/// # async fn example(client: Client) -> postroad_client::Result<()> {
/// let mut readings = client.open("readings").await?.subscribe(256);
/// while let Some(reading) = readings.next(FOREVER).await? {
///     println!("{:?}", reading.text());
///     readings.confirm(reading)?;
/// }
/// readings.flush().await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Subscription {
    reader: Reader,
    /// The opening of the reader that all of the following belong to.
    open: Arc<Open>,
    batch: usize,
    fetching: Option<ReadReply>,
    fetched: VecDeque<Delivery>,
    confirmed: Held,
    /// Each with the number of its messages.
    confirming: VecDeque<(usize, CommitReply)>,
    unanswered: usize,
    /// To a change of leader, since the last flush.
    has_lost_confirmations: bool,
}

impl Subscription {
    /// The next message, or none if `wait` passes without one. It also reports the failure of an
    /// earlier confirmation, whose messages will come again.
    ///
    /// Cancelling it has no effect: the next call carries on.
    pub async fn next(&mut self, wait: Duration) -> Result<Option<Delivery>> {
        let (began, mut left) = (Instant::now(), wait);
        loop {
            if self.is_cut_off() {
                self.forget_all();
                self.open = self.reader.current().await?;
            }
            match self.next_of_this_leader(left).await {
                Err(error) if self.reader.was_cut_off(&self.open, &error).await => {
                    left = rest(wait, began);
                }
                next => return next,
            }
        }
    }

    async fn next_of_this_leader(&mut self, wait: Duration) -> Result<Option<Delivery>> {
        if self.fetched.is_empty() {
            self.send_confirmations(true)?;
            self.await_confirmations(UNANSWERED_BATCHES * self.batch).await?;
            self.fetch(wait).await?;
        }
        if self.fetched.len() == 1 && self.fetched[0].abort_count() > 0 {
            // This message has failed before and may crash the process. Earlier confirmations go
            // first, so that no other message counts a failed attempt then.
            self.send_confirmations(false)?;
            self.await_confirmations(0).await?;
        } else if self.fetching.is_none() && !self.fetched.is_empty() {
            self.fetching = Some(self.begin_fetch(wait).await?);
        }
        Ok(self.fetched.pop_front())
    }

    /// How many messages [`next`](Self::next) can give without waiting for the computer.
    pub fn buffered(&self) -> usize {
        self.fetched.len()
    }

    /// Confirms a message without waiting. It goes to the computer at once if no confirmation is
    /// unanswered, and otherwise with the next batch. An error may be of an earlier batch.
    pub fn confirm(&mut self, delivery: Delivery) -> Result<()> {
        let origin = delivery.reader();
        if self.reader.reopens(origin) && origin.session.check_alive().is_err() {
            self.has_lost_confirmations = true;
            return Ok(());
        }
        match self.add_confirmation(delivery) {
            Err(error) if self.reader.outlasts(&error) => {
                self.has_lost_confirmations = true;
                Ok(())
            }
            added => added,
        }
    }

    fn add_confirmation(&mut self, delivery: Delivery) -> Result<()> {
        self.confirmed.add(delivery, ActionKind::Confirm)?;
        while let Some(outcome) = self.confirming.front_mut().and_then(|first| first.1.try_take()) {
            self.forget_oldest();
            outcome?;
        }
        if self.confirming.is_empty() || self.confirmed.len() >= self.batch {
            self.send_confirmations(true)?;
        }
        Ok(())
    }

    /// Waits until every confirmation so far is on disk. If a change of leader has cut any off since
    /// the last flush, it fails with [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown), and the
    /// subscription stays usable.
    ///
    /// Cancelling it does not stop them.
    pub async fn flush(&mut self) -> Result<()> {
        let flushed = match self.send_confirmations(false) {
            Ok(()) => self.await_confirmations(0).await,
            unsent => unsent,
        };
        if self.is_cut_off() {
            self.forget_all();
        }
        if mem::take(&mut self.has_lost_confirmations) {
            refuse!(
                OutcomeUnknown,
                "a change of leader cut off some confirmations, so messages of {} may come again; keep receiving, and pass over those that are done",
                self.reader.queue()
            );
        }
        flushed
    }

    fn is_cut_off(&self) -> bool {
        self.reader.reopens(&self.open) && self.open.session.check_alive().is_err()
    }

    /// Lets go of all that belongs to a session that has ended.
    fn forget_all(&mut self) {
        self.has_lost_confirmations |= mem::take(&mut self.confirmed).len() > 0;
        for (_, mut reply) in self.confirming.drain(..) {
            self.has_lost_confirmations |= !matches!(reply.try_take(), Some(Ok(_)));
        }
        (self.unanswered, self.fetching) = (0, None);
        self.fetched.clear();
    }

    /// Takes note of a confirmation that failed for the loss of its leader.
    fn note<T>(&mut self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| self.has_lost_confirmations |= self.reader.outlasts(error))
    }

    fn send_confirmations(&mut self, unhurried: bool) -> Result<()> {
        self.confirmed.unhurried = unhurried;
        let count = self.confirmed.len();
        let begun = mem::take(&mut self.confirmed).begin_settle_alone();
        if let Some(reply) = self.note(begun)? {
            self.confirming.push_back((count, reply));
            self.unanswered += count;
        }
        Ok(())
    }

    async fn await_confirmations(&mut self, leave: usize) -> Result<()> {
        while self.unanswered > leave {
            let outcome = (&mut self.confirming[0].1).await;
            self.forget_oldest();
            self.note(outcome)?;
        }
        Ok(())
    }

    fn forget_oldest(&mut self) {
        self.unanswered -= self.confirming.pop_front().map_or(0, |(count, _)| count);
    }

    async fn fetch(&mut self, mut wait: Duration) -> Result<()> {
        // A read from an earlier call may run out before `wait` does, and then another is needed.
        if let Some(earlier) = &mut self.fetching {
            let began = Instant::now();
            let outcome = match tokio::time::timeout(wait, &mut *earlier).await {
                Ok(outcome) => outcome,
                Err(_) => earlier.withdraw().await,
            };
            self.keep(outcome)?;
            wait = rest(wait, began);
        }
        if self.fetched.is_empty() {
            // A message on its last try is given only to a reader that holds no other, and a
            // message is held until its confirmation arrives.
            if wait.is_zero() {
                self.await_confirmations(0).await?;
            }
            let read = self.begin_fetch(wait).await?;
            let outcome = self.fetching.insert(read).await;
            self.keep(outcome)?;
        }
        Ok(())
    }

    async fn begin_fetch(&self, wait: Duration) -> Result<ReadReply> {
        let front = Position::Select(Select::First);
        self.open.begin_read(front, ReadMode::Receive, self.batch, wait).await
    }

    fn keep(&mut self, outcome: Result<Vec<crate::Message>>) -> Result<()> {
        self.fetching = None;
        let deliver = |message| Delivery::new(message, self.open.clone());
        self.fetched.extend(outcome?.into_iter().map(deliver));
        Ok(())
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        // On a lost connection the messages come again, which is all that can be done.
        let _ = self.send_confirmations(false);
        // Withdraw the read first, or it would pick up the messages that are released below.
        self.fetching = None;
        // The application never saw these, so not even a panic counts against them.
        let mut unseen = Held::default();
        for delivery in self.fetched.drain(..) {
            let _ = unseen.add(delivery, ActionKind::Confirm);
        }
    }
}
