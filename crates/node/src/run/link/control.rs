//! The control stream of a link.

use std::{convert::Infallible, sync::Arc, time::Duration};

use parking_lot::Mutex;
use postroad_core::{
    cluster::{ControlStream, Reaction},
    ledger::Proposal,
};
use postroad_model::{Result, refuse};
use postroad_protocol::{LinkPacket, Packet};
use postroad_transport::{FrameReader, lost};
use quinn::{RecvStream, SendStream};
use tokio::sync::{Semaphore, mpsc};

use super::{
    handle::{Control, Link},
    linker::Linker,
};
use crate::run::handles::{ComputerMessage, OutgoingMessage, Pace, tell};

/// A peer that stops may end its stream a moment before it closes the connection and says why.
const FAREWELL: Duration = Duration::from_secs(2);
const PACKETS_PER_WRITE: usize = 256;

pub(super) type Stream = (SendStream, FrameReader<RecvStream>);

/// Runs until the link fails.
pub(super) async fn run(
    linker: &Linker,
    link: &Link,
    rules: ControlStream,
    (send, frames): &mut Stream,
    outbox: mpsc::UnboundedReceiver<Control>,
) -> Result<Infallible> {
    let rules = Mutex::new(rules);
    tokio::select! {
        ended = keep_writing(linker, &rules, send, outbox) => ended,
        ended = keep_reading(linker, link, &rules, frames) => ended,
    }
}

pub(super) async fn write(send: &mut SendStream, packets: Vec<LinkPacket>) -> Result<()> {
    let mut frames = Vec::new();
    packets.into_iter().for_each(|packet| packet.encode(&mut frames));
    send.write_all(&frames).await.map_err(lost)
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
    linker: &Linker,
    rules: &Mutex<ControlStream>,
    send: &mut SendStream,
    mut outbox: mpsc::UnboundedReceiver<Control>,
) -> Result<Infallible> {
    send.set_priority(i32::MAX).ok();
    let mut views = linker.views.subscribe();
    views.mark_changed();
    let (mut waiting, mut permits) = (Vec::new(), Vec::new());
    loop {
        let packets = tokio::select! {
            _ = outbox.recv_many(&mut waiting, PACKETS_PER_WRITE) => {
                let packet = |control| match control {
                    Control::Packet(packet, permit) => {
                        permits.push(permit);
                        *packet
                    }
                    Control::Ping => rules.lock().ping(),
                };
                waiting.drain(..).map(packet).collect()
            }
            _ = views.changed() => {
                let directory = views.borrow_and_update().directory.clone();
                rules.lock().due(&directory)
            }
        };
        write(send, packets).await?;
        permits.clear();
    }
}

async fn keep_reading(
    linker: &Linker,
    link: &Link,
    rules: &Mutex<ControlStream>,
    frames: &mut FrameReader<RecvStream>,
) -> Result<Infallible> {
    // One answer to any number of pings is enough.
    let pongs = Arc::new(Semaphore::new(1));
    loop {
        let packet = next_packet(link, frames).await?;
        let directory = linker.views.get().directory;
        let reaction = rules.lock().receive(packet, &directory, &*linker.keyring)?;
        match reaction {
            Some(Reaction::Answers(answers)) => {
                for answer in answers {
                    if let Some(actor) = linker.mailboxes.outgoing(answer.outgoing()) {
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
                    link.control.send(Control::Packet(Box::new(LinkPacket::Pong), permit)).ok();
                }
            }
            Some(Reaction::Ponged) => {
                linker.mailboxes.tell_computer(ComputerMessage::Pong(link.id))
            }
            None => {}
        }
    }
}
