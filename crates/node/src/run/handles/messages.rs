//! What each kind of actor can be told.

use std::sync::Arc;

use postroad_core::{
    Event, Stored,
    audit::Act,
    cluster::{Connection, Ending, LinkId, PeerHello, Unreached},
    queue::{Depth, Subqueue},
    session::{Command, OpenReader},
};
use postroad_model::{
    ComputerId, LookupId, MessageId, OutgoingInfo, QueueName, Redirected, Result, inquiry::Routing,
};
use postroad_protocol::{Reason, Tenure, TransferAnswer};
use tokio::sync::oneshot;

use super::{Loaded, ReadTicket};

/// Loaded messages, each with what the routing plugins said of it, if they were asked.
pub(crate) type Routed = Vec<(LookupId, Option<Arc<Stored>>, Option<Routing>)>;

pub(crate) enum ComputerMessage {
    ViewChanged,
    Hello(Connection, PeerHello),
    Pong(LinkId),
    Closed(Connection, Ending),
    DialFailed(ComputerId, Reason),
    WebsocketFailed(ComputerId, Unreached),
    Want(ComputerId),
    /// The same from the outgoing queue with this number.
    WantOf(u32, ComputerId),
    /// The tenure, and the addresses of all the replicas.
    Replicas(Option<Tenure>, Vec<String>),
    Alarm,
}

pub(crate) enum QueueMessage {
    Events(Vec<Event>),
    Open(OpenReader, oneshot::Sender<Result<()>>),
    Read(ReadTicket),
    Command(Command),
    Purge(Subqueue, Act, oneshot::Sender<u64>),
    Depth(Subqueue, oneshot::Sender<Depth>),
    Find(MessageId, oneshot::Sender<Vec<(Subqueue, LookupId)>>),
    Alarm,
}

pub(crate) enum OutgoingMessage {
    Events(Vec<Event>),
    TopologyChanged,
    PolicyChanged,
    Loaded(Loaded),
    /// With the revision of the plugins at the time that they were asked.
    Routed(Routed, u32),
    Answer(LinkId, TransferAnswer),
    /// A link's budget has room for it.
    Called,
    Purge(Act, oneshot::Sender<Redirected>),
    Redirect {
        to: QueueName,
        include_in_doubt: bool,
        act: Act,
        reply: oneshot::Sender<Redirected>,
    },
    Describe(oneshot::Sender<OutgoingInfo>),
    Find(MessageId, oneshot::Sender<Option<(Vec<LookupId>, OutgoingInfo)>>),
    Alarm,
}
