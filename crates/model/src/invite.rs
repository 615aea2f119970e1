//! Invites, as those who made them see them.

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// An invite for one computer, or for many.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct InviteInfo {
    /// What it is revoked by. For a named invite, that is its computer's GUID.
    pub id: String,
    /// The one name, or the pattern of names, that it is for.
    pub names: String,
    /// Whether a computer can still join with it.
    pub state: InviteState,
    /// How many computers may join with it.
    pub uses: u32,
    /// How many have, as far as the computer that answered knows.
    pub used: u32,
    /// Whether its computer may pass on the messages of others.
    pub router: bool,
    /// The tags of its computers.
    pub tags: Vec<String>,
    /// When it was made; absent if release 0.1.0 made it.
    pub created_at: Option<Timestamp>,
    /// When it ends; absent for a named invite, which does not.
    pub expires_at: Option<Timestamp>,
}

/// Whether an invite lets a computer join.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum InviteState {
    /// It does.
    #[default]
    Open,
    /// It has no use left.
    Used,
    /// Its time is over.
    Expired,
    /// It was revoked, or its one computer was removed.
    Revoked,
}
