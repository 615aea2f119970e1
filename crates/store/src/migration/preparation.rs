//! Finding out whether a store needs the migration and can have it, without changing the store.

use std::{fs, path::Path, time::SystemTime};

use postroad_model::Result;
use rocksdb::{DB, ReadOptions};

use super::{
    clock, format_1,
    plan::Plan,
    progress::Progress,
    room,
    steps::{migrated, sweeps},
};
use crate::{
    database::{self, scan},
    error::{unmigrated, unreadable, unwritable},
    files::{FORMAT, write_format},
    options::Family,
};

/// Looking for the first entry gives up after this many deleted ones, as there may be millions.
const SKIPPED_ENTRIES: u64 = 64;

/// The plan of the migration that a store is due or in the middle of. Once this has returned one,
/// the earlier release refuses the store.
pub(crate) fn begin(store: &Path, format: Option<u32>) -> Result<Option<Plan>> {
    let Some(old) = format.filter(|format| *format < FORMAT) else {
        let plan = Plan::read(store)?;
        if plan.is_some() {
            tracing::info!("resuming the migration of the store to format {FORMAT}");
        }
        return Ok(plan);
    };
    let database = database::read(store)?;
    let (plan, message_bytes) = make_plan(store, &database);
    tracing::info!(
        "migrating the store and its {} messages from format {old} to format {FORMAT}; it is safe to stop, and goes on at the next start",
        plan.messages
    );
    room::check_before(store, message_bytes + file_bytes(store))?;
    rehearse(&database, &plan)
        .map_err(|cause| cause.prefixed("the migration did not begin and nothing was changed: "))?;
    // Any plan that is already here is replaced, since the earlier release may have run after it
    // was made.
    plan.write(store)?;
    write_format(store).map_err(unwritable)?;
    Ok(Some(plan))
}

/// The plan that [`begin`] would return. It changes nothing, and goes round damage.
pub(crate) fn preview(store: &Path, format: Option<u32>, database: &DB) -> Result<Option<Plan>> {
    if format.is_some_and(|format| format < FORMAT) {
        return Ok(Some(make_plan(store, database).0));
    }
    let plan = Plan::read(store)?;
    if plan.is_none() {
        refuse_leftovers(database)?;
    }
    Ok(plan)
}

/// For a store that claims to need no migration. Its old records would be misread, or taken for
/// damage and dropped by a salvage. The first record of each kind stands for all.
pub(crate) fn refuse_leftovers(database: &DB) -> Result<()> {
    for (prefix, rewrite) in sweeps().filter(|(_, rewrite)| rewrite.family != Family::Contents) {
        let mut options = ReadOptions::default();
        if rewrite.family == Family::Entries {
            // Giving up is safe here, as reading an old entry fails with the same error.
            options.set_max_skippable_internal_keys(SKIPPED_ENTRIES);
        }
        let mut records = database.raw_iterator_cf_opt(rewrite.family.of(database), options);
        records.seek(prefix);
        if let Some((key, value)) = records.item()
            && key.starts_with(prefix.as_bytes())
            && let Ok(Some(_)) = rewrite.apply(&Plan::default(), key, value)
        {
            return Err(unmigrated());
        }
    }
    Ok(())
}

/// Also returns the size of all messages. It goes by what can be read, since a salvage needs a plan
/// too.
fn make_plan(store: &Path, database: &DB) -> (Plan, u64) {
    let (mut plan, mut bytes, mut last_arrival) = (Plan::default(), 0, None);
    let _ = scan(database, Family::Entries, |_, value| {
        plan.messages += 1;
        if let Some(entry) = format_1::entry_of_any_format(value) {
            bytes += u64::from(entry.size);
            last_arrival = last_arrival.max(Some(entry.arrived_at));
        }
        Ok(())
    });
    plan.clock = clock::choose(store, database, last_arrival, SystemTime::now().into());
    (plan, bytes)
}

fn file_bytes(store: &Path) -> u64 {
    let files = fs::read_dir(store).into_iter().flatten().flatten();
    files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
}

/// Reads and converts every record, and keeps nothing.
fn rehearse(database: &DB, plan: &Plan) -> Result<()> {
    let mut progress = Progress::begin("migration: checking the store".into(), Some(plan.messages));
    let mut messages = 0;
    for family in Family::PRIMARY {
        let mut records = database::uncached(database, family);
        records.seek_to_first();
        while let Some((key, value)) = records.item() {
            migrated(plan, family, key, value)?;
            messages += u64::from(family == Family::Contents);
            progress.reach(messages);
            records.next();
        }
        records.status().map_err(unreadable)?;
    }
    Ok(())
}
