//! The streams of a link that carry messages.

use std::sync::Arc;

use postroad_core::ledger::{Outcome, Proposal};
use postroad_model::{Error, Result, error, refuse};
use postroad_protocol::{LinkPacket, MAX_FRAME_BYTES, Packet, Transfer, TransferAnswer};
use postroad_transport::{FrameReader, explain};
use quinn::{Connection, RecvStream};
use tokio::{
    sync::{Semaphore, mpsc},
    task::JoinSet,
};

use super::Link;
use crate::{
    host::close,
    run::handles::{Pace, Writer},
    tasks::Tasks,
};

const WRITE_BYTES: usize = 128 << 10;
/// A peer that does not read its answers gets no more than this many batches taken.
const UNANSWERED_BATCHES: usize = 256;

impl Link {
    pub(crate) fn transmit(&self, tasks: &Tasks, urgency: u8, transfers: Vec<Transfer>) {
        let mut streams = self.streams.lock();
        let stream = streams[usize::from(urgency)].get_or_insert_with(|| {
            let (stream, waiting) = mpsc::unbounded_channel();
            let connection = self.connection.clone();
            tasks.spawn(async move {
                // Transfers would otherwise wait for answers that cannot come.
                if let Err(error) = write(&connection, urgency, waiting).await {
                    close(&connection, error.message());
                }
            });
            stream
        });
        stream.send(transfers).ok();
    }
}

async fn write(
    connection: &Connection,
    urgency: u8,
    mut waiting: mpsc::UnboundedReceiver<Vec<Transfer>>,
) -> Result<()> {
    let mut stream =
        connection.open_uni().await.map_err(|cause| error!(ComputerUnreachable, "{cause}"))?;
    stream.set_priority(urgency.into()).ok();
    while let Some(transfers) = waiting.recv().await {
        let mut transfers = transfers.into_iter().peekable();
        while transfers.peek().is_some() {
            let mut frames = Vec::new();
            while frames.len() < WRITE_BYTES
                && let Some(transfer) = transfers.next()
            {
                LinkPacket::Transfer(transfer).encode(&mut frames);
            }
            stream
                .write_chunk(frames.into())
                .await
                .map_err(|cause| error!(ComputerUnreachable, "{cause}"))?;
        }
    }
    Ok(())
}

/// Takes in the peer's transfers until the link fails, and tells why.
pub(super) async fn accept(writer: &Writer, link: &Arc<Link>) -> Error {
    let unanswered = Arc::new(Semaphore::new(UNANSWERED_BATCHES));
    let mut streams = JoinSet::new();
    loop {
        tokio::select! {
            stream = link.connection.accept_uni() => match stream {
                Ok(stream) => drop(streams.spawn(read(writer.clone(), link.clone(), stream, unanswered.clone()))),
                Err(cause) => return error!(ComputerUnreachable, "{}", explain(&cause)),
            },
            // A pattern that did not match would stop watching the other streams.
            Some(ended) = streams.join_next() => match ended {
                Ok(Ok(())) => {}
                Ok(Err(error)) => return error,
                Err(cause) => return error!(Other, "a stream of the link failed: {cause}"),
            },
        }
    }
}

async fn read(
    writer: Writer,
    link: Arc<Link>,
    stream: RecvStream,
    unanswered: Arc<Semaphore>,
) -> Result<()> {
    let mut frames = FrameReader::new(stream, MAX_FRAME_BYTES);
    loop {
        let start = frames.consumed_bytes();
        let mut next = frames.next().await?;
        let mut proposals = Vec::new();
        while let Some(packet) = next {
            let LinkPacket::Transfer(transfer) = packet else {
                refuse!(Protocol, "a packet that is no transfer came on a stream for transfers");
            };
            proposals.push(Proposal::Transfer(link.peer.clone(), Box::new(transfer)));
            next = frames.buffered()?;
        }
        if proposals.is_empty() {
            return Ok(());
        }
        let turn = unanswered.clone().acquire_owned().await.ok();
        let room = writer.room(proposals.len(), (frames.consumed_bytes() - start) as usize).await;
        let control = link.control.clone();
        writer.submit(proposals, Pace::Prompt, move |outcomes| {
            drop(room);
            control.send((LinkPacket::Answers(merged(outcomes)), turn)).ok();
        });
    }
}

/// Joins the answers to consecutive transfers.
fn merged(outcomes: Vec<Outcome>) -> Vec<TransferAnswer> {
    let mut answers: Vec<TransferAnswer> = Vec::new();
    for outcome in outcomes {
        let Outcome::Answer(answer) = outcome else { continue };
        match (answers.last_mut(), &answer) {
            (
                Some(TransferAnswer::Accepted { outgoing, numbers }),
                TransferAnswer::Accepted { outgoing: same, numbers: next },
            ) if outgoing == same && numbers.end().checked_add(1) == Some(*next.start()) => {
                *numbers = *numbers.start()..=*next.end();
            }
            (Some(last), _) if *last == answer => {}
            _ => answers.push(answer),
        }
    }
    answers
}
