//! The computers that were given a certificate, whose names are taken before they have joined.

use std::collections::BTreeMap;

use postroad_model::{ComputerId, Result, Timestamp, refuse};

use crate::{
    View,
    ledger::Management,
    records,
    state::directory::{Invited, Peer, Unsigned},
};

/// A holder notes each in an attachment named `invited/NAME/GUID`.
const INVITED: &str = "invited/";
/// The content of that attachment for a router, as release 0.1.0 wrote it. For others it was empty.
const ROUTER: &[u8] = b"router";
/// Tags are in each handshake, and in each copy of the directory.
const TAGS: usize = 16;
const TAG_BYTES: usize = 64;

impl View {
    /// Those that this holder has noted, and those that others have told of.
    pub(super) fn invitees(&self) -> BTreeMap<ComputerId, Invited> {
        let told = self.told_invitees().map(|(id, invited)| (id, invited.clone()));
        told.chain(self.noted_invitees("")).collect()
    }

    pub(super) fn invitee(&self, name: &str, id: ComputerId) -> Option<Invited> {
        let noted = self.noted_invitees(&format!("{name}/{id}")).next().map(|(_, it)| it);
        noted.or_else(|| self.directory.decree_about(&id.to_string()).cloned())
    }

    /// The computers that were invited under a name, and have neither joined nor been removed.
    pub(super) fn unused_invites(&self, name: &str) -> Vec<ComputerId> {
        let told = self.told_invitees().filter(|(_, it)| it.name == name).map(|(id, _)| id);
        let noted = self.noted_ids(&format!("{name}/"));
        let mut ids: Vec<ComputerId> = told.chain(noted).collect();
        ids.retain(|id| self.directory.name_of(*id).is_none());
        ids.sort();
        ids.dedup();
        ids
    }

    /// What to sign and publish, so that the other holders know of the unused named invites too.
    /// While there is no other, the members are spared these documents.
    pub fn invites_to_share(&self, now: Timestamp) -> Result<Vec<Unsigned>> {
        if self.holders().nth(1).is_none() {
            return Ok(Vec::new());
        }
        let is_news = |(id, invited): &(ComputerId, Invited)| {
            !invited.enrolled
                && self.directory.name_of(*id).is_none()
                && self.directory.version_about::<Invited>(&id.to_string()) == 0
        };
        let news = self.noted_invitees("").filter(is_news);
        news.map(|(id, it)| Unsigned::about(&id.to_string(), &it, (1, now.as_micros()))).collect()
    }

    /// The GUIDs in the notes whose `NAME/GUID` begins with a prefix.
    pub(super) fn noted_ids(&self, prefix: &str) -> impl Iterator<Item = ComputerId> + use<'_> {
        self.notes(prefix).map(|(_, id, _)| id)
    }

    fn noted_invitees(
        &self,
        prefix: &str,
    ) -> impl Iterator<Item = (ComputerId, Invited)> + use<'_> {
        self.notes(prefix).map(|(name, id, content)| {
            let released = |_| Invited { router: content == ROUTER, ..Invited::default() };
            let invited = records::decode(INVITED, content).unwrap_or_else(released);
            (id, Invited { name: name.to_owned(), ..invited })
        })
    }

    fn notes(&self, prefix: &str) -> impl Iterator<Item = (&str, ComputerId, &[u8])> + use<'_> {
        let first = format!("{INVITED}{prefix}");
        let notes = self.catalog.attachments.range(first.clone()..);
        notes.take_while(move |(key, _)| key.starts_with(&first)).filter_map(|(key, content)| {
            let (name, id) = key.strip_prefix(INVITED)?.split_once('/')?;
            Some((name, id.parse().ok()?, &content[..]))
        })
    }

    fn told_invitees(&self) -> impl Iterator<Item = (ComputerId, &Invited)> {
        let ids = self.directory.subjects::<Invited>("").filter_map(|it| it.strip_prefix('/'));
        ids.filter_map(|id| Some((id.parse().ok()?, self.directory.decree_about(id)?)))
    }
}

/// What a holder stores, so that it knows the name to be in use.
pub(super) fn note(peer: &Peer, enrolled: bool, now: Timestamp) -> Management {
    let (name, tags) = (peer.name.to_string(), peer.tags.clone());
    let invited = Invited { name, router: peer.router, tags, created_at: Some(now), enrolled };
    let attachment = format!("{INVITED}{}/{}", peer.name, peer.id);
    Management::Attach(attachment, Some(records::encode(&invited)))
}

/// In lower case and in order, each once.
pub(super) fn checked_tags(tags: &[String]) -> Result<Vec<String>> {
    let is_tag =
        |tag: &&String| (1..=TAG_BYTES).contains(&tag.len()) && tag.chars().all(is_name_character);
    if let Some(bad) = tags.iter().find(|tag| !is_tag(tag)) {
        refuse!(
            InvalidArgument,
            "{bad:?} cannot be a tag; use up to {TAG_BYTES} letters, digits, '-', '_' and '.'"
        );
    }
    let mut tags: Vec<String> = tags.iter().map(|tag| tag.to_ascii_lowercase()).collect();
    tags.sort();
    tags.dedup();
    if tags.len() > TAGS {
        refuse!(LimitExceeded, "there are {} tags and the limit is {TAGS}; give fewer", tags.len());
    }
    Ok(tags)
}

pub(super) fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-_.".contains(character)
}
