//! The directory: one record for each member, signed with that member's key.

mod blocks;
mod document;
mod edition;
mod member;

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use postroad_model::{ComputerId, internal::Host};
use postroad_protocol::{DocumentId, Features, Reason, ReasonCode};

pub(crate) use self::{
    blocks::Blocks,
    edition::Edition,
    member::{LAST_GENERATION, generation_of},
};
pub use self::{
    document::{Document, Removal, UnknownDocument, Verified},
    member::{ListedQueue, MemberRecord, Peer},
};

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

#[derive(Clone, Debug, Default)]
pub struct Directory {
    documents: BTreeMap<ComputerId, Arc<Edition>>,
    names: BTreeMap<String, Vec<ComputerId>>,
    /// Kept only to be passed on to computers that understand them.
    unknown: BTreeMap<DocumentId, Arc<Edition>>,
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
        outranks
            && !self.is_revoked(unknown)
            && (known.is_some() || self.unknown_by(unknown.id).count() < limit)
    }

    /// Returns the documents that it has made void, by revoking the key that signed them.
    pub(crate) fn insert(&mut self, verified: Verified) -> Vec<DocumentId> {
        let Some(name) = verified.document.name() else {
            self.unknown.insert(verified.document.id(), Arc::new(Edition::new(verified)));
            return Vec::new();
        };
        let id = verified.document.subject();
        let claimants = self.names.entry(name.to_owned()).or_default();
        if !claimants.contains(&id) {
            claimants.push(id);
        }
        self.documents.insert(id, Arc::new(Edition::new(verified)));
        let void = self.unknown_by(id).filter(|unknown| self.is_revoked(unknown));
        let void: Vec<DocumentId> = void.map(UnknownDocument::document_id).collect();
        self.unknown.retain(|id, _| !void.contains(id));
        void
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
        let by_address = |fits: &dyn Fn(&str) -> bool| {
            let fitting = self.members().filter(|member| member.hosts().any(|host| fits(&host)));
            let ids: Vec<ComputerId> = fitting.map(|member| member.id).collect();
            self.one_of(if ids.contains(&me) { std::slice::from_ref(&me) } else { &ids })
        };
        match host {
            Host::Local => self.one_of(&[me]),
            Host::Id(id) => self.one_of(&[*id]),
            Host::Address(address) => by_address(&|host| host.parse::<IpAddr>() == Ok(*address)),
            Host::Name(name) => match self.names.get(name) {
                Some(claimants) => self.one_of(claimants),
                None => by_address(&|host| host.eq_ignore_ascii_case(name)),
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
