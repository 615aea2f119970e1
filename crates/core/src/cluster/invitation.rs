//! Whom the founder may invite, and what an invite revokes.

use std::collections::BTreeSet;

use bytes::Bytes;
use postroad_model::{
    ComputerId, Result, Timestamp,
    internal::{Host, check_computer_name},
    refuse,
};

use crate::{
    View,
    ledger::Management,
    state::directory::{Found, LAST_GENERATION, MemberRecord, Peer},
};

/// The founder notes each invite in an attachment named `invited/NAME/GUID`.
const INVITED: &str = "invited/";
/// The content of that attachment, for a router.
const ROUTER: &[u8] = b"router";

/// An invite that may be issued.
#[derive(Clone, Debug)]
pub struct Invitation {
    /// What its certificate is to say.
    pub peer: Peer,
    /// The further unused invites of the name, to be removed.
    pub spares: Vec<ComputerId>,
    /// For a replacement, all that is known of the computer that it replaces.
    predecessor: Option<MemberRecord>,
}

impl View {
    /// Checks an invite. A computer that replaces none gets the GUID `fresh`.
    pub fn invitation(
        &self,
        name: &str,
        router: bool,
        replace: bool,
        fresh: ComputerId,
        now: Timestamp,
    ) -> Result<Invitation> {
        check_computer_name(name)?;
        let name = name.to_ascii_lowercase();
        let member = match self.find(&Host::Name(name.clone())) {
            Found::Member(id, known) if known == name => self.directory.get(id),
            Found::Several => Some(self.member(&name)?),
            _ => None,
        };
        let mut spares = self.unused_invites(&name);
        let mut peer = Peer { id: fresh, name: name.as_str().into(), router, generation: 0 };
        let predecessor = match (member, replace) {
            (Some(member), _) if member.founder => {
                refuse!(ComputerExists, "{name} is the founder itself; invite another name")
            }
            (Some(_), false) => refuse!(
                ComputerExists,
                "{name} is already a member; if it was wiped, lost or stolen, invite it again with --replace, which revokes its key"
            ),
            (Some(member), true) => member.clone(),
            // It may have joined unknown to the founder, so the replacement takes over its GUID too.
            (None, _) => match (spares.pop(), replace) {
                (None, false) => return Ok(Invitation { peer, spares, predecessor: None }),
                (None, true) => refuse!(
                    ComputerNotFound,
                    "{name} is neither a member nor invited, so there is nothing to replace; leave out --replace"
                ),
                (Some(_), false) => refuse!(
                    ComputerExists,
                    "{name} is already invited; use that invite, or revoke it and make another with --replace"
                ),
                (Some(id), true) => {
                    let router = self.catalog.attachments[&note_name(&name, id)] == ROUTER;
                    MemberRecord::new(&Peer { id, router, ..peer.clone() })
                }
            },
        };
        // By the minute, so that a founder that was restored does not issue a generation twice.
        let minute = (now.as_micros() / 60_000_000).min(u64::from(LAST_GENERATION / 2)) as u32;
        peer.generation = minute.max(predecessor.generation() + 1);
        if peer.generation > LAST_GENERATION {
            refuse!(LimitExceeded, "{name} cannot be replaced again; remove it, then invite it");
        }
        (peer.id, peer.router) = (predecessor.id, router || predecessor.router);
        Ok(Invitation { peer, spares, predecessor: Some(predecessor) })
    }

    /// The computers that were invited under a name, and have neither joined nor been removed.
    pub fn unused_invites(&self, name: &str) -> Vec<ComputerId> {
        let prefix = format!("{INVITED}{name}/");
        let notes = self.catalog.attachments.range(prefix.clone()..);
        let ids = notes.map_while(|(key, _)| key.strip_prefix(&prefix)?.parse().ok());
        ids.filter(|id| self.directory.name_of(*id).is_none()).collect()
    }

    /// The names of the other members, and of the invites that are still unused.
    pub fn trusted_names(&self) -> BTreeSet<&str> {
        let notes = self.catalog.attachments.keys();
        let invited = notes.filter_map(|key| key.strip_prefix(INVITED)?.split('/').next());
        let others = self.directory.members().filter(|member| member.id != self.me.id);
        let unused = invited.filter(|name| !self.unused_invites(name).is_empty());
        unused.chain(others.map(|member| member.name.as_str())).collect()
    }
}

impl Invitation {
    /// What the founder stores, so that it knows the name to be taken.
    pub fn note(&self) -> Management {
        let content = Bytes::from_static(if self.peer.router { ROUTER } else { b"" });
        Management::Attach(note_name(&self.peer.name, self.peer.id), Some(content))
    }

    /// For a replacement, the record that the founder publishes in its name, given one with its
    /// keys. That revokes the old key wherever it spreads, and messages keep their routes.
    pub fn first_record(&self, keys: MemberRecord) -> Option<MemberRecord> {
        let mut record = self.predecessor.clone()?;
        let revoked = std::mem::replace(&mut record.signing_key, keys.signing_key);
        record.revoked_keys.push(revoked);
        Some(MemberRecord {
            router: self.peer.router,
            certificate: keys.certificate,
            encryption_key: keys.encryption_key,
            version: self.peer.first_version(),
            connected: Vec::new(),
            ..record
        })
    }
}

fn note_name(name: &str, id: ComputerId) -> String {
    format!("{INVITED}{name}/{id}")
}
