//! What a computer can do beyond the base of its protocol version.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// The names of optional abilities. A computer lists them in its hello, for its neighbours, and in
/// its directory record, for the far ends of its messages. One is used only where both list it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Features(BTreeSet<String>);

impl Features {
    /// Between neighbours: it serves or relays the tunnels that are opened on a link.
    pub const TUNNELS: &str = "tunnels";
    /// In a directory record: the run that wrote it gives its messages return tags.
    pub const RETURN_TAGS: &str = "return_tags";

    /// All that this release has.
    pub fn of_this_release() -> Self {
        Self::from_iter([Self::TUNNELS, Self::RETURN_TAGS])
    }

    pub fn has(&self, feature: &str) -> bool {
        self.0.contains(feature)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those that both lists have. Each side works out the same.
    pub fn shared_with(&self, other: &Self) -> Self {
        Self(self.0.intersection(&other.0).cloned().collect())
    }
}

impl<'a> FromIterator<&'a str> for Features {
    fn from_iter<I: IntoIterator<Item = &'a str>>(names: I) -> Self {
        Self(names.into_iter().map(str::to_owned).collect())
    }
}
