//! Invites for many computers: making, listing and revoking them, and who may enrol with one.
//!
//! An enrolled computer's GUID is the invite's id, followed by a digest of its name and key. So any
//! holder gives one applicant the same certificate, and the directory alone shows how often an
//! invite was used, by removed computers too.

use std::{collections::BTreeSet, time::Duration};

use postroad_model::{
    ComputerId, InviteInfo, InviteState, Pattern, Result, Timestamp, User, error,
    internal::{Host, check_computer_name},
    refuse,
};
use postroad_protocol::{Application, DocumentPart, call::InviteMany};
use ring::digest::{SHA256, digest};
use uuid::Uuid;

use super::invitees::{checked_tags, is_name_character, note};
use crate::{
    View,
    ledger::Management,
    state::directory::{Found, Invited, MemberRecord, Peer, Removal, Terms, Unsigned},
};

const USES: u32 = 100;
const LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const MOST_USES: u32 = 100_000;
const LONGEST_YEARS: u64 = 10;
/// The bits of a GUID that follow the invite's id.
const OWN_BITS: u32 = 96;

/// A computer that may have a certificate.
#[derive(Debug)]
pub struct Enrolment {
    pub peer: Peer,
    /// What to store first. There is none if this holder has answered the application before.
    pub note: Option<Management>,
}

/// What to sign and publish to revoke an invite.
#[derive(Debug)]
pub enum Revocation {
    OfMany(Unsigned),
    OfOne(Removal),
}

impl View {
    /// Checks an invite for many computers, whose file has the private half of `key`.
    pub fn invite_many(
        &self,
        user: &User,
        InviteMany { names, uses, expires_seconds, tags }: &InviteMany,
        key: String,
        now: Timestamp,
    ) -> Result<(InviteInfo, Unsigned)> {
        self.require_authority(user)?;
        if names.is_empty() || !names.chars().all(|it| it == '*' || is_name_character(it)) {
            refuse!(
                InvalidArgument,
                "{names:?} is no pattern of computers' names; write one like shop*, where * is any text"
            );
        }
        let uses = uses.unwrap_or(USES);
        if !(1..=MOST_USES).contains(&uses) {
            refuse!(InvalidArgument, "an invite cannot have {uses} uses; give it 1 to {MOST_USES}");
        }
        let lifetime = expires_seconds.map_or(LIFETIME, Duration::from_secs);
        if !(1..=LONGEST_YEARS * 366 * 24 * 60 * 60).contains(&lifetime.as_secs()) {
            refuse!(
                InvalidArgument,
                "an invite cannot last {} s; give it from a second to {LONGEST_YEARS} years",
                lifetime.as_secs()
            );
        }
        if self.doors().next().is_none() {
            refuse!(
                InvalidConfiguration,
                "no router or holder has an address to enrol at; start one that advertises an address"
            );
        }
        let id = format!("{:08x}", hash(key.as_bytes()) >> OWN_BITS);
        if self.terms(&id).is_some() {
            refuse!(Busy, "the invite drew the id of another; try again");
        }
        let terms = Terms {
            key,
            names: names.to_ascii_lowercase().parse::<Pattern>()?,
            uses,
            tags: checked_tags(tags)?,
            created_at: now,
            expires_at: now + lifetime,
            revoked: false,
        };
        Ok((self.describe_terms(&id, &terms, now), Unsigned::about(&id, &terms, (1, 0))?))
    }

    /// The members that an applicant can dial.
    pub fn doors(&self) -> impl Iterator<Item = &MemberRecord> {
        let holders = self.holders().filter(|it| !it.router && it.via.is_empty());
        self.directory.routers().chain(holders).filter(|it| !it.addresses.is_empty())
    }

    /// Any member can check this much, before it troubles a holder. `is_signed` tells whether the
    /// application has both its proofs, given the invite's key.
    pub fn require_invited(
        &self,
        application: &Application,
        is_signed: impl FnOnce(&str) -> bool,
    ) -> Result<()> {
        self.proven_terms(application, is_signed).map(drop)
    }

    /// Judges an application, on a holder. `now` is by its wall clock.
    pub fn enrolment(
        &self,
        application: &Application,
        is_signed: impl FnOnce(&str) -> bool,
        now: Timestamp,
    ) -> Result<Enrolment> {
        self.require_holding()?;
        let terms = self.proven_terms(application, is_signed)?;
        check_computer_name(&application.name)?;
        let (invite, name) = (&application.invite, application.name.to_ascii_lowercase());
        let id = guid(invite, hash(&application.statement()));
        let peer = Peer { tags: terms.tags.clone(), ..Peer::new(id, &name, false) };
        if self.directory.revocation(&peer).is_some() {
            refuse!(
                InvalidCredentials,
                "{name} enrolled with this key, which has since been revoked; empty its data directory to enrol afresh"
            );
        }
        // The digest is short enough for someone to find two applications that share it.
        let member = self.directory.get(id);
        if member.is_some_and(|it| it.name != name) {
            refuse!(ComputerExists, "another member has this GUID; empty the data directory");
        }
        if member.is_some() || self.invitee(&name, id).is_some() {
            return Ok(Enrolment { peer, note: None });
        }
        let ended = match self.describe_terms(invite, terms, now).state {
            InviteState::Revoked => Some("was revoked".to_owned()),
            InviteState::Expired => Some(format!("expired at {}", terms.expires_at)),
            InviteState::Used => Some(format!("is used up, as its limit is {}", terms.uses)),
            _ => None,
        };
        if let Some(ended) = ended {
            refuse!(
                InvalidCredentials,
                [InviteComputer],
                "the invite {invite} {ended}; make another on a computer that holds the authority"
            );
        }
        require_fit(&terms.names, &name)?;
        // Names come before addresses and GUIDs, so one of those would divert another's messages.
        let is_member = matches!(self.find(&Host::Name(name.clone())), Found::Several)
            || self.member(&name).is_ok();
        if is_member || !self.unused_invites(&name).is_empty() {
            let by = if is_member { "a member" } else { "a computer that was invited" };
            refuse!(
                ComputerExists,
                "the name {name} is already in use by {by}; choose another, or first remove that computer"
            );
        }
        Ok(Enrolment { note: Some(note(&peer, true, now)), peer })
    }

