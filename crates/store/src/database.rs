//! Opening RocksDB on a store's files, whatever format their records have.

use std::{fs, io, path::Path};

use postroad_model::{Result, error};
use rocksdb::{ColumnFamilyDescriptor, DB, DBRawIterator, Options, ReadOptions};

use crate::{
    error::{damaged, unopenable, unreadable},
    files::FORMAT_FILE,
    mark,
    options::{self, Family},
    recovery::{self, CutLogs},
    scratch::Scratch,
};

/// `create` allows for files that a first start has yet to make.
pub(crate) fn open(path: &Path, create: bool) -> Result<DB> {
    let was_made = [FORMAT_FILE, mark::FILE].iter().any(|name| path.join(name).exists());
    if was_made && let Some(cut) = recovery::judge(path)? {
        drop(read_with(path, Some(&cut))?);
        cut.install(path)?;
    }
    let (mut options, families) = options::all();
    options.create_if_missing(create);
    // A store of an earlier format lacks this one family. The lack of any other is damage.
    let lacks_only_indexes = || {
        let present = DB::list_cf(&options, path).unwrap_or_default();
        Family::PRIMARY.iter().all(|family| present.iter().any(|name| name == family.name()))
    };
    let create_families = create || lacks_only_indexes();
    options.create_missing_column_families(create_families);
    DB::open_cf_descriptors(&options, path, families).map_err(|cause| unopenable(path, cause))
}

/// Shows what [`open`] would, but changes nothing.
pub(crate) fn read(path: &Path) -> Result<DB> {
    read_with(path, recovery::judge(path)?.as_ref())
}

fn read_with(path: &Path, cut: Option<&CutLogs>) -> Result<DB> {
    let (mut options, families) = options::all();
    if let Some(cut) = cut {
        options.set_wal_dir(cut.scratch.path());
    }
    let families = existing(families, &options, path);
    DB::open_cf_descriptors_read_only(&options, path, families, false).map_err(damaged)
}

/// Shows what is left of a damaged store, and changes nothing. The database may stand on a scratch
/// directory, which must then outlive it.
pub(crate) fn read_remains(path: &Path) -> Result<(DB, Option<Scratch>)> {
    let read = |path: &Path| {
        let (options, families) = options::for_remains();
        let families = existing(families, &options, path);
        DB::open_cf_descriptors_read_only(&options, path, families, false)
    };
    let hopeless =
        |cause| error!(Storage, "the store cannot be salvaged ({cause}); restore a backup");
    if let Ok(database) = read(path) {
        return Ok((database, None));
    }
    // A log that RocksDB's manifest lists may be missing. RocksDB forgets it only when opened for
    // writing, so that is done on a stand-in for the files.
    let scratch = stand_in(path).map_err(|cause| {
        error!(Io, "cannot work on the damaged store: {cause}; the data directory must be writable, and have room")
    })?;
    let (mut options, families) = options::for_remains();
    options.set_track_and_verify_wals_in_manifest(false);
    let families = existing(families, &options, scratch.path());
    drop(DB::open_cf_descriptors(&options, scratch.path(), families).map_err(hopeless)?);
    Ok((read(scratch.path()).map_err(hopeless)?, Some(scratch)))
}

/// Leaves out the indexes if the store has none yet.
fn existing(
    mut families: Vec<ColumnFamilyDescriptor>,
    options: &Options,
    path: &Path,
) -> Vec<ColumnFamilyDescriptor> {
    let (present, indexes) =
        (DB::list_cf(options, path).unwrap_or_default(), Family::Indexes.name());
    families.retain(|family| family.name() != indexes || present.iter().any(|it| it == indexes));
    families
}

/// Symbolic links to the files that RocksDB only ever reads or removes, and copies of the others
/// that it needs.
fn stand_in(store: &Path) -> io::Result<Scratch> {
    let scratch = Scratch::beside(store)?;
    for entry in fs::read_dir(store)? {
        let (file, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        let name = name.to_string_lossy();
        if name.ends_with(".sst") || name.ends_with(".blob") {
            scratch.link(&file)?;
        } else if name.ends_with(".log") || name.starts_with("MANIFEST") || name == "CURRENT" {
            fs::copy(&file, scratch.in_place_of(&file))?;
        }
    }
    Ok(scratch)
}

/// For reading much of a family once, which would only push everything else out of the cache.
pub(crate) fn uncached(database: &DB, family: Family) -> DBRawIterator<'_> {
    let mut options = ReadOptions::default();
    options.fill_cache(false);
    database.raw_iterator_cf_opt(family.of(database), options)
}

/// Visits each record of a family, in the order of their keys.
pub(crate) fn scan(
    database: &DB,
    family: Family,
    mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
) -> Result<()> {
    let mut records = uncached(database, family);
    records.seek_to_first();
    while let Some((key, value)) = records.item() {
        visit(key, value)?;
        records.next();
    }
    records.status().map_err(unreadable)
}
