//! The commit log of a computer, which may gain or lose its replicas while it runs.

use std::sync::Arc;

use postroad_core::{Commit, pipeline::CommitLog, replicas::Position};
use postroad_model::Result;
use postroad_replica::{Replica, ReplicatedLog};

use super::switch::Replication;
use crate::{LocalLog, Wake, maintenance::ids};

/// While one commit is on its way to the followers, the next is written to the log.
const REPLICATED_IN_FLIGHT: u64 = 2;

pub(crate) struct ComputerLog {
    kind: Kind,
    /// The last commit that was appended.
    appended: Position,
    replication: Arc<Replication>,
    wake: Arc<dyn Fn() + Send + Sync>,
}

enum Kind {
    Local(LocalLog),
    Replicated(ReplicatedLog),
}

impl ComputerLog {
    /// `lead` is this process's replica and the term that it leads in, if the computer has replicas.
    pub(crate) fn start(
        replication: Arc<Replication>,
        lead: Option<(&Replica, u64)>,
        wake: Wake,
    ) -> Result<Self> {
        let wake: Arc<dyn Fn() + Send + Sync> = wake.into();
        let kind = Kind::start(&replication, lead, 0, wake.clone())?;
        *replication.wake.lock() = Some(wake.clone());
        Ok(Self { kind, appended: Position::default(), replication, wake })
    }

    /// Every commit must be durable. The outer error ends the run, and the inner one does not.
    fn switch(&mut self) -> Result<Result<()>> {
        let (replication, after) = (&self.replication, self.appended.number);
        let site = &replication.site;
        if let Some(replica) = replication.replica() {
            replica.disband()?;
            self.kind = Kind::start(replication, None, after, self.wake.clone())?;
            replication.replica.send_replace(None);
            tracing::info!("{} runs without replicas", site.tls.member().name);
            return Ok(Ok(()));
        }
        match Replica::found(site.clone(), self.appended, replication.relayed.clone()) {
            Ok((replica, term)) => {
                ids::forget_start(site.store.get()?.path());
                self.kind =
                    Kind::start(replication, Some((&replica, term)), after, self.wake.clone())?;
                replication.replica.send_replace(Some(Arc::new(replica)));
                Ok(Ok(()))
            }
            Err(error) if postroad_replica::is_in_group(&*site.store.get()?)? => Err(error),
            Err(error) => Ok(Err(error)),
        }
    }
}

impl Kind {
    fn start(
        replication: &Replication,
        lead: Option<(&Replica, u64)>,
        after: u64,
        wake: Arc<dyn Fn() + Send + Sync>,
    ) -> Result<Self> {
        let wake = move || wake();
        let Some((replica, term)) = lead else {
            let store = replication.site.store.get()?;
            return LocalLog::after(after, store, Box::new(wake)).map(Self::Local);
        };
        let (log, task) = replica.log(term, after, wake);
        *replication.leading.lock() = Some((term, task));
        Ok(Self::Replicated(log))
    }

    fn log(&mut self) -> &mut dyn CommitLog {
        match self {
            Self::Local(log) => log,
            Self::Replicated(log) => log,
        }
    }
}

impl CommitLog for ComputerLog {
    fn append(&mut self, commit: Commit) -> Result<()> {
        self.appended = Position { epoch: commit.epoch, number: commit.number };
        self.kind.log().append(commit)
    }

    fn durable(&mut self) -> Result<u64> {
        let durable = self.kind.log().durable()?;
        let is_due = durable == self.appended.number && durable > 0;
        let asked = self.replication.switching.lock().take_if(|_| is_due);
        if let Some(done) = asked {
            done.send(self.switch()?).ok();
        }
        Ok(durable)
    }

    fn most_in_flight(&self) -> u64 {
        match self.kind {
            // With more, a busy computer would never reach the moment for a switch.
            Kind::Replicated(_) if self.replication.switching.lock().is_none() => {
                REPLICATED_IN_FLIGHT
            }
            _ => 1,
        }
    }
}

impl Drop for ComputerLog {
    fn drop(&mut self) {
        let mut wake = self.replication.wake.lock();
        (*wake, *self.replication.switching.lock()) = (None, None);
    }
}
