use serde::{Deserialize, Serialize};

/// Which leader of a computer's replicas speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tenure {
    /// Drawn when the computer got its replicas, and again after a restore, which repeats terms.
    pub group: u64,
    /// Rises with each election.
    pub term: u64,
}

impl Tenure {
    /// Whether `later` is known to have taken over from `earlier`. A lone computer has no tenure.
    pub fn succeeds(later: Option<Self>, earlier: Option<Self>) -> bool {
        later.zip(earlier).is_some_and(|(a, b)| a.group == b.group && a.term > b.term)
    }
}
