//! The half of a session that reads requests, and carries out what the machine makes of them.

use std::sync::Arc;

use parking_lot::Mutex;
use postroad_core::{
    audit::Caller,
    ledger::Proposal,
    session::{self, Batcher, OpenReader, Output, Submission},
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
        handles::{Credit, Outbound, QueueMessage, ReadTicket, ask},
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

pub(super) struct Requests<'a> {
    pub(super) handles: &'a RequestHandles,
    pub(super) submitter: &'a Submitter,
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
        let outbound = self.outbound.clone();
        self.submitter.writer.submit_answered((proposals, answers), pace, move |outcomes| {
            drop(room);
            outbound.send(Outbound::Replies(session::replies(ids, outcomes), credit)).ok();
        });
        Ok(())
    }

    async fn open(&self, open: OpenReader) -> Result<Mailbox> {
        let mailbox = self.handles.queues.actor(open.queue)?;
        ask(&mailbox, |reply| QueueMessage::Open(open, reply)).await??;
        Ok(mailbox)
    }

    async fn decide(&self, proposals: Vec<Proposal>) -> Result<()> {
        for proposal in proposals {
            self.submitter.writer.decide(proposal).await?;
        }
        Ok(())
    }

    /// A call may take long, so it gets a task of its own.
    fn call(&self, id: RequestId, caller: Caller, call: Box<Asked>, credit: Credit) {
        let calls = self.handles.calls.clone();
        let (snapshot, outbound) = (self.snapshot.clone(), self.outbound.clone());
        let writer = self.submitter.writer.clone();
        self.handles.tasks.spawn(async move {
            let replies = calls.answer((&caller, &writer), *call, &snapshot).await;
            let replies = replies.into_iter().map(|reply| (id, reply)).collect();
            outbound.send(Outbound::Replies(replies, credit)).ok();
        });
    }
}
