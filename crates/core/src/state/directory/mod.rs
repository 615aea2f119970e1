//! The directory: one record for each member, signed with that member's key.

mod blocks;
mod decree;
mod document;
mod edition;
mod invites;
mod lookup;
mod member;
mod powers;

use std::sync::Arc;

use postroad_model::{
    ComputerId,
    internal::{Host, Locator},
};
use postroad_protocol::{DocumentId, Features, Rank, Reason, ReasonCode};
use rpds::RedBlackTreeMapSync as Map;

pub(crate) use self::{
    blocks::Blocks,
    edition::Edition,
    invites::{Invited, Terms},
    member::{LAST_GENERATION, generation_of},
    powers::{Appointment, Grant, Holding, Step, rank, revocations},
};
pub use self::{
    decree::{Decree, Unsigned},
    document::{Document, Removal, UnknownDocument, Verified},
    member::{MemberRecord, Peer},
};
use self::{invites::is_about_invite, lookup::Lookup, powers::is_about_power};
pub use super::listing::ListedQueue;
use super::{listing::tag_of, revision::Revision};

/// The kind of the authority's document that has the fleet's set-up.
pub(crate) const SETUP_KIND: &str = "setup";

/// How many documents of unknown kinds are kept for each member, and for the authority.
const UNKNOWN_KINDS_PER_MEMBER: usize = 8;
const UNKNOWN_KINDS_OF_AUTHORITY: usize = 256;

/// The result of looking for a computer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found<'a> {
    Member(ComputerId, &'a str),
    Nobody,
    Removed,
    Several,
}

/// Its maps are persistent, so a copy has all but the changed entries in common with the one before.
#[derive(Clone, Debug, Default)]
pub struct Directory {
    documents: Map<ComputerId, Arc<Edition>>,
    lookup: Lookup,
    /// Of who the members are: their names, hosts, roles and keys, and who has the authority's powers.
    pub(crate) membership: Revision,
    /// Changes are numbered from 1. These have the last of each document, both ways round.
    changed: Map<u64, DocumentId>,
    changed_at: Map<DocumentId, u64>,
    /// The authority's decrees, and what is kept only for computers that understand it.
    unknown: Map<DocumentId, Arc<Edition>>,
}

impl Directory {
    pub fn get(&self, id: ComputerId) -> Option<&MemberRecord> {
        self.documents.get(&id)?.verified.document.member()
    }

    /// The name of a member, even of one that was removed.
    pub fn name_of(&self, id: ComputerId) -> Option<&str> {
        self.documents.get(&id)?.verified.document.name()
    }

    pub fn members(&self) -> impl Iterator<Item = &MemberRecord> {
        self.documents().filter_map(|verified| verified.document.member())
    }

    pub(crate) fn routers(&self) -> impl Iterator<Item = &MemberRecord> {
        self.lookup.routers.iter().filter_map(|id| self.get(*id))
    }

    /// More than one member may claim a name.
    pub(crate) fn named(&self, name: &str) -> impl Iterator<Item = &MemberRecord> {
        let claimants =
            self.lookup.names.get(name).into_iter().flatten().filter_map(|id| self.get(*id));
        claimants.filter(move |member| member.name == name)
    }

    pub(crate) fn contested_names(&self) -> impl Iterator<Item = &str> {
        let names = self.lookup.names.iter().filter(|(_, ids)| ids.len() > 1);
        names.map(|(name, _)| name.as_str()).filter(|name| self.named(name).count() > 1)
    }

    /// The public queues with a GUID or a label, each with its computer.
    pub(crate) fn listed(
        &self,
        locator: &Locator,
    ) -> impl Iterator<Item = (&MemberRecord, impl Iterator<Item = &ListedQueue>)> {
        let ids = tag_of(locator).into_iter().flat_map(|tag| self.lookup.queues.with(tag));
        ids.filter_map(|id| self.get(id)).map(|member| (member, member.queues_named(locator)))
    }

    /// The number of the last change, or 0.
    pub(crate) fn last_change(&self) -> u64 {
        self.changed.last().map_or(0, |(number, _)| *number)
    }

    /// The documents that have changed since an earlier copy had this as its last change.
    pub(crate) fn changed_since(&self, change: u64) -> impl Iterator<Item = &DocumentId> {
        self.changed.range(change + 1..).map(|(_, id)| id)
    }

