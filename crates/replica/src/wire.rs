//! What replicas say to each other: JSON behind its length, and entries as the log keeps them.
//!
//! A connection's first stream has the handshake. Each later one begins with a [`Request`].

use std::{io, time::Duration};

use openraft::raft::{AppendEntriesRequest, AppendError, AppendResult, ConflictHint};
use postroad_model::{Result, Timestamp, error, refuse};
use postroad_transport::lost;
use quinn::{Connection, RecvStream, SendStream};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::timeout,
};

use crate::{
    engine::{Ballot, LogId, Types},
    lineage::{Lineage, Point},
    record::{self, HEADER_BYTES, Header},
    roster::{Place, json},
};

/// Enough for the list of files of a store of terabytes.
const JSON_BYTES: u32 = 16 << 20;
/// More than the ledger puts in one commit.
const ENTRY_BYTES: u32 = 1 << 30;
/// Progress is looked for after each piece of this size.
pub(crate) const PIECE_BYTES: usize = 64 << 10;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    /// Each byte that follows is answered with a [`Status`].
    Status,
    /// Appends follow, and each is answered with an [`Appended`].
    Append,
    Vote {
        /// Only asks whether the vote would be granted.
        is_trial: bool,
        ballot: Ballot,
        last: Option<Place>,
        handed_by: Option<Ballot>,
    },
    HandOver {
        from: Ballot,
        to: u64,
        last: Option<Place>,
    },
    /// The name and size of each file. Once that is agreed to, their contents follow.
    Snapshot {
        ballot: Ballot,
        files: Vec<(String, u64)>,
    },
    /// Once that is agreed to, the stream carries a caller's bytes to the leader.
    Relay(serde_json::Value),
}

