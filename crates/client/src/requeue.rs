use std::{collections::BTreeMap, mem, slice};

use postroad_model::refuse;
use postroad_protocol::{ActionKind, Position, ReadMode, Send};

use crate::{
    Class, Client, Delivery, Destinations, Error, ErrorKind, LookupId, NO_WAIT, Reader, Result,
    Select, ToQueueName, Warning, delivery::Held, names::qualify_all,
};

/// The most messages sent again in one commit.
const BATCH_MESSAGES: usize = 256;
/// The most different warnings that are kept.
const WARNINGS: usize = 16;
/// The bits of a lookup id that count arrivals. Those above them are its band.
const ARRIVAL_BITS: u64 = u64::MAX >> 8;

/// Which messages [`Client::requeue`] sends again, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requeue {
    lookup: Option<LookupId>,
    to: Option<Destinations>,
    include_in_doubt: bool,
}

impl Requeue {
    /// Every message that is in the queue when the work begins.
    pub fn all() -> Self {
        Self { lookup: None, to: None, include_in_doubt: false }
    }

    /// The message with this lookup id.
    pub fn one(lookup: LookupId) -> Self {
        Self { lookup: Some(lookup), ..Self::all() }
    }

    /// Sends them here instead of where each was going.
    #[must_use]
    pub fn to(self, to: impl Into<Option<Destinations>>) -> Self {
        Self { to: to.into(), ..self }
    }

    /// Also sends those that may have been delivered after all, at the risk of a duplicate.
    #[must_use]
    pub fn include_in_doubt(self, include_in_doubt: bool) -> Self {
        Self { include_in_doubt, ..self }
    }
}

/// What [`Client::requeue`] has done.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Requeued {
    /// Messages that were sent again and have left the queue.
    pub sent: u64,
    /// Messages left alone because they may have been delivered after all.
    pub in_doubt: u64,
    /// Messages that stay because sending them was refused.
    pub refused: u64,
    /// What the sends warned of.
    pub warnings: Vec<Warning>,
}

impl Client {
    /// Sends the messages of a dead-letter queue, journal or subqueue again, as new messages with
    /// new ids. Each leaves its queue in the commit that sends it, on that queue's computer.
    /// One that was refused for being transactional, or for not being so, goes back the other way.
    ///
    /// A message keeps its sender if it is requeued on its source, to its own destination. Anywhere
    /// else it is sent by the caller. A dead letter that an [operator](crate::Role::Operator) requeues
    /// on its source keeps its sender whatever the destination.
    ///
    /// `progress` is told the counts after each commit. A message whose send is refused stays where
    /// it is and the others go on; the first refusal is then returned, with the counts in its text.
    ///
    /// If this is cancelled, each message is either sent again or still in its place.
    ///
    /// ```no_run
    /// # use postroad_client::{Client, Requeue};
    /// # async fn example(client: Client) -> postroad_client::Result<()> {
    /// let done = client.requeue("system:deadletter", Requeue::all(), |_| ()).await?;
    /// println!("{} sent, {} in doubt", done.sent, done.in_doubt);
    /// # Ok(()) }
    /// ```
    pub async fn requeue(
        &self,
        queue: impl ToQueueName,
        mut which: Requeue,
        mut progress: impl FnMut(&Requeued),
    ) -> Result<Requeued> {
        let reader = self.open(queue).await?;
        if let (Some(to), Some(computer)) =
            (&mut which.to, self.qualifier(&reader.latest().session))
        {
            *to = qualify_all(to, computer)?;
        }
        let mut work = Work { reader, which, done: Requeued::default(), first_refusal: None };
        let outcome = match work.which.lookup {
            Some(lookup) => work.one(lookup).await.inspect(|()| progress(&work.done)),
            None => work.all(&mut progress).await,
        };
        let Requeued { sent, refused, .. } = work.done;
        match outcome.err().or(work.first_refusal) {
            None => Ok(work.done),
            Some(error) if sent == 0 && refused <= 1 => Err(error),
            Some(error) => {
                let counts = format!("sent again: {sent}, refused and left in place: {refused}");
                Err(error.prefixed(format_args!("{counts}; ")))
            }
        }
    }
}

struct Work {
    reader: Reader,
    which: Requeue,
    done: Requeued,
    first_refusal: Option<Error>,
}

impl Work {
    async fn one(&mut self, lookup: LookupId) -> Result<()> {
        match self.reader.hold_to_move(lookup).await? {
            delivery if self.leaves_alone(&delivery) => Ok(()),
            delivery => self.commit(vec![delivery]).await,
        }
    }