    /// The directory that a computer gets as it enrols.
    pub fn directory_for_enrolled(&self) -> impl Iterator<Item = &DocumentPart> {
        let documents = self.directory.for_invite();
        let editions = documents.filter_map(|it| self.directory.edition(&it.document.id()));
        editions.flat_map(|edition| edition.parts())
    }

    /// Those for many computers first, and each kind in the order in which they were made.
    pub fn invites(&self, now: Timestamp) -> Vec<InviteInfo> {
        let ids = self.directory.subjects::<Terms>("").filter_map(|it| it.strip_prefix('/'));
        let many = ids.filter_map(|id| Some(self.describe_terms(id, self.terms(id)?, now)));
        let named = self.invitees().into_iter().filter(|(_, invited)| !invited.enrolled);
        let mut all: Vec<_> = many.chain(named.map(|it| self.describe_named(it))).collect();
        all.sort_by_key(|invite| (invite.expires_at.is_none(), invite.created_at));
        all
    }

    /// `typed` is an id, or the name in an unused named invite.
    pub fn invite_revocation(&self, user: &User, typed: &str) -> Result<Revocation> {
        self.require_authority(user)?;
        let typed = typed.trim().to_ascii_lowercase();
        if let Some(terms) = self.terms(&typed) {
            let revoked = Terms { revoked: true, ..terms.clone() };
            return Unsigned::about(&typed, &revoked, (2, 0)).map(Revocation::OfMany);
        }
        let id = self.unused_invites(&typed).pop().or_else(|| typed.parse().ok());
        let Some((id, Invited { name, .. })) = id.and_then(|id| self.invitees().remove_entry(&id))
        else {
            refuse!(
                InvalidArgument,
                "{} knows no invite {typed:?}; give an id from the list of invites",
                self.me.name
            );
        };
        if self.directory.get(id).is_some() {
            refuse!(
                ComputerExists,
                "the invite has the key of {name}, which is a member; remove or replace that computer"
            );
        }
        Ok(Revocation::OfOne(Removal { id, name }))
    }

    fn terms(&self, id: &str) -> Option<&Terms> {
        self.directory.decree_about(id)
    }

    fn proven_terms(
        &self,
        application: &Application,
        is_signed: impl FnOnce(&str) -> bool,
    ) -> Result<&Terms> {
        let terms = self.terms(&application.invite).ok_or_else(|| {
            let me = &self.me.name;
            error!(Busy, "{me} has not heard of this invite; connect it to the holder that made it")
        })?;
        if !is_signed(&terms.key) {
            refuse!(
                InvalidCredentials,
                "the application is not signed with the invite's key; use an exact copy of its file"
            );
        }
        Ok(terms)
    }

    fn describe_terms(&self, id: &str, terms: &Terms, now: Timestamp) -> InviteInfo {
        let ids = guid(id, 0)..=guid(id, u128::MAX);
        let mut users: BTreeSet<ComputerId> = self.directory.known_among(ids.clone()).collect();
        users.extend(self.noted_ids("").filter(|id| ids.contains(id)));
        let mut info = InviteInfo::default();
        (info.id, info.names, info.tags) = (id.into(), terms.names.to_string(), terms.tags.clone());
        (info.uses, info.used) = (terms.uses, users.len() as u32);
        (info.created_at, info.expires_at) = (Some(terms.created_at), Some(terms.expires_at));
        info.state = if terms.revoked {
            InviteState::Revoked
        } else if info.used >= terms.uses {
            InviteState::Used
        } else if terms.expires_at <= now {
            InviteState::Expired
        } else {
            InviteState::Open
        };
        info
    }

    fn describe_named(&self, (id, invited): (ComputerId, Invited)) -> InviteInfo {
        let mut info = InviteInfo::default();
        (info.id, info.names, info.tags) = (id.to_string(), invited.name, invited.tags);
        (info.router, info.created_at, info.uses) = (invited.router, invited.created_at, 1);
        if self.directory.is_removed(id) {
            info.state = InviteState::Revoked;
        } else if self.directory.get(id).is_some_and(|it| !it.announces_replacement()) {
            (info.state, info.used) = (InviteState::Used, 1);
        }
        info
    }
}

/// Checks that a name, in lower case, is one that an invite is for.
pub fn require_fit(names: &Pattern, name: &str) -> Result<()> {
    if !names.matches(name) {
        refuse!(
            InvalidName,
            "the invite is for names that fit the pattern {names}, and {name} does not; choose one that does"
        );
    }
    Ok(())
}

fn guid(invite: &str, own: u128) -> ComputerId {
    let invite = u128::from_str_radix(invite, 16).unwrap_or_default();
    ComputerId(Uuid::from_u128(invite << OWN_BITS | own & ((1 << OWN_BITS) - 1)))
}

fn hash(bytes: &[u8]) -> u128 {
    u128::from_be_bytes(*digest(&SHA256, bytes).as_ref().first_chunk().expect("it has 32 bytes"))
}
