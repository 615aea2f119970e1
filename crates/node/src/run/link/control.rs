//! The control stream of a link, and the directory's stream.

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
use tokio::sync::{Notify, Semaphore, mpsc};

use super::{
    handle::{Control, Link, URGENCIES},
    linker::Linker,
};
use crate::run::handles::{ComputerMessage, OutgoingMessage, Pace, tell};

/// A peer that stops may end its stream a moment before it closes the connection and says why.
const FAREWELL: Duration = Duration::from_secs(2);
const PACKETS_PER_WRITE: usize = 256;
/// That of the most urgent messages. A removal does not wait for a backlog, and a long record shares
/// the line with what is urgent.
const DIRECTORY_PRIORITY: i32 = URGENCIES as i32 - 1;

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
    send.set_priority(DIRECTORY_PRIORITY).ok();
    let mut views = linker.views.subscribe();
    loop {
        let directory = views.borrow_and_update().directory.clone();
        let packets = rules.lock().due(&directory);
        write(send, packets).await?;
        tokio::select! {
            Ok(()) = views.changed() => {}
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
