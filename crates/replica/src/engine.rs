//! openraft's types, and ours for the same things.

use std::{collections::BTreeMap, fmt, sync::Arc};

use bytes::Bytes;
use openraft::{
    Config, SnapshotPolicy, StepDownPolicy,
    type_config::alias,
    vote::leader_id_std::{CommittedLeaderId, LeaderId},
};
use parking_lot::Mutex;
use postroad_core::Commit;
use postroad_protocol::Epoch;
use serde::{Deserialize, Serialize};

use crate::{
    Settings,
    credential::PublicKey,
    roster::{Id, Member, Place, PlacedRoster, Roster},
};

openraft::declare_raft_types!(
    pub(crate) Types:
        D = Order,
        // Whether the store took the entry.
        R = bool,
        Node = Member,
        // The default allows several leaders in one term, and peers go by terms.
        LeaderId = LeaderId<u64, Id>,
);

pub(crate) type Entry = alias::EntryOf<Types>;
pub(crate) type LogId = openraft::LogId<CommittedLeaderId<u64>>;
pub(crate) type Membership = openraft::Membership<Id, Member>;
pub(crate) type StoredMembership = openraft::StoredMembership<CommittedLeaderId<u64>, Membership>;
pub(crate) type Vote = openraft::Vote<LeaderId<u64, Id>>;

/// What a leader has every store do.
#[derive(Clone)]
pub(crate) enum Order {
    /// Take the commits of this run from now on.
    Begin(Epoch),
    Commit {
        encoded: Bytes,
        /// On the leader, until it is applied. That spares it the decoding.
        decided: Arc<Mutex<Option<Commit>>>,
    },
    /// Replace the keys of the invitations, which are kept by name.
    Invitations(BTreeMap<String, PublicKey>),
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Begin(epoch) => write!(f, "begin {epoch}"),
            Self::Commit { encoded, .. } => write!(f, "a commit of {} bytes", encoded.len()),
            Self::Invitations(keys) => write!(f, "{} invitations", keys.len()),
        }
    }
}

/// It shows no message's body.
impl fmt::Debug for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A vote, as it is stored and sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ballot {
    pub(crate) term: u64,
    pub(crate) candidate: Id,
    /// Whether the candidate is known to have won.
    pub(crate) won: bool,
}

impl From<Vote> for Ballot {
    fn from(vote: Vote) -> Self {
        let LeaderId { term, voted_for } = vote.leader_id;
        Self { term, candidate: voted_for, won: vote.committed }
    }
}

impl From<Ballot> for Vote {
    fn from(Ballot { term, candidate, won }: Ballot) -> Self {
        Self { leader_id: LeaderId { term, voted_for: candidate }, committed: won }
    }
}

impl From<LogId> for Place {
    fn from(id: LogId) -> Self {
        Self { term: id.leader_id.term, index: id.index }
    }
}

impl From<Place> for LogId {
    fn from(Place { term, index }: Place) -> Self {
        Self::new(CommittedLeaderId::new(term), index)
    }
}

impl From<&Membership> for Roster {
    fn from(membership: &Membership) -> Self {
        let members = membership.nodes().map(|(id, member)| (*id, member.clone())).collect();
        Self { voters: membership.get_joint_config().clone(), members }
    }
}

impl From<Roster> for Membership {
    fn from(Roster { voters, members }: Roster) -> Self {
        // It fails only if a voter is no member, which no roster from the engine has.
        Self::new(voters, members).unwrap_or_default()
    }
}

impl From<&StoredMembership> for PlacedRoster {
    fn from(stored: &StoredMembership) -> Self {
        Self { place: stored.log_id().map(Place::from), roster: stored.membership().into() }
    }
}

impl From<PlacedRoster> for StoredMembership {
    fn from(PlacedRoster { place, roster }: PlacedRoster) -> Self {
        Self::new(place.map(LogId::from), roster.into())
    }
}

pub(crate) fn config(settings: &Settings) -> Config {
    let timeout = settings.election_timeout.as_millis() as u64;
    Config {
        heartbeat_interval: settings.heartbeat().as_millis() as u64,
        election_timeout_min: timeout / 2,
        election_timeout_max: timeout,
        // A replica that was cut off then returns without deposing the leader.
        enable_pre_vote: Some(true),
        // Without it, a leader that sends but cannot hear keeps the others from electing.
        quorum_loss_probe_interval: Some(2 * timeout),
        // These count entries. The keeper goes by bytes.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        // A leader hands over before it is removed.
        removed_leader_step_down: StepDownPolicy::After(0),
        backoff: Some("20ms ...200ms".into()),
        ..Config::default()
    }
}
