//! One client's conversation with the computer, over any byte stream.
//!
//! One half reads requests and passes them on in batches; the other writes the replies as they
//! come back from the writer thread and the queues.

mod budgets;
mod calls;
mod cluster_calls;
mod greeting;
mod queue_calls;
mod readers;
mod replies;
mod requests;
mod trace_calls;

use std::sync::Arc;

use parking_lot::Mutex;
use postroad_core::Parting;
use postroad_model::{Result, User};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::mpsc,
};

use self::{budgets::Share, readers::Readers, replies::Outbound};
pub(crate) use self::{
    budgets::UserBudgets,
    greeting::{Credential, Entrance, serve, sign_in},
    replies::ReadTicket,
    requests::STAGING_BYTES,
};
use crate::{maintenance::Snapshot, shared::Shared};

/// What the two halves of a session, and its calls, have in common.
struct Session {
    shared: Arc<Shared>,
    user: User,
    share: Arc<Share>,
    readers: Mutex<Readers>,
    /// For the backup that the client is making.
    snapshot: Mutex<Option<Snapshot>>,
    /// Bounded by the limits on unanswered requests and on waiting reads.
    outbound: mpsc::UnboundedSender<Outbound>,
}

impl Session {
    async fn take_snapshot(&self) -> Result<String> {
        self.shared.view().require_administrator(&self.user)?;
        let snapshot = Snapshot::take(&self.shared).await?;
        Ok(self.snapshot.lock().insert(snapshot).name.clone())
    }
}

async fn run(
    shared: Arc<Shared>,
    stream: impl AsyncRead + AsyncWrite,
    user: User,
    share: Arc<Share>,
) {
    let (outbound, waiting) = mpsc::unbounded_channel();
    let (readers, snapshot) = Default::default();
    let session = Arc::new(Session { shared, user, share, readers, snapshot, outbound });
    let mut closing = Closing(&session, Parting::Dismissed);
    let (input, output) = tokio::io::split(stream);
    let ended = tokio::select! {
        ended = requests::run(&session, input) => ended,
        ended = replies::run(&session, output, waiting) => ended,
        () = session.watch_rights() => Ok(()),
    };
    if !session.shared.stopping.is_cancelled() {
        closing.1 = Parting::Lost { beside_others: session.readers.lock().several_hold() };
    }
    if let Err(error) = ended {
        tracing::debug!("a session of {} ended: {error}", session.user);
    }
}

/// Gives back what the session's readers hold, however the session ends.
struct Closing<'a>(&'a Session, Parting);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        for proposal in self.0.readers.lock().close_all(self.1) {
            self.0.shared.writer.propose(proposal);
        }
    }
}
