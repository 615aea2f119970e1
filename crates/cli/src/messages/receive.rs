//! `postroad receive`. A message leaves its queue only once the other end of standard output has it.

use std::{
    collections::VecDeque,
    io,
    time::{Duration, Instant},
};

use clap::Args;
use postroad_client::{Delivery, NO_WAIT, OpenOptions, Reader, Result, Warning};
use postroad_model::error;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::{
    BATCH_MESSAGES, STOP_GRACE,
    outlet::Outlet,
    read::{Form, Reading},
};
use crate::{
    context::Context,
    failure::{Failure, Outcome},
    output::Output,
    signals,
};

/// The program that reads standard output may take all that a pipe holds into a buffer of its own,
/// and leave without using it. So it is given one message at a time, and one more for every so many
/// that it has read.
const READ_PER_MESSAGE_AHEAD: usize = 64;
/// A reader that takes longer than this over what it was given is given less at a time.
const SLOW: Duration = Duration::from_millis(250);
/// No event tells that a pipe is empty, so it is looked at: soon at first, and then seldom.
const SHORTEST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// How often a wait for messages looks whether the reader has left.
const IDLE_PAUSE: Duration = Duration::from_millis(250);
/// How long the reader has, after a signal, for what is written. Well within [`STOP_GRACE`].
const LAST_CALL: Duration = Duration::from_secs(2);

#[derive(Args)]
pub(crate) struct Receive {
    #[command(flatten)]
    reading: Reading,
}

impl Receive {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let (reading, queue) = (&self.reading, self.reading.queue()?);
        let outlet = Outlet::open(context.output).map_err(unwritable)?;
        // A batch is written in order, and all that follows an unread message goes back with it.
        let in_runs = OpenOptions::new().runs(true);
        let reader = context.connect().await?.open_with(queue, in_runs).await?;
        let mut handover = Handover {
            outlet,
            form: reading.form(context.output),
            stop: signals::stop_request(STOP_GRACE)?,
            stopped_at: None,
            credit: 0,
            written: 0,
            unread: VecDeque::new(),
            read: Vec::new(),
            confirming: None,
            carries_on: reading.is_unlimited().then(|| (reader.clone(), context.output)),
        };
        let outcome = handover.receive(reading, &reader).await;
        let (read, closed) =
            (handover.written - handover.unread.len(), handover.outlet.is_closed());
        let settled = handover.finish().await;
        let concluded = if closed && read == 0 {
            Err(error!(Io, "standard output is closed, so every message stays in the queue").into())
        } else {
            reading.conclude(&reader, read)
        };
        // The unread messages were released as they were dropped, which counts no attempt against
        // them. This waits until the computer knows. Failing that, they return with the connection.
        let _ = reader.close().await;
        settled.and(outcome).and(concluded)
    }
}

/// The messages between their queue and the reader of standard output.
struct Handover {
    outlet: Outlet,
    form: Form,
    stop: CancellationToken,
    stopped_at: Option<Instant>,
    /// How many messages the reader has read promptly.
    credit: usize,
    written: usize,
    /// Each with the place in the output where it ends.
    unread: VecDeque<(u64, Delivery)>,
    /// Read, and yet to be confirmed.
    read: Vec<Delivery>,
    confirming: Option<JoinHandle<Result<()>>>,
    /// Set while a confirmation that a change of leader cuts off is only worth a warning. With a
    /// count it is not, since the messages that come again would be counted twice.
    carries_on: Option<(Reader, Output)>,
}

impl Handover {
    /// Fetches and writes each batch while the one before is being confirmed.
    async fn receive(&mut self, reading: &Reading, reader: &Reader) -> Outcome {
        let (select, mut wait) = (reading.select(), reading.wait());
        while self.written < reading.wanted() && !self.is_ending() {
            let count = reading.batch(select, self.written);
            let batch = tokio::select! {
                batch = reader.receive_many(select, count, wait) => batch?,
                () = self.stop.cancelled() => break,
                closed = closing(&mut self.outlet) => return closed.map_err(unwritable),
            };
            if batch.is_empty() {
                if self.confirming.is_none() {
                    break;
                }
                // The rest of an ordered group, and a message on its last try, are kept from a
                // reader that still holds others. So it looks once more when it holds none.
                self.confirm().await?;
                wait = NO_WAIT;
                continue;
            }
            wait = reading.wait();
            let mut batch = batch.into_iter();
            while batch.len() > 0 && !self.is_ending() {
                let (began, ahead) = (Instant::now(), self.ahead());
                let written = self.write(batch.by_ref().take(ahead));
                self.await_reader().await?;
                let count = written.map_err(unwritable)?;
                let credit =
                    if began.elapsed() < SLOW { self.credit + count } else { self.credit / 2 };
                self.credit = credit.min(BATCH_MESSAGES * READ_PER_MESSAGE_AHEAD);
            }
            self.confirm().await?;
        }
        Ok(())
    }

