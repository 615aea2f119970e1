//! The way from a proposal to its answer: decide, append to the log, and announce once durable.
//!
//! The pipeline gathers waiting jobs into a batch, has the ledger decide them, and appends the
//! batch's commit to a [`CommitLog`]. It decides the next batch meanwhile, on top of the overlay.
//! Batches are announced in order, each only once its commit and all before it are durable.

mod holds;
mod job;

use std::{collections::VecDeque, time::Duration};

use postroad_model::{Result, Timestamp, inquiry::State};

use self::holds::Holds;
pub use self::job::{Job, Origin, Pace};
#[cfg(test)]
use crate::planted::{self, Bug};
use crate::{
    Change, Commit,
    inquiry::Round,
    ledger::{Batch, Context, Ledger, Outcome},
};

/// Makes commits durable and applies them to the store, in order.
///
/// After an error the commits under way may or may not be durable, so the run must end.
pub trait CommitLog {
    /// Takes the commit that follows the last. It may return before the commit is durable.
    fn append(&mut self, commit: Commit) -> Result<()>;

    /// The number of the last commit that is durable and that the store shows, or 0. It does not
    /// wait. A commit that needs no sync counts as durable once it is written.
    fn durable(&mut self) -> Result<u64>;

    /// How many commits it needs in flight to work at full speed, if more than the [`Limits`] allow.
    fn most_in_flight(&self) -> u64 {
        1
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// A batch is full with this many bytes of messages, or this many proposals.
    pub batch_bytes: u64,
    pub batch_proposals: usize,
    /// A batch takes no more bulk removals once they have come to this many messages.
    pub batch_removals: usize,
    /// How long bulk removals rest after each batch of them while the store is behind.
    pub removal_pause: Duration,
    /// How many commits may be appended and not yet durable. With fewer, batches are larger.
    pub commits_in_flight: u64,
    /// How long `Unhurried` work is held after a commit that stored messages, so that it can share
    /// the sync of the next send.
    pub linger: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            batch_bytes: 8 << 20,
            batch_proposals: 8192,
            batch_removals: 1024,
            removal_pause: Duration::from_millis(100),
            commits_in_flight: 1,
            linger: Duration::from_millis(1),
        }
    }
}

/// A batch that everyone may hear of. Publish its view, deliver its events, then give its answers.
#[derive(Debug)]
pub struct Announcement<T> {
    pub batch: Batch,
    /// For each job that ended in this batch, one outcome for each of its proposals.
    pub answers: Vec<(T, Vec<Outcome>)>,
    /// The messages and bytes that the computer holds after it.
    pub total: (u64, u64),
    /// How many changes its commit had, and when that was appended.
    pub changes: usize,
    pub appended_at: Timestamp,
}

/// When to call [`Pipeline::advance`] again, unless a job or word from the log comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Now,
    At(Timestamp),
    Never,
}

/// The jobs of the batch that is being gathered. The ledger has its changes.
struct OpenJobs<T> {
    answers: Vec<(T, Vec<Outcome>)>,
    proposals: usize,
    removals: usize,
    /// That of its most urgent job.
    pace: Pace,
    /// Whether to commit the clock even if nothing else changes.
    stores_clock: bool,
}

impl<T> OpenJobs<T> {
    fn new(pace: Pace) -> Self {
        Self { answers: Vec::new(), proposals: 0, removals: 0, pace, stores_clock: false }
    }
}

pub struct Pipeline<T> {
    ledger: Ledger,
    limits: Limits,
    waiting: VecDeque<Job<T>>,
    holds: Holds<T>,
    /// Jobs whose round has ended. They go first, before others can change what their plugins read.
    resumed: VecDeque<Job<T>>,
    /// Bulk removals. Thousands of queues may have some, so they let other jobs go ahead.
    removals: VecDeque<Job<T>>,
    /// Whether the last batch had no room for any of those. The next then begins with one.
    owes_a_removal: bool,
    is_store_behind: bool,
    removals_rest_until: Timestamp,
    open: Option<OpenJobs<T>>,
    /// Closed batches, each with the number of the commit that it waits for. One that changes
    /// nothing waits for the commit before it, as its answers may rest on that.
    unannounced: VecDeque<(u64, Announcement<T>)>,
    appended: u64,
    durable: u64,
    /// Whether the last call appended a message. The linger then begins with the next call, since
    /// the append may have taken longer than the linger itself.
    has_taken_in: bool,
    linger_until: Timestamp,
    bytes_taken_in: u64,
}

