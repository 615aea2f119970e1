//! Getting a caller to the leader, whichever replica it has reached.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use postroad_model::{Error, ErrorKind, Result, error};
use quinn::{Connection, RecvStream, SendStream};
use tokio::{
    io::{AsyncRead, Join, ReadBuf},
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    time::{sleep, timeout},
};

use crate::{
    contact::{self, RELAYS_PER_CONNECTION},
    group::Group,
    roster::Id,
    wire::{self, Request},
};

/// How long callers wait for an election. After that they are refused at once.
const ELECTION_PATIENCE: Duration = Duration::from_secs(2);
/// How long they wait for a leader to begin its run.
const RUN_PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(10);

/// A caller's bytes, between the replica that it has reached and the leader.
pub type RelayedStream = Join<Incoming, SendStream>;

pub struct Incoming {
    stream: RecvStream,
    _room: Option<OwnedSemaphorePermit>,
}

impl AsyncRead for Incoming {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        AsyncRead::poll_read(Pin::new(&mut self.stream), context, buffer)
    }
}

/// A caller that a follower has passed on.
pub struct Relayed {
    /// What the follower's process says of it.
    pub purpose: serde_json::Value,
    pub stream: RelayedStream,
}

/// Waits for a leader that takes callers. Returns a stream to it, or None if it is this replica.
pub(crate) async fn route(
    group: &Group,
    purpose: serde_json::Value,
) -> Result<Option<RelayedStream>> {
    let request = Request::Relay(purpose);
    let finding = async {
        loop {
            let Some(leader) = await_leader(group).await? else { return Ok(None) };
            let mut standings = group.standing.subscribe();
            let opened = tokio::select! {
                opened = open(group, leader, &request) => opened,
                _ = standings.wait_for(|it| it.leader != Some(leader)) => continue,
            };
            match opened {
                Err(error) if error.kind() != ErrorKind::NoQuorum => sleep(PAUSE).await,
                opened => return opened.map(Some),
            }
        }
    };
    timeout(RUN_PATIENCE, finding).await.unwrap_or_else(|_| Err(not_ready(group)))
}

/// The leader's side of [`route`].
pub(crate) async fn accept(
    group: &Group,
    purpose: serde_json::Value,
    (mut send, stream): (SendStream, RecvStream),
    relayed: &mpsc::UnboundedSender<Relayed>,
) -> Result<()> {
    let leader = timeout(RUN_PATIENCE, await_leader(group)).await;
    let verdict = match leader {
        Ok(Ok(None)) => Ok(()),
        Ok(Err(error)) => Err(error),
        Ok(Ok(Some(_))) | Err(_) => Err(not_ready(group)),
    };
    wire::write(&mut send, &verdict).await?;
    let stream = tokio::io::join(Incoming { stream, _room: None }, send);
    verdict.map(|()| drop(relayed.send(Relayed { purpose, stream })))
}

/// Returns another replica that leads, or None once this one takes callers.
async fn await_leader(group: &Group) -> Result<Option<Id>> {
    let (mut standings, mut serving) = (group.standing.subscribe(), group.serving.subscribe());
    let patience = ELECTION_PATIENCE.max(6 * group.site.settings.election_timeout);
    loop {
        let (leader, term) = {
            let standing = standings.borrow_and_update();
            (standing.leader, standing.tenure.term)
        };
        let is_serving = *serving.borrow_and_update() == Some(term);
        let leaderless = group.leaderless_since.lock().map(|since| since.elapsed());
        match leader {
            Some(leader) if leader != group.me.id => return Ok(Some(leader)),
            Some(_) if is_serving => return Ok(None),
            None if leaderless >= Some(patience) => return Err(no_quorum(group)),
            _ => {}
        }
        tokio::select! {
            _ = standings.changed() => {}
            _ = serving.changed() => {}
            () = sleep(10 * PAUSE) => {}
        }
    }
}

async fn open(group: &Group, leader: Id, request: &Request) -> Result<RelayedStream> {
    let (connection, room) = find_room(group, leader).await?;
    let (send, mut stream) = wire::open(&connection, request).await?;
    wire::read::<Result<()>>(&mut stream).await??;
    Ok(tokio::io::join(Incoming { stream, _room: Some(room) }, send))
}

async fn find_room(group: &Group, leader: Id) -> Result<(Connection, OwnedSemaphorePermit)> {
    let contact = group.peers.contact(leader)?;
    let take = || {
        let mut relays = contact.relays.lock();
        relays.retain(|(connection, _)| connection.close_reason().is_none());
        // One that nobody uses is kept in reserve.
        let mut idle = 0;
        relays.retain(|(_, room)| {
            idle += usize::from(room.available_permits() == RELAYS_PER_CONNECTION);
            idle <= 1 || room.available_permits() < RELAYS_PER_CONNECTION
        });
        relays
            .iter()
            .find_map(|(it, room)| Some((it.clone(), room.clone().try_acquire_owned().ok()?)))
    };
    loop {
        if let Some(found) = take() {
            return Ok(found);
        }
        let _dialling = contact.dialling.lock().await;
        if let Some(found) = take() {
            return Ok(found);
        }
        let connection = contact::connect(group, leader).await?;
        contact.relays.lock().push((connection, Arc::new(Semaphore::new(RELAYS_PER_CONNECTION))));
    }
}

fn no_quorum(group: &Group) -> Error {
    error!(NoQuorum, [ListReplicas], "nothing was done, as {}", lack_of_majority(group))
}

/// A sentence with its way out.
pub(crate) fn lack_of_majority(group: &Group) -> String {
    let (roster, me) = (&group.roster().roster, &group.me.member.name);
    let absent = roster.members.keys().filter(|id| roster.votes(**id) && !group.is_reachable(**id));
    let absent = match absent.map(|id| roster.name_of(*id)).collect::<Vec<_>>().join(", ") {
        names if names.is_empty() => "they have yet to elect a leader".to_owned(),
        names => format!("{me} cannot reach {names}"),
    };
    format!(
        "{} has no majority of its replicas ({absent}); start or reconnect them, and list them to see how they are",
        group.site.computer()
    )
}

fn not_ready(group: &Group) -> Error {
    let computer = group.site.computer();
    error!(ServiceUnavailable, "the new leader of {computer} is not ready yet; try again shortly")
}