    /// How many messages may be written before the reader has read them.
    fn ahead(&self) -> usize {
        if self.outlet.has_reader() {
            1 + self.credit / READ_PER_MESSAGE_AHEAD
        } else {
            BATCH_MESSAGES
        }
    }

    fn is_ending(&self) -> bool {
        self.outlet.is_closed() || self.stop.is_cancelled()
    }

    /// Whether there is no use in waiting for the reader any longer.
    fn is_over(&mut self) -> bool {
        let overdue = self.stop.is_cancelled()
            && self.stopped_at.get_or_insert_with(Instant::now).elapsed() >= LAST_CALL;
        overdue || self.outlet.is_closed()
    }

    /// Tells how many were written in full.
    fn write(&mut self, messages: impl Iterator<Item = Delivery>) -> io::Result<usize> {
        let before = self.written;
        for message in messages {
            if self.is_ending() || !self.write_all(&self.form.render(&message, self.written))? {
                break;
            }
            self.written += 1;
            self.unread.push_back((self.outlet.written(), message));
        }
        Ok(self.written - before)
    }

    fn write_all(&mut self, mut bytes: &[u8]) -> io::Result<bool> {
        loop {
            bytes = &bytes[self.outlet.write(bytes, LONGEST_PAUSE)?..];
            if bytes.is_empty() || self.is_over() {
                return Ok(bytes.is_empty() && !self.outlet.is_closed());
            }
        }
    }

    /// Waits until all that is written has been read, or never will be.
    async fn await_reader(&mut self) -> Outcome {
        let began = Instant::now();
        loop {
            // Asked before the bytes are counted, so that the count is final if the wait is over.
            let over = self.is_over();
            let taken = self.outlet.taken().map_err(unwritable)?;
            let read = self.unread.partition_point(|(end, _)| *end <= taken);
            self.read.extend(self.unread.drain(..read).map(|(_, message)| message));
            if over || self.unread.is_empty() {
                return Ok(());
            }
            if self.confirming.as_ref().is_none_or(JoinHandle::is_finished) {
                self.confirm().await?;
            }
            let pause = (began.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            self.outlet.pause(pause).map_err(unwritable)?;
        }
    }

    /// Awaits the last confirmation, and begins that of what has been read since.
    async fn confirm(&mut self) -> Outcome {
        if let Some(task) = self.confirming.take() {
            let confirmed = task.await.expect("confirming does not panic");
            match (confirmed, &self.carries_on) {
                (Ok(()), _) => {}
                (Err(error), Some((reader, output))) if reader.outlasts(&error) => {
                    let message = "the connection to the leader ended, so the last messages written may be written again";
                    output.warn(&Warning::new("delivered_again", message), None);
                }
                (Err(error), _) => {
                    let words = "the last messages written may be received again: ";
                    return Err(error.prefixed(words).into());
                }
            }
        }
        if !self.read.is_empty() {
            let read = std::mem::take(&mut self.read);
            self.confirming = Some(tokio::spawn(Delivery::confirm_all(read)));
        }
        Ok(())
    }

    /// Confirms all that was read, and releases the rest.
    async fn finish(mut self) -> Outcome {
        self.carries_on = None;
        while self.confirming.is_some() || !self.read.is_empty() {
            self.confirm().await?;
        }
        Ok(())
    }
}

/// Ends when the reader has left.
async fn closing(outlet: &mut Outlet) -> io::Result<()> {
    while !outlet.is_closed() {
        tokio::time::sleep(IDLE_PAUSE).await;
        outlet.pause(Duration::ZERO)?;
    }
    Ok(())
}

fn unwritable(cause: io::Error) -> Failure {
    Failure::io("cannot write to standard output", &cause)
}
