//! The streams of a link that carry messages.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc};

use postroad_core::{
    View,
    cluster::{Answers, Inflow, Intake, Outflow, RECHECK_INTERVAL},
    inquiry,
    ledger::Proposal,
    pipeline::Origin,
};
use postroad_model::{Result, refuse};
use postroad_protocol::{
    LinkPacket, MAX_FRAME_BYTES, MAX_GREETING_BYTES, OneWayStream, PriorityStream, TransferAnswer,
};
use postroad_transport::{FrameReader, lost, read_one, write_one};
use quinn::RecvStream;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc},
    task::JoinSet,
};

use super::{
    components::{Components, Requests},
    handle::{Control, Link, Stage},
    linker::Linker,
    outlet::StreamInput,
};
use crate::{
    Keyring,
    clock::Clock,
    run::{
        handles::{Latest, Mailboxes, Pace, Writer},
        submitter::{Room, Submitter},
    },
};

/// A peer that does not read its answers is not read from once this many batches of them wait.
const UNANSWERED_BATCHES: usize = 256;

/// What the tasks of one link's streams share.
struct Streams {
    link: Arc<Link>,
    clock: Arc<Clock>,
    keyring: Arc<Keyring>,
    mailboxes: Arc<Mailboxes>,
    views: Latest<View>,
    components: Arc<Components>,
    requests: Requests,
    submitter: Submitter,
    unanswered: Arc<Semaphore>,
    /// Notified while the ledger keeps a deferred offer of the peer.
    recheck: Notify,
}

/// Writes this computer's transfers and reads the peer's, until the link fails.
pub(super) async fn run(
    linker: &Linker,
    link: &Arc<Link>,
    inputs: Vec<mpsc::UnboundedReceiver<StreamInput>>,
) -> Result<Infallible> {
    let streams = Arc::new(Streams {
        link: link.clone(),
        clock: linker.clock.clone(),
        keyring: linker.keyring.clone(),
        mailboxes: linker.mailboxes.clone(),
        views: linker.views.clone(),
        components: linker.components.clone(),
        requests: Requests::default(),
        submitter: Submitter::new(
            linker.writer.clone(),
            linker.asker.clone(),
            linker.views.clone(),
        ),
        unanswered: Arc::new(Semaphore::new(UNANSWERED_BATCHES)),
        recheck: Notify::new(),
    });
    let mut tasks = JoinSet::new();
    for (urgency, input) in (0..).zip(inputs) {
        tasks.spawn(linker.tasks.track(streams.clone().write(urgency, input)));
    }
    tasks.spawn(linker.tasks.track(streams.clone().keep_rechecking()));
    loop {
        tokio::select! {
            stream = link.connection.accept_uni() => {
                tasks.spawn(linker.tasks.track(streams.clone().read(stream.map_err(lost)?)));
            }
            Some(ended) = tasks.join_next() => match ended {
                Ok(outcome) => outcome?,
                Err(cause) => refuse!(Other, "a stream of the link failed: {cause}"),
            },
        }
    }
}

impl Streams {
    /// The stream is opened when there is something to send on it.
    async fn write(
        self: Arc<Self>,
        urgency: u8,
        mut inputs: mpsc::UnboundedReceiver<StreamInput>,
    ) -> Result<()> {
        let Some(first) = inputs.recv().await else { return Ok(()) };
        let link = &self.link;
        let mut stream = link.connection.open_uni().await.map_err(lost)?;
        stream.set_priority(urgency.into()).ok();
        write_one(&mut stream, &PriorityStream).await?;
        let (mut outflow, mut next, mut was_busy) = (Outflow::new(urgency), Some(first), false);
        loop {
            let (now, line) = (self.clock.now(), link.estimate());
            while let Some(input) = next.take().or_else(|| inputs.try_recv().ok()) {
                match input {
                    StreamInput::Transmit(all) => {
                        all.into_iter().for_each(|it| outflow.push(it, now))
                    }
                    StreamInput::Withdraw(outgoing, number) => outflow.withdraw(outgoing, number),
                    StreamInput::Answers(all) => {
                        all.iter().for_each(|it| outflow.handle_answer(it, now))
                    }
                }
            }
            outflow.follow_setup(self.views.get().setup_rank());
            let frames = outflow.poll(line, &*self.keyring, now);
            link.outlet.release(urgency, outflow.released(), line, now, &self.mailboxes);
            if std::mem::replace(&mut was_busy, outflow.awaits_answers()) != was_busy {
                link.outlet.set_busy(urgency, was_busy, |any| link.line.set_awaits_answers(any));
            }
            if frames.is_empty() {
                let Some(input) = inputs.recv().await else { return Ok(()) };
                next = Some(input);
            } else {
                stream.write_chunk(frames.into()).await.map_err(lost)?;
            }
        }
    }

