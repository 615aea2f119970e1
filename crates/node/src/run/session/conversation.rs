//! A session from its welcome to its end.

use std::sync::Arc;

use postroad_core::Parting;
use postroad_model::User;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::mpsc,
};

use super::{
    budgets::Share,
    replies, requests,
    state::{Session, Sessions},
};

pub(super) async fn run(
    sessions: Arc<Sessions>,
    stream: impl AsyncRead + AsyncWrite,
    user: User,
    share: Arc<Share>,
) {
    let (outbound, waiting) = mpsc::unbounded_channel();
    let (readers, snapshot) = Default::default();
    let session = Arc::new(Session { sessions, user, share, readers, snapshot, outbound });
    let mut closing = Closing(&session, Parting::Dismissed);
    let (input, output) = tokio::io::split(stream);
    let ended = tokio::select! {
        ended = requests::run(&session, input) => ended,
        ended = replies::run(&session, output, waiting) => ended,
        () = session.watch_rights() => Ok(()),
    };
    if !session.sessions.tasks.is_stopping() {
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
            self.0.sessions.writer.propose(proposal);
        }
    }
}
