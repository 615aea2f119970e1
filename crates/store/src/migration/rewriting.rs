//! Carrying out the steps, one write at a time.
//!
//! A step goes through its records in pieces, and writes each piece in a few batches. After a piece
//! it compacts those keys, which frees the room of their old copies, and stores the plan.

use std::{collections::VecDeque, time::Instant};

use postroad_model::Result;
use rocksdb::WriteBatch;

use super::{
    format_1,
    plan::Plan,
    progress::Progress,
    room,
    steps::{Action, Rewrite, STEPS, Selection, Step},
};
use crate::{
    database::{scan, uncached},
    error::{unreadable, unwritable},
    files::FORMAT,
    options::{Family, SMALLEST_BLOB_BYTES},
    space,
    store::Store,
};

/// What a content may have beyond its message's size, in names, its trip and a signature.
const CONTENT_OVERHEAD_BYTES: u64 = 512;
const ARRIVAL_BYTES: usize = 8;

/// How many bytes of old records are read.
#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    /// For one write. This bounds the memory.
    pub(crate) batch: u64,
    /// Between two compactions. This bounds the extra disk, and what a crash undoes.
    pub(crate) piece: u64,
}

impl Sizes {
    pub(crate) const USUAL: Self = Self { batch: 4 << 20, piece: 32 << 20 };
}

pub(crate) struct Migration<'a> {
    store: &'a Store,
    /// It includes the piece that is under way, which the stored plan does not.
    plan: Plan,
    sizes: Sizes,
    /// None between two steps.
    current: Option<Current>,
    began: Instant,
}

/// The step that is under way.
struct Current {
    progress: Progress,
    /// For [`Selection::LargeByArrival`], what is left: each is an arrival time and then a key.
    large: VecDeque<Vec<u8>>,
    piece: Piece,
    piece_bytes: u64,
    has_read_all: bool,
}

/// What has been read since the last compaction.
#[derive(Default)]
struct Piece {
    bytes: u64,
    /// The lowest and the highest key.
    keys: Option<(Vec<u8>, Vec<u8>)>,
}

impl<'a> Migration<'a> {
    pub(crate) fn new(store: &'a Store, plan: Plan, sizes: Sizes) -> Self {
        Self { store, plan, sizes, current: None, began: Instant::now() }
    }

    /// Writes one batch, or finishes one piece. False once the migration has ended.
    pub(crate) fn advance(&mut self) -> Result<bool> {
        self.try_advance().map_err(|cause| room::explain(self.store.path(), cause))
    }

    fn try_advance(&mut self) -> Result<bool> {
        let Some(step) = STEPS.get(self.plan.step) else {
            Plan::remove(self.store.path())?;
            let seconds = self.began.elapsed().as_secs_f64();
            tracing::info!("the store has been migrated to format {FORMAT}, in {seconds:.1} s");
            return Ok(false);
        };
        let mut current = match self.current.take() {
            Some(current) => current,
            None => self.begin_step(step)?,
        };
        if current.has_read_all || current.piece.bytes >= current.piece_bytes {
            self.finish_piece(step, &mut current)?;
            if current.has_read_all {
                return Ok(true);
            }
        } else {
            match &step.action {
                Action::Add(records) => {
                    self.store.write(&records(&self.plan), true)?;
                    current.has_read_all = true;
                }
                Action::Rewrite(rewrite) => self.write_batch(rewrite, &mut current)?,
            }
            current.progress.reach(self.plan.records_read);
        }
        self.current = Some(current);
        Ok(true)
    }

    fn begin_step(&self, step: &Step) -> Result<Current> {
        let (number, all) = (self.plan.step + 1, STEPS.len());
        let task = format!("migration: step {number} of {all}, {}", step.name);
        let mut current = Current {
            progress: Progress::begin(task, None),
            large: VecDeque::new(),
            piece: Piece::default(),
            piece_bytes: self.sizes.piece,
            has_read_all: false,
        };
        match step.action {
            Action::Rewrite(Rewrite { selection: Selection::LargeByArrival, .. }) => {
                current.large = self.large_by_arrival()?;
                current.progress.total = Some(self.plan.records_read + current.large.len() as u64);
                // Such a piece spans all queues, so its compaction may rewrite every table. Pieces
                // that grow with the tables keep the whole work in proportion to the store.
                let affordable = space::unused_bytes(self.store.path())? / 4;
                let tables = space::table_bytes(&self.store.database);
                current.piece_bytes = self.sizes.piece.max(affordable.min(tables / 16));
            }
            Action::Rewrite(Rewrite { family: Family::Contents | Family::Entries, .. }) => {
                current.progress.total = Some(self.plan.messages);
            }
            _ => {}
        }
        Ok(current)
    }

