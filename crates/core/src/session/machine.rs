//! A session from its sign-in to its end, and what each request does to it.

use std::sync::Arc;

use bytes::Bytes;
use postroad_model::{AuditOrigin, AuditWay, LookupId, QueueName, Result, User, refuse};
use postroad_protocol::{
    Action, Handle, Read, ReadMode, Reply, Request, RequestId,
    call::{self, AnyCall, RawCall, ReaderCall},
};

use super::{
    batcher::{Batcher, Terms},
    commands::{Command, CommandKind, OpenReader, PendingRead},
    greeting::{Credential, SignIn},
    output::Output,
    readers::{Reader, Readers, Refused, require_opening},
    resources::Resources,
};
#[cfg(test)]
use crate::planted::{self, Bug};
use crate::{
    Access, LocalQueue, Parting, QueueId, ReaderId, View,
    audit::{Caller, Deed},
    ledger::Proposal,
    pipeline::Pace,
    queue::Opening,
};

/// Why a session ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Its connection ended. A message that it held may have killed its application.
    Lost,
    /// The computer has sent it away, which is no message's fault.
    Dismissed,
}

/// `M` is the mailbox of a queue. Each reader keeps its own, so that a read need not look it up.
#[derive(Debug)]
pub struct Session<M> {
    pub(super) user: User,
    pub(super) view: View,
    pub(super) readers: Readers<M>,
    credential: Credential,
    origin: Arc<AuditOrigin>,
    resources: Resources,
    /// The request that later ones wait for.
    paused: Option<(RequestId, Pause)>,
}

#[derive(Debug)]
enum Pause {
    Opening {
        handle: Handle,
        reader: ReaderId,
        queue: Box<LocalQueue>,
        access: Access,
        caller: Caller,
    },
    Closing {
        reader: ReaderId,
        queue: QueueId,
    },
    /// Messages are going back to their queue, or a refusal is being recorded. This is the reply
    /// once that is done.
    Aborting(Box<Reply>),
}

impl<M: Clone> Session<M> {
    pub fn new(sign_in: SignIn, view: View, resources: Resources) -> (Self, Batcher) {
        let SignIn { user, credential, origin, .. } = sign_in;
        let origin = Arc::new(origin);
        let (batcher, readers) = (Batcher::new(user.clone(), resources.clone()), Readers::new());
        (Self { user, view, readers, credential, origin, resources, paused: None }, batcher)
    }

    /// Whether it waits for the outcome of `Output::Open` or `Output::Decide`.
    pub fn is_paused(&self) -> bool {
        self.paused.is_some()
    }

    /// Adds what is to be done to `outputs`. Sends and commits gather in the batcher instead.
    pub fn handle_request(
        &mut self,
        id: RequestId,
        request: Request,
        batcher: &mut Batcher,
        outputs: &mut Vec<Output<M>>,
    ) {
        assert!(!self.is_paused(), "a paused session is given no request");
        let last = match request {
            Request::Send { send, key } => return batcher.handle_send(id, send, key),
            Request::Stage(send) => return batcher.handle_stage(send),
            Request::Settle { actions, transactional, key, unhurried } => {
                let pace = if unhurried { Pace::Unhurried } else { Pace::Prompt };
                let terms = Terms { transactional, idempotency_key: key, pace, act: None };
                let Err(refused) = self.commit(id, actions, terms, batcher) else { return };
                Ok(self.put_back(id, *refused, outputs))
            }
            Request::Read(read) => self.read(id, read),
            Request::Cancel => return outputs.extend(self.readers.cancel_wait(id).map(tell)),
            Request::Release { handle, lookups, aborted: true } => self.abort(id, handle, lookups),
            Request::Release { handle, lookups, .. } => self.readers.get(handle).map(|reader| {
                let release = CommandKind::Release(reader.let_go(lookups));
                outputs.push(tell(reader.command(release)));
                Output::Reply(id, Reply::Done)
            }),
            Request::Call(call) => self.call(id, &call, outputs),
        };
        let last = last.unwrap_or_else(|error| Output::Reply(id, Reply::Failed(error)));
        // These reach the ledger too, and must not overtake what the client asked for before.
        if matches!(last, Output::Decide(_) | Output::Call(..)) {
            outputs.extend(batcher.flush().map(Output::Submit));
        }
        outputs.push(last);
    }

