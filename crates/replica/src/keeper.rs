//! Looks after a replica's disk: the length of its log, its free space, and whether it has stalled.

use std::{
    fs,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use openraft::LogIdOptionExt;
use postroad_core::replicas::Retention;
use postroad_model::Result;
use tokio::{task::spawn_blocking, time::sleep};

use crate::{files, group::Group, steward};

const TICK: Duration = Duration::from_millis(100);
/// The store is synced, and the log purged, once this many segments are ready for it.
const SEGMENTS_PER_PURGE: u64 = 4;
/// How often a follower adds up its messages.
const COUNT_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) async fn tend(group: Arc<Group>) {
    let (mut counted, mut has_former) = (None, true);
    loop {
        let tending = group.clone();
        let tended = spawn_blocking(move || {
            // Only now has this replica taken over all that the earlier one stood for.
            if has_former && tending.machine.state.borrow().group.roster.roster.votes(tending.me.id)
            {
                let directory = tending.site.data.join(files::DIRECTORY);
                fs::remove_dir_all(directory.join(files::FORMER)).ok();
                has_former = false;
            }
            (tend_store(&tending, &mut counted), counted, has_former)
        });
        let Ok(outcome) = tended.await else { return };
        (_, counted, has_former) = outcome;
        if let Ok(free) = outcome.0 {
            bound_log(&group, free).await;
        }
        sleep(TICK).await;
    }
}

/// Returns the free space. `counted` is the size of all messages, and when it was added up.
fn tend_store(group: &Group, counted: &mut Option<(u64, Instant)>) -> Result<u64> {
    let store = group.site.store.get()?;
    let free = store.free_bytes()?;
    let has_room = free >= group.site.disk_floor;
    group.has_room.store(has_room, Relaxed);
    // A leader's writer does this.
    if group.serving.borrow().is_none() {
        if counted.is_none_or(|(_, at)| at.elapsed() >= COUNT_INTERVAL) {
            let mut bytes = 0;
            store.summaries(|_, summary| {
                bytes += summary.bytes;
                Ok(())
            })?;
            *counted = Some((bytes, Instant::now()));
        }
        store.reclaim(counted.map_or(0, |(bytes, _)| bytes), !has_room)?;
    }
    Ok(free)
}

/// Purges what every member has, and what is past the limit.
async fn bound_log(group: &Group, free: u64) {
    let (roster, applied_end) = (&group.roster().roster, group.machine.applied_end());
    let others = || roster.members.keys().filter(|id| **id != group.me.id);
    let progress = |id: &u64| group.peers.read(*id, |it| (it.held_end, it.is_reachable()));
    let needed = others().map(|id| progress(id).0).fold(applied_end, u64::min);
    let soon_needed = others().map(progress).filter(|it| it.1).map(|it| it.0);
    let soon_needed = soon_needed.fold(applied_end, u64::min);
    let snapshots = others().filter_map(|id| {
        group.peers.read(*id, |it| it.snapshot_bytes.filter(|_| it.is_reachable()))
    });
    let (snapshot_bytes, settings) = (snapshots.max(), &group.site.settings);
    let (synced_end, purged_end) =
        group.metrics(|metrics| (metrics.snapshot.next_index(), metrics.purged.next_index()));

    let (start, purgeable, unsynced) = {
        let mut log = group.log.index.lock();
        log.uncache_before(soon_needed);
        let spare_bytes =
            (free + log.bytes_between(0, u64::MAX)).saturating_sub(group.site.disk_floor);
        let retention = Retention { budget_bytes: settings.log_bytes, spare_bytes, snapshot_bytes };
        let start = needed.max(log.start_within(retention.limit_bytes())).min(applied_end);
        (start, log.bytes_between(purged_end, start), log.bytes_between(synced_end, applied_end))
    };
    let segments = if group.has_room.load(Relaxed) { SEGMENTS_PER_PURGE } else { 1 };
    let (step, trigger) = (segments * settings.segment_bytes(), group.raft.trigger());
    // A start reads all that is not applied into memory, so the store is synced even if the log
    // must stay.
    if unsynced >= step || (purgeable >= step && synced_end <= purged_end) {
        trigger.snapshot().await.ok();
    }
    let end = start.min(synced_end);
    if end > purged_end && (end == synced_end || purgeable >= step) {
        trigger.purge_log(end - 1).await.ok();
    }
}

/// Writes the commits that a follower has gathered.
pub(crate) async fn write_gathered(group: Arc<Group>) {
    // A follower must not seem to fall behind, however short its election timeout is.
    let interval = TICK.min(group.site.settings.status_interval());
    while group.machine.catch_up().await.is_ok() {
        sleep(interval).await;
    }
}

/// Keeps a replica whose disk is full or has stalled from leading. The engine would let it.
pub(crate) async fn watch(group: Arc<Group>) {
    let (mut store, mut log) = (Stall::default(), Stall::default());
    loop {
        sleep(TICK).await;
        let (synced_end, end) = {
            let log = group.log.index.lock();
            (log.synced_end.max(log.purged.map_or(0, |it| it.index + 1)), log.end())
        };
        let stalled = (store.note(group.machine.applied_end(), group.committed_end()))
            .max(log.note(synced_end, end));
        let is_stalled = stalled > group.site.settings.stall();
        group.raft.runtime_config().elect(!is_stalled && !group.is_retired.load(Relaxed));
        let roster = &group.roster().roster;
        let is_only_full =
            !group.has_room(group.me.id) && roster.has_majority(|id| group.has_room(id));
        let term = group.standing.borrow().tenure.term;
        if group.leads()
            && (is_stalled || is_only_full)
            && steward::hand_over(&group, |id| is_stalled || group.has_room(id)).await
        {
            let what = if is_stalled { "has stalled" } else { "is full" };
            tracing::warn!("this replica hands over the lead, as its disk {what}");
            tokio::time::timeout(group.site.settings.stall(), group.deposed(term)).await.ok();
        }
    }
}

/// How far some work has come, and since when it has had more to do and has not moved.
#[derive(Default)]
struct Stall(Option<(u64, Instant)>);

impl Stall {
    fn note(&mut self, done: u64, due: u64) -> Duration {
        let unmoved = self.0.filter(|(then, _)| *then == done);
        self.0 = (done < due).then(|| unmoved.unwrap_or((done, Instant::now())));
        self.0.map_or(Duration::ZERO, |(_, since)| since.elapsed())
    }
}
