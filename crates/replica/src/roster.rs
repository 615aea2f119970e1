//! Who the replicas are.

use std::collections::{BTreeMap, BTreeSet};

use postroad_core::replicas::has_majority;
use postroad_model::{Transport, internal::Address};
use serde::{Deserialize, Serialize};

use crate::credential::{PublicKey, SecretKey, Signature};

/// Drawn when a replica joins. One that has lost its log never gets the same again, since it has
/// forgotten what it promised under that id.
pub(crate) type Id = u64;

/// The place of an entry in the log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) term: u64,
    pub(crate) index: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub(crate) name: String,
    pub(crate) key: PublicKey,
    pub(crate) addresses: Vec<String>,
    /// No roster before this index has it.
    pub(crate) since: u64,
    /// The key of the leader that admitted it, and that one's signature. With them it can prove
    /// itself to a replica that was away at the time.
    pub(crate) sponsor: Option<(PublicKey, Signature)>,
}

impl Member {
    pub(crate) fn sponsored(mut self, id: Id, sponsor: &SecretKey) -> Self {
        self.sponsor = Some((sponsor.public(), sponsor.sign(&self.statement(id))));
        self
    }

    fn statement(&self, id: Id) -> Vec<u8> {
        json(&("Postroad replica admitted", id, &self.name, &self.key, self.since))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Roster {
    /// Two sets while the voters change, and a majority of each is then needed.
    pub(crate) voters: Vec<BTreeSet<Id>>,
    pub(crate) members: BTreeMap<Id, Member>,
}

/// A roster, and the entry that holds it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PlacedRoster {
    pub(crate) place: Option<Place>,
    pub(crate) roster: Roster,
}

impl Roster {
    pub(crate) fn votes(&self, id: Id) -> bool {
        self.voters.iter().any(|voters| voters.contains(&id))
    }

    pub(crate) fn has_majority(&self, passes: impl Fn(Id) -> bool) -> bool {
        self.voters.iter().all(|voters| has_majority(voters, &passes))
    }

    pub(crate) fn named(&self, name: &str) -> impl Iterator<Item = Id> {
        self.members.iter().filter(move |(_, member)| member.name == name).map(|(id, _)| *id)
    }

    pub(crate) fn name_of(&self, id: Id) -> &str {
        self.members.get(&id).map_or("another replica", |member| &member.name)
    }

    /// Those of all the members. The order is the same on every replica.
    pub(crate) fn addresses(&self) -> Vec<String> {
        let mut seen = BTreeSet::new();
        let mut members = Vec::from_iter(self.members.values());
        members.sort_by_key(|member| member.since);
        let all = members.into_iter().flat_map(|member| &member.addresses);
        all.filter(|address| seen.insert(*address)).cloned().collect()
    }
}

impl PlacedRoster {
    pub(crate) fn index(&self) -> u64 {
        self.place.map_or(0, |place| place.index)
    }

    /// Whether one of these members has admitted another since.
    pub(crate) fn has_sponsored(&self, id: Id, member: &Member) -> bool {
        let is_member =
            |key: &PublicKey| self.roster.members.values().any(|known| known.key == *key);
        let is_valid = |(key, signature): &(PublicKey, Signature)| {
            key.has_signed(&member.statement(id), signature)
        };
        member.since > self.index()
            && member.sponsor.as_ref().is_some_and(|it| is_member(&it.0) && is_valid(it))
    }
}

/// Replicas speak only UDP among themselves.
pub(crate) fn dialable(addresses: &[String]) -> Vec<&str> {
    let is_udp = |address: &&str| Address::transport_of(address) == Transport::Udp;
    addresses.iter().map(String::as_str).filter(is_udp).collect()
}

pub(crate) fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("its maps have numbers or text as keys")
}