    async fn all(&mut self, progress: &mut impl FnMut(&Requeued)) -> Result<()> {
        for (rank, last) in self.last_of_each_rank().await? {
            let mut select = match rank {
                0 => Select::First,
                rank => Select::After(LookupId(rank - 1)),
            };
            loop {
                let (open, from) = (self.reader.latest(), Position::Select(select));
                let mut batch = open.hold(from, ReadMode::Move, BATCH_MESSAGES, NO_WAIT).await?;
                batch.retain(|delivery| delivery.lookup_id() <= last);
                let Some(newest) = batch.last() else { break };
                select = Select::After(newest.lookup_id());
                batch.retain(|delivery| !self.leaves_alone(delivery));
                self.send_batch(batch).await?;
                progress(&self.done);
            }
        }
        Ok(())
    }

    /// The last message of each priority. One that fails again comes back behind it, and so is not
    /// requeued twice.
    async fn last_of_each_rank(&self) -> Result<BTreeMap<u64, LookupId>> {
        let (mut ends, mut select) = (BTreeMap::new(), Select::Last);
        while let Some(last) = self.find(select).await? {
            let rank = last.0 & !ARRIVAL_BITS;
            if ends.insert(rank, last).is_some() || rank == 0 {
                break;
            }
            select = Select::Before(LookupId(rank));
        }
        Ok(ends)
    }

    async fn find(&self, select: Select) -> Result<Option<LookupId>> {
        match self.reader.peek(select, NO_WAIT).await {
            // An operator may hold a message that it may not peek at.
            Err(error) if error.kind() == ErrorKind::AccessDenied => {
                let (open, from) = (self.reader.latest(), Position::Select(select));
                Ok(open
                    .hold(from, ReadMode::Move, 1, NO_WAIT)
                    .await?
                    .pop()
                    .map(|it| it.lookup_id()))
            }
            found => Ok(found?.map(|message| message.lookup_id())),
        }
    }

    /// Whether to send it in a transaction: as before, unless that is why its queue refused it.
    fn is_transactional(&self, delivery: &Delivery) -> bool {
        let to = self.which.to.as_ref().map(Destinations::queues);
        let same_queue = to.is_none_or(|to| to == slice::from_ref(delivery.destination()));
        match delivery.class() {
            Class::NACK_NOT_TRANSACTIONAL_MSG if same_queue => true,
            Class::NACK_NOT_TRANSACTIONAL_Q if same_queue => false,
            _ => delivery.transaction().is_some(),
        }
    }

    fn leaves_alone(&mut self, delivery: &Delivery) -> bool {
        let alone = delivery.in_doubt() && !self.which.include_in_doubt;
        self.done.in_doubt += u64::from(alone);
        alone
    }

    /// Commits neighbouring messages together for as long as they are all transactional, or all
    /// not.
    async fn send_batch(&mut self, batch: Vec<Delivery>) -> Result<()> {
        let mut run = Vec::<Delivery>::new();
        for delivery in batch {
            if run
                .last()
                .is_some_and(|last| self.is_transactional(last) != self.is_transactional(&delivery))
            {
                self.send_run(mem::take(&mut run)).await?;
            }
            run.push(delivery);
        }
        self.send_run(run).await
    }

    async fn send_run(&mut self, run: Vec<Delivery>) -> Result<()> {
        let lookups: Vec<_> = run.iter().map(|delivery| delivery.lookup_id()).collect();
        match self.commit(run).await {
            Err(error) if is_refusal(&error) => {}
            outcome => return outcome,
        }
        // The refusal may be of one message only, which must not hold back the others.
        for lookup in lookups {
            match self.one(lookup).await {
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::MessageNotFound | ErrorKind::MessageLocked
                    ) => {}
                Err(error) if is_refusal(&error) => {
                    self.done.refused += 1;
                    self.first_refusal.get_or_insert(error);
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    async fn commit(&mut self, run: Vec<Delivery>) -> Result<()> {
        let Some(first) = run.first() else { return Ok(()) };
        let (session, transactional) =
            (first.reader().session.clone(), self.is_transactional(first));
        let (mut held, mut sends, mut bytes) = (Held::default(), Vec::new(), 0);
        for delivery in run {
            if delivery.is_sealed() {
                refuse!(
                    EncryptionMismatch,
                    "message {} is encrypted for other computers; requeue it on its source",
                    delivery.id()
                );
            }
            let original = || Destinations::new([delivery.destination().clone()]);
            let to = self.which.to.clone().map_or_else(original, Ok)?;
            bytes += delivery.properties().size();
            sends.push(Send { to, draft: delivery.properties().clone() });
            held.add(delivery, ActionKind::Confirm)?;
        }
        let room = session.room_to_send(bytes).await?;
        let committed = held.settle(&session, sends, Some(room), transactional, None)?.await?;
        self.done.sent += committed.ids.len() as u64;
        for warning in committed.warnings {
            if self.done.warnings.len() < WARNINGS && !self.done.warnings.contains(&warning) {
                self.done.warnings.push(warning);
            }
        }
        Ok(())
    }
}

/// Whether the computer declined the commit, as opposed to being lost.
fn is_refusal(error: &Error) -> bool {
    !matches!(error.kind(), ErrorKind::OutcomeUnknown | ErrorKind::ServiceUnavailable)
}
