//! Partial messages: the first bytes of those that are still crossing a link.
//!
//! Each reserves the size of its whole message, so that two cannot each take half of the last room
//! and then wait for the other. Their writes ask for no sync, since the sender still has it all.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeBounds,
    time::Duration,
};

use bytes::Bytes;
use postroad_model::{ComputerId, Timestamp};
use postroad_protocol::{Epoch, Series, Stamp};

use super::batch::{History, OpenBatch};
use crate::{
    Change, Table,
    records::{self, Holder, PartialRecord, Record},
    state::commit::{band_of, band_range},
};

/// How long one is kept without progress. Its sender may have given the message up.
const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
/// Past this many from one peer, a further message is not kept in part.
const PER_PEER: usize = 4096;

type Key = (ComputerId, Stamp);

#[derive(Debug, Default)]
pub(crate) struct Partials {
    records: BTreeMap<Key, PartialRecord>,
    by_origin: BTreeMap<Key, BTreeSet<Key>>,
    counts: BTreeMap<ComputerId, usize>,
    reserved: BTreeMap<Holder, u64>,
    reserved_in_all: u64,
    /// None expires before this.
    next_expiry: Timestamp,
}

impl Partials {
    pub(crate) fn reserved(&self, holder: &Holder) -> u64 {
        self.reserved.get(holder).copied().unwrap_or(0)
    }

    pub(crate) fn reserved_in_all(&self) -> u64 {
        self.reserved_in_all
    }

    /// How many bytes of a message are kept.
    pub(crate) fn stored(&self, from: ComputerId, stamp: Stamp) -> u32 {
        self.records.get(&(from, stamp)).map_or(0, |record| record.stored)
    }

    pub(crate) fn has_room_for(&self, peer: ComputerId) -> bool {
        self.counts.get(&peer).is_none_or(|count| *count < PER_PEER)
    }

    /// Counts one that is stored.
    pub(crate) fn insert(&mut self, record: PartialRecord) {
        *self.counts.entry(record.from).or_default() += 1;
        *self.reserved.entry(record.holder.clone()).or_default() += u64::from(record.reserved);
        self.reserved_in_all += u64::from(record.reserved);
        self.next_expiry = self.next_expiry.min(record.touched_at + LIFETIME);
        self.by_origin.entry(record.origin).or_default().insert((record.from, record.stamp));
        let earlier = self.records.insert((record.from, record.stamp), record);
        assert!(earlier.is_none(), "a message is kept in part only once");
    }

    /// Frees its room while its own message is judged. Then `insert` or `delete` it.
    pub(crate) fn take(&mut self, from: ComputerId, stamp: Stamp) -> Option<PartialRecord> {
        let record = self.records.remove(&(from, stamp))?;
        *self.counts.get_mut(&from).expect("it was counted") -= 1;
        let reserved = self.reserved.get_mut(&record.holder).expect("it was counted");
        *reserved -= u64::from(record.reserved);
        if *reserved == 0 {
            self.reserved.remove(&record.holder);
        }
        self.reserved_in_all -= u64::from(record.reserved);
        let routes = self.by_origin.get_mut(&record.origin).expect("it was counted");
        routes.remove(&(from, stamp));
        if routes.is_empty() {
            self.by_origin.remove(&record.origin);
        }
        Some(record)
    }

    /// The same for all that is kept of one message, by whichever route it came.
    pub(crate) fn take_all_of(&mut self, origin: Key) -> Vec<PartialRecord> {
        let routes = self.by_origin.get(&origin).cloned().into_iter().flatten();
        routes.filter_map(|(from, stamp)| self.take(from, stamp)).collect()
    }

    /// Adds the bytes that follow those of a record that was taken, or is new.
    pub(crate) fn append(
        &mut self,
        batch: &mut OpenBatch,
        mut record: PartialRecord,
        bytes: Bytes,
    ) {
        record.stored += bytes.len() as u32;
        batch.add_bytes(bytes.len() as u64);
        let key = record.chunk_key(record.chunks);
        batch.change_without_sync(Change::PutRecord(Table::History, key, bytes));
        record.chunks += 1;
        let stored = Record::Partial(record.clone());
        let value = records::encode(&stored);
        batch.change_without_sync(Change::PutRecord(Table::State, stored.key(), value));
        self.insert(record);
    }

    /// What is stored of it. A salvaged store may lack some.
    pub(crate) fn read(history: History<'_>, record: &PartialRecord) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(record.length as usize);
        for chunk in (0..record.chunks).map_while(|it| history.bytes(&record.chunk_key(it))) {
            bytes.extend_from_slice(&chunk);
        }
        bytes
    }

    pub(crate) fn delete(batch: &mut OpenBatch, record: PartialRecord) {
        for chunk in 0..record.chunks {
            batch
                .change_without_sync(Change::DeleteRecord(Table::History, record.chunk_key(chunk)));
        }
        batch
            .change_without_sync(Change::DeleteRecord(Table::State, Record::Partial(record).key()));
    }

    /// Deletes those that the sender no longer holds, as a transfer's floor shows.
    pub(crate) fn forget_below(&mut self, batch: &mut OpenBatch, from: ComputerId, floor: Stamp) {
        let first =
            Stamp { number: band_range(band_of(floor.number)).start.min(floor.number), ..floor };
        self.forget(batch, (from, first)..(from, floor), |_| true);
    }

    pub(crate) fn forget_epoch(&mut self, batch: &mut OpenBatch, from: ComputerId, epoch: Epoch) {
        let key = |outgoing, number| (from, Stamp { series: Series { epoch, outgoing }, number });
        self.forget(batch, key(0, 0)..=key(u32::MAX, u64::MAX), |_| true);
    }

    pub(crate) fn expire(&mut self, batch: &mut OpenBatch, now: Timestamp) {
        if self.next_expiry <= now {
            self.forget(batch, .., |record| record.touched_at + LIFETIME <= now);
            let expiries = self.records.values().map(|record| record.touched_at + LIFETIME);
            self.next_expiry = expiries.min().unwrap_or(Timestamp::NEVER);
        }
    }

    fn forget(
        &mut self,
        batch: &mut OpenBatch,
        keys: impl RangeBounds<Key>,
        is_over: impl Fn(&PartialRecord) -> bool,
    ) {
        let over = self.records.range(keys).filter(|(_, record)| is_over(record));
        for (from, stamp) in over.map(|(key, _)| *key).collect::<Vec<_>>() {
            self.take(from, stamp).into_iter().for_each(|record| Self::delete(batch, record));
        }
    }

    #[cfg(test)]
    pub(crate) fn records(&self) -> impl Iterator<Item = &PartialRecord> {
        self.records.values()
    }
}