/// An `end` is the index after the last entry.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Status {
    pub(crate) applied_end: u64,
    /// Of what is both committed and synced. The replica never has less again.
    pub(crate) held_end: u64,
    /// Whether its disk is above its floor.
    pub(crate) has_room: bool,
    pub(crate) wall: Timestamp,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Voted {
    pub(crate) granted: bool,
    pub(crate) ballot: Ballot,
    pub(crate) last: Option<Place>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Append {
    pub(crate) ballot: Ballot,
    previous: Option<Place>,
    /// The leader's at `previous`, unless it has purged that.
    lineage: Option<Lineage>,
    committed: Option<Place>,
    /// How many follow.
    pub(crate) entries: usize,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Appended {
    Through(Option<Place>),
    Conflict(Place, Option<Vec<Place>>),
    HigherVote(Ballot),
}

impl From<AppendResult<Types>> for Appended {
    fn from(result: AppendResult<Types>) -> Self {
        match result {
            Ok(last) => Self::Through(last.map(Place::from)),
            Err(AppendError::Conflict { log_id, hint }) => {
                let hint = hint.map(|hint| hint.log_ids.into_iter().map(Place::from).collect());
                Self::Conflict(log_id.into(), hint)
            }
            Err(AppendError::HigherVote(vote)) => Self::HigherVote(vote.into()),
        }
    }
}

impl From<Appended> for AppendResult<Types> {
    fn from(answer: Appended) -> Self {
        match answer {
            Appended::Through(last) => Ok(last.map(LogId::from)),
            Appended::Conflict(place, hint) => {
                let hint =
                    hint.map(|it| ConflictHint::new(it.into_iter().map(LogId::from).collect()));
                Err(AppendError::Conflict { log_id: place.into(), hint })
            }
            Appended::HigherVote(ballot) => Err(AppendError::HigherVote(ballot.into())),
        }
    }
}

/// Opens a stream, and says what it is for.
pub(crate) async fn open(
    connection: &Connection,
    first: &impl Serialize,
) -> Result<(SendStream, RecvStream)> {
    let (mut send, receive) = connection.open_bi().await.map_err(lost)?;
    write(&mut send, first).await.map(|()| (send, receive))
}

pub(crate) async fn write(send: &mut SendStream, value: &impl Serialize) -> Result<()> {
    let json = json(value);
    send.write_all(&[&(json.len() as u32).to_le_bytes(), &json[..]].concat()).await.map_err(lost)
}

pub(crate) async fn read<T: DeserializeOwned>(receive: &mut RecvStream) -> Result<T> {
    next(receive).await?.ok_or_else(|| lost(io::ErrorKind::UnexpectedEof))
}

/// None if the stream ends first.
pub(crate) async fn next<T: DeserializeOwned>(receive: &mut RecvStream) -> Result<Option<T>> {
    let length = match receive.read_u32_le().await {
        Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
        read => read.map_err(lost)?,
    };
    if length > JSON_BYTES {
        refuse!(Protocol, "a replica sent {length} bytes, and the limit is {JSON_BYTES}");
    }
    let mut bytes = Vec::new();
    receive.take(length.into()).read_to_end(&mut bytes).await.map_err(lost)?;
    serde_json::from_slice(&bytes).map(Some).map_err(malformed)
}

/// Calls `moved` whenever a piece has left.
pub(crate) async fn write_append(
    send: &mut SendStream,
    request: &AppendEntriesRequest<Types>,
    lineage: Option<Lineage>,
    moved: impl Fn(),
) -> Result<()> {
    let [previous, committed] =
        [request.prev_log_id, request.leader_commit].map(|id| id.map(Place::from));
    let (ballot, entries) = (request.vote.into(), request.entries.len());
    write(send, &Append { ballot, previous, lineage, committed, entries }).await?;
    for entry in &request.entries {
        let (header, mut payload) = record::encode(entry);
        AsyncWriteExt::write_all(send, &header.encode()).await.map_err(lost)?;
        while !payload.is_empty() {
            let piece = payload.split_to(payload.len().min(PIECE_BYTES));
            send.write_chunk(piece).await.map_err(lost)?;
            moved();
        }
    }
    Ok(())
}

/// Reads the entries that follow the head of an append. Also returns the points of the leader's log
/// that they show.
pub(crate) async fn read_entries(
    receive: &mut RecvStream,
    head: Append,
) -> Result<(AppendEntriesRequest<Types>, Vec<Point>)> {
    let first = head.previous.zip(head.lineage).map(|(place, lineage)| Point { place, lineage });
    let (mut entries, mut points) = (Vec::new(), Vec::from_iter(first));
    for _ in 0..head.entries {
        let mut bytes = [0; HEADER_BYTES];
        AsyncReadExt::read_exact(receive, &mut bytes).await.map_err(lost)?;
        let header = Header::decode(&bytes).map_err(malformed)?;
        let mut payload = Vec::with_capacity(header.length.min(ENTRY_BYTES) as usize);
        let mut rest = receive.take(payload.capacity() as u64);
        while payload.len() < payload.capacity()
            && rest.read_buf(&mut payload).await.map_err(lost)? > 0
        {}
        header.verify(&payload).map_err(malformed)?;
        entries.push(header.entry(payload.into()).map_err(malformed)?);
        let lineage = points.last().map(|last| last.lineage + header.lineage());
        points.extend(lineage.map(|lineage| Point { place: header.place, lineage }));
    }
    let [prev_log_id, leader_commit] =
        [head.previous, head.committed].map(|it| it.map(LogId::from));
    let vote = head.ballot.into();
    Ok((AppendEntriesRequest { vote, prev_log_id, entries, leader_commit }, points))
}

/// Gives up on an exchange that takes too long.
pub(crate) async fn within<T>(
    limit: Duration,
    exchange: impl Future<Output = Result<T>>,
) -> Result<T> {
    timeout(limit, exchange).await.unwrap_or_else(|_| Err(silent()))
}

pub(crate) fn silent() -> postroad_model::Error {
    error!(ComputerUnreachable, "it has stopped answering")
}

fn malformed(cause: impl std::fmt::Display) -> postroad_model::Error {
    error!(Protocol, "what another replica sent is not valid: {cause}")
}
