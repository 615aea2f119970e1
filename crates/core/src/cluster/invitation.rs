//! Whom a holder of the authority may invite and remove, and what each revokes.

use std::collections::BTreeSet;

use postroad_model::{
    ComputerId, ErrorKind, Result, Timestamp, User, Warning,
    internal::{Host, check_computer_name},
    refuse,
};

use super::{
    invitees::{checked_tags, note},
    rotation::{UNUSED_CERTIFICATES, generation_at},
};
use crate::{
    View,
    ledger::Management,
    state::directory::{Found, Invited, LAST_GENERATION, MemberRecord, Peer, Removal},
};

/// An invite that may be issued.
#[derive(Clone, Debug)]
pub struct Invitation {
    /// What its certificate is to say.
    pub peer: Peer,
    /// The further unused invites of the name, to be removed.
    spares: Vec<ComputerId>,
    /// For a replacement, all that is known of the computer that it replaces.
    predecessor: Option<MemberRecord>,
    at: Timestamp,
}

impl View {
    /// Checks an invite. A computer that replaces none gets the GUID `fresh`.
    pub fn invitation(
        &self,
        user: &User,
        name: &str,
        router: bool,
        replace: bool,
        fresh: ComputerId,
        now: Timestamp,
    ) -> Result<Invitation> {
        self.require_authority(user)?;
        check_computer_name(name)?;
        let name = name.to_ascii_lowercase();
        let member = match self.find(&Host::Name(name.clone())) {
            Found::Member(id, known) if known == name => self.directory.get(id),
            Found::Several => Some(self.member(&name)?),
            _ => None,
        };
        let mut spares = self.unused_invites(&name);
        let mut peer = Peer::new(fresh, &name, router);
        let predecessor = match (member, replace) {
            (Some(member), _) if member.id == self.me.id => {
                let what = if member.founder { "the founder" } else { "this computer" };
                refuse!(
                    ComputerExists,
                    "{name} is {what} itself; invite another name, or replace it on another computer that holds the authority"
                )
            }
            (Some(_), false) => refuse!(
                ComputerExists,
                [InviteReplacement],
                "{name} is already a member; if it was wiped, lost or stolen, revoke its key and replace it"
            ),
            (Some(member), true) => member.clone(),
            // The holder of an invite may have joined without this computer hearing of it, so a
            // replacement takes over the invite's GUID as it would a member's.
            (None, _) => match (spares.pop(), replace) {
                (None, false) => {
                    return Ok(Invitation { peer, spares, predecessor: None, at: now });
                }
                (None, true) => refuse!(
                    ComputerNotFound,
                    [InviteNewMember],
                    "{name} is neither a member nor invited, so there is nothing to replace; invite it as a new member"
                ),
                (Some(_), false) => refuse!(
                    ComputerExists,
                    [InviteReplacement],
                    "{name} is already invited; use that invite, or replace it"
                ),
                (Some(id), true) => {
                    let Invited { router, tags, .. } = self.invitee(&name, id).unwrap_or_default();
                    MemberRecord::new(&Peer { id, router, tags, ..peer.clone() })
                }
            },
        };
        let taken = self.last_generation(&predecessor);
        let taken = taken.max(predecessor.generation() + UNUSED_CERTIFICATES);
        peer.generation = generation_at(now).max(taken + 1);
        if peer.generation > LAST_GENERATION {
            refuse!(LimitExceeded, "{name} cannot be replaced again; remove it, then invite it");
        }
        (peer.id, peer.router) = (predecessor.id, router || predecessor.router);
        peer.tags.clone_from(&predecessor.tags);
        Ok(Invitation { peer, spares, predecessor: Some(predecessor), at: now })
    }

    /// The removals to sign for a member's name or GUID, or for a name that was only invited.
    pub fn removals(&self, user: &User, name: &str) -> Result<Vec<Removal>> {
        self.require_authority(user)?;
        let typed = name.trim().to_ascii_lowercase();
        // An invite that was never used would let its holder in under the same name.
        let mut ids = self.unused_invites(&typed);
        let name = match self.member(name) {
            // So the last holder stays.
            Ok(member) if member.id == self.me.id => refuse!(
                UnsupportedOperation,
                "{} is {}, which holds the cluster's authority, and cannot be removed by itself; run this on another holder",
                member.name,
                if member.founder { "the founder" } else { "this computer" }
            ),
            Ok(member) => {
                ids.push(member.id);
                &member.name
            }
            Err(error) if ids.is_empty() || error.kind() == ErrorKind::AmbiguousName => {
                return Err(error);
            }
            Err(_) => &typed,
        };
        Ok(ids.into_iter().map(|id| Removal { id, name: name.clone() }).collect())
    }

    /// What the holder of an invite that is written now should know.
    pub fn invite_warnings(&self) -> Vec<Warning> {
        let routers = self.directory.members().filter(|member| member.router);
        let is_local = routers.flat_map(MemberRecord::parsed_addresses).all(|it| it.is_loopback());
        let message = "every address in the invite is loopback, so it works only on this machine; start the founder with `postroad serve --listen ADDRESS --advertise HOST` to invite others";
        is_local.then(|| Warning::new("loopback_only", message)).into_iter().collect()
    }

    /// The names of the other members, and of the invites that are still unused.
    pub fn trusted_names(&self) -> BTreeSet<String> {
        let others = self.directory.members().filter(|member| member.id != self.me.id);
        let invitees = self.invitees().into_iter();
        let unused = invitees.filter(|(id, _)| self.directory.name_of(*id).is_none());
        unused.map(|(_, it)| it.name).chain(others.map(|member| member.name.clone())).collect()
    }
}

impl Invitation {
    /// Gives the computer these tags. With none, a replacement keeps those that it had.
    pub fn tagged(mut self, tags: &[String]) -> Result<Self> {
        if !tags.is_empty() {
            self.peer.tags = checked_tags(tags)?;
        }
        Ok(self)
    }

    /// What the holder stores, so that it knows the name to be in use.
    pub fn note(&self) -> Management {
        note(&self.peer, false, self.at)
    }

    /// What the holder publishes last, so that no other invite of the name can be used.
    pub fn removals(&self) -> Vec<Removal> {
        self.spares.iter().map(|id| Removal { id: *id, name: self.peer.name.to_string() }).collect()
    }

    /// A replacement's first record revokes the old key wherever it spreads. It keeps the rest of
    /// the old record, so that waiting messages keep their routes.
    /// `keys` is a record with the new keys, which also sign this one.
    pub fn first_record(&self, keys: MemberRecord) -> Option<MemberRecord> {
        let mut record = self.predecessor.clone()?;
        let revoked = std::mem::replace(&mut record.signing_key, keys.signing_key);
        record.revoked_keys.append(&mut record.retired_keys);
        record.revoked_keys.push(revoked);
        Some(MemberRecord {
            router: self.peer.router,
            founder: keys.founder,
            tags: self.peer.tags.clone(),
            certificate: keys.certificate,
            encryption_key: keys.encryption_key,
            version: self.peer.first_version(),
            connected: Vec::new(),
            ..record
        })
    }
}
