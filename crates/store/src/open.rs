//! Opening, copying and closing a store.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::Path,
    sync::Arc,
};

use postroad_model::{Error, Result, error, refuse};
use rocksdb::{DB, DBRecoveryMode, checkpoint::Checkpoint};

use crate::{Store, damaged, options, options::Family, unreadable, unwritable};

/// The format that this version writes, and the newest that it reads.
pub const FORMAT: u32 = 1;
/// A plain file, so that a newer store is refused before RocksDB touches it. It is written last,
/// so it also tells a store that has lost files from one that was never finished.
const FORMAT_FILE: &str = "FORMAT";

impl Store {
    /// Opens the store, creating it if need be.
    pub fn open(path: &Path) -> Result<Self> {
        let finished = check_format(path)?;
        if finished {
            require_log(path)?;
        }
        let (mut options, families) = options::all();
        options.create_if_missing(!finished);
        options.create_missing_column_families(!finished);
        let database = DB::open_cf_descriptors(&options, path, families)
            .map_err(|cause| unopenable(path, &cause))?;
        if !finished {
            write_format(path).map_err(unwritable)?;
        }
        Ok(Self::new(database, path))
    }

    /// Opens the store as [`open`](Self::open) would, but changes nothing.
    pub fn inspect(path: &Path) -> Result<Self> {
        check_format(path)?;
        require_log(path)?;
        let (options, families) = options::all();
        let database = DB::open_cf_descriptors_read_only(&options, path, families, false);
        Ok(Self::new(database.map_err(damaged)?, path))
    }

    /// Opens what is left of a damaged store, without changing it. The damaged commits of its log
    /// are left out, and later ones are not, so its records may contradict each other.
    pub fn inspect_remains(path: &Path) -> Result<Self> {
        check_format(path)?;
        let (mut options, families) = options::all();
        options.set_wal_recovery_mode(DBRecoveryMode::SkipAnyCorruptedRecord);
        options.set_track_and_verify_wals_in_manifest(false);
        options.set_paranoid_checks(false);
        let database = DB::open_cf_descriptors_read_only(&options, path, families, false);
        let database = database.map_err(|cause| {
            error!(Storage, "the store cannot be salvaged ({cause}); restore a backup")
        })?;
        Ok(Self::new(database, path))
    }

    /// Makes a new directory that holds the store as of now, and shares files with it.
    pub fn checkpoint(&self, path: &Path) -> Result<()> {
        let failed = |cause: &dyn std::fmt::Display| {
            error!(Storage, "cannot take a snapshot of the store: {cause}; check its disk")
        };
        let made = Checkpoint::new(&self.database).and_then(|from| from.create_checkpoint(path));
        made.map_err(|cause| failed(&cause))?;
        write_format(path).map_err(|cause| failed(&cause))
    }

    /// Makes every commit safe, also those written without a sync. Nothing can be written afterwards.
    pub fn close(&self) -> Result<()> {
        self.sync()?;
        // The next start then has no log to replay. The disk may lack room, which does no harm.
        self.database.flush_cfs_opt(&Family::ALL.map(|f| self.family(f)), &Default::default()).ok();
        self.database.cancel_all_background_work(true);
        self.reclaimer.lock().wait();
        Ok(())
    }

    fn new(database: DB, path: &Path) -> Self {
        let (database, path) = (Arc::new(database), path.to_owned());
        Self { database, path, recent: Default::default(), reclaimer: Default::default() }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.database.cancel_all_background_work(false);
        self.reclaimer.lock().wait();
    }
}

/// False if the store has no format yet.
fn check_format(path: &Path) -> Result<bool> {
    let text = match fs::read(path.join(FORMAT_FILE)) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(false),
        read => read.map_err(unreadable)?,
    };
    match String::from_utf8_lossy(&text).trim().parse::<u32>() {
        Ok(1..=FORMAT) => Ok(true),
        Ok(format) if format > FORMAT => refuse!(
            UnsupportedVersion,
            "the store in {} has format {format} and this Postroad reads up to format {FORMAT}; upgrade it",
            path.display()
        ),
        _ => refuse!(
            Storage,
            "{} holds no format number; put that file back from a backup or another computer",
            path.join(FORMAT_FILE).display()
        ),
    }
}

fn write_format(path: &Path) -> io::Result<()> {
    let unfinished = path.join(FORMAT_FILE).with_extension("new");
    let mut file = File::create(&unfinished)?;
    writeln!(file, "{FORMAT}")?;
    file.sync_all()?;
    fs::rename(unfinished, path.join(FORMAT_FILE))?;
    [path, &path.join("..")].into_iter().try_for_each(|directory| File::open(directory)?.sync_all())
}

/// RocksDB does not miss its newest log, which a job that tidies `*.log` files may well remove.
fn require_log(path: &Path) -> Result<()> {
    let mut files = fs::read_dir(path).map_err(unreadable)?.flatten();
    match files.any(|file| file.path().extension().is_some_and(|extension| extension == "log")) {
        true => Ok(()),
        false => Err(damaged("its .log file, which holds the latest commits, is missing")),
    }
}

fn unopenable(path: &Path, cause: &rocksdb::Error) -> Error {
    let remedy = match cause.as_ref() {
        words if words.contains("No space left") => "free some space on its disk",
        words if words.contains("Permission denied") => "run as the owner of all its files",
        _ => "run `postroad check`",
    };
    error!(Storage, "cannot open the store in {}: {cause}; {remedy}", path.display())
}
