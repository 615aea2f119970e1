//! Gives a replica a run for as long as it leads.

use std::time::Duration;

use postroad_protocol::Tenure;
use postroad_replica::{Replica, Standing};
use tokio::{sync::OwnedSemaphorePermit, task::JoinHandle, time::sleep};

use crate::{
    replication::{ComputerLog, Presence},
    runs::Runs,
};

/// Between attempts to begin a run in one term.
const PAUSE: Duration = Duration::from_millis(10);
/// How long the last replica that was removed has to hear of it, before there is nobody to tell it.
const FAREWELL: Duration = Duration::from_secs(1);
const PLUGIN_CHECK: Duration = Duration::from_millis(200);

/// It waits, at no cost, while the computer has no replicas.
pub(crate) async fn supervise(runs: Runs) {
    loop {
        let replica = runs.host.replication.await_replica().await;
        tokio::select! {
            () = follow(&runs, &replica) => {}
            () = keep_plugins_compiled(&runs, &replica) => {}
        }
    }
}

/// Returns once the computer has no replicas any more.
async fn follow(runs: &Runs, replica: &Replica) {
    let (replication, endpoint) = (&runs.host.replication, &runs.host.endpoint);
    // A computer that has just got its first replica has a run already.
    let (mut leading, mut hold) = (replication.take_leading(), replica.hold().await);
    loop {
        if let Some((term, log)) = leading {
            replica.set_serving(Some(term));
            endpoint.take_links(true);
            if lead(runs, replica, term, log).await {
                return drop(replication.presence.send_replace(Presence::default()));
            }
            replica.set_serving(None);
            endpoint.take_links(false);
            if runs.get().is_ok_and(|run| run.failure().has_happened()) {
                // The process is about to stop, and must hear why.
                return std::future::pending().await;
            }
            runs.abort().await;
        }
        // A start that was cancelled leaves a run that takes a moment to end.
        drop((runs.host.admit_run().await, hold.take()));
        leading = begin(runs, replica, &mut hold).await;
    }
}

/// Waits for the lead, and starts a run. Returns the term, and the task that feeds its log.
async fn begin(
    runs: &Runs,
    replica: &Replica,
    hold: &mut Option<OwnedSemaphorePermit>,
) -> Option<(u64, JoinHandle<()>)> {
    let (replication, mut standings) = (&runs.host.replication, replica.standings());
    let standing = standings.wait_for(|it| it.leads).await.ok()?.clone();
    let (term, epoch) = (standing.tenure.term, rand::random());
    let starting = async {
        *hold = replica.begin(term, epoch).await;
        if hold.is_none() {
            return Ok(());
        }
        replication.presence.send_replace(presence(standing, term));
        let log = |_, wake| ComputerLog::start(replication.clone(), Some((replica, term)), wake);
        runs.start(epoch, log).await
    };
    let is_deposed = |it: &Standing| !it.leads || it.tenure.term != term;
    let started = tokio::select! {
        started = starting => started,
        _ = standings.wait_for(is_deposed) => Ok(()),
        () = replication.log_ended() => Ok(()),
    };
    let leading = replication.take_leading().filter(|_| runs.get().is_ok());
    if let Err(error) = started {
        replica.fail(error);
        std::future::pending().await
    }
    if leading.is_none() {
        sleep(PAUSE).await;
    }
    leading
}

/// Returns true if the computer has become a lone one, and false once the run can commit no more.
async fn lead(runs: &Runs, replica: &Replica, term: u64, mut log: JoinHandle<()>) -> bool {
    let (replication, mut standings) = (&runs.host.replication, replica.standings());
    loop {
        let standing = standings.borrow_and_update().clone();
        let (is_alone, now) = (standing.is_alone, presence(standing, term));
        replication.presence.send_if_modified(|it| std::mem::replace(it, now) != *it);
        tokio::select! {
            _ = &mut log => return false,
            _ = standings.changed() => {}
            () = sleep(FAREWELL), if is_alone => {
                if replication.disband().await == Ok(true) {
                    return true;
                }
            }
        }
    }
}

fn presence(Standing { tenure, addresses, disk_problem, .. }: Standing, term: u64) -> Presence {
    Presence { tenure: Some(Tenure { term, ..tenure }), addresses: Some(addresses), disk_problem }
}

/// Compiling may take many seconds, which a change of leader must not.
async fn keep_plugins_compiled(runs: &Runs, replica: &Replica) {
    let mut compiled = None;
    loop {
        let (revision, host) = (Some(replica.attachments_revision()), runs.host.clone());
        if revision != compiled {
            let compiling = tokio::task::spawn_blocking(move || {
                let state = host.store.get().and_then(|store| store.state());
                state.map(|state| host.compiled.follow(&state))
            });
            if let Ok(Ok(())) = compiling.await {
                compiled = revision;
            }
        }
        sleep(PLUGIN_CHECK).await;
    }
}
