//! What a computer says of its replicas.

use serde::{Deserialize, Serialize};

/// What a replica does for its computer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReplicaRole {
    /// It decides every change.
    Leader,
    /// It keeps a copy, votes, and can take the lead.
    Follower,
    /// It keeps a copy, but has no vote.
    #[default]
    Learner,
}

/// One replica of a computer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ReplicaInfo {
    /// Its name. The first replica has its computer's.
    pub name: String,
    /// What it does.
    pub role: ReplicaRole,
    /// Whether the request came in through it.
    pub here: bool,
    /// Where the others dial it.
    pub address: String,
    /// Whether the replica that answers is in touch with it.
    pub reachable: bool,
    /// How many commits it has yet to apply; absent if it has not been heard from.
    pub lag: Option<u64>,
    /// Why it is not reachable.
    pub last_error: Option<String>,
    /// The term in which it was elected, if it leads. Terms rise with every election, and a lone
    /// computer has none.
    pub term: Option<u64>,
}

/// How a connection reaches a computer that has replicas.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ReplicaRoute {
    /// The replica that took the connection.
    pub through: String,
    /// The replica that answers.
    pub leader: String,
    /// Where the leader listens.
    pub leader_addresses: Vec<String>,
    /// Where all the replicas listen.
    pub addresses: Vec<String>,
}
