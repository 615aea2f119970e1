use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use postroad_model::{internal::Part, refuse};
use postroad_protocol::{ActionKind, Position, ReadMode, call};

use crate::{
    Client, Delivery, Error, FOREVER, LookupId, Message, NO_WAIT, QueueName, Result, Select,
    ToQueueName,
    connect::{Patience, is_loss},
    names::qualify,
    open::Open,
    session::Session,
};

/// How to open a queue. The default is to receive, beside any other readers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OpenOptions {
    peek_only: bool,
    exclusive: bool,
    runs: bool,
}

impl OpenOptions {
    /// Options to receive, beside any other readers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only looks at messages, and so needs only the `peek` right.
    #[must_use]
    pub fn peek_only(self, peek_only: bool) -> Self {
        Self { peek_only, ..self }
    }

    /// Keeps other receivers out while the reader is open, and fails if there is one already.
    /// Such a reader ends at a change of leader, since another could get in between.
    #[must_use]
    pub fn exclusive(self, exclusive: bool) -> Self {
        Self { exclusive, ..self }
    }

    /// Lets one batch from an [ordered](crate::OrderedBy) queue have several messages of a group,
    /// which is far faster when there are few groups. The order is then yours to keep: handle them in
    /// turn, and if one fails, give back the later ones of its group too.
    #[must_use]
    pub fn runs(self, runs: bool) -> Self {
        Self { runs, ..self }
    }
}

impl Client {
    /// Opens a queue, journal, subqueue or dead-letter queue to receive and peek.
    ///
    /// Cancelling it has no effect.
    pub async fn open(&self, queue: impl ToQueueName) -> Result<Reader> {
        self.open_with(queue, OpenOptions::new()).await
    }

    /// Opens a queue only to peek.
    ///
    /// Cancelling it has no effect.
    pub async fn open_peek(&self, queue: impl ToQueueName) -> Result<Reader> {
        self.open_with(queue, OpenOptions::new().peek_only(true)).await
    }

    /// Opens a queue as the options say.
    ///
    /// Cancelling it has no effect.
    pub async fn open_with(&self, queue: impl ToQueueName, options: OpenOptions) -> Result<Reader> {
        let (session, queue) = self.locate(queue.to_queue_name()?).await?;
        let open = |session| open_on(session, queue.clone(), options);
        let open = self.sessions.persist(session, open).await?;
        let (qualified, latest) = (open.queue.clone(), Mutex::new(open));
        let shared = Shared { name: queue, qualified, options, latest, reopening: ().into() };
        Ok(Reader { client: self.clone(), shared: Arc::new(shared) })
    }
}

async fn open_on(
    session: Arc<Session>,
    queue: QueueName,
    options: OpenOptions,
) -> Result<Arc<Open>> {
    let qualified = qualify(&queue, &session.identity.computer);
    // Made before the call, so that cancelling the call closes what it may have opened.
    let open = Arc::new(Open::new(session, qualified));
    let (handle, receive, exclusive) = (open.handle, !options.peek_only, options.exclusive);
    open.session.call(call::Open { handle, queue, receive, exclusive, runs: options.runs }).await?;
    Ok(open)
}

/// An open queue. Clones share it, and it closes when they are all dropped, along with the
/// deliveries, cursors and transactions that use it.
///
/// ```no_run
/// # use postroad_client::{Client, NO_WAIT, Select};
/// # async fn example(client: Client) -> postroad_client::Result<()> {
/// let journal = client.open_peek("orders:journal@hq").await?;
/// let mut select = Select::Last;
/// while let Some(copy) = journal.peek(select, NO_WAIT).await? {
///     println!("{} {}", copy.arrived_at(), copy.label());
///     select = Select::Before(copy.lookup_id());
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Reader {
    client: Client,
    shared: Arc<Shared>,
}