    fn large_by_arrival(&self) -> Result<VecDeque<Vec<u8>>> {
        let mut large = Vec::new();
        scan(&self.store.database, Family::Entries, |key, value| {
            let is_large = |size| u64::from(size) + CONTENT_OVERHEAD_BYTES >= SMALLEST_BLOB_BYTES;
            if let Some(entry) = format_1::entry_of_any_format(value).filter(|e| is_large(e.size)) {
                let arrival: [u8; ARRIVAL_BYTES] = entry.arrived_at.as_micros().to_be_bytes();
                large.push([&arrival[..], key].concat());
            }
            Ok(())
        })?;
        large.retain(|place| Some(place) > self.plan.after.as_ref());
        large.sort_unstable();
        Ok(large.into())
    }

    fn write_batch(&mut self, rewrite: &Rewrite, current: &mut Current) -> Result<()> {
        let (store, family) = (self.store, self.store.family(rewrite.family));
        let mut batch = store.new_batch(0);
        let end = current.piece.bytes + self.sizes.batch;
        match rewrite.selection {
            Selection::Prefix(prefix) => {
                // A new iterator for each batch, since one keeps the files that it reads from being
                // deleted.
                let mut records = uncached(&store.database, rewrite.family);
                records.seek(self.plan.after.as_deref().unwrap_or(prefix.as_bytes()));
                if records.valid() && records.key() == self.plan.after.as_deref() {
                    records.next();
                }
                while current.piece.bytes < end && !current.has_read_all {
                    match records.item().filter(|(key, _)| key.starts_with(prefix.as_bytes())) {
                        Some((key, value)) => {
                            self.convert(rewrite, key, value, &mut batch, &mut current.piece)?;
                            key.clone_into(self.plan.after.get_or_insert_default());
                            records.next();
                        }
                        None => current.has_read_all = true,
                    }
                }
                records.status().map_err(unreadable)?;
            }
            Selection::LargeByArrival => {
                while current.piece.bytes < end
                    && let Some(place) = current.large.pop_front()
                {
                    let key = &place[ARRIVAL_BYTES..];
                    let value = store.database.get_pinned_cf(family, key).map_err(unreadable)?;
                    if let Some(value) = value {
                        self.convert(rewrite, key, &value, &mut batch, &mut current.piece)?;
                    }
                    self.plan.after = Some(place);
                }
                current.has_read_all = current.large.is_empty();
            }
        }
        if batch.is_empty() {
            return Ok(());
        }
        room::check_for_write(store.path(), current.piece.bytes)?;
        store.write_batch(batch, true)
    }

    fn convert(
        &mut self,
        rewrite: &Rewrite,
        key: &[u8],
        value: &[u8],
        batch: &mut WriteBatch,
        piece: &mut Piece,
    ) -> Result<()> {
        if let Some((new_key, new_value)) = rewrite.apply(&self.plan, key, value)? {
            let family = self.store.family(rewrite.family);
            if new_key != key {
                batch.delete_cf(family, key);
            }
            batch.put_cf(family, new_key, new_value);
        }
        // A record that needs no change counts too: it may have been rewritten just before a crash,
        // and its old copy not yet compacted away.
        piece.add(key, value);
        self.plan.records_read += 1;
        Ok(())
    }

    /// Frees the room of the old copies, and stores how far the migration is.
    fn finish_piece(&mut self, step: &Step, current: &mut Current) -> Result<()> {
        let database = &self.store.database;
        if let (Action::Rewrite(rewrite), Some((first, last))) =
            (&step.action, std::mem::take(&mut current.piece).keys)
        {
            space::flush(database).map_err(unwritable)?;
            // It reports no failure, but one that matters fails the next write.
            database.compact_range_cf(rewrite.family.of(database), Some(first), Some(last));
        }
        if current.has_read_all {
            let plan = &mut self.plan;
            (plan.step, plan.after, plan.records_read) = (plan.step + 1, None, 0);
        }
        self.plan.write(self.store.path())
    }
}

impl Piece {
    fn add(&mut self, key: &[u8], value: &[u8]) {
        self.bytes += (key.len() + value.len()) as u64;
        let (first, last) = self.keys.get_or_insert_with(|| (key.into(), key.into()));
        if key < &first[..] {
            key.clone_into(first);
        } else if key > &last[..] {
            key.clone_into(last);
        }
    }
}
