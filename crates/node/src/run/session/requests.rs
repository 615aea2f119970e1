//! The half of a session that reads requests, and carries out what the machine makes of them.

use std::sync::Arc;

use parking_lot::Mutex;
use postroad_core::{
    audit::Caller,
    ledger::{Outcome, Proposal},
    session::{self, Batcher, InOrder, OpenReader, Output, Sharing, Submission},
};
use postroad_model::{Result, User};
use postroad_protocol::{MAX_FRAME_BYTES, Reply, Request, RequestId, call::Asked};
use postroad_transport::FrameReader;
use tokio::{
    io::AsyncRead,
    sync::{Semaphore, mpsc},
    time::{Instant, timeout},
};

use super::{
    budgets::{STALL, UserBudget, stalled},
    calls::Calls,
    machine::{self, Machine, Mailbox},
};
use crate::{
    maintenance::Snapshot,
    run::{
        actors::Queues,
        handles::{Credit, Outbound, QueueMessage, ReadTicket, Writer, ask},
        submitter::Submitter,
    },
    tasks::Tasks,
};

/// What the reading halves of all sessions use.
pub(crate) struct RequestHandles {
    pub(crate) queues: Arc<Queues>,
    pub(crate) calls: Arc<Calls>,
    pub(crate) tasks: Tasks,
}

/// For a front door's session, whose requests need not keep their order.
pub(super) struct Shared<'a> {
    /// It has no origin.
    writer: &'a Writer,
    sharing: Mutex<Sharing>,
}

impl<'a> Shared<'a> {
    pub(super) fn new(writer: &'a Writer) -> Self {
        Self { writer, sharing: Mutex::default() }
    }
}

pub(super) struct Requests<'a> {
    pub(super) handles: &'a RequestHandles,
    pub(super) submitter: &'a Submitter,
    pub(super) shared: Option<Shared<'a>>,
    pub(super) machine: &'a Machine,
    pub(super) batcher: Batcher,
    pub(super) user: &'a User,
    pub(super) budget: &'a UserBudget,
    /// The session's credit and its limit on waiting reads bound this channel.
    pub(super) outbound: mpsc::UnboundedSender<Outbound>,
    pub(super) credit: Arc<Semaphore>,
    /// For the backup that the client is making.
    pub(super) snapshot: Arc<Mutex<Option<Snapshot>>>,
}

