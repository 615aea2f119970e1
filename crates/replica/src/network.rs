//! The engine's calls to other replicas.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use futures_util::{
    Stream, StreamExt,
    future::{BoxFuture, ready},
    stream::{self, BoxStream},
};
use openraft::{
    RaftNetworkFactory,
    errors::{RPCError, ReplicationClosed, StreamingError, Unreachable},
    network::{
        Backoff, NetBackoff, NetSnapshot, NetStreamAppend, NetTransferLeader, NetVote, RPCOption,
    },
    raft::{
        AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest,
        TransferLeaderResponse, VoteRequest, VoteResponse,
    },
};
use parking_lot::Mutex;
use postroad_model::{Error, Result};
use quinn::{RecvStream, SendStream};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use crate::{
    Site,
    engine::{LogId, Types, Vote},
    lineage::Lineage,
    log::Log,
    machine::{Content, Machine, Snapshot},
    peers::Peers,
    planted::{self, Bug},
    roster::{Id, Member, Place},
    shared_store::Fatal,
    snapshot::Sender,
    wire::{self, Appended, Request, Voted},
};

type Outcome<T> = std::result::Result<T, RPCError<Types>>;

#[derive(Clone)]
pub(crate) struct Network {
    pub(crate) site: Site,
    pub(crate) peers: Arc<Peers>,
    pub(crate) fatal: Fatal,
    pub(crate) log: Log,
    pub(crate) machine: Machine,
}

impl Network {
    fn lineage_before(&self, append: &AppendEntriesRequest<Types>) -> Option<Lineage> {
        let applied = self.machine.applied()?;
        self.log.index.lock().lineage_at(append.prev_log_id?.into(), applied)
    }
}

pub(crate) struct Client {
    network: Network,
    to: Id,
    is_for_heartbeats: bool,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Client;

    async fn new_client(&mut self, to: Id, _: &Member) -> Client {
        Client { network: self.clone(), to, is_for_heartbeats: false }
    }

    async fn new_heartbeat_client(&mut self, to: Id, _: &Member) -> Client {
        Client { network: self.clone(), to, is_for_heartbeats: true }
    }
}

fn unreachable(error: Error) -> RPCError<Types> {
    Unreachable::new(&error).into()
}

impl Client {
    async fn call<T: DeserializeOwned>(&self, request: Request) -> Outcome<T> {
        let Network { site, peers, .. } = &self.network;
        let calling = async {
            let (_send, mut receive) =
                wire::open(&peers.contact(self.to)?.control, &request).await?;
            wire::read(&mut receive).await
        };
        wire::within(site.settings.silence(), calling).await.map_err(unreachable)
    }

    async fn ask_vote(
        &self,
        is_trial: bool,
        asked: VoteRequest<Types>,
    ) -> Outcome<VoteResponse<Types>> {
        let (ballot, last) = (asked.vote.into(), asked.last_log_id.map(Place::from));
        let handed_by = asked.leadership_transfer_from.map(Into::into);
        let voted: Voted = self.call(Request::Vote { is_trial, ballot, last, handed_by }).await?;
        Ok(VoteResponse::new(Vote::from(voted.ballot), voted.last.map(LogId::from), voted.granted))
    }
}

impl NetBackoff<Types> for Client {
    fn backoff(&self) -> Option<Backoff> {
        None
    }
}

impl NetVote<Types> for Client {
    async fn vote(
        &mut self,
        asked: VoteRequest<Types>,
        _: RPCOption,
    ) -> Outcome<VoteResponse<Types>> {
        self.ask_vote(false, asked).await
    }

    async fn pre_vote(
        &mut self,
        asked: VoteRequest<Types>,
        _: RPCOption,
    ) -> Outcome<VoteResponse<Types>> {
        self.ask_vote(true, asked).await
    }
}

impl NetTransferLeader<Types> for Client {
    async fn transfer_leader(
        &mut self,
        asked: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Outcome<TransferLeaderResponse<Types>> {
        let (from, to) = ((*asked.from_leader()).into(), *asked.to_node_id());
        let last = asked.last_log_id().copied().map(Place::from);
        // If it fails, the replicas elect a leader as usual.
        self.call(Request::HandOver { from, to, last }).await.map(Ok)
    }
}

impl NetSnapshot<Types> for Client {
    type SnapshotData = Content;

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> std::result::Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let Network { site, peers, fatal, .. } = &self.network;
        let sender = Sender { site, peers, fatal, to: self.to };
        tokio::select! {
            closed = cancel => Err(closed.into()),
            sent = sender.send(vote.into(), snapshot) => {
                Ok(SnapshotResponse::new(sent.map_err(unreachable)?.into()))
            }
        }
    }
}