/// What it takes to open the queue again after a change of leader.
#[derive(Debug)]
struct Shared {
    /// As its computer was asked for it.
    name: QueueName,
    qualified: QueueName,
    options: OpenOptions,
    latest: Mutex<Arc<Open>>,
    reopening: tokio::sync::Mutex<()>,
}

impl Reader {
    /// The queue, named with its computer.
    pub fn queue(&self) -> &QueueName {
        &self.shared.qualified
    }

    /// Looks at a message and leaves it in the queue.
    ///
    /// Cancelling it has no effect.
    pub async fn peek(&self, select: Select, wait: Duration) -> Result<Option<Message>> {
        Ok(self.peek_many(select, 1, wait).await?.pop())
    }

    /// Looks at up to `count` messages, beginning with the selected one and going backward from
    /// [`Select::Last`] and [`Select::Before`]. It waits only for the first, and returns fewer if
    /// they are large, so only an empty answer means the end.
    ///
    /// Cancelling it has no effect.
    pub async fn peek_many(
        &self,
        select: Select,
        count: usize,
        wait: Duration,
    ) -> Result<Vec<Message>> {
        Ok(self.read(Position::Select(select), ReadMode::Peek, count, wait).await?.1)
    }

    /// Holds a message, which leaves the queue when it is [confirmed](Delivery::confirm).
    ///
    /// If this is cancelled, any message that it found returns to its place.
    pub async fn receive(&self, select: Select, wait: Duration) -> Result<Option<Delivery>> {
        Ok(self.receive_many(select, 1, wait).await?.pop())
    }

    /// Holds up to `count` messages, chosen as by [`peek_many`](Self::peek_many).
    ///
    /// Under a retry limit, a message that has failed before comes alone, and on its last try only
    /// when the reader holds no other. An ordered queue gives the next of a group only once the last
    /// is settled. So settle what you hold before you take none for the end.
    ///
    /// If this is cancelled, any messages that it found return to their places.
    pub async fn receive_many(
        &self,
        select: Select,
        count: usize,
        wait: Duration,
    ) -> Result<Vec<Delivery>> {
        self.hold(select, ReadMode::Receive, count, wait).await
    }

    /// Moves a message between a queue and its subqueues, or from one of them to another.
    ///
    /// If this is cancelled, the message is in one of the two places.
    pub async fn move_message(&self, lookup: LookupId, to: impl ToQueueName) -> Result<()> {
        let action = self.move_action(to.to_queue_name()?).await?;
        self.hold_to_move(lookup).await?.settle(action).await
    }

    /// Closes the reader, and waits until the computer knows, unless something else still uses it.
    ///
    /// Cancelling it closes the reader all the same.
    pub async fn close(self) -> Result<()> {
        let Some(shared) = Arc::into_inner(self.shared) else { return Ok(()) };
        let Some(open) = Arc::into_inner(shared.latest.into_inner()) else { return Ok(()) };
        let may_fail_over = self.client.sessions.may_fail_over(&open.session);
        match open.close().await {
            // A change of leader has closed it.
            Err(error) if may_fail_over && is_loss(&error) => Ok(()),
            closed => closed,
        }
    }

    /// Whether the reader carries on after a confirmation that failed so. Its messages may come
    /// again.
    #[doc(hidden)]
    pub fn outlasts(&self, error: &Error) -> bool {
        is_loss(error) && self.reopens(&self.latest())
    }

    /// The reader as its computer last knew it.
    pub(crate) fn latest(&self) -> Arc<Open> {
        self.shared.latest.lock().clone()
    }

    /// The same, but opened again if a change of leader has ended it.
    pub(crate) async fn current(&self) -> Result<Arc<Open>> {
        let open = self.latest();
        match open.session.check_alive() {
            Err(error) if self.reopens(&open) => Box::pin(self.reopen(&open, error)).await,
            _ => Ok(open),
        }
    }

    /// Whether a request on `open` that failed so can be made again on [`current`](Self::current).
    pub(crate) async fn was_cut_off(&self, open: &Open, error: &Error) -> bool {
        self.reopens(open) && self.client.sessions.was_cut_off(&open.session, error).await
    }

