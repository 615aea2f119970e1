//! The family `indexes`: what is derived from the entries, so that no one must read them all.
//!
//! It has a summary of each priority of each section of a queue, and lists by id, correlation id,
//! group, source, deadline, delivery time and section. Each write keeps them true in its own batch.

mod audit;
mod scan;
mod writing;

use postroad_core::Group;
use postroad_model::Result;
use rocksdb::DB;

pub(crate) use self::{audit::Audit, scan::scan_queue, writing::IndexWriter};
use crate::{
    database::uncached,
    error::unreadable,
    format::summary::{self, StoredSummary},
    options::Family,
};

/// The key of a record that says that the family is complete.
pub(crate) const BUILT: &[u8] = b"y";

pub(crate) fn all_summaries(
    database: &DB,
    mut visit: impl FnMut(Group, StoredSummary) -> Result<()>,
) -> Result<()> {
    let mut records = uncached(database, Family::Indexes);
    records.seek([summary::PREFIX]);
    while let Some((key, value)) = records.item() {
        visit(summary::decode_group(key)?, summary::decode(value)?)?;
        records.next();
    }
    records.status().map_err(unreadable)
}

pub(crate) fn is_built(database: &DB) -> Result<bool> {
    let Some(family) = database.cf_handle(Family::Indexes.name()) else { return Ok(false) };
    Ok(database.get_pinned_cf(family, BUILT).map_err(unreadable)?.is_some())
}
