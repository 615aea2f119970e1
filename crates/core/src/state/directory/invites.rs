//! What the holders tell each other of invites.
//!
//! Each invite has a document of its own, which changes only when it is revoked. So holders that
//! were apart have nothing to merge, and an enrolment changes no document.

use postroad_model::{Pattern, Timestamp};
use postroad_protocol::DocumentId;
use serde::{Deserialize, Serialize};

use super::decree::Decree;

/// An invite for many computers. Its subject is its id.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Terms {
    /// The public half of the key in its file, in base64.
    pub(crate) key: String,
    pub(crate) names: Pattern,
    pub(crate) uses: u32,
    pub(crate) tags: Vec<String>,
    pub(crate) created_at: Timestamp,
    pub(crate) expires_at: Timestamp,
    pub(crate) revoked: bool,
}

impl Decree for Terms {
    const KIND: &str = "invites";
}

/// A computer that was given a certificate, and may not have joined yet. Its subject is its GUID.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Invited {
    pub(crate) name: String,
    pub(crate) router: bool,
    pub(crate) tags: Vec<String>,
    pub(crate) created_at: Option<Timestamp>,
    /// Whether it enrolled, and so has no invite of its own.
    pub(crate) enrolled: bool,
}

impl Decree for Invited {
    const KIND: &str = "invited";
}

pub(super) fn is_about_invite(DocumentId { id, kind }: &DocumentId) -> bool {
    let kind = kind.split_once('/').map(|(kind, _)| kind);
    id.0.is_nil() && kind.is_some_and(|kind| [Terms::KIND, Invited::KIND].contains(&kind))
}