    pub(crate) fn reopens(&self, open: &Open) -> bool {
        !self.shared.options.exclusive && self.client.sessions.may_fail_over(&open.session)
    }

    async fn reopen(&self, lost: &Arc<Open>, error: Error) -> Result<Arc<Open>> {
        let (Shared { name, options, latest, reopening, .. }, sessions) =
            (&*self.shared, &self.client.sessions);
        let session = sessions.resume(&lost.session, error, &mut Patience::default()).await?;
        let _reopening = reopening.lock().await;
        if Arc::ptr_eq(&self.latest(), lost) {
            let open = |session| open_on(session, name.clone(), *options);
            let open = sessions.persist(session, open).await?;
            *latest.lock() = open;
        }
        Ok(self.latest())
    }

    /// Reads across changes of leader, and tells which opening the messages belong to.
    pub(crate) async fn read(
        &self,
        position: Position,
        mode: ReadMode,
        count: usize,
        wait: Duration,
    ) -> Result<(Arc<Open>, Vec<Message>)> {
        let (began, mut left) = (Instant::now(), wait);
        loop {
            let open = self.current().await?;
            match open.read(position, mode, count, left).await {
                Err(error) if self.was_cut_off(&open, &error).await => left = rest(wait, began),
                messages => return Ok((open, messages?)),
            }
        }
    }

    pub(crate) async fn hold(
        &self,
        select: Select,
        mode: ReadMode,
        count: usize,
        wait: Duration,
    ) -> Result<Vec<Delivery>> {
        let (open, messages) = self.read(Position::Select(select), mode, count, wait).await?;
        Ok(messages.into_iter().map(|message| Delivery::new(message, open.clone())).collect())
    }

    /// Holds a message without setting out to process it, so that giving it back is no failure.
    #[doc(hidden)]
    pub async fn hold_to_move(&self, lookup: LookupId) -> Result<Delivery> {
        let held = self.hold(Select::Lookup(lookup), ReadMode::Move, 1, NO_WAIT).await?.pop();
        held.ok_or_else(|| self.not_found(lookup))
    }

    pub(crate) fn not_found(&self, lookup: LookupId) -> crate::Error {
        postroad_model::error!(
            MessageNotFound,
            "{} has no message with lookup id {lookup}; peek to see what it holds now",
            self.queue()
        )
    }

    pub(crate) async fn move_action(&self, to: QueueName) -> Result<ActionKind> {
        let from = self.queue();
        let movable = |queue: &QueueName| matches!(queue.part(), Part::Main | Part::Subqueue(_));
        if !(movable(from) && movable(&to) && self.shares_queue_with(&to).await?) {
            refuse!(
                InvalidArgument,
                "a message moves only between a queue and its own subqueues, not from {from} to {to}; requeue it, or receive and send it in a transaction"
            );
        }
        if from.with_part(to.part().clone()) == *from {
            refuse!(InvalidArgument, "the message is in {from} already; name another subqueue");
        }
        Ok(ActionKind::Move(match to.part() {
            Part::Subqueue(name) => Some(name.clone()),
            _ => None,
        }))
    }

    async fn shares_queue_with(&self, other: &QueueName) -> Result<bool> {
        let (session, other) = self.client.locate(other.with_part(Part::Main)).await?;
        let other = qualify(&other, &session.identity.computer);
        let own = self.queue().with_part(Part::Main);
        if session.identity.computer_id != self.latest().session.identity.computer_id {
            return Ok(false);
        }
        if own == other {
            return Ok(true);
        }
        // Only the computer can tell that a path and a format name are one queue.
        let show = |queue| session.call(call::ShowQueue { queue });
        Ok(show(own).await?.format_name == show(other).await?.format_name)
    }
}

/// What is left of a wait.
pub(crate) fn rest(wait: Duration, began: Instant) -> Duration {
    if wait == FOREVER { wait } else { wait.saturating_sub(began.elapsed()) }
}
