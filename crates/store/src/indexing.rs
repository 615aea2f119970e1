//! Making the family `indexes` for a store that has none, as after a migration.

use std::collections::BTreeMap;

use postroad_core::Group;
use postroad_model::Result;

use crate::{
    Store, bodies,
    error::damaged,
    format::{
        list,
        summary::{self, StoredSummary},
    },
    indexes::{BUILT, is_built},
    migration::Progress,
    options::Family,
};

const BATCH_BYTES: usize = 4 << 20;

impl Store {
    /// The lists are the same however often they are written, and the summaries come last and at
    /// once. So after a crash it only begins again.
    pub(crate) fn build_indexes(&self) -> Result<()> {
        if is_built(&self.database)? {
            return Ok(());
        }
        if bodies::has_any(&self.database)? {
            // No earlier format has such bodies, so their counts were here and are lost.
            return Err(damaged("its indexes are missing"));
        }
        let (family, mut batch) = (self.family(Family::Indexes), self.new_batch(0));
        let mut summaries = BTreeMap::<Group, StoredSummary>::new();
        let (mut progress, mut messages) = (None, 0);
        self.entries(|key, entry| {
            summaries.entry(Group::of(key, &entry)).or_default().summary.add(key, &entry);
            list::keys_of(key, &entry).iter().for_each(|key| batch.put_cf(family, key, []));
            messages += 1;
            if batch.size_in_bytes() > BATCH_BYTES {
                let begin = || Progress::begin("migration: indexing the messages".into(), None);
                progress.get_or_insert_with(begin).reach(messages);
                self.write_batch(std::mem::replace(&mut batch, self.new_batch(0)), false)?;
            }
            Ok(())
        })?;
        for (group, stored) in &summaries {
            batch.put_cf(family, summary::encode_key(group), summary::encode(stored));
        }
        batch.put_cf(family, BUILT, []);
        self.write_batch(batch, true)
    }
}
