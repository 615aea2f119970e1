//! What a computer's settings ask of each of its links.

use std::ops::Not;

use serde::{Deserialize, Serialize};

/// Each side states its own in its hello, and both keep to the stricter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LinkTerms {
    /// Whether bytes are paid for.
    #[serde(skip_serializing_if = "Not::not")]
    pub metered: bool,
    /// The most bits a second that may be sent in each direction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<u64>,
}

impl LinkTerms {
    /// In bits a second. On a slower line, one packet takes so long that the peer seems dead.
    pub const LOWEST_RATE: u64 = 4_800;

    /// The terms that satisfy both sides. Each works out the same.
    pub fn with(self, other: Self) -> Self {
        let rate = self.rate.into_iter().chain(other.rate).min();
        Self {
            metered: self.metered || other.metered,
            rate: rate.map(|rate| rate.max(Self::LOWEST_RATE)),
        }
    }

    pub(super) fn ask_nothing(&self) -> bool {
        *self == Self::default()
    }
}
