//! The control stream of a link, and the directory's stream.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use postroad_core::{
    cluster::{ControlStream, Reaction, URGENCIES},
    ledger::Proposal,
};
use postroad_model::{Result, refuse};
use postroad_protocol::{LinkPacket, LinkTerms, Packet};
use postroad_transport::{FrameReader, lost};
use quinn::{RecvStream, SendStream};
use tokio::sync::{Notify, Semaphore, mpsc};

use super::{
    handle::{Control, Link},
    linker::Linker,
};
use crate::run::handles::{ComputerMessage, OutgoingMessage, Pace, tell};

/// A peer that stops may end its stream a moment before it closes the connection and says why.
const FAREWELL: Duration = Duration::from_secs(2);
const PACKETS_PER_WRITE: usize = 256;
/// The directory's stream goes with the most urgent messages, so that no backlog holds up a removal
/// or a route. Past the beginning of a long write it goes with ordinary messages and tunnels.
const URGENT: i32 = URGENCIES as i32 - 1;
const ORDINARY: i32 = 3;
const URGENT_BYTES: usize = 2048;

pub(super) type Stream = (SendStream, FrameReader<RecvStream>);

/// Runs until the link fails.
pub(super) async fn run(
    linker: &Linker,
    link: &Link,
    rules: ControlStream,
    (send, frames): &mut Stream,
    (mut directory_send, mut directory_frames): Stream,
    outbox: mpsc::UnboundedReceiver<Control>,
) -> Result<Infallible> {
    let (rules, owed) = (Mutex::new(rules), Notify::new());
    tokio::select! {
        ended = keep_writing(&rules, send, outbox) => ended,
        ended = keep_reading(linker, link, &rules, &owed, frames) => ended,
        ended = keep_gossiping(linker, &rules, &owed, &mut directory_send) => ended,
        ended = keep_reading(linker, link, &rules, &owed, &mut directory_frames) => ended,
    }
}

pub(super) async fn write(send: &mut SendStream, packets: Vec<LinkPacket>) -> Result<()> {
    send.write_all(&encode(packets)).await.map_err(lost)
}

fn encode(packets: Vec<LinkPacket>) -> Vec<u8> {
    let mut frames = Vec::new();
    packets.into_iter().for_each(|packet| packet.encode(&mut frames));
    frames
}

/// The end of the stream is an error, as it lasts as long as its link.
pub(super) async fn next_packet(
    link: &Link,
    frames: &mut FrameReader<RecvStream>,
) -> Result<LinkPacket> {
    let Some(packet) = frames.next().await? else {
        tokio::time::timeout(FAREWELL, link.connection.closed()).await.ok();
        refuse!(ComputerUnreachable, "the other side ended the link");
    };
    Ok(packet)
}

async fn keep_writing(
    rules: &Mutex<ControlStream>,
    send: &mut SendStream,
    mut outbox: mpsc::UnboundedReceiver<Control>,
) -> Result<Infallible> {
    send.set_priority(i32::MAX).ok();
    let (mut waiting, mut permits) = (Vec::new(), Vec::new());
    loop {
        outbox.recv_many(&mut waiting, PACKETS_PER_WRITE).await;
        let packet = |control| match control {
            Control::Packet(packet, permit) => {
                permits.push(permit);
                *packet
            }
            Control::Ping => rules.lock().ping(),
        };
        let packets = waiting.drain(..).map(packet).collect();
        write(send, packets).await?;
        permits.clear();
    }
}

async fn keep_gossiping(
    linker: &Linker,
    rules: &Mutex<ControlStream>,
    owed: &Notify,
    send: &mut SendStream,
) -> Result<Infallible> {
    let mut changes = linker.changes.of_directory();
    // QUIC does not tell when a long write has left. By this time it has, on the slowest line.
    let mut is_clear_at = Instant::now();
    loop {
        let directory = linker.views.get().directory;
        let packets = rules.lock().due(&directory);
        // Removals and new keys go whole. They may take the rest of a long write along.
        let has_whole = packets.iter().any(|packet| matches!(packet, LinkPacket::Document(_)));
        if has_whole || is_clear_at <= Instant::now() {
            send.set_priority(URGENT).ok();
        }
        let frames = encode(packets);
        let (beginning, rest) = frames.split_at(frames.len().min(URGENT_BYTES));
        send.write_all(beginning).await.map_err(lost)?;
        if !rest.is_empty() {
            send.set_priority(ORDINARY).ok();
            send.write_all(rest).await.map_err(lost)?;
            let longest = Duration::from_secs(8 * rest.len() as u64 / LinkTerms::LOWEST_RATE);
            is_clear_at = is_clear_at.max(Instant::now()) + longest;
        }
        tokio::select! {
            Ok(()) = changes.changed() => {}
            () = owed.notified() => {}
        }
    }
}

async fn keep_reading(
    linker: &Linker,
    link: &Link,
    rules: &Mutex<ControlStream>,
    owed: &Notify,
    frames: &mut FrameReader<RecvStream>,
) -> Result<Infallible> {
    // One answer to any number of pings is enough.
    let pongs = Arc::new(Semaphore::new(1));
    loop {
        let packet = next_packet(link, frames).await?;
        let directory = linker.views.get().directory;
        let reaction = rules.lock().receive(packet, &directory, &*linker.keyring)?;
        if rules.lock().owes() {
            owed.notify_one();
        }
        match reaction {
            Some(Reaction::Answers(answers)) => {
                link.outlet.handle_answers(&answers);
                for answer in answers {
                    if let Some(actor) =
                        answer.outgoing().and_then(|it| linker.mailboxes.outgoing(it))
                    {
                        tell(&actor, OutgoingMessage::Answer(link.id, answer));
                    }
                }
            }
            Some(Reaction::Learn(verified)) => {
                let room = linker.writer.room(1, verified.signed.document.len()).await;
                linker.writer.submit(vec![Proposal::Learn(verified)], Pace::Prompt, |_| drop(room));
            }
            Some(Reaction::Pinged) => {
                if let Ok(permit) = pongs.clone().try_acquire_owned() {
                    link.control
                        .send(Control::Packet(Box::new(LinkPacket::Pong), permit.into()))
                        .ok();
                }
            }
            Some(Reaction::Ponged) => {
                linker.mailboxes.tell_computer(ComputerMessage::Pong(link.id))
            }
            None => {}
        }
    }
}
