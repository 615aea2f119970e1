//! The control stream of a link.

use std::{convert::Infallible, sync::Arc, time::Duration};

use parking_lot::Mutex;
use postroad_core::{
    cluster::{Document, Gossip},
    ledger::Proposal,
};
use postroad_model::{Error, ErrorKind, Result, error, refuse};
use postroad_protocol::{LinkPacket, MAX_FRAME_BYTES, Packet, Signed, TransferAnswer};
use postroad_transport::FrameReader;
use quinn::{RecvStream, SendStream};
use tokio::sync::{Semaphore, mpsc};

use super::{Control, Link, Linker};
use crate::run::handles::{OutgoingMessage, Pace, tell};

/// A peer that stops may end its stream a moment before it closes the connection and says why.
const FAREWELL: Duration = Duration::from_secs(2);

/// Runs until the link fails, and tells why.
pub(super) async fn run(
    linker: &Linker,
    link: &Link,
    gossip: Gossip,
    send: SendStream,
    receive: RecvStream,
    outbox: mpsc::UnboundedReceiver<Control>,
) -> Error {
    let gossip = Mutex::new(gossip);
    let Err(error) = tokio::select! {
        ended = write(linker, &gossip, send, outbox) => ended,
        ended = read(linker, link, &gossip, receive) => ended,
    };
    error
}

async fn write(
    linker: &Linker,
    gossip: &Mutex<Gossip>,
    mut send: SendStream,
    mut outbox: mpsc::UnboundedReceiver<Control>,
) -> Result<Infallible> {
    send.set_priority(i32::MAX).ok();
    let mut views = linker.views.subscribe();
    views.mark_changed();
    let mut spread = None;
    loop {
        let (mut frames, mut packets) = (Vec::new(), Vec::new());
        tokio::select! {
            _ = outbox.recv_many(&mut packets, 256) => packets.iter().for_each(|(packet, _)| packet.encode(&mut frames)),
            _ = views.changed() => {
                let directory = views.borrow_and_update().directory.clone();
                if spread.replace(directory.clone()).is_none_or(|spread| !Arc::ptr_eq(&spread, &directory)) {
                    let due = gossip.lock().due(&directory);
                    due.into_iter().for_each(|signed| LinkPacket::Directory(signed).encode(&mut frames));
                }
            }
        }
        send.write_all(&frames).await.map_err(|cause| error!(ComputerUnreachable, "{cause}"))?;
    }
}

async fn read(
    linker: &Linker,
    link: &Link,
    gossip: &Mutex<Gossip>,
    receive: RecvStream,
) -> Result<Infallible> {
    let mut frames = FrameReader::new(receive, MAX_FRAME_BYTES);
    // One answer to any number of pings is enough.
    let pongs = Arc::new(Semaphore::new(1));
    loop {
        match frames.next().await? {
            Some(LinkPacket::Answers(answers)) => {
                for answer in answers {
                    let (TransferAnswer::Accepted { outgoing, .. }
                    | TransferAnswer::Deferred { outgoing, .. }) = answer;
                    if let Some(actor) = linker.mailboxes.outgoing(outgoing) {
                        tell(&actor, OutgoingMessage::Answer(link.id, answer));
                    }
                }
            }
            Some(LinkPacket::Directory(signed)) => learn(linker, gossip, signed).await?,
            Some(LinkPacket::Ping) => {
                if let Ok(turn) = pongs.clone().try_acquire_owned() {
                    link.control.send((LinkPacket::Pong, Some(turn))).ok();
                }
            }
            Some(LinkPacket::Pong) => link.pong.notify_waiters(),
            Some(_) => {
                refuse!(Protocol, "a packet came on the control stream that has no place there")
            }
            None => {
                tokio::time::timeout(FAREWELL, link.connection.closed()).await.ok();
                refuse!(ComputerUnreachable, "the other side ended the link")
            }
        }
    }
}

async fn learn(linker: &Linker, gossip: &Mutex<Gossip>, signed: Signed) -> Result<()> {
    let document = Document::parse(&signed.document)?;
    gossip.lock().learn(&document);
    if linker.views.get().directory.is_news(&document) {
        let room = linker.writer.room(1, signed.document.len()).await;
        let verified = match linker.keyring.verify_document(document, signed) {
            // A peer that does not know of generations passes such a record on in good faith.
            Err(error) if error.kind() == ErrorKind::AccessDenied => return Ok(()),
            verified => verified?,
        };
        linker
            .writer
            .submit(vec![Proposal::Learn(Box::new(verified))], Pace::Prompt, |_| drop(room));
    }
    Ok(())
}
