//! A session from its welcome to its end.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use postroad_core::{
    View,
    pipeline::Origin,
    session::{CREDIT, Ending, Resources, Session, SignIn},
};
use postroad_model::Result;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{Semaphore, mpsc},
};

use super::{
    budgets::UserBudget,
    machine::Machine,
    replies::{Replies, ReplyHandles},
    requests::{RequestHandles, Requests, Shared},
};
use crate::{
    plugins::Asker,
    run::{
        handles::{Changes, Latest, Writer},
        submitter::Submitter,
    },
    tasks::Tasks,
};

/// How long a silent session may keep an old view, and with it memory, if it has lost no right.
const OLD_VIEW: Duration = Duration::from_secs(5);

/// Runs the sessions whose clients want this computer.
pub(crate) struct Conversations {
    pub(crate) views: Latest<View>,
    pub(crate) changes: Changes,
    pub(crate) writer: Writer,
    pub(crate) asker: Arc<Asker>,
    /// How many sessions have begun.
    pub(crate) begun: AtomicU64,
    pub(crate) tasks: Tasks,
    pub(crate) resources: Resources,
    pub(crate) requests: RequestHandles,
    pub(crate) replies: ReplyHandles,
}

impl Conversations {
    /// If it is cancelled, the messages that the session holds go back with no failed attempt
    /// counted.
    pub(super) async fn run(
        &self,
        stream: impl AsyncRead + AsyncWrite,
        sign_in: SignIn,
        budget: &UserBudget,
        is_shared: bool,
    ) {
        let (user, mut views) = (sign_in.user.clone(), self.views.subscribe());
        // The user may have been removed since the greeting was judged.
        views.mark_changed();
        let (session, batcher) = Session::new(sign_in, self.views.get(), self.resources.clone());
        let machine = &Machine::new(session, views);
        let writer = self.writer.of(Origin::Session(self.begun.fetch_add(1, Ordering::Relaxed)));
        let submitter = &Submitter::new(writer, self.asker.clone(), self.views.clone());
        let mut end = End { machine, writer: &submitter.writer, ending: Ending::Dismissed };

        let (outbound, waiting) = mpsc::unbounded_channel();
        let requests = Requests {
            handles: &self.requests,
            submitter,
            shared: is_shared.then(|| Shared::new(&self.writer)),
            machine,
            batcher,
            user: &user,
            budget,
            outbound,
            credit: Arc::new(Semaphore::new(CREDIT as usize)),
            snapshot: Arc::default(),
        };
        let replies = Replies { handles: &self.replies, machine, user: &user, budget };
        let (input, output) = tokio::io::split(stream);
        let halves = async {
            tokio::select! {
                ended = requests.run(input) => ended,
                ended = replies.run(output, waiting) => ended,
            }
        };
        // Views are polled first. A send bypasses the session's machine, so nothing else would stop
        // the sends of a user who has been removed.
        let ended = tokio::select! {
            biased;
            ended = self.follow_views(machine) => ended,
            ended = halves => ended,
        };
        if !self.tasks.is_stopping() {
            end.ending = Ending::Lost;
        }
        if let Err(error) = ended {
            tracing::debug!("a session of {user} ended: {error}");
        }
    }

    /// Shows views to the machine even while its client is silent, until one ends the session.
    async fn follow_views(&self, machine: &Machine) -> Result<()> {
        let (mut access, mut views) = (self.changes.of_access(), self.views.subscribe());
        loop {
            drop(machine.lock()?);
            let is_old = async {
                views.changed().await.ok();
                tokio::time::sleep(OLD_VIEW).await;
            };
            tokio::select! {
                biased;
                _ = access.changed() => {}
                () = is_old => {}
            }
        }
    }
}

/// Gives back what the session's readers hold, however the session ends.
struct End<'a> {
    machine: &'a Machine,
    writer: &'a Writer,
    ending: Ending,
}

impl Drop for End<'_> {
    fn drop(&mut self) {
        self.machine.end(self.ending, self.writer);
    }
}