impl<T> Pipeline<T> {
    /// The first batch holds what the ledger has decided since its recovery.
    pub fn new(ledger: Ledger, limits: Limits) -> Self {
        Self {
            ledger,
            limits,
            waiting: VecDeque::new(),
            holds: Holds::new(),
            resumed: VecDeque::new(),
            removals: VecDeque::new(),
            owes_a_removal: false,
            is_store_behind: false,
            removals_rest_until: Timestamp::default(),
            open: Some(OpenJobs::new(Pace::Prompt)),
            unannounced: VecDeque::new(),
            appended: 0,
            durable: 0,
            has_taken_in: false,
            linger_until: Timestamp::default(),
            bytes_taken_in: 0,
        }
    }

    pub fn submit(&mut self, job: Job<T>) {
        match job.is_bulk_removal() {
            true => self.removals.push_back(job),
            false => self.waiting.push_back(job),
        }
    }

    /// The rounds to ask now, each on any thread but this one. Call it after each `advance`.
    pub fn poll_rounds(&mut self, context: Context<'_>) -> Vec<Round> {
        // Waiting until the batch is gathered lets more jobs share a round.
        match self.resumed.is_empty() && (self.waiting.is_empty() || self.is_full()) {
            true => self.holds.begin_rounds(&mut self.ledger, context),
            false => Vec::new(),
        }
    }

    /// Takes back a round that has been asked.
    pub fn handle_round(&mut self, round: Round) {
        self.resumed.extend(self.holds.end_round(round));
    }

    /// The state of plugins, counting what is not yet durable.
    pub fn plugin_state(&self) -> &State {
        self.ledger.plugin_state()
    }

    /// Has the next commit store the clock, and makes one if there would be none.
    pub fn store_clock(&mut self) {
        self.open.get_or_insert_with(|| OpenJobs::new(Pace::Prompt)).stores_clock = true;
    }

    /// While there is a problem, nothing new is taken in, but what is there can leave.
    pub fn set_disk_problem(&mut self, problem: Option<String>) {
        self.ledger.set_disk_problem(problem);
    }

    /// Slows bulk removals, before the store has to slow every commit. They never stop, since other
    /// work alone may keep it behind.
    pub fn set_store_behind(&mut self, is_behind: bool) {
        self.is_store_behind = is_behind;
    }

    /// How many messages all queues hold, and their size, counting what is not yet durable.
    pub fn total(&self) -> (u64, u64) {
        self.ledger.total()
    }

    /// The size of all the messages in the commits appended so far.
    pub fn bytes_taken_in(&self) -> u64 {
        self.bytes_taken_in
    }

    /// The ledger, unless it is in the middle of a batch.
    #[cfg(test)]
    pub(crate) fn ledger_between_batches(&self) -> Option<&Ledger> {
        self.open.is_none().then_some(&self.ledger)
    }

