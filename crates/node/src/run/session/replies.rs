//! The half of a session that writes replies, and loads the messages that go into them.

use std::sync::Arc;

use postroad_core::session::{self, Delivery, Found, Progress};
use postroad_model::internal::Placement;
use postroad_model::{Result, User, refuse};
use postroad_protocol::{Packet, Reply};
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    sync::mpsc,
    time::timeout,
};

use super::{
    budgets::{STALL, UserBudget, stalled},
    machine::{self, Machine},
};
use crate::{
    Keyring,
    clock::Clock,
    run::handles::{Loader, Outbound, ReadTicket},
};

/// Replies are gathered into one write until it is this large.
const WRITE_BYTES: usize = 128 << 10;
/// About what a message's frame takes beyond the message's own size.
const FRAME_OVERHEAD_BYTES: usize = 128;

/// What the writing halves of all sessions use.
pub(crate) struct ReplyHandles {
    pub(crate) clock: Arc<Clock>,
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) loader: Arc<Loader>,
}

pub(super) struct Replies<'a> {
    pub(super) handles: &'a ReplyHandles,
    pub(super) machine: &'a Machine,
    pub(super) user: &'a User,
    pub(super) budget: &'a UserBudget,
}

impl Replies<'_> {
    pub(super) async fn run(
        self,
        mut output: impl AsyncWrite + Unpin,
        mut waiting: mpsc::UnboundedReceiver<Outbound>,
    ) -> Result<()> {
        while let Some(first) = waiting.recv().await {
            let (mut frames, mut next, mut lease) = (Vec::new(), Some(first), None);
            while let Some(outbound) = next {
                match outbound {
                    Outbound::Replies(replies, _credit) => {
                        replies.iter().for_each(|reply| reply.encode(&mut frames))
                    }
                    Outbound::Found(ticket, found) => {
                        let sizes = found.iter().flatten().map(|(_, size)| *size as usize);
                        let bytes = sizes.sum();
                        lease = self.budget.answers.lease(bytes).await;
                        self.deliver(ticket, found, bytes, &mut frames).await?;
                    }
                }
                let more = frames.len() < WRITE_BYTES && lease.is_none();
                next = more.then(|| waiting.try_recv().ok()).flatten();
            }
            self.write_unless_stalled(&mut output, &frames).await?;
        }
        Ok(())
    }

    /// Encodes the answer to a read. It fails only if the session must end.
    async fn deliver(
        &self,
        mut ticket: ReadTicket,
        found: Found,
        bytes: usize,
        frames: &mut Vec<u8>,
    ) -> Result<()> {
        let (ReplyHandles { clock, keyring, loader }, id) = (self.handles, ticket.read.id);
        let delivery = self.machine.lock()?.handle_found(&ticket.read, found);
        let loaded = match delivery {
            Delivery::Load(lookups) => loader.load(ticket.read.queue, lookups).await,
            Delivery::Fail(error, release) => {
                release.into_iter().for_each(machine::command);
                Err(error)
            }
        };
        let loaded = match loaded {
            Ok(loaded) => loaded,
            Err(error) => {
                (id, Reply::Failed(error)).encode(frames);
                return Ok(());
            }
        };
        let progress = self.machine.lock()?.handle_loaded(&mut ticket.read, &loaded);
        match progress {
            Ok(Progress::Answer) => {
                frames.reserve(bytes + loaded.len() * FRAME_OVERHEAD_BYTES);
                for message in session::messages(loaded, &**keyring, clock.now()) {
                    let mut message = ticket.read.shown(message);
                    let Placement { arrived_at, delay_ends_at, .. } = &mut message.placement;
                    delay_ends_at
                        .iter_mut()
                        .chain([arrived_at])
                        .for_each(|it| *it = clock.wall_at(*it));
                    (id, Reply::Message(message)).encode(frames);
                }
                (id, Reply::Done).encode(frames);
            }
            Ok(Progress::ReadAgain(mailbox)) => machine::read(&mailbox, ticket),
            Err(error) => (id, Reply::Failed(error)).encode(frames),
        }
        Ok(())
    }

    async fn write_unless_stalled(
        &self,
        output: &mut (impl AsyncWrite + Unpin),
        mut rest: &[u8],
    ) -> Result<()> {
        loop {
            let write = async {
                match rest {
                    [] => output.flush().await.map(|()| None),
                    _ => output.write(rest).await.map(Some),
                }
            };
            match timeout(STALL, write).await {
                Ok(Ok(None)) => return Ok(()),
                Ok(Ok(Some(0))) => refuse!(Io, "the connection was closed"),
                Ok(Ok(Some(written))) => rest = &rest[written..],
                Ok(Err(cause)) => refuse!(Io, "{cause}"),
                // A client that reads no replies runs out of credit, perhaps while one of its
                // requests holds room in the budget for requests. So it can hold up either budget.
                Err(_) if self.budget.answers.is_wanted() || self.budget.requests.is_wanted() => {
                    return Err(stalled(self.user));
                }
                Err(_) => {}
            }
        }
    }
}