/// How far a stream of appends has come. It is given up when nothing moves, however long an entry
/// takes.
struct Progress {
    /// How many appends await their answers, and when a byte or an answer last moved.
    waiting: Mutex<(usize, Instant)>,
    has_sent_all: AtomicBool,
    has_matched: AtomicBool,
    patience: Duration,
}

impl NetStreamAppend<Types> for Client {
    #[allow(clippy::result_large_err, reason = "the error is the engine's")]
    fn stream_append<'s, S>(
        &'s mut self,
        appends: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Outcome<BoxStream<'s, Outcome<AppendResult<Types>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        Box::pin(async move {
            let Network { site, peers, .. } = &self.network;
            let contact = peers.contact(self.to).map_err(unreachable)?;
            let (connection, patience) = match self.is_for_heartbeats {
                true => (&contact.control, site.settings.silence()),
                false => (&contact.bulk, 2 * site.settings.stall()),
            };
            let opening = wire::within(patience, wire::open(connection, &Request::Append));
            let (send, receive) = opening.await.map_err(unreachable)?;
            let waiting = Mutex::new((0, Instant::now()));
            let (has_sent_all, has_matched) = Default::default();
            let progress = Arc::new(Progress { waiting, has_sent_all, has_matched, patience });
            let network = self.network.clone();
            let appends = appends.map(move |append| (network.lineage_before(&append), append));
            let both =
                stream::select(write(send, appends, progress.clone()), read(receive, progress));
            // A heartbeat that overtakes the entries would show the engine the planted bug.
            let hides = self.is_for_heartbeats && planted::is(Bug::AnswerBeforeQuorum);
            let both = both.filter(move |it| ready(!(hides && matches!(it, Some(Ok(Err(_)))))));
            Ok(both.filter_map(ready).map(|outcome| outcome.map_err(unreachable)).boxed())
        })
    }
}

type Step = Option<Result<AppendResult<Types>>>;

/// Yields only a failure.
fn write(
    send: SendStream,
    appends: impl Stream<Item = (Option<Lineage>, AppendEntriesRequest<Types>)> + Unpin,
    progress: Arc<Progress>,
) -> impl Stream<Item = Step> {
    stream::unfold(Some((send, appends, progress)), async |state| {
        let (mut send, mut appends, progress) = state?;
        let Some((lineage, append)) = appends.next().await else {
            progress.has_sent_all.store(true, Relaxed);
            return None;
        };
        {
            let (count, moved_at) = &mut *progress.waiting.lock();
            *moved_at = if *count == 0 { Instant::now() } else { *moved_at };
            *count += 1;
        }
        let moved = || progress.waiting.lock().1 = Instant::now();
        let writing = wire::write_append(&mut send, &append, lineage, moved);
        if let Err(error) = progress.unless_stalled(writing).await {
            return Some((Some(Err(error)), None));
        }
        let early = progress.has_matched.load(Relaxed).then(|| Ok(Ok(append.last_log_id())));
        Some((early, Some((send, appends, progress))))
    })
}

fn read(receive: RecvStream, progress: Arc<Progress>) -> impl Stream<Item = Step> {
    stream::unfold(Some((receive, progress)), async |state| {
        let (mut receive, progress) = state?;
        let answer = match progress.unless_stalled(wire::next::<Appended>(&mut receive)).await {
            Ok(Some(answer)) => AppendResult::from(answer),
            Ok(None) if progress.has_sent_all.load(Relaxed) => return None,
            ended => return Some((Some(Err(ended.err().unwrap_or_else(wire::silent))), None)),
        };
        let is_last = {
            let (count, moved_at) = &mut *progress.waiting.lock();
            (*count, *moved_at) = (count.saturating_sub(1), Instant::now());
            *count == 0
        };
        let was_told = answer.is_ok()
            && planted::is(Bug::AnswerBeforeQuorum)
            && progress.has_matched.fetch_or(is_last, Relaxed);
        Some(((!was_told).then_some(Ok(answer)), Some((receive, progress))))
    })
}

impl Progress {
    async fn unless_stalled<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        let mut step = pin!(step);
        loop {
            if let Ok(outcome) = timeout(self.patience / 4, &mut step).await {
                return outcome;
            }
            let (count, moved_at) = *self.waiting.lock();
            if (count > 0 || self.has_sent_all.load(Relaxed)) && moved_at.elapsed() > self.patience
            {
                return Err(wire::silent());
            }
        }
    }
}