    /// Whether every job has been announced, but for those that wait for plugins.
    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty()
            && self.resumed.is_empty()
            && self.removals.is_empty()
            && self.open.is_none()
            && self.unannounced.is_empty()
    }

    /// Decides one job, or appends one commit. Submit all jobs that have come in before each call,
    /// and poll for announcements after it. `clock` gives the changes that store the clock.
    pub fn advance(
        &mut self,
        context: Context<'_>,
        log: &mut dyn CommitLog,
        clock: &dyn Fn() -> Vec<Change>,
    ) -> Result<Next> {
        if std::mem::take(&mut self.has_taken_in) {
            self.linger_until = context.now + self.limits.linger;
        }
        // What is durable is announced first, since the next append may wait for a sync.
        if self.catch_up(context, log)? {
            return Ok(Next::Now);
        }
        if !self.is_full()
            && let Some((job, is_resumed)) = self.next_job(context.now)
        {
            let rest = self.holds.keep_in_order(job).and_then(|job| self.decide(job, context));
            let next = if is_resumed { &mut self.resumed } else { &mut self.waiting };
            rest.into_iter().for_each(|job| next.push_front(job));
            return Ok(Next::Now);
        }
        let is_full = self.is_full();
        if self.appended - self.durable >= self.limits.commits_in_flight.max(log.most_in_flight()) {
            return Ok(Next::Never);
        }
        let lingers = !is_full && context.now < self.linger_until;
        match self.open.take_if(|open| !(lingers && open.pace == Pace::Unhurried)) {
            Some(open) => self.append(open, context, log, clock)?,
            None if self.open.is_some() => return Ok(Next::At(self.linger_until)),
            None if !self.removals.is_empty() => return Ok(Next::At(self.removals_rest_until)),
            None => return Ok(Next::Never),
        }
        self.catch_up(context, log)?;
        Ok(Next::Now)
    }

    pub fn poll_announcement(&mut self) -> Option<Announcement<T>> {
        let (_, announcement) =
            self.unannounced.pop_front_if(|(number, _)| *number <= self.durable)?;
        Some(announcement)
    }

    /// Whether more has become durable.
    fn catch_up(&mut self, context: Context<'_>, log: &mut dyn CommitLog) -> Result<bool> {
        let durable = log.durable()?;
        assert!((self.durable..=self.appended).contains(&durable), "the log keeps its order");
        let has_risen = durable > self.durable;
        if has_risen {
            // Refresh before the overlay forgets, or a read could find a change in neither.
            context.disk.refresh();
            self.ledger.overlay().forget_through(durable);
            self.durable = durable;
        }
        Ok(has_risen)
    }

    fn is_full(&self) -> bool {
        self.open.as_ref().is_some_and(|open| {
            open.proposals >= self.limits.batch_proposals
                || self.ledger.batch_bytes() >= self.limits.batch_bytes
        })
    }

    /// Also says whether it is one of the resumed.
    fn next_job(&mut self, now: Timestamp) -> Option<(Job<T>, bool)> {
        if let Some(job) = self.resumed.pop_front() {
            return Some((job, true));
        }
        let has_room = self.open.as_ref().is_none_or(|it| it.removals < self.limits.batch_removals);
        let is_turn = std::mem::take(&mut self.owes_a_removal) || self.waiting.is_empty();
        let is_due = has_room && is_turn && now >= self.removals_rest_until;
        let job = self.removals.pop_front_if(|_| is_due).or_else(|| self.waiting.pop_front());
        job.map(|job| (job, false))
    }

    /// Decides a job, or holds it for plugins. Returns the rest, if the batch has no room for that.
    fn decide(&mut self, mut job: Job<T>, context: Context<'_>) -> Option<Job<T>> {
        let open = self.open.get_or_insert_with(|| OpenJobs::new(job.pace));
        open.pace = open.pace.max(job.pace);
        while let Some(proposal) = job.proposals.pop_front() {
            let (removals, answers) =
                (job::removals(&proposal), job.answers.pop_front().unwrap_or_default());
            let decided = match self.holds.forbid(&answers) {
                true => Err(vec![proposal]),
                false => self.ledger.try_decide(proposal, &answers, context),
            };
            match decided {
                Ok(outcome) => job.outcomes.extend(job.ticket.as_ref().map(|_| outcome)),
                Err(unanswered) => {
                    job.put_back(unanswered, answers);
                    self.holds.hold(job);
                    return None;
                }
            }
            job.note_progress();
            (open.removals, open.proposals) = (open.removals + removals, open.proposals + 1);
            let is_full = open.proposals >= self.limits.batch_proposals
                || self.ledger.batch_bytes() >= self.limits.batch_bytes;
            if is_full && !job.proposals.is_empty() {
                return Some(job);
            }
        }
        open.answers.extend(job.ticket.map(|ticket| (ticket, job.outcomes)));
        None
    }

    fn append(
        &mut self,
        open: OpenJobs<T>,
        context: Context<'_>,
        log: &mut dyn CommitLog,
        clock: &dyn Fn() -> Vec<Change>,
    ) -> Result<()> {
        self.owes_a_removal = open.removals == 0 && !self.removals.is_empty();
        if self.is_store_behind && open.removals > 0 {
            self.removals_rest_until = context.now + self.limits.removal_pause;
        }
        let taken_in = self.ledger.batch_bytes();
        let batch = self.ledger.finish(context);
        context.disk.check()?;
        let overlay = self.ledger.overlay();
        if open.stores_clock || overlay.has_open_changes() {
            clock().into_iter().for_each(|change| overlay.push(change));
        }
        let mut changes = 0;
        while let Some(commit) = overlay.seal() {
            #[cfg(test)]
            let commit = planted::spoil(commit, overlay);
            (changes, self.appended) = (commit.changes.len(), commit.number);
            log.append(commit)?;
        }
        self.bytes_taken_in += taken_in;
        self.has_taken_in = taken_in > 0;
        let (total, appended_at) = (self.ledger.total(), context.now);
        let announcement =
            Announcement { batch, answers: open.answers, total, changes, appended_at };
        #[cfg(test)]
        let announcement = self.answer_early_if_planted(announcement);
        self.unannounced.push_back((self.appended, announcement));
        Ok(())
    }

    #[cfg(test)]
    fn answer_early_if_planted(&mut self, mut announcement: Announcement<T>) -> Announcement<T> {
        if planted::is(Bug::AnswerBeforeDurable) {
            let answers = std::mem::take(&mut announcement.answers);
            let early = Announcement { batch: Batch::default(), answers, ..announcement };
            self.unannounced.push_front((0, early));
        }
        announcement
    }
}
