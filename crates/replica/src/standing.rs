use postroad_protocol::Tenure;

use crate::roster::Id;

/// Where a replica stands in its group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Standing {
    pub tenure: Tenure,
    /// Whether it is the leader, and in touch with a majority.
    pub leads: bool,
    /// Those of all the replicas.
    pub addresses: Vec<String>,
    /// Why no message may be taken in, if most of the voters' disks are full.
    pub disk_problem: Option<String>,
    /// Whether no other replica is left or invited, so that the computer can do without a log.
    pub is_alone: bool,
    /// Only if it is this replica and leads, or is in touch with this one.
    pub(crate) leader: Option<Id>,
}