impl Requests<'_> {
    pub(super) async fn run(mut self, input: impl AsyncRead + Unpin) -> Result<()> {
        let (mut frames, budget) = (FrameReader::new(input, MAX_FRAME_BYTES), self.budget);
        let mut outputs = Vec::new();
        loop {
            // Kept until the request counts against the writer's budget instead.
            let lease = budget.requests.lease(frames.next_bytes().await?).await;
            let mut next = match lease {
                Some(_) => self.next_unless_stalled(&mut frames).await?,
                None => frames.next().await?,
            };
            if next.is_none() {
                return Ok(());
            }
            while let Some((id, request)) = next {
                self.handle(id, request, &mut outputs)?;
                for output in outputs.drain(..) {
                    self.carry_out(output).await?;
                }
                next = frames.buffered()?;
            }
            if let Some(submission) = self.batcher.flush() {
                self.carry_out(Output::Submit(submission)).await?;
            }
        }
    }

    async fn next_unless_stalled(
        &self,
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
            } else if moved.elapsed() >= STALL && self.budget.requests.is_wanted() {
                return Err(stalled(self.user));
            }
        }
    }

    fn handle(
        &mut self,
        id: RequestId,
        request: Request,
        outputs: &mut Vec<Output<Mailbox>>,
    ) -> Result<()> {
        match request {
            // The machine would only pass these on, so they are spared its lock.
            Request::Send { send, key } => self.batcher.handle_send(id, send, key),
            Request::Stage(send) => self.batcher.handle_stage(send),
            _ => self.machine.lock()?.handle_request(id, request, &mut self.batcher, outputs),
        }
        Ok(())
    }

    async fn carry_out(&self, output: Output<Mailbox>) -> Result<()> {
        let credit = match output.credit() {
            0 => None,
            amount => self.credit.clone().acquire_many_owned(amount).await.ok(),
        };
        match output {
            Output::Reply(id, reply) => self.reply((id, reply), credit),
            Output::Tell(mailbox, command) => machine::command((mailbox, command)),
            Output::Read(mailbox, read) => {
                machine::read(&mailbox, ReadTicket::new(read, self.outbound.clone(), credit));
            }
            Output::Submit(submission) => self.submit(submission, credit).await?,
            Output::Open(open) => {
                let mailbox = self.open(open).await;
                self.reply(self.machine.lock()?.handle_opened(mailbox), credit);
            }
            Output::Decide(proposals) => {
                let outcome = self.decide(proposals).await;
                self.reply(self.machine.lock()?.handle_decided(outcome), credit);
            }
            Output::Call(id, caller, call) => self.call(id, caller, call, credit),
        }
        Ok(())
    }

    fn reply(&self, reply: (RequestId, Reply), credit: Credit) {
        self.outbound.send(Outbound::Replies(vec![reply], credit)).ok();
    }

    async fn submit(&self, submission: Submission, credit: Credit) -> Result<()> {
        let Submission { proposals, ids, bytes, pace, staging } = submission;
        let (proposals, answers, room) = self.submitter.prepare(proposals, bytes).await?;
        drop(staging);
        if let Some(shared) = &self.shared {
            // A job is held as a whole, so each request gets its own.
            let (room, mut credit, mut answers) = (Arc::new(room), credit, answers.into_iter());
            for (proposal, id) in proposals.into_iter().zip(ids) {
                let credit = credit.as_mut().and_then(|credit| credit.split(1));
                let (writer, in_order) = self.writer_for(shared, &proposal);
                let done = self.completion(vec![id], credit, (room.clone(), in_order));
                writer.submit_answered(
                    (vec![proposal], Vec::from_iter(answers.next())),
                    pace,
                    done,
                );
            }
        } else {
            let done = self.completion(ids, credit, room);
            self.submitter.writer.submit_answered((proposals, answers), pace, done);
        }
        Ok(())
    }

    /// Replies to these requests. `kept` lasts until they are decided.
    fn completion<T: Send>(
        &self,
        ids: Vec<RequestId>,
        credit: Credit,
        kept: T,
    ) -> impl FnOnce(Vec<Outcome>) + Send + use<T> {
        let outbound = self.outbound.clone();
        move |outcomes| {
            drop(kept);
            outbound.send(Outbound::Replies(session::replies(ids, outcomes), credit)).ok();
        }
    }

    fn writer_for<'a>(
        &'a self,
        shared: &Shared<'a>,
        proposal: &Proposal,
    ) -> (&'a Writer, Option<InOrder>) {
        let in_order = shared.sharing.lock().place(proposal);
        (if in_order.is_some() { &self.submitter.writer } else { shared.writer }, in_order)
    }

    async fn open(&self, open: OpenReader) -> Result<Mailbox> {
        let mailbox = self.handles.queues.actor(open.queue)?;
        ask(&mailbox, |reply| QueueMessage::Open(open, reply)).await??;
        Ok(mailbox)
    }

    async fn decide(&self, proposals: Vec<Proposal>) -> Result<()> {
        for proposal in proposals {
            let (writer, _in_order) = match &self.shared {
                Some(shared) => self.writer_for(shared, &proposal),
                None => (&self.submitter.writer, None),
            };
            writer.decide(proposal).await?;
        }
        Ok(())
    }

    /// A call may take long, so it gets a task of its own.
    fn call(&self, id: RequestId, caller: Caller, call: Box<Asked>, credit: Credit) {
        let calls = self.handles.calls.clone();
        let (snapshot, outbound) = (self.snapshot.clone(), self.outbound.clone());
        let writer = self.shared.as_ref().map_or(&self.submitter.writer, |it| it.writer).clone();
        self.handles.tasks.spawn(async move {
            let replies = calls.answer((&caller, &writer), *call, &snapshot).await;
            let replies = replies.into_iter().map(|reply| (id, reply)).collect();
            outbound.send(Outbound::Replies(replies, credit)).ok();
        });
    }
}
