//! The half of a session that reads.

use std::sync::Arc;

use postroad_core::{
    Access,
    ledger::{Outcome, Proposal, Work},
};
use postroad_model::{LookupId, Result, error, limits, text};
use postroad_protocol::{
    Action, Handle, MAX_FRAME_BYTES, Read, ReadMode, Reply, Request, RequestId, Send,
    call::{self, AnyCall, ReaderCall},
};
use postroad_transport::FrameReader;
use tokio::{
    io::AsyncRead,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout},
};

use super::{
    budgets::{STAGING_BYTES, STALL, stalled},
    readers::Refused,
    state::Session,
};
use crate::run::handles::{Outbound, Pace, QueueMessage, ReadTicket, Turn, tell};

/// A client with this many requests unanswered, or answers unread, is not read from.
const UNANSWERED_REQUESTS: usize = 16_384;
/// A call's answer can be large, so it counts as this many.
const CALL_WEIGHT: u32 = 256;

struct Requests<'a> {
    session: &'a Arc<Session>,
    unanswered: Arc<Semaphore>,
    /// Proposals that have yet to go to the writer, and the requests that they answer.
    proposals: Vec<Proposal>,
    ids: Vec<RequestId>,
    bytes: usize,
    pace: Pace,
    staged: Result<Vec<Send>>,
    /// One permit for each staged byte.
    staged_room: Option<OwnedSemaphorePermit>,
    /// The same for those among the proposals, which count until the writer has room for them.
    settled_room: Vec<OwnedSemaphorePermit>,
}

pub(super) async fn run(session: &Arc<Session>, input: impl AsyncRead + Unpin) -> Result<()> {
    let mut frames = FrameReader::new(input, MAX_FRAME_BYTES);
    let mut requests = Requests {
        session,
        unanswered: Arc::new(Semaphore::new(UNANSWERED_REQUESTS)),
        proposals: Vec::new(),
        ids: Vec::new(),
        bytes: 0,
        pace: Pace::Unhurried,
        staged: Ok(Vec::new()),
        staged_room: None,
        settled_room: Vec::new(),
    };
    loop {
        // Kept until the writer has the request, and counts it in turn.
        let lease = session.share.requests.lease(frames.next_bytes().await?).await;
        let next = match lease {
            Some(_) => next_unless_stalled(session, &mut frames).await?,
            None => frames.next().await?,
        };
        let Some((id, request)) = next else { return Ok(()) };
        requests.handle(id, request).await;
        while let Some((id, request)) = frames.buffered()? {
            requests.handle(id, request).await;
        }
        requests.flush().await;
    }
}

async fn next_unless_stalled(
    session: &Session,
    frames: &mut FrameReader<impl AsyncRead + Unpin>,
) -> Result<Option<(RequestId, Request)>> {
    let mut moved = Instant::now();
    loop {
        let before = frames.buffered_bytes();
        if let Ok(next) = timeout(STALL / 4, frames.next()).await {
            return next;
        }
        if frames.buffered_bytes() != before {
            moved = Instant::now();
        } else if moved.elapsed() >= STALL && session.share.requests.is_wanted() {
            return Err(stalled(&session.user));
        }
    }
}