    /// Takes the outcome of `Output::Open`, and returns the reply to its request.
    pub fn handle_opened(&mut self, mailbox: Result<M>) -> (RequestId, Reply) {
        let Some((id, Pause::Opening { handle, reader, queue, access, caller })) =
            self.paused.take()
        else {
            unreachable!("the session is opening no reader")
        };
        let add = |mailbox| {
            self.readers.add(handle, Reader::new(reader, *queue, mailbox, access, caller))
        };
        (id, mailbox.map(add).map_or_else(Reply::Failed, |()| empty_answer()))
    }

    /// Takes the outcome of `Output::Decide`, and returns the reply to its request.
    pub fn handle_decided(&mut self, outcome: Result<()>) -> (RequestId, Reply) {
        let (id, reply) = match self.paused.take() {
            Some((id, Pause::Aborting(reply))) => (id, *reply),
            Some((id, Pause::Closing { .. })) => (id, empty_answer()),
            _ => unreachable!("the session waits for no decision"),
        };
        (id, outcome.map_or_else(Reply::Failed, |()| reply))
    }

    /// Call it with each published view, before anything else. It cancels the waiting reads that
    /// the user has lost the right to, and fails if the session must end.
    pub fn handle_view(&mut self, view: View) -> Result<Vec<(M, Command)>> {
        let earlier = std::mem::replace(&mut self.view, view);
        if !self.credential.holds(&self.view) {
            refuse!(InvalidCredentials, "{} has been removed; sign in as another user", self.user);
        }
        if self.view.keeps_access_of(&earlier) {
            return Ok(Vec::new());
        }
        Ok(self.readers.cancel_forbidden(&self.view, &self.user))
    }

    /// Closes every reader, which gives back what it holds. What the batcher still has is lost.
    ///
    /// The commands go first. They end the waiting reads at once, so that no message is handed to
    /// a client that is gone, and blamed for that, while the ledger decides the proposals.
    pub fn end(&mut self, ending: Ending) -> (Vec<(M, Command)>, Vec<Proposal>) {
        let parting = match ending {
            Ending::Lost if self.credential.holds(&self.view) => {
                Parting::Lost { beside_others: self.readers.several_hold() }
            }
            _ => Parting::Dismissed,
        };
        #[cfg(test)]
        if planted::is(Bug::LostReadersStayOpen) && ending == Ending::Lost {
            return Default::default();
        }
        let close = |reader: Reader<M>| {
            let closing = closing(reader.queue.id, reader.id, parting);
            (reader.command(CommandKind::Cancel(None)), closing)
        };
        let (commands, mut proposals): (_, Vec<_>) = self.readers.remove_all().map(close).unzip();
        // The driver may or may not have got to this reader. Closing it twice does no harm.
        let unfinished = match self.paused.take() {
            Some((_, Pause::Opening { reader, queue, .. })) => Some((queue.id, reader)),
            Some((_, Pause::Closing { reader, queue })) => Some((queue, reader)),
            _ => None,
        };
        proposals.extend(unfinished.map(|(queue, reader)| closing(queue, reader, Parting::Closed)));
        (commands, proposals)
    }

    /// Joins the staged sends and these actions into one proposal, or refuses them all.
    fn commit(
        &mut self,
        id: RequestId,
        actions: Vec<Action>,
        terms: Terms,
        batcher: &mut Batcher,
    ) -> Result<(), Box<Refused<M>>> {
        let mut staged = batcher.take_staged();
        let failure = staged.failure.take();
        let settlements = self.readers.settle(actions, &self.view, &self.user, failure)?;
        let act = self.readers.act_of(&settlements, &staged.sends);
        batcher.commit(id, staged, settlements, Terms { act, ..terms });
        Ok(())
    }

    fn put_back(
        &mut self,
        id: RequestId,
        Refused { error, releases, aborts }: Refused<M>,
        outputs: &mut Vec<Output<M>>,
    ) -> Output<M> {
        outputs.extend(releases.into_iter().map(tell));
        if aborts.is_empty() {
            return Output::Reply(id, Reply::Failed(error));
        }
        self.paused = Some((id, Pause::Aborting(Box::new(Reply::Failed(error)))));
        Output::Decide(aborts)
    }

    fn read(&mut self, id: RequestId, read: Read) -> Result<Output<M>> {
        let reader = self.readers.get(read.handle)?;
        reader.check_read(&self.view, &self.user, read.mode)?;
        let (queue, mailbox, reader) = (reader.queue.id, reader.mailbox.clone(), reader.id);
        if read.mode == ReadMode::Transactional {
            self.view.require_transactional(queue)?;
        }
        let waits = !read.wait.is_zero();
        if waits {
            self.readers.begin_wait(id, read.handle)?;
        }
        Ok(Output::Read(mailbox, PendingRead { id, queue, waits, reader, read, is_seen: false }))
    }

