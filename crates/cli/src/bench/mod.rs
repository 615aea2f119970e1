//! `postroad bench`: how fast messages go from a sender to a reader.

mod workload;

use std::{path::PathBuf, time::Instant};

use clap::{Args, ValueEnum, value_parser};
use futures_util::{
    FutureExt,
    future::{Either, Map},
};
use postroad_client::{
    Client, Committed, Destinations, Draft, Error, Journal, PendingCommit, PendingSend, QueueName,
    Result, Sent, Subscription,
};
use postroad_model::{error, limits};

use self::workload::{Figures, PATIENCE, Receiver, SMALLEST_BODY_BYTES, Sender, Tally, Work};
use crate::{
    context::Context,
    failure::{Failure, Outcome},
    values,
};

/// How many messages the reader fetches at a time.
const PREFETCH: usize = 1024;

#[derive(Args)]
pub(crate) struct Bench {
    /// An empty queue that nothing else uses
    #[arg(value_name = "DEST")]
    destination: QueueName,
    /// Receive through the computer in this directory, rather than the one that sends
    #[arg(long, value_name = "DIR")]
    receive_data: Option<PathBuf>,
    /// How many messages
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = value_parser!(u64).range(1..=1_000_000_000))]
    count: u64,
    /// The size of each body, which is random bytes
    #[arg(long, default_value = "1KiB", value_parser = values::size)]
    size: u64,
    /// The most sends that are unconfirmed at once
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = value_parser!(u32).range(1..=65_536))]
    window: u32,
    /// Send each message in a transaction of its own
    #[arg(long)]
    transactional: bool,
    /// Send this many messages a second, to measure latency below the peak rate
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// Which copies to keep: auto, none, positive, negative or both
    #[arg(long, value_name = "KIND", default_value = "auto")]
    journal: Journal,
    /// Have each hop write to the source's report queue
    #[arg(long)]
    trace: bool,
    /// Only build a backlog, or only drain one that was built with the same --count
    #[arg(long, value_name = "HALF")]
    only: Option<Half>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Half {
    Send,
    Receive,
}

impl Bench {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let work = self.work()?;
        let client = context.connect().await?;
        let mut reading = match self.only {
            Some(Half::Send) => None,
            _ => Some(self.reading(&client).await?),
        };
        let mut sending = Sending {
            client,
            to: Destinations::new([self.destination.clone()])?,
            draft: Draft::default().journal(self.journal).trace(self.trace),
            transactional: self.transactional,
        };
        let noise = workload::noise();

        let start = Instant::now();
        let send = async {
            match self.only {
                Some(Half::Receive) => Ok(()),
                _ => workload::send(&mut sending, work, &noise).await,
            }
        };
        let receive = async {
            let Some(reading) = &mut reading else { return Ok(None) };
            self.check(workload::receive(reading, work.count).await?).map(Some)
        };
        let ((), tally) = tokio::try_join!(send, receive)?;
        let figures = Figures::new(
            work.count,
            start.elapsed(),
            tally.as_ref().filter(|_| self.only.is_none()),
        );
        context.output.done(&figures, describe(&figures))
    }

    fn work(&self) -> Outcome<Work> {
        let largest = limits::MESSAGE_BYTES - limits::FIXED_PROPERTY_BYTES;
        let Some(size) = usize::try_from(self.size)
            .ok()
            .filter(|size| (SMALLEST_BODY_BYTES..=limits::MESSAGE_BYTES).contains(size))
        else {
            return Err(Failure::usage(format!(
                "--size must be from {SMALLEST_BODY_BYTES} bytes to 4MiB"
            )));
        };
        // The limit on a message counts its properties too.
        Ok(Work {
            count: self.count,
            size: size.min(largest),
            window: self.window as usize,
            rate: self.rate.map(f64::from),
        })
    }

    async fn reading(&self, sender: &Client) -> Result<Reading> {
        let client = match &self.receive_data {
            Some(directory) => Client::local(directory).await?,
            None => sender.clone(),
        };
        let queue = client.queue(&self.destination).await?;
        if queue.messages > 0 && self.only.is_none() {
            return Err(error!(
                InvalidArgument,
                "{} holds {} messages, and a benchmark receives all that it finds; use an empty queue",
                queue.path,
                queue.messages
            ));
        }
        if queue.properties.transactional != self.transactional {
            let (is, advice) =
                if self.transactional { ("is not", "leave out") } else { ("is", "add") };
            return Err(error!(
                TransactionUsage,
                "{} {is} transactional; {advice} --transactional", queue.path
            ));
        }
        Ok(Reading(client.open(&self.destination).await?.subscribe(PREFETCH)))
    }

    fn check(&self, tally: Tally) -> Result<Tally> {
        let queue = &self.destination;
        if tally.foreign {
            Err(error!(
                InvalidArgument,
                "{queue} got a message that this benchmark did not send, which was left there; use a queue that nothing else uses"
            ))
        } else if tally.received < self.count {
            Err(error!(
                MessageNotFound,
                "only {} of {} messages came; see `postroad outgoing list` and system:deadletter",
                tally.received,
                self.count
            ))
        } else if tally.duplicates > 0 {
            Err(error!(
                Other,
                "{} messages came twice; see whether another benchmark is using {queue}",
                tally.duplicates
            ))
        } else {
            Ok(tally)
        }
    }
}

fn describe(figures: &Figures) -> String {
    let Figures { messages, seconds, messages_per_second, .. } = figures;
    let rate = format!("{messages} messages in {seconds:.2} s: {messages_per_second} a second.");
    match (figures.latency_p50_ms, figures.latency_p99_ms, figures.latency_p999_ms) {
        (Some(p50), Some(p99), Some(p999)) => {
            format!("{rate} Latency: p50 {p50:.2} ms, p99 {p99:.2} ms, p99.9 {p999:.2} ms.")
        }
        _ => rate,
    }
}

struct Sending {
    client: Client,
    to: Destinations,
    draft: Draft,
    transactional: bool,
}

type Confirmed<Pending, Answer> = Map<Pending, fn(Result<Answer>) -> Result<()>>;

impl Sender for Sending {
    type Error = Error;
    type Confirmation = Either<Confirmed<PendingSend, Sent>, Confirmed<PendingCommit, Committed>>;

    async fn submit(&mut self, body: Vec<u8>) -> Result<Self::Confirmation> {
        let draft = self.draft.clone().body(body);
        if !self.transactional {
            let pending = self.client.submit(&self.to, draft).await?;
            return Ok(Either::Left(pending.map(|sent| sent.map(drop))));
        }
        let mut transaction = self.client.transaction();
        transaction.send(&self.to, draft)?;
        Ok(Either::Right(transaction.submit().await?.map(|committed| committed.map(drop))))
    }
}

struct Reading(Subscription);

impl Receiver for Reading {
    type Error = Error;

    async fn next(&mut self, accept: impl FnOnce(&[u8]) -> bool) -> Result<bool> {
        let Some(delivery) = self.0.next(PATIENCE).await? else { return Ok(false) };
        if accept(delivery.body()) {
            self.0.confirm(delivery)?;
        }
        Ok(true)
    }

    async fn finish(&mut self) -> Result<()> {
        self.0.flush().await
    }
}
