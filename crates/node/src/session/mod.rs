//! One client's conversation with the computer, over any byte stream.
//!
//! One half reads requests and passes them on in batches; the other writes the replies as they
//! come back from the writer thread and the queues.

mod calls;
mod cluster_calls;
mod greeting;
mod queue_calls;
mod readers;
mod replies;
mod requests;

use std::sync::Arc;

use parking_lot::Mutex;
use postroad_model::User;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::mpsc,
};

pub(crate) use self::{
    greeting::{Credential, Entrance, serve, sign_in},
    replies::ReadTicket,
    requests::STAGING_BYTES,
};
use self::{readers::Readers, replies::Outbound};
use crate::shared::Shared;

/// What the two halves of a session, and its calls, have in common.
struct Session {
    shared: Arc<Shared>,
    user: User,
    readers: Mutex<Readers>,
    /// Bounded by the limit on unanswered requests.
    outbound: mpsc::UnboundedSender<Outbound>,
}

async fn run(shared: Arc<Shared>, stream: impl AsyncRead + AsyncWrite, user: User) {
    let (outbound, waiting) = mpsc::unbounded_channel();
    let session = Arc::new(Session { shared, user, readers: Mutex::default(), outbound });
    let _closing = Closing(&session);
    let (input, output) = tokio::io::split(stream);
    let ended = tokio::select! {
        ended = requests::run(&session, input) => ended,
        ended = replies::run(&session, output, waiting) => ended,
        () = session.watch_rights() => Ok(()),
    };
    if let Err(error) = ended {
        tracing::debug!("a session of {} ended: {error}", session.user);
    }
}

/// Gives back what the session's readers hold, however the session ends.
struct Closing<'a>(&'a Session);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        for proposal in self.0.readers.lock().close_all() {
            self.0.shared.writer.propose(proposal);
        }
    }
}
