//! Answering the other replicas.

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream};
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest};
use postroad_model::{Error, Result, error, refuse};
use postroad_transport::{lost, trust};
use quinn::{Connection, RecvStream, SendStream};
use tokio::{
    io::AsyncReadExt,
    sync::mpsc,
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    admission, contact,
    damage::unfit,
    engine::{Ballot, LogId, Types},
    group::Group,
    handshake::{self, Answer, Hello, Opening, Side},
    lineage::Point,
    relay::{self, Relayed},
    roster::{Id, Member, Place},
    snapshot::Receiver,
    wire::{self, Append, Appended, Request, Voted},
};

/// A follower takes no more entries while this much awaits its store. It would have to apply all
/// of that before it could lead.
const UNAPPLIED_BYTES: u64 = 16 << 20;
/// The same for what awaits the disk of its log.
const UNSYNCED_BYTES: u64 = 32 << 20;
const CONTRADICTED: &str = "it has commits that the leader lacks, so a replica was rolled back, and they are lost to the computer (a backup of this directory keeps them)";

pub(crate) struct Server {
    pub(crate) group: Arc<Group>,
    pub(crate) relayed: mpsc::UnboundedSender<Relayed>,
}

impl Server {
    /// Serves a connection until it ends, or its member is removed. `stranger` is dropped once the
    /// caller has proved itself.
    pub(crate) async fn serve(self: Arc<Self>, connection: Connection, stranger: impl Send) {
        let greeting = wire::within(2 * handshake::PATIENCE, self.greet(&connection));
        let Ok(Some(hello)) = greeting.await else {
            // Long enough for the answer to be read.
            return drop(timeout(Duration::from_secs(1), connection.closed()).await);
        };
        drop(stranger);
        trust(&connection);
        let mut streams = JoinSet::new();
        let mut ticks = tokio::time::interval(self.group.site.settings.status_interval());
        loop {
            tokio::select! {
                accepted = connection.accept_bi() => {
                    let Ok((send, receive)) = accepted else { return };
                    streams.spawn(self.clone().answer(hello.from, connection.clone(), (send, receive)));
                }
                Some(_) = streams.join_next() => {}
                _ = ticks.tick() => {
                    if self.is_removed(&hello) {
                        return connection.close(0_u8.into(), b"");
                    }
                }
            }
        }
    }

    /// Returns the hello of a member that is welcome.
    async fn greet(&self, connection: &Connection) -> Result<Option<Hello>> {
        let (mut send, mut receive) = connection.accept_bi().await.map_err(lost)?;
        let mut caller = None;
        let answer = match handshake::read(&mut receive).await {
            Ok(Opening::Hello(hello)) => self.judge(connection, caller.insert(hello)).await,
            Ok(Opening::Join(it)) => admission::admit(&self.group, connection, it).await,
            Err(error) => Err(error),
        };
        let caller = caller.filter(|_| matches!(answer, Ok(Answer::Welcome(_))));
        handshake::answer(&mut send, answer.unwrap_or_else(Answer::Refused)).await?;
        Ok(caller)
    }

    async fn judge(&self, connection: &Connection, hello: &mut Hello) -> Result<Answer> {
        let (group, me) = (&self.group, &self.group.me);
        if hello.group != me.group {
            refuse!(
                InvalidCredentials,
                "another group of {}'s replicas is at its address, so the computer was recovered or restored",
                group.site.computer()
            );
        }
        if hello.to != me.id {
            refuse!(InvalidCredentials, "a new replica, {}, is at its address", me.member.name);
        }
        if self.is_removed(hello) {
            return Ok(Answer::Removed(handshake::prove(&me.key, connection, Side::Listener)));
        }
        let is_proof =
            |it: &Member| handshake::is_proof(&it.key, &hello.proof, connection, Side::Dialler);
        let Some(member) = group.recognize(hello.from, &hello.member).filter(is_proof) else {
            refuse!(InvalidCredentials, "{} does not know this replica's key", me.member.name);
        };
        // Whether it has been removed must not rest on its own word.
        hello.member.since = member.since;
        self.refuse_copy(hello).await?;
        contact::hear(group, hello).map(|()| {
            Answer::Welcome(contact::hello(group, connection, hello.from, Side::Listener))
        })
    }

    /// Whether a committed roster lacks a caller that an earlier one had.
    fn is_removed(&self, hello: &Hello) -> bool {
        let state = self.group.machine.state.borrow();
        let committed = &state.group.roster;
        committed.index() >= hello.member.since.max(1)
            && !committed.roster.members.contains_key(&hello.from)
    }

