//! The indexes of the directory, so that no lookup visits every member.

use std::collections::BTreeSet;

use postroad_model::ComputerId;
use rpds::{RedBlackTreeMapSync as Map, RedBlackTreeSetSync as Set};
use uuid::Uuid;

use super::member::MemberRecord;
use crate::state::indexed::Tag;

#[derive(Clone, Debug, Default)]
pub(super) struct Lookup {
    /// With those of the computers that were removed.
    pub(super) names: Map<String, Vec<ComputerId>>,
    pub(super) hosts: Members<String>,
    /// By the GUIDs and labels of their public queues.
    pub(super) queues: Members<Tag>,
    pub(super) routers: Set<ComputerId>,
    /// The founder, and all that the authority has ever named as holders.
    pub(super) possible_holders: Set<ComputerId>,
}

impl Lookup {
    pub(super) fn claim_name(&mut self, name: &str, id: ComputerId) {
        let mut claimants = self.names.get(name).cloned().unwrap_or_default();
        if !claimants.contains(&id) {
            claimants.push(id);
            self.names.insert_mut(name.to_owned(), claimants);
        }
    }

    /// Follows a change of a computer's record. Without one, it is not a member.
    pub(super) fn replace(
        &mut self,
        id: ComputerId,
        before: Option<&MemberRecord>,
        after: Option<&MemberRecord>,
    ) {
        let records = [before, after];
        if before.map(|it| &it.addresses) != after.map(|it| &it.addresses) {
            let hosts = |it: Option<&MemberRecord>| it.iter().flat_map(|it| it.hosts()).collect();
            self.hosts.replace(id, records.map(hosts));
        }
        if before.map(|it| &it.queues) != after.map(|it| &it.queues) {
            let tags = |record: Option<&MemberRecord>| {
                let queues = record.into_iter().flat_map(|it| it.queues.iter());
                queues.flat_map(|queue| queue.cluster_tags()).collect()
            };
            self.queues.replace(id, records.map(tags));
        }
        if after.is_some_and(|it| it.founder) && !self.possible_holders.contains(&id) {
            self.possible_holders.insert_mut(id);
        }
        match after.is_some_and(|it| it.router) {
            true => self.routers.insert_mut(id),
            false => drop(self.routers.remove_mut(&id)),
        }
    }
}

/// The computers that have each key.
#[derive(Clone, Debug)]
pub(super) struct Members<K: Ord>(Set<(K, ComputerId)>);

impl<K: Ord> Default for Members<K> {
    fn default() -> Self {
        Self(Set::default())
    }
}

impl<K: Ord + Clone> Members<K> {
    pub(super) fn with(&self, key: K) -> impl Iterator<Item = ComputerId> {
        let (first, last) = (ComputerId(Uuid::nil()), ComputerId(Uuid::max()));
        self.0.range((key.clone(), first)..=(key, last)).map(|(_, id)| *id)
    }

    fn replace(&mut self, id: ComputerId, [before, after]: [BTreeSet<K>; 2]) {
        for key in before.difference(&after) {
            self.0.remove_mut(&(key.clone(), id));
        }
        after.difference(&before).for_each(|key| self.0.insert_mut((key.clone(), id)));
    }
}
