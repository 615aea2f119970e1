//! Who has power over the whole cluster.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{ComputerId, Error, Result, Timestamp, User, refuse};

/// What a user may do on every computer. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// Sees status, queues, links, topics and traces, but no body.
    Viewer,
    /// Also pauses, resumes, requeues, redirects and moves.
    Operator,
    /// Administers every computer.
    Admin,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Viewer => "viewer",
            Self::Operator => "operator",
            Self::Admin => "admin",
        })
    }
}

impl FromStr for Role {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_named = |role: &Self| role.to_string().eq_ignore_ascii_case(text.trim());
        match [Self::Viewer, Self::Operator, Self::Admin].into_iter().find(is_named) {
            Some(role) => Ok(role),
            None => {
                refuse!(InvalidArgument, "{text:?} is not a role; use admin, operator or viewer")
            }
        }
    }
}

/// A user who has a role.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RoleInfo {
    /// The user.
    pub user: User,
    /// The role.
    pub role: Role,
    /// Who gave it.
    pub granted_by: User,
    /// When, by the clock of the computer that signed it.
    pub granted_at: Timestamp,
}

impl RoleInfo {
    #[doc(hidden)]
    pub fn new(user: User, role: Role, granted_by: User, granted_at: Timestamp) -> Self {
        Self { user, role, granted_by, granted_at }
    }
}

/// A computer that holds the cluster's authority.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct HolderInfo {
    /// Its name.
    pub name: String,
    /// Its GUID.
    pub id: ComputerId,
    /// Whether it founded the cluster.
    pub founder: bool,
}

impl HolderInfo {
    #[doc(hidden)]
    pub fn new(name: String, id: ComputerId, founder: bool) -> Self {
        Self { name, id, founder }
    }
}
