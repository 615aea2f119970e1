//! Which runs of each source have lanes here, and when those can go.
//!
//! Each start of a source begins new lanes. Once the source has long held no message of a run, the
//! run is *retired*: one mark takes the place of all its lanes, and refuses whatever still comes.

use std::time::Duration;

use postroad_model::{ComputerId, Timestamp};
use postroad_protocol::Epoch;

use super::batch::{History, OpenBatch};
use crate::{
    Disk,
    records::{LaneRecord, SourceRun},
};

/// How long lanes outlast the source's last message of their run. Until then a source that is
/// restored from a backup learns exactly which of its messages had arrived.
const KEPT: Duration = Duration::from_secs(90 * 24 * 60 * 60);
/// The most such runs of one source, so that one that keeps crashing does not make the list long.
const KEPT_RUNS: usize = 1024;

/// Call it in the commit that first stores a lane of the run.
pub(super) fn note(batch: &mut OpenBatch, disk: &dyn Disk, source: ComputerId, epoch: Epoch) {
    let mut runs = read(batch.history(disk), source);
    if runs.iter().all(|run| run.epoch != epoch) {
        runs.push(SourceRun { epoch, emptied_at: None });
        batch.note(SourceRun::list_key(source), &runs);
    }
}

/// Takes the epochs that a new record of the source lists, and returns those that it retires.
///
/// One record is never enough, as it may be older than a run's messages, or from a run that a
/// restore has undone.
pub(super) fn follow(
    batch: &mut OpenBatch,
    disk: &dyn Disk,
    source: ComputerId,
    live: &[Epoch],
    now: Timestamp,
) -> Vec<Epoch> {
    let before = read(batch.history(disk), source);
    let mut excess =
        before.iter().filter_map(|run| run.emptied_at).count().saturating_sub(KEPT_RUNS);
    let (mut runs, mut retired) = (Vec::new(), Vec::new());
    for &SourceRun { epoch, emptied_at } in &before {
        match emptied_at {
            _ if live.contains(&epoch) => runs.push(SourceRun { epoch, emptied_at: None }),
            Some(at) if at + KEPT <= now || excess > 0 => {
                excess = excess.saturating_sub(1);
                batch.forget_all(LaneRecord::keys_of_run(source, epoch));
                batch.note(SourceRun::retired_key(source, epoch), &true);
                retired.push(epoch);
            }
            _ => runs.push(SourceRun { epoch, emptied_at: emptied_at.or(Some(now)) }),
        }
    }
    if runs != before {
        batch.note(SourceRun::list_key(source), &runs);
    }
    retired
}

pub(super) fn is_retired(history: History<'_>, source: ComputerId, epoch: Epoch) -> bool {
    history.bytes(&SourceRun::retired_key(source, epoch)).is_some()
}

/// If the list is damaged, the lanes that it named merely stay.
fn read(history: History<'_>, source: ComputerId) -> Vec<SourceRun> {
    history.get(&SourceRun::list_key(source)).ok().flatten().unwrap_or_default()
}
