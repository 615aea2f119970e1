//! The parts of following the set-up that take the running computer.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use postroad_core::{View, ledger::SetupStep, setup::PluginJob};
use postroad_model::{ErrorKind, Result};

use super::calls::Calls;
use crate::{clock::wall_time, tasks::Tasks};

const TIDY_INTERVAL: Duration = Duration::from_secs(10 * 60);
/// How often a holder looks who is reachable: at most, and at least.
const LOOK_SPACING: Duration = Duration::from_secs(1);
const LOOK_INTERVAL: Duration = Duration::from_secs(60);
/// How soon it stores that again, once someone is lost or else in any case.
const STORE_SPACING: Duration = Duration::from_secs(10);
const STORE_INTERVAL: Duration = Duration::from_secs(10 * 60);

pub(crate) fn follow_setup(calls: &Arc<Calls>, tasks: &Tasks) {
    tasks.spawn(do_jobs(calls.clone()));
    tasks.spawn(end_sign_ins(calls.clone()));
    tasks.spawn(note_who_is_seen(calls.clone()));
}

async fn do_jobs(calls: Arc<Calls>) {
    let (writer, mut views) = (&calls.cluster.writer, calls.views.subscribe());
    let mut tidying = tokio::time::interval(TIDY_INTERVAL);
    loop {
        let view = views.borrow_and_update().clone();
        for job in view.plugin_jobs() {
            let failure = match attempt(&calls, &view, &job).await {
                Ok(false) => continue,
                // The next run takes the job up again.
                Err(_) if calls.plugins.tasks.is_stopping() => return,
                Ok(true) => None,
                Err(error) => Some(error.message().to_owned()),
            };
            if let Some(why) = &failure {
                tracing::warn!("the set-up's plugin {} has failed: {why}", job.name);
            }
            writer.setup_step(SetupStep::PluginDone(job, failure)).await.ok();
        }
        tokio::select! {
            _ = views.changed() => {}
            _ = tidying.tick(), if view.has_uploads() => drop(writer.setup_step(SetupStep::Tidy).await),
        }
    }
}

/// False if the plugin's bytes have yet to come.
async fn attempt(
    calls: &Calls,
    view: &View,
    PluginJob { name, plugin, .. }: &PluginJob,
) -> Result<bool> {
    let (plugins, admin) = (&calls.plugins, view.own_admin());
    let Some(plugin) = plugin else {
        return match plugins.unload(&admin, name.clone()).await {
            // It was never loaded, or the one of that name is the configuration file's.
            Err(it)
                if matches!(
                    it.kind(),
                    ErrorKind::PluginNotFound | ErrorKind::UnsupportedOperation
                ) =>
            {
                Ok(true)
            }
            outcome => outcome.map(|()| true),
        };
    };
    let Some(file) = view.component(&plugin.sha256) else { return Ok(false) };
    plugins.install(&admin, name.clone(), file.to_vec(), plugin.options.clone()).await.map(|_| true)
}

/// The console keeps its sign-ins in memory, so it must hear of the users that a set-up removes.
async fn end_sign_ins(calls: Arc<Calls>) {
    let (mut access, mut before) = (calls.cluster.changes.of_access(), calls.views.get());
    while access.changed().await.is_ok() {
        let view = calls.views.get();
        if view.setup_rank() != before.setup_rank() {
            let gone =
                before.catalog.users.keys().filter(|it| !view.catalog.users.contains_key(*it));
            gone.for_each(|name| calls.users.shut_out(name));
        }
        before = view;
    }
}

/// Only a cluster with a set-up stores what this notes, so that others write nothing when idle.
async fn note_who_is_seen(calls: Arc<Calls>) {
    let mut topologies = calls.computer.topologies.subscribe();
    *calls.last_seen.lock() = calls.views.get().last_seen();
    let (mut reachable, mut stored_at, mut has_lost) = (BTreeSet::new(), Instant::now(), false);
    loop {
        let (topology, view) = (topologies.borrow_and_update().clone(), calls.views.get());
        if view.holds_authority(view.me.id) {
            let before = std::mem::replace(&mut reachable, topology.reachable());
            has_lost |= !before.is_subset(&reachable);
            let (now, mut times) = (wall_time(), calls.last_seen.lock().clone());
            times.extend(before.union(&reachable).map(|id| (*id, now)));
            times.retain(|id, _| view.directory.get(*id).is_some());
            calls.last_seen.lock().clone_from(&times);
            let pause = if has_lost { STORE_SPACING } else { STORE_INTERVAL };
            if view.setup().is_some() && stored_at.elapsed() >= pause {
                calls.cluster.writer.setup_step(SetupStep::Seen(times)).await.ok();
                (stored_at, has_lost) = (Instant::now(), false);
            }
            tokio::time::sleep(LOOK_SPACING).await;
        }
        tokio::time::timeout(LOOK_INTERVAL, topologies.changed()).await.ok();
    }
}
