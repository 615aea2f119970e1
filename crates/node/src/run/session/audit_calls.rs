//! Recording tasks, and reading the audit trail.

use std::sync::Arc;

use postroad_core::{
    audit::{Caller, Deed, Moment, Reading},
    ledger::Proposal,
    records,
};
use postroad_model::{AuditOutcome, AuditRecord, Result};

use crate::{
    clock::Clock,
    run::handles::{Loader, PendingAct, Progress, Writer},
};

pub(crate) struct AuditCalls {
    pub(crate) clock: Arc<Clock>,
    pub(crate) writer: Writer,
    pub(crate) loader: Arc<Loader>,
}

impl AuditCalls {
    /// Performs a task if it was allowed, and sees that it has a record however it ends.
    pub(super) async fn perform<T>(
        &self,
        caller: &Caller,
        deed: Option<Deed>,
        allowed: Result<impl Future<Output = Result<T>>>,
    ) -> Result<T> {
        let Some(deed) = deed else { return allowed?.await };
        let (moment, pending) = (deed.moment, PendingAct::new(caller.does(deed)));
        let work = async {
            let work = allowed?;
            if moment == Moment::Ahead {
                self.writer.record(pending.claim().ending(AuditOutcome::Begun, None)).await?;
            }
            if moment == Moment::IfRefused {
                work.await
            } else {
                pending.clone().during(work).await
            }
        };
        let outcome = work.await;
        let (act, progress) = pending.get();
        match (progress, outcome.as_ref().err()) {
            (Progress::Unrecorded, None) if moment == Moment::IfRefused => {}
            (Progress::Unrecorded, None) => self.writer.record(act).await?,
            (Progress::Unrecorded, error) => drop(self.writer.record(act.unless(error)).await),
            (Progress::Recorded, error @ Some(_)) => {
                self.writer.record(act.ending(AuditOutcome::Failed, error)).await.ok();
            }
            (Progress::Recorded | Progress::Refused, _) => {}
        }
        outcome
    }

    pub(super) async fn read(&self, reading: Reading) -> Result<Vec<AuditRecord>> {
        // It also waits for the records of all that has been answered.
        self.writer.decide(Proposal::CountRefusals).await?;
        let keys = reading.keys(self.clock.now());
        let page = self.loader.read(move |store| {
            let stored = store.history_in(keys, reading.newest_first, reading.limit)?;
            stored.iter().map(|(key, value)| records::decode(key, value)).collect()
        });
        page.await?
    }
}
