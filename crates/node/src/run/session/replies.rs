//! The half of a session that writes.

use std::{sync::Arc, time::Duration};

use postroad_core::{
    policy::Keys,
    queue::{self, ReadRequest},
};
use postroad_model::{LookupId, Message, Result, refuse};
use postroad_protocol::{Packet, Read, ReadMode, Reply};
use ractor::{ActorRef, MessagingErr};
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    sync::mpsc,
    time::timeout,
};

use super::{
    budgets::{STALL, stalled},
    state::Session,
};
use crate::run::handles::{Outbound, QueueMessage, ReadTicket, tell};

const WRITE_BYTES: usize = 128 << 10;

/// Whether a read has had its answer, or is back with its queue.
#[derive(PartialEq)]
enum Progress {
    Answered,
    Restarted,
}

impl ReadTicket {
    /// Hands the read to its queue, which may have been deleted a moment ago.
    pub(super) fn submit(self, actor: &ActorRef<QueueMessage>, read: Read) {
        let request = QueueMessage::Read(ReadRequest { reader: self.reader, read, ticket: self });
        if let Err(MessagingErr::SendErr(QueueMessage::Read(request))) = actor.send_message(request)
        {
            request.ticket.answer(Err(queue::deleted()));
        }
    }
}

pub(super) async fn run(
    session: &Session,
    mut output: impl AsyncWrite + Unpin,
    mut waiting: mpsc::UnboundedReceiver<Outbound>,
) -> Result<()> {
    while let Some(first) = waiting.recv().await {
        let (mut frames, mut next, mut lease) = (Vec::new(), Some(first), None);
        while let Some(outbound) = next {
            match outbound {
                Outbound::Replies(replies, _turn) => {
                    replies.iter().for_each(|reply| reply.encode(&mut frames))
                }
                Outbound::Found(ticket, found) => {
                    let sizes = found.iter().flatten().map(|(_, size)| *size as usize);
                    lease = session.share.answers.lease(sizes.sum()).await;
                    let (id, waited) = (ticket.id, !ticket.read.wait.is_zero());
                    let progress = session.deliver(ticket, found, &mut frames).await;
                    if waited && progress != Ok(Progress::Restarted) {
                        session.readers.lock().end_wait(id);
                    }
                    if let Err(error) = progress {
                        (id, Reply::Failed(error)).encode(&mut frames);
                    }
                }
            }
            let more = frames.len() < WRITE_BYTES && lease.is_none();
            next = more.then(|| waiting.try_recv().ok()).flatten();
        }
        write_unless_stalled(session, &mut output, &frames).await?;
    }
    Ok(())
}

async fn write_unless_stalled(
    Session { share, user, .. }: &Session,
    output: &mut (impl AsyncWrite + Unpin),
    mut rest: &[u8],
) -> Result<()> {
    loop {
        let step = async {
            match rest {
                [] => output.flush().await.map(|()| None),
                _ => output.write(rest).await.map(Some),
            }
        };
        match timeout(STALL, step).await {
            Ok(Ok(None)) => return Ok(()),
            Ok(Ok(Some(0))) => refuse!(Io, "the connection was closed"),
            Ok(Ok(Some(written))) => rest = &rest[written..],
            Ok(Err(cause)) => refuse!(Io, "{cause}"),
            // Unread answers also stop its requests, one of which may hold a lease.
            Err(_) if share.answers.is_wanted() || share.requests.is_wanted() => {
                return Err(stalled(user));
            }
            Err(_) => {}
        }
    }
}

impl Session {
    async fn deliver(
        &self,
        ticket: ReadTicket,
        found: Result<Vec<(LookupId, u32)>>,
        frames: &mut Vec<u8>,
    ) -> Result<Progress> {
        let (lookups, sizes): (Vec<LookupId>, Vec<u32>) = found?.into_iter().unzip();
        let holds = ticket.read.mode != ReadMode::Peek;
        let (queue, actor) = {
            let (view, mut readers) = (self.sessions.views.get(), self.readers.lock());
            let reader = readers.get(ticket.read.handle)?;
            // The handle has been used again, and the earlier reader's messages were given back.
            if reader.id != ticket.reader {
                refuse!(Cancelled, "the reader was closed while it read; open the queue again");
            }
            if let Err(error) = reader.check(&view, &self.user) {
                if holds {
                    tell(&reader.actor, QueueMessage::Release(reader.id, lookups));
                }
                return Err(error);
            }
            let held = lookups.iter().filter(|_| holds);
            reader.held.extend(held.map(|lookup| (*lookup, ticket.read.mode)));
            (reader.queue.id, reader.actor.clone())
        };
        let loaded = self.sessions.loader.load(queue, lookups).await?;
        if !loaded.is_empty() && loaded.iter().all(|(_, stored)| stored.is_none()) {
            if holds {
                return Err(queue::deleted());
            }
            // Someone received them in the meantime, so the peek starts over.
            let mut read = ticket.read.clone();
            if self.readers.lock().is_cancelled(ticket.id) {
                read.wait = Duration::ZERO;
            }
            ticket.submit(&actor, read);
            return Ok(Progress::Restarted);
        }
        frames.reserve(sizes.iter().map(|size| *size as usize + 128).sum());
        let (clock, now) = (&self.sessions.clock, self.sessions.clock.now());
        for (lookup, stored) in loaded {
            if let Some(stored) = stored {
                let mut message = stored.to_message(lookup, now);
                message.placement.arrived_at = clock.wall_at(stored.entry.arrived_at);
                (ticket.id, Reply::Message(self.unsealed(message))).encode(frames);
            }
        }
        (ticket.id, Reply::Done).encode(frames);
        Ok(Progress::Answered)
    }

    /// Bodies stay sealed on disk. Only their source and their target can open them.
    fn unsealed(&self, mut message: Message) -> Message {
        if let Some(body) = message
            .is_sealed()
            .then(|| Keys::open(&*self.sessions.keyring, &message.envelope))
            .flatten()
        {
            let envelope = Arc::make_mut(&mut message.envelope);
            (envelope.draft.body, envelope.sealed) = (body, false);
        }
        message
    }
}
