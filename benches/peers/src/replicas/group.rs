//! What the comparison needs of each system.

use anyhow::{Result, bail};

use super::caller::Caller;
use crate::{
    server::{Server, retry},
    workload::{Figures, Work},
};

pub const MEMBERS: usize = 3;

/// Three servers that replicate one queue. A member is known by its index.
pub trait Group {
    type Caller: Caller;

    async fn version(&self) -> Result<String>;

    /// Fails unless all members vote and have caught up.
    async fn leader(&self) -> Result<usize>;

    /// Sends and receives at once, with both clients connected to the leader.
    async fn bench(&self, leader: usize, work: Work) -> Result<Figures>;

    /// Sends messages that nobody reads.
    async fn fill(&mut self, work: Work) -> Result<()>;

    async fn depth(&self, leader: usize) -> Result<u64>;

    /// A client that knows all the members' addresses.
    async fn caller(&self, leader: usize) -> Result<Self::Caller>;

    fn server(&mut self, member: usize) -> &mut Option<Server>;

    async fn revive(&mut self, member: usize) -> Result<()>;

    /// Has another member lead, while all go on running.
    async fn hand_over(&self, _leader: usize) -> Result<()> {
        bail!("this is measured only for Postroad")
    }

    /// Starts the members that were lost, waits until all is well, and gives the leader.
    async fn mend(&mut self) -> Result<usize> {
        for member in 0..MEMBERS {
            if self.server(member).is_none() {
                self.revive(member).await?;
            }
        }
        retry(async || self.leader().await).await
    }
}
