//! The streams of a link that carry messages.

use std::{convert::Infallible, sync::Arc};

use postroad_core::cluster::{Intake, transfer_packet};
use postroad_model::{Result, refuse};
use postroad_protocol::{
    LinkPacket, MAX_FRAME_BYTES, MAX_GREETING_BYTES, Packet, PriorityStream, Transfer,
};
use postroad_transport::{FrameReader, lost, read_one, write_one};
use quinn::RecvStream;
use tokio::{
    sync::{Semaphore, mpsc},
    task::JoinSet,
};

use super::{
    handle::{Control, Link, Stage},
    linker::Linker,
};
use crate::{
    Keyring,
    run::handles::{Pace, Writer},
};

const WRITE_BYTES: usize = 128 << 10;
/// A peer that does not read its answers is not read from once this many batches of them wait.
const UNANSWERED_BATCHES: usize = 256;

/// Writes this computer's transfers and reads the peer's, until the link fails.
pub(super) async fn run(
    linker: &Linker,
    link: &Arc<Link>,
    outboxes: Vec<mpsc::UnboundedReceiver<Vec<Transfer>>>,
) -> Result<Infallible> {
    let mut streams = JoinSet::new();
    for (urgency, outbox) in (0..).zip(outboxes) {
        let writing = write(linker.keyring.clone(), link.clone(), urgency, outbox);
        streams.spawn(linker.tasks.track(writing));
    }
    let unanswered = Arc::new(Semaphore::new(UNANSWERED_BATCHES));
    loop {
        tokio::select! {
            stream = link.connection.accept_uni() => {
                let (stream, writer) = (stream.map_err(lost)?, linker.writer.clone());
                let reading = read(writer, link.clone(), stream, unanswered.clone());
                streams.spawn(linker.tasks.track(reading));
            }
            Some(ended) = streams.join_next() => match ended {
                Ok(outcome) => outcome?,
                Err(cause) => refuse!(Other, "a stream of the link failed: {cause}"),
            },
        }
    }
}

/// The stream is opened when there is something to send on it.
async fn write(
    keyring: Arc<Keyring>,
    link: Arc<Link>,
    urgency: i32,
    mut outbox: mpsc::UnboundedReceiver<Vec<Transfer>>,
) -> Result<()> {
    let Some(mut transfers) = outbox.recv().await else { return Ok(()) };
    let mut stream = link.connection.open_uni().await.map_err(lost)?;
    stream.set_priority(urgency).ok();
    write_one(&mut stream, &PriorityStream).await?;
    loop {
        let mut unwritten = transfers.into_iter().peekable();
        while unwritten.peek().is_some() {
            let mut frames = Vec::new();
            while frames.len() < WRITE_BYTES
                && let Some(transfer) = unwritten.next()
            {
                transfer_packet(transfer, &*keyring).encode(&mut frames);
            }
            stream.write_chunk(frames.into()).await.map_err(lost)?;
        }
        let Some(next) = outbox.recv().await else { return Ok(()) };
        transfers = next;
    }
}

async fn read(
    writer: Writer,
    link: Arc<Link>,
    mut stream: RecvStream,
    unanswered: Arc<Semaphore>,
) -> Result<()> {
    // Any other stream is a newer release's. Dropping it tells its sender to stop.
    let Ok(PriorityStream) = read_one(&mut stream, MAX_GREETING_BYTES).await else { return Ok(()) };
    link.reached(Stage::Reading).await;
    let mut frames = FrameReader::new(stream, MAX_FRAME_BYTES);
    let permit = async || unanswered.clone().acquire_owned().await.expect("it is never closed");
    loop {
        let (start, mut intake) = (frames.consumed_bytes(), Intake::default());
        let Some(first) = frames.next().await? else { return Ok(()) };
        intake.add(&link.peer, first)?;
        while let Some(packet) = frames.buffered()? {
            intake.add(&link.peer, packet)?;
        }
        let Intake { proposals, refusals } = intake;
        if !refusals.is_empty() {
            let answers = Box::new(LinkPacket::Answers(refusals));
            link.control.send(Control::Packet(answers, permit().await)).ok();
        }
        if !proposals.is_empty() {
            let (permit, control) = (permit().await, link.control.clone());
            let bytes = (frames.consumed_bytes() - start) as usize;
            let room = writer.room(proposals.len(), bytes).await;
            writer.submit(proposals, Pace::Prompt, move |outcomes| {
                drop(room);
                control.send(Control::Packet(Box::new(Intake::answers(outcomes)), permit)).ok();
            });
        }
    }
}