    /// Like a release it needs no right, so that a user who has lost one can give messages back.
    fn abort(
        &mut self,
        id: RequestId,
        handle: Handle,
        lookups: Vec<LookupId>,
    ) -> Result<Output<M>> {
        let reader = self.readers.get(handle)?;
        let (queue, messages) = (reader.queue.id, reader.let_go(lookups));
        self.paused = Some((id, Pause::Aborting(Box::new(Reply::Done))));
        Ok(Output::Decide(vec![Proposal::Abort { queue, messages, beside_others: false }]))
    }

    /// Later requests depend on the calls about readers, so those are handled here, in order.
    fn call(
        &mut self,
        id: RequestId,
        call: &RawCall,
        outputs: &mut Vec<Output<M>>,
    ) -> Result<Output<M>> {
        let (read, caller) = (call.read()?, self.caller_of(call));
        let call = match read {
            AnyCall::Reader(call) => call,
            AnyCall::Management(asked) => return Ok(Output::Call(id, caller, asked)),
        };
        match call {
            ReaderCall::Open(call::Open { handle, queue, receive, exclusive, runs }) => {
                let access = if receive { Access::Receive } else { Access::Peek };
                self.open(id, caller, handle, &queue, Opening { access, exclusive, runs })
            }
            ReaderCall::Close(call::Close { handle }) => Ok(self.close(id, handle)),
            ReaderCall::CloseCursor(call::CloseCursor { handle, cursor }) => {
                let reader = self.readers.get(handle)?;
                outputs.push(tell(reader.command(CommandKind::CloseCursor(cursor))));
                Ok(Output::Reply(id, empty_answer()))
            }
        }
    }

    /// A front door has one session for all of a user's requests, so it says where each is from.
    fn caller_of(&self, call: &RawCall) -> Caller {
        let is_front_door = self.origin.way == AuditWay::Internal;
        let claimed = is_front_door.then(|| call.claimed_origin()).flatten().map(|mut origin| {
            origin.relayed_by.clone_from(&self.origin.relayed_by);
            Arc::new(origin)
        });
        Caller { user: self.user.clone(), origin: claimed.unwrap_or_else(|| self.origin.clone()) }
    }

    fn open(
        &mut self,
        id: RequestId,
        caller: Caller,
        handle: Handle,
        name: &QueueName,
        opening: Opening,
    ) -> Result<Output<M>> {
        let (local, access) = (self.view.readable(name)?, opening.access);
        let allowed = match opening.exclusive {
            true => self.view.require_access(&self.user, access, &local),
            false => require_opening(&self.view, &self.user, access, &local),
        };
        // Every requeue and move begins here, so this is where one is refused.
        if let Err(error) = allowed {
            let purpose = if access == Access::Peek { "to peek" } else { "to receive" };
            let act =
                caller.does(Deed::new("queue_open", name).detail(purpose)).unless(Some(&error));
            self.paused = Some((id, Pause::Aborting(Box::new(Reply::Failed(error)))));
            return Ok(Output::Decide(vec![Proposal::Record(act)]));
        }
        self.readers.require_room_for(handle)?;
        let (queue, subqueue) = (local.id, local.subqueue.clone());
        let reader = self.resources.new_reader();
        let opened = Pause::Opening { handle, reader, queue: Box::new(local), access, caller };
        self.paused = Some((id, opened));
        Ok(Output::Open(OpenReader { queue, reader, subqueue, opening }))
    }

    fn close(&mut self, id: RequestId, handle: Handle) -> Output<M> {
        let Some(Reader { id: reader, queue, .. }) = self.readers.remove(handle) else {
            return Output::Reply(id, empty_answer());
        };
        self.paused = Some((id, Pause::Closing { reader, queue: queue.id }));
        Output::Decide(vec![closing(queue.id, reader, Parting::Closed)])
    }
}

fn closing(queue: QueueId, reader: ReaderId, parting: Parting) -> Proposal {
    Proposal::CloseReader { queue, reader, parting }
}

fn tell<M>((mailbox, command): (M, Command)) -> Output<M> {
    Output::Tell(mailbox, command)
}

/// The answer to a call that returns nothing.
fn empty_answer() -> Reply {
    Reply::Answer(Bytes::from_static(b"null"))
}