    /// The members, and those that were removed, whose GUIDs are in a range.
    pub(crate) fn known_among(
        &self,
        ids: std::ops::RangeInclusive<ComputerId>,
    ) -> impl Iterator<Item = ComputerId> {
        self.documents.range(ids).map(|(id, _)| *id)
    }

    /// Records and removals.
    pub fn documents(&self) -> impl Iterator<Item = &Verified> {
        self.documents.values().map(|edition| &edition.verified)
    }

    /// The same, and then the documents of unknown kinds.
    pub fn all_documents(&self) -> impl Iterator<Item = &Verified> {
        self.editions().map(|edition| &edition.verified)
    }

    pub fn document(&self, id: &DocumentId) -> Option<&Verified> {
        self.edition(id).map(|edition| &edition.verified)
    }

    /// What an invite carries: who the members are, who has power over them, and the set-up.
    pub fn for_invite(&self) -> impl Iterator<Item = &Verified> {
        let powers = self.unknown.iter().filter(|(id, _)| is_about_power(id) || is_setup(id));
        self.documents().chain(powers.map(|(_, edition)| &edition.verified))
    }

    /// What the authority's document of a kind says, if there is one and this release can read it.
    /// Each version is parsed once.
    pub fn decree<T: Decree>(&self) -> Option<&T> {
        self.decree_about("")
    }

    /// The version and the epoch of that document.
    pub fn decree_rank<T: Decree>(&self) -> Option<Rank> {
        self.unknown.get(&decree::id_of::<T>("")).map(|edition| edition.rank())
    }

    pub(crate) fn decree_about<T: Decree>(&self, subject: &str) -> Option<&T> {
        self.unknown.get(&decree::id_of::<T>(subject))?.content()
    }

    /// 0 if there is no such document.
    pub(crate) fn version_about<T: Decree>(&self, subject: &str) -> u64 {
        self.unknown.get(&decree::id_of::<T>(subject)).map_or(0, |edition| edition.rank().0)
    }

