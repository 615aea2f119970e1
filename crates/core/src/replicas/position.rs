use postroad_protocol::Epoch;
use serde::{Deserialize, Serialize};

/// The last commit that a replica's store shows.
///
/// Raft keeps the order of the entries that it takes, but may refuse one and take the next, even
/// within one term. Each commit rests on the one before, so only the next in line may be applied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub epoch: Epoch,
    pub number: u64,
}

impl Position {
    /// Where a run begins. What earlier runs still have in the log is passed over from here on.
    pub fn begin(epoch: Epoch) -> Self {
        Self { epoch, number: 0 }
    }

    /// Moves on to a commit if it is the next, and says whether it was.
    pub fn advance(&mut self, commit: Self) -> bool {
        let is_next = commit.epoch == self.epoch && commit.number == self.number + 1;
        #[cfg(test)]
        let is_next = is_next || crate::planted::is(crate::planted::Bug::NoPositionCheck);
        if is_next {
            *self = commit;
        }
        is_next
    }
}
