//! Sends the lines of an input without waiting for each, for `send --lines` and `import`.
//!
//! One half submits lines as they are read. The other awaits the answers in order, so an answer
//! never waits for more input. The first failure stops the first half, and the second then
//! accounts for all that was under way. Transactions do wait for each other: one that was taken
//! behind a refused one would leave a hole in their order.

use std::{collections::VecDeque, ops::RangeInclusive};

use futures_util::{FutureExt, TryFutureExt, future::LocalBoxFuture};
use postroad_client::{
    Client, Destinations, Draft, ErrorKind, QueueName, Result, Sent, Warning, limits,
};
use postroad_model::{error, internal::Part, refuse};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{BATCH_MESSAGES, STOP_GRACE, outcomes::Outcomes};
use crate::{
    failure::{Failure, Outcome, Status},
    input::Line,
    output::Output,
    signals,
};

/// The most sends or commits that may be unanswered.
const UNDER_WAY: usize = 4096;
/// The most different warnings that are printed.
const WARNINGS: usize = 16;
/// What a line number adds to an idempotency key.
const KEY_SUFFIX_BYTES: usize = 21;

/// Which lines share a transaction.
#[derive(Clone, Copy)]
pub(super) enum Grouping {
    /// There are no transactions.
    None,
    Every(usize),
    /// Those that were read together.
    AsRead,
}

/// Is told of each line that is safe, in order.
pub(super) trait Observer {
    fn add(&mut self, line: u64, sent: &Sent);

    /// No further answer is at hand just now.
    fn flush(&mut self) -> Outcome {
        Ok(())
    }
}

pub(super) struct BulkSend {
    pub(super) client: Client,
    pub(super) grouping: Grouping,
    pub(super) key: Option<String>,
    pub(super) output: Output,
}

/// The message that a line makes.
pub(super) struct Addressed {
    pub(super) to: Destinations,
    pub(super) draft: Draft,
}

/// A message of the next transaction.
struct Batched {
    line: u64,
    message: Addressed,
    /// Whether it commits on its queue's computer instead of the user's.
    remote: bool,
}

/// One send or commit.
struct UnderWay {
    lines: RangeInclusive<u64>,
    answer: LocalBoxFuture<'static, Result<Vec<Sent>>>,
}

impl BulkSend {
    /// `ahead` is what the caller has already taken from `input`. `parse` may skip a line.
    pub(super) async fn run(
        self,
        ahead: Option<Vec<Line>>,
        input: mpsc::Receiver<Vec<Line>>,
        parse: impl Fn(String) -> Result<Option<Addressed>>,
        observer: &mut impl Observer,
    ) -> Outcome {
        let longest = limits::IDEMPOTENCY_KEY_BYTES - KEY_SUFFIX_BYTES;
        if let Some(bytes) =
            self.key.as_ref().map(String::len).filter(|n| !(1..=longest).contains(n))
        {
            refuse!(
                InvalidArgument,
                "the idempotency key has {bytes} bytes; for lines, use from 1 to {longest}"
            );
        }
        let stop = signals::stop_request(STOP_GRACE)?.child_token();
        let (submitted, answers) = mpsc::channel(UNDER_WAY);
        let submitter = Submitter {
            bulk: &self,
            submitted,
            batch: VecDeque::new(),
            bytes: 0,
            covered: None,
            begun: false,
            remote: None,
        };
        let (finished, mut outcomes) = tokio::join!(
            submitter.submit_all(ahead, input, parse, &stop),
            self.collect(answers, observer, &stop)
        );
        if !finished {
            outcomes.stopped(Failure::new(
                Status::Failed,
                "interrupted",
                "a signal stopped the sending",
            ));
        }
        outcomes.close()
    }