    /// The subjects of a kind's documents that begin with a prefix, without it.
    pub(crate) fn subjects<T: Decree>(
        &self,
        prefix: &str,
    ) -> impl Iterator<Item = &str> + use<'_, T> {
        let first = decree::id_of::<T>(prefix);
        self.unknown.range(first.clone()..).map_while(move |(document, _)| {
            document.kind.strip_prefix(&first.kind).filter(|_| document.id == first.id)
        })
    }

    pub(crate) fn possible_holders(&self) -> impl Iterator<Item = &MemberRecord> {
        self.lookup.possible_holders.iter().filter_map(|id| self.get(*id))
    }

    pub(crate) fn editions(&self) -> impl Iterator<Item = &Arc<Edition>> {
        self.documents.values().chain(self.unknown.values())
    }

    pub(crate) fn edition(&self, id: &DocumentId) -> Option<&Arc<Edition>> {
        if id.kind.is_empty() { self.documents.get(&id.id) } else { self.unknown.get(id) }
    }

    /// What two members may use between them, however many routers lie on the way.
    pub fn shared_features(&self, one: ComputerId, other: ComputerId) -> Features {
        let both = self.get(one).zip(self.get(other));
        both.map(|(one, other)| one.features.shared_with(&other.features)).unwrap_or_default()
    }

    /// What to tell the holder of a certificate that does not count any more.
    pub fn revocation(&self, peer: &Peer) -> Option<Reason> {
        match self.get(peer.id) {
            Some(record) if record.generation() > peer.generation => Some(Reason::new(
                ReasonCode::REPLACED,
                "this computer was replaced, and its key is revoked; start it with `postroad serve --join` and the invite that replaced it, or give it a new identity with `postroad computer reidentify`",
            )),
            None if self.is_removed(peer.id) => Some(Reason::new(
                ReasonCode::REMOVED,
                "this computer was removed from the cluster; give it a new identity with `postroad computer reidentify`",
            )),
            _ => None,
        }
    }

    pub fn is_removed(&self, id: ComputerId) -> bool {
        self.documents.get(&id).is_some_and(|it| it.verified.document.member().is_none())
    }

    /// Whether a document is to be kept, in place of any earlier version.
    pub fn is_news(&self, document: &Document) -> bool {
        let known = self.document(&document.id());
        let outranks = known.is_none_or(|known| known.document.rank() < document.rank());
        let Document::Unknown(unknown) = document else { return outranks };
        let limit = match unknown.is_by_authority() {
            true => UNKNOWN_KINDS_OF_AUTHORITY,
            false => UNKNOWN_KINDS_PER_MEMBER,
        };
        // No limit may keep a revocation out.
        let is_exempt = |id: &DocumentId| is_about_power(id) || is_about_invite(id);
        let counted = self.unknown_by(unknown.id).filter(|it| !is_exempt(&it.document_id()));
        outranks
            && !self.is_revoked(unknown)
            && (known.is_some() || is_exempt(&document.id()) || counted.count() < limit)
    }

    /// Returns the documents that it has made void, by revoking the key that signed them.
    pub(crate) fn insert(&mut self, verified: Verified) -> Vec<DocumentId> {
        self.note_change(verified.document.id());
        let Some(name) = verified.document.name() else {
            let id = verified.document.id();
            if is_about_power(&id) {
                self.membership.renew();
                let holder =
                    id.kind.strip_prefix(Holding::KIND).and_then(|it| it[1..].parse().ok());
                holder.into_iter().for_each(|it| self.lookup.possible_holders.insert_mut(it));
            }
            self.unknown.insert_mut(id, Arc::new(Edition::new(verified)));
            return Vec::new();
        };
        let (id, after) = (verified.document.subject(), verified.document.member());
        let earlier = self.documents.get(&id).cloned();
        let before = earlier.as_ref().and_then(|it| it.verified.document.member());
        if after.is_none()
            || before.map(MemberRecord::identity) != after.map(MemberRecord::identity)
        {
            self.membership.renew();
            self.lookup.claim_name(name, id);
        }
        self.lookup.replace(id, before, after);
        self.documents.insert_mut(id, Arc::new(Edition::new(verified)));
        let void = self.unknown_by(id).filter(|unknown| self.is_revoked(unknown));
        let void: Vec<DocumentId> = void.map(UnknownDocument::document_id).collect();
        for id in &void {
            self.unknown.remove_mut(id);
        }
        void
    }

    fn note_change(&mut self, id: DocumentId) {
        let number = self.last_change() + 1;
        if let Some(earlier) = self.changed_at.get(&id) {
            self.changed.remove_mut(earlier);
        }
        self.changed_at.insert_mut(id.clone(), number);
        self.changed.insert_mut(number, id);
    }

    fn unknown_by(&self, id: ComputerId) -> impl Iterator<Item = &UnknownDocument> {
        let from_first = self.unknown.range(DocumentId { id, kind: String::new() }..);
        from_first.map_while(move |(_, edition)| match &edition.verified.document {
            Document::Unknown(unknown) if unknown.id == id => Some(unknown),
            _ => None,
        })
    }

    fn is_revoked(&self, unknown: &UnknownDocument) -> bool {
        self.is_removed(unknown.id)
            || self.get(unknown.id).is_some_and(|author| author.generation() > unknown.generation())
    }

    /// Looks by name or GUID, and then among the addresses, where `me` wins a tie.
    pub(crate) fn find(&self, host: &Host, me: ComputerId) -> Found<'_> {
        let by_address = |host: String| {
            let ids: Vec<ComputerId> = self.lookup.hosts.with(host).collect();
            self.one_of(if ids.contains(&me) { std::slice::from_ref(&me) } else { &ids })
        };
        match host {
            Host::Local => self.one_of(&[me]),
            Host::Id(id) => self.one_of(&[*id]),
            Host::Address(address) => by_address(address.to_string()),
            Host::Name(name) => match self.lookup.names.get(name) {
                Some(claimants) => self.one_of(claimants),
                None => by_address(name.to_ascii_lowercase()),
            },
        }
    }

    fn one_of(&self, ids: &[ComputerId]) -> Found<'_> {
        let mut members = ids.iter().filter_map(|id| self.get(*id));
        match (members.next(), members.next()) {
            (Some(member), None) => Found::Member(member.id, &member.name),
            (Some(_), Some(_)) => Found::Several,
            (None, _) if ids.iter().any(|id| self.is_removed(*id)) => Found::Removed,
            (None, _) => Found::Nobody,
        }
    }
}

pub(crate) fn is_setup(DocumentId { id, kind }: &DocumentId) -> bool {
    id.0.is_nil() && kind == SETUP_KIND
}
