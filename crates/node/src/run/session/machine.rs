//! Core's session machine, as the two halves of a session share it.

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use postroad_core::{
    View,
    session::{Command, Ending, Session},
};
use postroad_model::Result;
use ractor::{ActorRef, MessagingErr};
use tokio::sync::watch;

use crate::run::handles::{QueueMessage, ReadTicket, Writer, tell};

pub(super) type Mailbox = ActorRef<QueueMessage>;

/// Both halves run in one task, so nobody ever waits for its lock.
pub(super) struct Machine(Mutex<(Session<Mailbox>, watch::Receiver<View>)>);

impl Machine {
    /// `views` must have seen no view that is newer than the session's.
    pub(super) fn new(session: Session<Mailbox>, views: watch::Receiver<View>) -> Self {
        Self(Mutex::new((session, views)))
    }

    /// The machine, once it has seen the latest view. Fails if that view ends the session.
    pub(super) fn lock(&self) -> Result<MappedMutexGuard<'_, Session<Mailbox>>> {
        let mut guard = self.0.lock();
        let (session, views) = &mut *guard;
        if views.has_changed().unwrap_or_default() {
            let view = views.borrow_and_update().clone();
            session.handle_view(view)?.into_iter().for_each(command);
        }
        Ok(MutexGuard::map(guard, |(session, _)| session))
    }

    pub(super) fn end(&self, ending: Ending, writer: &Writer) {
        let (commands, proposals) = self.0.lock().0.end(ending);
        commands.into_iter().for_each(command);
        proposals.into_iter().for_each(|proposal| writer.propose(proposal));
    }
}

pub(super) fn command((mailbox, command): (Mailbox, Command)) {
    tell(&mailbox, QueueMessage::Command(command));
}

/// Hands a read to its queue, which may have been deleted a moment ago.
pub(super) fn read(mailbox: &Mailbox, ticket: ReadTicket) {
    if let Err(MessagingErr::SendErr(QueueMessage::Read(ticket))) =
        mailbox.send_message(QueueMessage::Read(ticket))
    {
        ticket.answer(Err(postroad_core::queue::deleted()));
    }
}