    /// Two processes with one id could each vote. The one that is in touch already stays.
    async fn refuse_copy(&self, hello: &Hello) -> Result<()> {
        let (called_at, peers) = (Instant::now(), &self.group.peers);
        while let Some(asked_at) = peers.read(hello.from, |peer| {
            let is_other = peer.is_reachable() && peer.process != Some(hello.process);
            peer.status.map(|(_, asked_at)| asked_at).filter(|_| is_other)
        }) {
            if asked_at > called_at {
                refuse!(
                    InvalidConfiguration,
                    "another process runs as the replica {}, from a copy of the same files; stop this one",
                    hello.member.name
                );
            }
            sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }

    async fn answer(
        self: Arc<Self>,
        caller: Id,
        connection: Connection,
        (mut send, mut receive): (SendStream, RecvStream),
    ) {
        let answered = match wire::read(&mut receive).await {
            // One that has failed must not vote, nor acknowledge.
            _ if self.group.fatal.has_happened() => return,
            Ok(Request::Relay(purpose)) => {
                self.group.peers.contact(caller).iter().for_each(|it| it.adopt(&connection));
                relay::accept(&self.group, purpose, (send, receive), &self.relayed).await
            }
            Ok(request) => self.dispatch(caller, request, &mut send, receive).await,
            Err(error) => Err(error),
        };
        if let Err(error) = answered {
            tracing::debug!("a request of another replica failed: {error}");
        }
    }

    async fn dispatch(
        &self,
        caller: Id,
        request: Request,
        send: &mut SendStream,
        mut receive: RecvStream,
    ) -> Result<()> {
        let (group, raft) = (&self.group, &self.group.raft);
        match request {
            Request::Status => loop {
                receive.read_u8().await.map_err(lost)?;
                wire::write(send, &group.status()).await?;
            },
            Request::Append => self.append(caller, send, receive).await,
            Request::Vote { is_trial, ballot, last, handed_by } => {
                let asked = VoteRequest {
                    vote: own(caller, ballot)?.into(),
                    last_log_id: last.map(LogId::from),
                    leadership_transfer_from: handed_by.map(Into::into),
                };
                let voted =
                    if is_trial { raft.pre_vote(asked).await } else { raft.vote(asked).await };
                let voted = voted.map_err(stopped)?;
                let (ballot, last) = (voted.vote.into(), voted.last_log_id.map(Place::from));
                wire::write(send, &Voted { granted: voted.vote_granted, ballot, last }).await
            }
            Request::HandOver { from, to, last } => {
                let from = own(caller, from)?.into();
                let asked = TransferLeaderRequest::new(from, to, last.map(LogId::from));
                raft.handle_transfer_leader(asked).await.map_err(stopped)?.map_err(stopped)?;
                wire::write(send, &()).await
            }
            Request::Snapshot { ballot, files } => {
                let receiver = Receiver { site: &group.site, raft, group: group.me.group };
                let received = receiver.receive(own(caller, ballot)?, files, (send, &mut receive));
                let received = received.await;
                if let Err(error) = &received {
                    tracing::warn!("did not get a copy of the store: {error}");
                }
                wire::write(send, &received).await
            }
            Request::Relay(_) => Ok(()),
        }
    }

    async fn append(&self, caller: Id, send: &mut SendStream, receive: RecvStream) -> Result<()> {
        let appends =
            stream::unfold((receive, self.group.clone()), move |(mut receive, group)| async move {
                let head = wire::next::<Append>(&mut receive).await.ok()??;
                own(caller, head.ballot).ok()?;
                while head.entries > 0 && is_behind(&group) {
                    sleep(Duration::from_millis(2)).await;
                }
                let append = wire::read_entries(&mut receive, head).await;
                let (append, points) = append.inspect_err(|it| tracing::debug!("{it}")).ok()?;
                if contradicts_commits(&group, &append)
                    || has_forked(&group, append.vote.into(), &points)
                {
                    group.fatal.raise(unfit(CONTRADICTED));
                    return None;
                }
                Some((append, (receive, group)))
            });
        let mut answers = pin!(self.group.raft.stream_append(appends));
        while let Some(answer) = answers.next().await {
            wire::write(send, &Appended::from(answer.map_err(stopped)?)).await?;
        }
        Ok(())
    }
}

/// Whether a leader has a later term at an index that is committed here. The engine takes that for
/// impossible, and would pass over the leader's entries.
fn contradicts_commits(group: &Group, append: &AppendEntriesRequest<Types>) -> bool {
    let Some(committed) = group.metrics(|metrics| metrics.local_committed) else { return false };
    let mut ids = append.entries.iter().map(|entry| entry.log_id).chain(append.prev_log_id);
    ids.any(|id| id.index <= committed.index && id > committed)
}

/// The same where terms do not show it, since one was used twice.
fn has_forked(group: &Group, leader: Ballot, points: &[Point]) -> bool {
    // The store first, so that the log's vote is no older than the leader that committed it.
    let Some(applied) = group.machine.applied() else { return false };
    group.log.index.lock().contradicts(applied, leader, points)
}

fn is_behind(group: &Group) -> bool {
    let (applied_end, committed_end) = (group.machine.applied_end(), group.committed_end());
    let log = group.log.index.lock();
    log.bytes_between(applied_end, committed_end) > UNAPPLIED_BYTES
        || log.bytes_between(log.synced_end, u64::MAX) > UNSYNCED_BYTES
}

/// A replica speaks only for itself.
fn own(caller: Id, ballot: Ballot) -> Result<Ballot> {
    let foreign = || error!(AccessDenied, "a replica spoke with another's vote");
    (ballot.candidate == caller).then_some(ballot).ok_or_else(foreign)
}

fn stopped(cause: impl std::fmt::Display) -> Error {
    error!(ServiceUnavailable, "{cause}")
}