    async fn collect(
        &self,
        mut answers: mpsc::Receiver<UnderWay>,
        observer: &mut impl Observer,
        stop: &CancellationToken,
    ) -> Outcomes {
        let (mut outcomes, mut warned, mut unflushed) =
            (Outcomes::default(), Vec::<Warning>::new(), 0);
        loop {
            let mut next = std::pin::pin!(async {
                let UnderWay { lines, answer } = answers.recv().await?;
                Some((lines, answer.await))
            });
            let at_hand = next.as_mut().now_or_never();
            if !matches!(at_hand, Some(Some(_))) || unflushed >= BATCH_MESSAGES {
                unflushed = 0;
                observer.flush().unwrap_or_else(|failure| outcomes.stopped(failure));
            }
            if outcomes.has_failed() {
                stop.cancel();
            }
            let answered = match at_hand {
                Some(answered) => answered,
                None => next.await,
            };
            match answered {
                Some((lines, Ok(all))) => {
                    for warning in all.iter().flat_map(|sent| &sent.warnings) {
                        if warned.len() < WARNINGS && !warned.contains(warning) {
                            self.output.warn(warning, None);
                            warned.push(warning.clone());
                        }
                    }
                    lines.clone().zip(&all).for_each(|(line, sent)| observer.add(line, sent));
                    unflushed += all.len();
                    outcomes.sent(lines);
                }
                Some((lines, Err(error))) => outcomes.failed(lines, error.into()),
                None => return outcomes,
            }
        }
    }
}

struct Submitter<'a> {
    bulk: &'a BulkSend,
    submitted: mpsc::Sender<UnderWay>,
    /// The lines of the next transaction, and their size.
    batch: VecDeque<Batched>,
    bytes: usize,
    /// How many lines an earlier command sent under the key of the batch's first line.
    covered: Option<usize>,
    begun: bool,
    /// Found when the first line for a subqueue comes: its queue, if that is on another computer.
    remote: Option<Option<(Client, QueueName)>>,
}

/// The lines at fault, and why.
type Fault = (RangeInclusive<u64>, postroad_client::Error);

