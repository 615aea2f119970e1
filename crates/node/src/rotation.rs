//! Moving a process to the computer's next key, once its store has that.
//!
//! A run has one key from start to end, so the run ends in order, and the next takes the new key.

use std::{sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};

use crate::{host::Host, replication::ComputerLog, run::Run, runs::Runs};

/// Lets the answer to the call, and a holder's document about the new key, get on their way.
const NOTICE: Duration = Duration::from_millis(200);
/// How long a run may take to end in order. A leader that has lost its majority never would.
const LAST_COMMITS: Duration = Duration::from_secs(10);
const FOLLOWER_CHECK: Duration = Duration::from_millis(500);

pub(crate) async fn follow_rotations(runs: Runs) {
    tokio::join!(restart_runs(&runs), keep_up_as_follower(&runs.host));
}

async fn restart_runs(runs: &Runs) {
    let mut current = runs.current.subscribe();
    loop {
        let views = current.borrow_and_update().as_ref().map(|run| run.views.subscribe());
        let key = runs.host.keyring().signing_key();
        let retired = async {
            views?.wait_for(|view| view.is_retired(&key)).await.ok().map(drop)?;
            sleep(NOTICE).await;
            Some(())
        };
        tokio::select! {
            biased;
            _ = current.changed() => {}
            Some(()) = retired => restart(runs, &key).await,
        }
    }
}

async fn restart(runs: &Runs, key: &str) {
    let (host, changing) = (&runs.host, runs.changing.lock().await);
    if host.keyring().signing_key() != key {
        return;
    }
    let Some(run) = runs.current.send_replace(None) else { return };
    host.arrivals.withhold();
    end(&run).await;
    if run.failure().has_happened() {
        return runs.fail(run.failure().wait().await);
    }
    drop((run, changing));
    // A leader's next run is the supervisor's to start.
    let log = |_, wake| ComputerLog::start(host.replication.clone(), None, wake);
    if host.replication.replica().is_none()
        && let Err(error) = runs.start(rand::random(), log).await
    {
        runs.fail(error);
    }
}

async fn end(run: &Run) {
    run.stop();
    if timeout(LAST_COMMITS, run.ended()).await.is_err() {
        run.abort();
        run.ended().await;
    }
}

/// A follower has no run to take the key, yet must not keep showing one that is revoked.
async fn keep_up_as_follower(host: &Arc<Host>) {
    let mut checked = None;
    loop {
        let revision = Some(host.replication.await_replica().await.attachments_revision());
        if revision != checked
            && let Some(no_run) = host.exclude_runs()
        {
            let host = host.clone();
            let taking = tokio::task::spawn_blocking(move || {
                let _no_run = no_run;
                host.take_rotated_keys(&host.store.get()?.state()?)
            });
            match taking.await {
                Ok(Err(error)) => tracing::debug!("cannot look for a new key: {error}"),
                _ => checked = revision,
            }
        }
        sleep(FOLLOWER_CHECK).await;
    }
}
