//! Bearer tokens, as they are listed.

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// What is known of a bearer token. The token itself is not kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct TokenInfo {
    /// Names the token, and is no secret.
    pub id: String,
    /// When it was made; absent if release 0.1.0 made it.
    pub created_at: Option<Timestamp>,
    /// When it stops working; absent if it never does.
    pub expires_at: Option<Timestamp>,
    /// Whether that time has come.
    pub expired: bool,
    /// When it was last used, or up to an hour before that.
    pub last_used_at: Option<Timestamp>,
}