impl Submitter<'_> {
    /// Returns false if it was stopped before the end of the input.
    async fn submit_all(
        mut self,
        mut ahead: Option<Vec<Line>>,
        mut input: mpsc::Receiver<Vec<Line>>,
        parse: impl Fn(String) -> Result<Option<Addressed>>,
        stop: &CancellationToken,
    ) -> bool {
        let work = async {
            loop {
                let lines = match ahead.take() {
                    Some(lines) => Some(Some(lines)),
                    None => stop.run_until_cancelled(input.recv()).await,
                };
                let lines = match lines {
                    Some(Some(lines)) => lines,
                    Some(None) if !stop.is_cancelled() => {
                        return self.commit(true).await.map(|()| true);
                    }
                    _ => return Ok(false),
                };
                for Line { number, text } in lines {
                    if stop.is_cancelled() {
                        return Ok(false);
                    }
                    if let Some(message) =
                        text.and_then(&parse).map_err(|error| (number..=number, error))?
                    {
                        self.take(number, message).await?;
                    }
                }
                if let Grouping::AsRead = self.bulk.grouping {
                    self.commit(false).await?;
                }
            }
        };
        match work.await {
            Ok(finished) => finished,
            Err((lines, error)) => {
                self.hand_over(lines, async { Err(error) }).await;
                true
            }
        }
    }

    /// A message cannot travel to a subqueue, so one for another computer's is committed there.
    /// Tells whether that is so, and then gives `to` its name there.
    async fn locate(&mut self, to: &mut Destinations) -> Result<bool> {
        let name = &to.queues()[0];
        if *name.part() == Part::Main {
            return Ok(false);
        }
        if self.remote.is_none() {
            self.remote = Some(self.bulk.client.beside(name.clone()).await?);
        }
        let Some(Some((_, queue))) = &self.remote else { return Ok(false) };
        *to = Destinations::subqueue(queue.with_part(name.part().clone()))?;
        Ok(true)
    }

    fn client(&self, remote: bool) -> &Client {
        match &self.remote {
            Some(Some((client, _))) if remote => client,
            _ => &self.bulk.client,
        }
    }

    async fn take(&mut self, line: u64, message: Addressed) -> Result<(), Fault> {
        let (BulkSend { grouping, key, .. }, Addressed { mut to, draft }) = (self.bulk, message);
        let at_fault = |error| (line..=line, error);
        let remote = self.locate(&mut to).await.map_err(at_fault)?;
        let client = self.client(remote);
        let most = match grouping {
            Grouping::None => {
                let pending = match key {
                    Some(key) => client.submit_once(format!("{key}#{line}"), to, draft).await,
                    None => client.submit(to, draft).await,
                };
                let pending = pending.map_err(at_fault)?.map_ok(|sent| vec![sent]);
                if std::mem::replace(&mut self.begun, true) || key.is_none() {
                    self.hand_over(line..=line, pending).await;
                } else {
                    // A key that belongs to another input must not let this one's last lines through.
                    let sent = pending.await.map_err(at_fault)?;
                    self.hand_over(line..=line, async { Ok(sent) }).await;
                }
                return Ok(());
            }
            Grouping::Every(most) => *most,
            Grouping::AsRead => limits::TRANSACTION_OPERATIONS,
        };
        draft.check().map_err(at_fault)?;
        self.bytes += draft.size() * to.queues().len();
        if self.bytes > limits::TRANSACTION_BYTES
            || self.batch.len() == limits::TRANSACTION_OPERATIONS
        {
            return Err(at_fault(error!(
                TransactionTooLarge,
                "a transaction holds at most {} messages and 64 MiB; send fewer at a time with --batch",
                limits::TRANSACTION_OPERATIONS
            )));
        }
        self.batch.push_back(Batched { line, message: Addressed { to, draft }, remote });
        if self.batch.len() >= self.covered.unwrap_or(most) {
            self.commit(false).await?;
        }
        Ok(())
    }

    /// A transaction's key is that of its first line. An earlier command may have put more or fewer
    /// lines under it; just those are then offered again, so that each is checked against the key.
    async fn commit(&mut self, input_ended: bool) -> Result<(), Fault> {
        let key = &self.bulk.key;
        while let Some(&Batched { line: first, remote, .. }) = self.batch.front() {
            let client = self.client(remote).clone();
            let covered = self.covered.unwrap_or(self.batch.len());
            if covered > self.batch.len() && !input_ended {
                break;
            }
            let count =
                self.batch.iter().take(covered).take_while(|it| it.remote == remote).count();
            let lines = first..=self.batch[count - 1].line;
            let at_fault = |error| (lines.clone(), error);
            let mut transaction = client.transaction();
            for Batched { message, .. } in self.batch.range(..count) {
                transaction.send(&message.to, message.draft.clone()).map_err(at_fault)?;
            }
            let bytes = transaction.size();
            let outcome = match key.as_ref().map(|key| format!("{key}#{first}")) {
                None => transaction.commit().await,
                Some(key) => {
                    let outcome = transaction.commit_once(&key).await.map(|done| done.sent);
                    let earlier = match &outcome {
                        Ok(sent) => sent.len(),
                        Err(error) if error.kind() == ErrorKind::IdempotencyConflict => {
                            client.transaction().commit_once(key).await.map_err(at_fault)?.len()
                        }
                        Err(_) => count,
                    };
                    if self.covered.take().is_none() && earlier != count && earlier > 0 {
                        self.covered = Some(earlier);
                        continue;
                    }
                    outcome
                }
            };
            let sent = outcome.map_err(at_fault)?;
            if sent.is_empty() {
                let error = error!(
                    IdempotencyConflict,
                    "the idempotency key was used for a commit that sent nothing; use another"
                );
                return Err(at_fault(error));
            }
            self.batch.drain(..count);
            self.bytes -= bytes;
            self.hand_over(lines, async { Ok(sent) }).await;
        }
        Ok(())
    }

    async fn hand_over(
        &mut self,
        lines: RangeInclusive<u64>,
        answer: impl Future<Output = Result<Vec<Sent>>> + 'static,
    ) {
        // The other half listens until this one is dropped.
        let _ = self.submitted.send(UnderWay { lines, answer: answer.boxed_local() }).await;
    }
}
