//! Sends across a change of leader. Those with an idempotency key are kept until they are answered,
//! and written again on the next session, in their order and ahead of any later send.

use std::{collections::VecDeque, mem, sync::Arc};

use parking_lot::Mutex;
use postroad_model::error;
use postroad_protocol::{Committed, Request};
use tokio::sync::{Notify, oneshot};

use crate::{
    Error, Result,
    connect::{Patience, Sessions, is_loss},
    session::{CommitReply, Session},
};

/// The requests of one commit that settles no held message.
pub(crate) struct Parcel {
    pub(crate) requests: Vec<Request>,
    pub(crate) bytes: usize,
    pub(crate) has_key: bool,
}

/// For the sends that one computer takes.
#[derive(Default)]
pub(crate) struct Outbox {
    state: Mutex<State>,
    caught_up: Notify,
}

#[derive(Default)]
struct State {
    /// Where the unanswered parcels were written. While there is one, a task looks after them.
    session: Option<Arc<Session>>,
    /// Those that the task has yet to take over.
    written: VecDeque<Unanswered>,
}

struct Unanswered {
    parcel: Parcel,
    reply: CommitReply,
    caller: oneshot::Sender<Result<Committed>>,
}

impl Outbox {
    /// Writes a parcel on `session` or, if that ends first, on its successor.
    pub(crate) async fn submit(
        self: &Arc<Self>,
        sessions: &Arc<Sessions>,
        mut session: Arc<Session>,
        parcel: Parcel,
    ) -> Result<CommitReply> {
        let mut patience = Patience::default();
        loop {
            self.await_repeats().await;
            let room = session.room_to_send(parcel.bytes).await?;
            let error = {
                let mut state = self.state.lock();
                if state.is_behind() {
                    continue;
                }
                match session.commit(parcel.requests.iter().cloned(), Some(room), Vec::new()) {
                    Ok(reply) if !parcel.has_key => return Ok(reply),
                    Ok(reply) => {
                        let (caller, awaited) = oneshot::channel();
                        state.written.push_back(Unanswered { parcel, reply, caller });
                        let is_first = state.session.replace(session.clone()).is_none();
                        drop(state);
                        if is_first {
                            let (outbox, sessions) = (self.clone(), sessions.clone());
                            let unanswered = VecDeque::new();
                            let courier =
                                Courier { outbox, sessions, session, unanswered, is_done: false };
                            tokio::spawn(courier.run());
                        }
                        return Ok(CommitReply::new(awaited));
                    }
                    Err(error) => error,
                }
            };
            // Nothing has left, so even a parcel without a key may go on the next session.
            if !sessions.was_cut_off(&session, &error).await {
                return Err(error);
            }
            session = sessions.resume(&session, error, &mut patience).await?;
        }
    }

    /// Waits until no parcel is left to be written again.
    pub(crate) async fn await_repeats(&self) {
        loop {
            let caught_up = self.caught_up.notified();
            if !self.state.lock().is_behind() {
                return;
            }
            caught_up.await;
        }
    }
}

impl State {
    fn is_behind(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.check_alive().is_err())
    }
}

/// Passes on the answers to parcels with keys. It is a task, since a caller need not await them.
struct Courier {
    outbox: Arc<Outbox>,
    sessions: Arc<Sessions>,
    session: Arc<Session>,
    unanswered: VecDeque<Unanswered>,
    is_done: bool,
}

impl Courier {
    async fn run(mut self) {
        let mut patience = Patience::default();
        while let Some(oldest) = self.oldest() {
            let outcome = (&mut oldest.reply).await;
            // Taken now, so that a run of refusals shares one wait for the session's end.
            let later = self.unanswered.iter_mut().skip(1).map_while(|it| it.reply.try_take());
            let outcomes: Vec<_> = [outcome].into_iter().chain(later).collect();
            let mut has_outlasted = false;
            for outcome in outcomes {
                if let Err(error) = &outcome
                    && is_loss(error)
                    && !has_outlasted
                {
                    if self.sessions.was_cut_off(&self.session, error).await {
                        if let Err(cause) = self.repeat(error.clone(), &mut patience).await {
                            self.give_up(&cause);
                        }
                        break;
                    }
                    has_outlasted = true;
                }
                patience = Patience::default();
                if let Some(answered) = self.unanswered.pop_front() {
                    let _ = answered.caller.send(outcome);
                }
            }
        }
    }

    /// If there is none, the next parcel gets a new courier.
    fn oldest(&mut self) -> Option<&mut Unanswered> {
        if self.unanswered.is_empty() {
            let mut state = self.outbox.state.lock();
            mem::swap(&mut self.unanswered, &mut state.written);
            if self.unanswered.is_empty() {
                (state.session, self.is_done) = (None, true);
                self.outbox.caught_up.notify_waiters();
            }
        }
        self.unanswered.front_mut()
    }

    async fn repeat(&mut self, mut error: Error, patience: &mut Patience) -> Result<()> {
        // The session has ended, so no more can come.
        self.unanswered.append(&mut self.outbox.state.lock().written);
        loop {
            self.session = self.sessions.resume(&self.session, error, patience).await?;
            match self.write_again().await {
                Ok(()) => break,
                Err(cause) => error = cause,
            }
        }
        self.outbox.state.lock().session = Some(self.session.clone());
        self.outbox.caught_up.notify_waiters();
        Ok(())
    }

    async fn write_again(&mut self) -> Result<()> {
        for Unanswered { parcel, reply, .. } in &mut self.unanswered {
            let room = Some(self.session.room_to_send(parcel.bytes).await?);
            *reply = self.session.commit(parcel.requests.iter().cloned(), room, Vec::new())?;
        }
        Ok(())
    }

    /// Whatever the cause says, the first attempt may have taken effect.
    fn give_up(&mut self, cause: &Error) {
        let unknown = error!(
            OutcomeUnknown,
            "{} did not answer a request, which may or may not have taken effect, and it could not be repeated ({}); repeat it later with the same idempotency key",
            self.session.identity.computer,
            cause.message()
        );
        for unanswered in self.unanswered.drain(..) {
            let _ = unanswered.caller.send(Err(unknown.clone()));
        }
    }
}

impl Drop for Courier {
    /// If its runtime ends first, callers on another must not wait for it.
    fn drop(&mut self) {
        if !self.is_done {
            *self.outbox.state.lock() = State::default();
            self.outbox.caught_up.notify_waiters();
        }
    }
}
