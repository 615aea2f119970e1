//! A running computer's change of keys.
//!
//! It takes effect with one commit, of a [`Rotation`] that has the next key sealed to the present
//! one. Whichever process then starts a run on that store, or on a copy of it, takes the key first.

use std::time::Duration;

use bytes::Bytes;
use postroad_model::{ComputerId, Result, Timestamp, refuse};
use postroad_protocol::KeyChange;
use serde::{Deserialize, Serialize};

use crate::{
    View,
    ledger::Management,
    records::{self, ATTACHMENT_PREFIX},
    state::directory::{LAST_GENERATION, MemberRecord, Peer, Unsigned},
};

/// How long the signatures of a retired key count. A message can wait long for a shop that is off.
const GRACE_DAYS: u64 = 90;
/// How far a member's certificates can be ahead of its record. Other holders know nothing of those,
/// so a replacement skips as many generations.
pub(super) const UNUSED_CERTIFICATES: u32 = 32;
/// The attachment of a rotation is named after the key that it retires.
const ROTATED: &str = "rotated/";
/// That of the last certificate that a holder gave for a member's next key is named after the member.
const CERTIFIED: &str = "certified/";

/// Its keys are signing keys, in base64.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rotation {
    from: String,
    to: String,
    /// By this computer's steady time, so that no other's clock matters.
    counts_until: Timestamp,
    /// The next key and its certificate, in base64.
    pub sealed: String,
}

impl Rotation {
    pub fn new(from: String, to: String, sealed: String, now: Timestamp) -> Self {
        let counts_until = now + Duration::from_secs(GRACE_DAYS * 24 * 60 * 60);
        Self { from, to, counts_until, sealed }
    }

    pub fn to_store(&self) -> Management {
        Management::Attach(format!("{ROTATED}{}", self.from), Some(records::encode(self)))
    }

    /// The one that retires a key, among a store's records.
    pub fn stored(state: &[(String, Bytes)], from: &str) -> Result<Option<Self>> {
        let wanted = format!("{ATTACHMENT_PREFIX}{ROTATED}{from}");
        let found = state.iter().find(|(key, _)| *key == wanted);
        found.map(|(key, value)| records::decode(key, value)).transpose()
    }
}

#[derive(Serialize, Deserialize)]
struct Certified {
    key: String,
    generation: u32,
}

/// A member's next key, which may have a certificate.
#[derive(Debug)]
pub struct Certification {
    pub peer: Peer,
    pub founder: bool,
    /// What to store first, so that no two keys get one generation.
    pub note: Management,
    /// What to sign and publish then, if the member is to stay a holder.
    pub holding: Option<Unsigned>,
}

impl View {
    /// Whether this computer is to give up a key.
    pub fn is_retired(&self, signing_key: &str) -> bool {
        self.catalog.attachments.contains_key(&format!("{ROTATED}{signing_key}"))
    }

    /// Checks that this computer can take one more key.
    pub fn require_rotatable(&self) -> Result<()> {
        let (me, own) = (&self.me.name, self.directory.get(self.me.id));
        // A holder that was restored from before a rotation has no other way back in.
        if !self.holds_authority(self.me.id) {
            self.require_membership()?;
        }
        if own.is_some_and(|own| own.retired_keys.len() >= MemberRecord::RETIRED_KEYS) {
            refuse!(
                LimitExceeded,
                "{me} has changed its keys {} times in {GRACE_DAYS} days, which is the limit; wait, or replace it",
                MemberRecord::RETIRED_KEYS
            );
        }
        Ok(())
    }

    /// Judges a member's request, on a holder. `is_signed` tells whether it has both its proofs,
    /// given the member's present key. `now` is by the wall clock.
    pub fn certification(
        &self,
        change: &KeyChange,
        is_signed: impl FnOnce(&str) -> bool,
        now: Timestamp,
    ) -> Result<Certification> {
        self.require_holding()?;
        let member = self.member(&change.computer.to_string())?;
        let MemberRecord { id, name, router, founder, tags, .. } = member;
        if !is_signed(&member.signing_key) {
            refuse!(
                InvalidCredentials,
                "{} knows {name} by another key; if it has just taken a new one, try again",
                self.me.name
            );
        }
        let generation = match self.certified(*id).filter(|last| last.key == change.key) {
            Some(last) if last.generation > member.generation() => last.generation,
            _ if *id == self.me.id => generation_at(now).max(self.last_generation(member) + 1),
            // Not by the clock, or a thief could outrank the replacement of what they stole, at a
            // holder that has not heard of it.
            _ if self.last_generation(member) - member.generation() >= UNUSED_CERTIFICATES => {
                refuse!(
                    LimitExceeded,
                    "{name} has taken none of its last {UNUSED_CERTIFICATES} new keys; replace it"
                )
            }
            _ => self.last_generation(member) + 1,
        };
        if generation > LAST_GENERATION {
            refuse!(LimitExceeded, "{name} cannot take another key; remove it, then invite it");
        }
        let note = records::encode(&Certified { key: change.key.clone(), generation });
        Ok(Certification {
            peer: Peer { generation, tags: tags.clone(), ..Peer::new(*id, name, *router) },
            founder: *founder,
            note: Management::Attach(format!("{CERTIFIED}{id}"), Some(note)),
            holding: self.holding_for_new_key(*id, generation, now)?,
        })
    }

    /// The highest that a member is known to have a certificate of, used or not.
    pub(super) fn last_generation(&self, member: &MemberRecord) -> u32 {
        self.certified(member.id).map_or(0, |last| last.generation).max(member.generation())
    }

    /// The keys that rotations alone have led from to this one, oldest first, and until when each
    /// counts. A replacement breaks that chain.
    pub(super) fn keys_before(&self, signing_key: &str) -> Vec<(String, Timestamp)> {
        let stored = self.catalog.attachments.range(ROTATED.to_owned()..);
        let stored = stored.take_while(|(name, _)| name.starts_with(ROTATED));
        let mut rotations: Vec<Rotation> =
            stored.filter_map(|(name, value)| records::decode(name, value).ok()).collect();
        let (mut keys, mut key) = (Vec::new(), signing_key.to_owned());
        while let Some(place) = rotations.iter().position(|rotation| rotation.to == key) {
            let Rotation { from, counts_until, .. } = rotations.swap_remove(place);
            keys.insert(0, (from.clone(), counts_until));
            key = from;
        }
        keys
    }

    fn certified(&self, id: ComputerId) -> Option<Certified> {
        let note = self.catalog.attachments.get(&format!("{CERTIFIED}{id}"))?;
        records::decode(CERTIFIED, note).ok()
    }
}

/// Generations follow the clock, so that a restored holder, which has forgotten the last one that it
/// issued, does not issue it again.
pub(super) fn generation_at(now: Timestamp) -> u32 {
    (now.as_micros() / 60_000_000).min(u64::from(LAST_GENERATION / 2)) as u32
}
