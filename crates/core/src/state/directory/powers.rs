//! The authority's word on who holds it, and on who has a role.
//!
//! Each holder and each user has a document of its own, so changes that two holders make while they
//! are apart all survive. Where both change the same one, the versions make the lesser power win.

use postroad_model::{Role, Timestamp, User};
use postroad_protocol::{DocumentId, Rank};
use serde::{Deserialize, Serialize};

use super::decree::Decree;

/// It leaves room for later revocations, however wrong a clock is.
const LAST_SECOND: u64 = 15 << 28;

/// Whether a computer holds the authority. Its subject is the computer's GUID.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Holding {
    /// Those of its keys that hold it, so that its replacement does not. None once it is taken away.
    pub(crate) generations: Vec<u32>,
}

impl Decree for Holding {
    const KIND: &str = "holder";
}

/// A user's role. Its subject is `GUID/NAME`, of the user's computer and the user.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Appointment {
    /// None once it is revoked.
    pub(crate) grant: Option<Grant>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(crate) role: Role,
    /// When the user was added, which tells it from another of the same name.
    pub(crate) user_since: Timestamp,
    /// The [`revocations`] of its computer's holding, so that it ends with that for good.
    pub(crate) term: u64,
    pub(crate) by: User,
    pub(crate) at: Timestamp,
}

impl Decree for Appointment {
    const KIND: &str = "role";
}

/// A kind of change, as the lowest bit of the version that counts it. So one revocation outranks
/// any number of other changes that were made without knowing of it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    Raise = 0,
    Lower = 8,
    Revoke = 32,
}

impl Step {
    /// Revocations follow the clock, so that a holder that has missed some can still make one.
    pub(crate) fn after(self, version: u64, now: Timestamp) -> u64 {
        let least = match self {
            Self::Revoke => (now.as_micros() / 1_000_000).min(LAST_SECOND),
            Self::Raise | Self::Lower => 0,
        };
        (version >> self as u32).saturating_add(1).max(least).saturating_mul(1 << self as u32)
    }
}

/// It rises with each revocation.
pub(crate) fn revocations(version: u64) -> u64 {
    version >> Step::Revoke as u32
}

/// Of two with one version, that with the lesser role holds, and then the later.
pub(crate) fn rank(version: u64, role: Option<Role>, now: Timestamp) -> Rank {
    let weakness = role.map_or(15, |role| 14 - role as u64);
    (version, weakness << 60 | now.as_micros() & (u64::MAX >> 4))
}

/// Whether a document decides who may do what. One that a member signs never does.
pub(super) fn is_about_power(DocumentId { id, kind }: &DocumentId) -> bool {
    let kind = kind.split_once('/').map(|(kind, _)| kind);
    id.0.is_nil() && kind.is_some_and(|kind| [Holding::KIND, Appointment::KIND].contains(&kind))
}