impl Requests<'_> {
    async fn handle(&mut self, id: RequestId, request: Request) {
        let outcome = match request {
            Request::Send { send, key } => {
                let work = Work {
                    user: self.session.user.clone(),
                    sends: vec![send],
                    settlements: Vec::new(),
                    transactional: false,
                    idempotency_key: key,
                };
                return self.push(id, work, Pace::Prompt);
            }
            Request::Stage(send) => return self.stage(send),
            Request::Settle { actions, transactional, key, unhurried } => {
                let pace = if unhurried { Pace::Unhurried } else { Pace::Prompt };
                match self.work(actions, transactional, key).await {
                    Ok(work) => return self.push(id, work, pace),
                    Err(error) => Err(error),
                }
            }
            Request::Read(read) => {
                // Waits have a limit of their own. Were they to stop the session's reading, it would
                // see neither their cancellation nor the end of its client.
                let turn = if read.wait.is_zero() { self.turn(1).await } else { None };
                match self.read(id, read, turn) {
                    Ok(()) => return,
                    Err(error) => Err(error),
                }
            }
            Request::Cancel => return self.session.readers.lock().cancel_wait(id),
            Request::Release { handle, lookups, aborted } => {
                self.release(handle, lookups, aborted).await.map(|()| Reply::Done)
            }
            Request::Call(call) => match call.read() {
                Ok(AnyCall::Reader(call)) => {
                    self.call_in_turn(call).await.map(|()| Reply::Answer("null".into()))
                }
                Ok(AnyCall::Management(asked)) => {
                    self.flush().await;
                    let (session, turn) = (self.session.clone(), self.turn(CALL_WEIGHT).await);
                    return self.session.sessions.tasks.spawn(async move {
                        let Session { sessions, user, snapshot, .. } = &*session;
                        let replies = sessions.calls.answer(user, *asked, snapshot).await;
                        let replies = replies.into_iter().map(|reply| (id, reply)).collect();
                        session.outbound.send(Outbound::Replies(replies, turn)).ok();
                    });
                }
                Err(error) => Err(error),
            },
        };
        let turn = self.turn(1).await;
        self.session
            .outbound
            .send(Outbound::Replies(vec![(id, outcome.unwrap_or_else(Reply::Failed))], turn))
            .ok();
    }

    async fn turn(&self, requests: u32) -> Turn {
        self.unanswered
            .clone()
            .acquire_many_owned(requests.min(UNANSWERED_REQUESTS as u32))
            .await
            .ok()
    }

    fn push(&mut self, id: RequestId, work: Work, pace: Pace) {
        self.pace = self.pace.max(pace);
        self.bytes += work.sends.iter().map(|send| send.draft.size()).sum::<usize>()
            + work.settlements.len() * size_of::<Action>();
        self.proposals.push(Proposal::Work(work));
        self.ids.push(id);
    }

    /// Hands the waiting proposals to the writer.
    async fn flush(&mut self) {
        if self.proposals.is_empty() {
            return;
        }
        let writer = &self.session.sessions.writer;
        let turn = self.turn(self.ids.len() as u32).await;
        let room = writer.room(self.ids.len(), std::mem::take(&mut self.bytes)).await;
        self.settled_room.clear();
        let (ids, outbound) = (std::mem::take(&mut self.ids), self.session.outbound.clone());
        let pace = std::mem::replace(&mut self.pace, Pace::Unhurried);
        writer.submit(std::mem::take(&mut self.proposals), pace, move |outcomes| {
            drop(room);
            let replies = ids.into_iter().zip(outcomes).filter_map(|(id, outcome)| match outcome {
                Outcome::Done(outcome) => {
                    Some((id, outcome.map_or_else(Reply::Failed, Reply::Committed)))
                }
                _ => None,
            });
            outbound.send(Outbound::Replies(replies.collect(), turn)).ok();
        });
    }

    /// Holds a send until its `Settle`, which is also where a failure is told.
    fn stage(&mut self, send: Send) {
        let Ok(staged) = &mut self.staged else { return };
        let size = send.draft.size();
        let bytes = size + self.staged_room.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        let room = if staged.len() >= limits::TRANSACTION_OPERATIONS
            || bytes > limits::TRANSACTION_BYTES
        {
            let (operations, bytes) =
                (limits::TRANSACTION_OPERATIONS, text::size(limits::TRANSACTION_BYTES as u64));
            Err(error!(
                TransactionTooLarge,
                "a transaction holds at most {operations} operations and {bytes}; split it"
            ))
        } else {
            // Waiting for it could deadlock two sessions that each hold a part.
            self.session.sessions.staging.0.clone().try_acquire_many_owned(size as u32).map_err(|_| {
                let limit = text::size(STAGING_BYTES as u64);
                error!(Busy, "other transactions are using all {limit} that the computer keeps for them; try again")
            })
        };
        match (room, &mut self.staged_room) {
            (Err(error), held) => {
                (self.staged, *held) = (Err(error), None);
                return;
            }
            (Ok(room), Some(held)) => held.merge(room),
            (Ok(room), held) => *held = Some(room),
        }
        staged.push(send);
    }

    async fn work(
        &mut self,
        actions: Vec<Action>,
        transactional: bool,
        idempotency_key: Option<String>,
    ) -> Result<Work> {
        let Session { sessions, user, readers, .. } = &**self.session;
        let sends = std::mem::replace(&mut self.staged, Ok(Vec::new()));
        let room = self.staged_room.take();
        let verdict = sends.as_ref().map(drop).map_err(Clone::clone);
        let settlements =
            readers.lock().settlements(actions, &sessions.views.borrow(), user, verdict);
        let settlements = match settlements {
            Ok(settlements) => settlements,
            Err(Refused { error, aborts }) => {
                for abort in aborts {
                    self.decide_in_turn(abort).await?;
                }
                return Err(error);
            }
        };
        self.settled_room.extend(room);
        Ok(Work { user: user.clone(), sends: sends?, settlements, transactional, idempotency_key })
    }

    fn read(&self, id: RequestId, read: Read, turn: Turn) -> Result<()> {
        let Session { sessions, user, readers, outbound, .. } = &**self.session;
        let (view, mut readers) = (sessions.views.get(), readers.lock());
        let reader = readers.get(read.handle)?;
        reader.check(&view, user)?;
        if read.mode == ReadMode::Transactional {
            view.require_transactional(reader.queue.id)?;
        }
        let (reader, actor) = (reader.id, reader.actor.clone());
        if !read.wait.is_zero() {
            readers.begin_wait(id, read.handle)?;
        }
        let ticket = ReadTicket::new(id, reader, read.clone(), outbound.clone(), turn);
        ticket.submit(&actor, read);
        Ok(())
    }

    async fn release(
        &mut self,
        handle: Handle,
        lookups: Vec<LookupId>,
        aborted: bool,
    ) -> Result<()> {
        let abort = {
            let mut readers = self.session.readers.lock();
            let reader = readers.get(handle)?;
            let messages = reader.let_go(lookups);
            if !aborted {
                tell(&reader.actor, QueueMessage::Release(reader.id, messages));
                return Ok(());
            }
            Proposal::Abort { queue: reader.queue.id, messages, beside_others: false }
        };
        self.decide_in_turn(abort).await
    }

    /// Handles the calls that later requests depend on.
    async fn call_in_turn(&mut self, call: ReaderCall) -> Result<()> {
        match call {
            ReaderCall::Open(call::Open { handle, queue, receive, exclusive }) => {
                self.session
                    .open(
                        handle,
                        &queue,
                        if receive { Access::Receive } else { Access::Peek },
                        exclusive,
                    )
                    .await
            }
            ReaderCall::Close(call::Close { handle }) => {
                // Taken out only after the flush, which may wait: a session that ends must still find it.
                self.flush().await;
                let closing = self.session.readers.lock().close(handle);
                match closing {
                    Some(closing) => self.decide_in_turn(closing).await,
                    None => Ok(()),
                }
            }
            ReaderCall::CloseCursor(call::CloseCursor { handle, cursor }) => {
                let mut readers = self.session.readers.lock();
                readers
                    .get(handle)
                    .map(|reader| tell(&reader.actor, QueueMessage::CloseCursor(reader.id, cursor)))
            }
        }
    }

    /// Waits for the outcome, so that the session's next read finds the messages back in place.
    async fn decide_in_turn(&mut self, proposal: Proposal) -> Result<()> {
        self.flush().await;
        self.session.sessions.writer.decide(proposal).await.map(drop)
    }
}
