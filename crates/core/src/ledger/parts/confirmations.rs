//! The source's end of its lanes: how far each target has confirmed them.
//!
//! An audit tells a target this, so that one that was restored or wiped learns what it has lost.

use std::collections::BTreeMap;

use postroad_model::{LookupId, QueueName};
use postroad_protocol::{Series, Stamp};

use super::{
    batch::{History, OpenBatch},
    outboxes::Outboxes,
};
use crate::{Disk, Place, View};

/// How many of its series to one queue a source remembers. Each start begins a new one.
const REMEMBERED_SERIES: usize = 32;

/// The highest number of each series that the open batch has seen confirmed.
#[derive(Debug, Default)]
pub(crate) struct Confirmations(BTreeMap<Series, u64>);

impl Confirmations {
    pub(crate) fn note(&mut self, series: Series, LookupId(number): LookupId) {
        let confirmed = self.0.entry(series).or_default();
        *confirmed = number.max(*confirmed);
    }

    pub(crate) fn store(
        &mut self,
        batch: &mut OpenBatch,
        disk: &dyn Disk,
        view: &View,
        outboxes: &Outboxes,
    ) {
        for (series, number) in std::mem::take(&mut self.0) {
            let destination = outboxes.destination(series.outgoing);
            let Some(key) = destination.and_then(|queue| key(view, queue)) else { continue };
            let mut all = read(batch.history(disk), &key);
            match all.iter_mut().find(|stamp| stamp.series == series) {
                Some(stamp) => stamp.number = number.max(stamp.number),
                None => all.push(Stamp { series, number }),
            }
            batch.note(key, &&all[all.len().saturating_sub(REMEMBERED_SERIES)..]);
        }
    }

    /// What earlier batches have stored for a destination. It outlasts the outgoing queue.
    pub(crate) fn stored(history: History<'_>, view: &View, destination: &QueueName) -> Vec<Stamp> {
        key(view, destination).map(|key| read(history, &key)).unwrap_or_default()
    }
}

/// It has the ids of both ends, since a computer that takes a new id begins new lanes.
fn key(view: &View, destination: &QueueName) -> Option<String> {
    let (Place::Member(target), queue) = view.resolve(destination).ok()? else { return None };
    Some(format!("confirmed/{}/{target}/{}", view.me.id, queue.key()))
}

fn read(history: History<'_>, key: &str) -> Vec<Stamp> {
    history.get(key).ok().flatten().unwrap_or_default()
}
