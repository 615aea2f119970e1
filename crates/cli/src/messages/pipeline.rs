//! Sends the lines of an input without waiting for each, for `send --lines` and `import`.
//!
//! One half submits lines as they are read. The other awaits the answers in order, so an answer
//! never waits for more input. The first failure stops the first half, and the second then
//! accounts for all that was under way.

use std::{collections::VecDeque, ops::RangeInclusive};

use futures_util::{FutureExt, TryFutureExt, future::LocalBoxFuture};
use postroad_client::{Client, Destinations, Draft, Result, Sent, Warning, limits};
use postroad_model::{error, refuse};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{BATCH_MESSAGES, STOP_GRACE, ledger::Ledger};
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
pub(super) trait Receipts {
    fn add(&mut self, line: u64, sent: &Sent);

    /// No further answer is at hand just now.
    fn flush(&mut self) -> Outcome {
        Ok(())
    }
}

pub(super) struct Pipeline {
    pub(super) client: Client,
    pub(super) to: Destinations,
    pub(super) grouping: Grouping,
    pub(super) key: Option<String>,
    pub(super) output: Output,
}

/// One send or commit.
struct UnderWay {
    lines: RangeInclusive<u64>,
    answer: LocalBoxFuture<'static, Result<Vec<Sent>>>,
}

impl Pipeline {
    /// `ahead` is what the caller has already taken from `input`. `parse` may skip a line.
    pub(super) async fn run(
        self,
        ahead: Option<Vec<Line>>,
        input: mpsc::Receiver<Vec<Line>>,
        parse: impl Fn(String) -> Result<Option<Draft>>,
        receipts: &mut impl Receipts,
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
        let submitter =
            Submitter { pipeline: &self, submitted, batch: VecDeque::new(), bytes: 0, skip: 0 };
        let (finished, mut ledger) = tokio::join!(
            submitter.submit_all(ahead, input, parse, &stop),
            self.collect(answers, receipts, &stop)
        );
        if !finished {
            ledger.stopped(Failure::new(
                Status::Failed,
                "interrupted",
                "a signal stopped the sending",
            ));
        }
        ledger.close()
    }

    async fn collect(
        &self,
        mut answers: mpsc::Receiver<UnderWay>,
        receipts: &mut impl Receipts,
        stop: &CancellationToken,
    ) -> Ledger {
        let (mut ledger, mut warned, mut unflushed) = (Ledger::default(), Vec::<Warning>::new(), 0);
        loop {
            let mut next = std::pin::pin!(async {
                let UnderWay { lines, answer } = answers.recv().await?;
                Some((lines, answer.await))
            });
            let at_hand = next.as_mut().now_or_never();
            if !matches!(at_hand, Some(Some(_))) || unflushed >= BATCH_MESSAGES {
                unflushed = 0;
                receipts.flush().unwrap_or_else(|failure| ledger.stopped(failure));
            }
            if ledger.has_failed() {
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
                    lines.clone().zip(&all).for_each(|(line, sent)| receipts.add(line, sent));
                    unflushed += all.len();
                    ledger.sent(lines);
                }
                Some((lines, Err(error))) => ledger.failed(lines, error.into()),
                None => return ledger,
            }
        }
    }
}

struct Submitter<'a> {
    pipeline: &'a Pipeline,
    submitted: mpsc::Sender<UnderWay>,
    /// The lines of the next transaction, and their size.
    batch: VecDeque<(u64, Draft)>,
    bytes: usize,
    /// How many of the next lines an earlier run with the same key has sent.
    skip: usize,
}

/// The lines at fault, and why.
type Fault = (RangeInclusive<u64>, postroad_client::Error);

impl Submitter<'_> {
    /// Returns false if it was stopped before the end of the input.
    async fn submit_all(
        mut self,
        mut ahead: Option<Vec<Line>>,
        mut input: mpsc::Receiver<Vec<Line>>,
        parse: impl Fn(String) -> Result<Option<Draft>>,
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
                        return self.commit().await.map(|()| true);
                    }
                    _ => return Ok(false),
                };
                for Line { number, text } in lines {
                    if stop.is_cancelled() {
                        return Ok(false);
                    }
                    if let Some(draft) =
                        text.and_then(&parse).map_err(|error| (number..=number, error))?
                    {
                        self.take(number, draft).await?;
                    }
                }
                if let Grouping::AsRead = self.pipeline.grouping {
                    self.commit().await?;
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

    async fn take(&mut self, line: u64, draft: Draft) -> Result<(), Fault> {
        let Pipeline { client, to, grouping, key, .. } = self.pipeline;
        let at_fault = |error| (line..=line, error);
        let most = match grouping {
            Grouping::None => {
                let pending = match key {
                    Some(key) => client.submit_once(format!("{key}#{line}"), to, draft).await,
                    None => client.submit(to, draft).await,
                };
                self.hand_over(line..=line, pending.map_err(at_fault)?.map_ok(|sent| vec![sent]))
                    .await;
                return Ok(());
            }
            Grouping::Every(most) => *most,
            Grouping::AsRead => limits::TRANSACTION_OPERATIONS,
        };
        if self.skip > 0 {
            self.skip -= 1;
            return Ok(());
        }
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
        self.batch.push_back((line, draft));
        if self.batch.len() == most { self.commit().await } else { Ok(()) }
    }

    /// A transaction's key is that of its first line. If it was used, its answer tells how many
    /// lines it covered then, which need not be as many as now.
    async fn commit(&mut self) -> Result<(), Fault> {
        let Pipeline { client, to, key, .. } = self.pipeline;
        self.bytes = 0;
        while let (Some(&(first, _)), Some(&(last, _))) = (self.batch.front(), self.batch.back()) {
            let at_fault = |error| (first..=last, error);
            let mut transaction = client.transaction();
            transaction
                .send_all(to, self.batch.iter().map(|(_, draft)| draft.clone()))
                .map_err(at_fault)?;
            let Some(key) = key else {
                let pending = transaction.submit().await.map_err(at_fault)?;
                self.batch.clear();
                self.hand_over(first..=last, pending.map_ok(|committed| committed.sent)).await;
                break;
            };
            let sent =
                transaction.commit_once(format!("{key}#{first}")).await.map_err(at_fault)?.sent;
            if sent.is_empty() {
                let error = error!(
                    InvalidArgument,
                    "the idempotency key was used for a commit that sent nothing; use another"
                );
                return Err(at_fault(error));
            }
            self.skip = sent.len().saturating_sub(self.batch.len());
            let done = self.batch.drain(..sent.len() - self.skip).next_back();
            let last = done.map_or(last, |(line, _)| line) + self.skip as u64;
            self.hand_over(first..=last, async { Ok(sent) }).await;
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