    async fn read(self: Arc<Self>, mut stream: RecvStream) -> Result<()> {
        match read_one(&mut stream, MAX_GREETING_BYTES).await {
            Ok(OneWayStream::Transfers) => return self.read_transfers(stream).await,
            Ok(OneWayStream::WantComponent(range)) => {
                drop(stream);
                self.components.serve(&self.link, &self.requests, range).await;
            }
            Ok(OneWayStream::Component(range)) => {
                self.components.receive(&self.link, range, stream).await;
            }
            // Any other stream is a newer release's. Dropping it tells its sender to stop.
            Err(_) => {}
        }
        Ok(())
    }

    async fn read_transfers(self: Arc<Self>, stream: RecvStream) -> Result<()> {
        self.link.reached(Stage::Reading).await;
        let mut frames = FrameReader::new(stream, MAX_FRAME_BYTES);
        let mut reading =
            Reading { inflow: Inflow::new(self.link.peer.clone()), writer: &self.submitter.writer };
        let needs_split = || self.submitter.asker.interests().concern_transfers();
        let mut is_split = needs_split();
        loop {
            let Some(first) = frames.next().await? else { return Ok(()) };
            let (mut intake, now) = (Intake::default(), self.clock.now());
            reading.inflow.add(first, &mut intake, now)?;
            while !intake.is_full()
                && let Some(packet) = frames.buffered()?
            {
                reading.inflow.add(packet, &mut intake, now)?;
            }
            if !intake.answers.is_empty() {
                self.answer(intake.answers, self.permit().await);
            }
            if !intake.proposals.is_empty() {
                if is_split != needs_split() {
                    // The origins change, so earlier jobs could otherwise be overtaken.
                    drop(self.unanswered.acquire_many(UNANSWERED_BATCHES as u32).await);
                    is_split = !is_split;
                }
                self.propose(intake.proposals, intake.bytes, is_split).await?;
                reading.inflow.handle_pause(self.clock.now().since(now));
            }
        }
    }

    async fn keep_rechecking(self: Arc<Self>) -> Result<()> {
        loop {
            self.recheck.notified().await;
            tokio::time::sleep(RECHECK_INTERVAL).await;
            self.propose(vec![Proposal::Recheck(self.link.peer.clone())], 0, true).await?;
        }
    }

    /// If they are split by the peer's outgoing queues, a plugin that is slow over one holds up no other.
    async fn propose(
        self: &Arc<Self>,
        proposals: Vec<Proposal>,
        bytes: usize,
        is_split: bool,
    ) -> Result<()> {
        let permit = self.permit().await;
        let (proposals, answers, room) = self.submitter.prepare(proposals, bytes).await?;
        let (mut jobs, room) = (BTreeMap::<_, (Vec<_>, Vec<_>)>::new(), Arc::new(room));
        if is_split {
            let mut answers = answers.into_iter();
            for proposal in proposals {
                let job = jobs.entry(proposal.peers_queue()).or_default();
                job.0.push(proposal);
                job.1.extend(answers.next());
            }
        } else {
            jobs.insert(None, (proposals, answers));
        }
        for (outgoing, job) in jobs {
            self.submit(
                Origin::Peer(self.link.peer.id, outgoing),
                job,
                room.clone(),
                permit.clone(),
            );
        }
        Ok(())
    }

    fn submit(
        self: &Arc<Self>,
        origin: Origin,
        job: (Vec<Proposal>, Vec<inquiry::Answers>),
        room: Arc<Room>,
        permit: Arc<OwnedSemaphorePermit>,
    ) {
        let streams = Arc::downgrade(self);
        self.submitter.writer.of(origin).submit_answered(job, Pace::Prompt, move |outcomes| {
            drop(room);
            let (Some(streams), Answers { answers, recheck }) =
                (streams.upgrade(), Answers::to(outcomes))
            else {
                return;
            };
            if recheck {
                streams.recheck.notify_one();
            }
            if !answers.is_empty() {
                streams.answer(answers, permit);
            }
        });
    }

    fn answer(&self, answers: Vec<TransferAnswer>, permit: Arc<OwnedSemaphorePermit>) {
        self.link
            .control
            .send(Control::Packet(Box::new(LinkPacket::Answers(answers)), permit))
            .ok();
    }

    async fn permit(&self) -> Arc<OwnedSemaphorePermit> {
        self.unanswered.clone().acquire_owned().await.expect("it is never closed").into()
    }
}

/// Stores the pieces that are still in memory, however the reading ends.
struct Reading<'a> {
    inflow: Inflow,
    writer: &'a Writer,
}

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        self.inflow.finish().into_iter().for_each(|chunk| self.writer.propose(chunk));
    }
}
