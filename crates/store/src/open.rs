//! Opening, copying and closing a store.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use parking_lot::Mutex;
use postroad_model::{Result, error, refuse};
use rocksdb::{DB, checkpoint::Checkpoint};

use crate::{
    Store, damaged,
    mark::{self, Marker},
    options,
    options::Family,
    recovery::{self, CutLogs},
    scratch::Scratch,
    unopenable, unreadable, unwritable,
};

/// The format that this version writes, and the newest that it reads.
pub const FORMAT: u32 = 2;
/// A plain file, so that a newer store is refused before RocksDB touches it. It is written last,
/// so it also tells a store that has lost files from one that was never finished.
const FORMAT_FILE: &str = "FORMAT";

/// When a store's files were modified. A copy may show the time of copying instead.
#[derive(Clone, Copy, Debug)]
pub struct FileTimes {
    /// When the store got its format.
    pub formatted: SystemTime,
    /// When a log or table was last written.
    pub written: SystemTime,
}

impl FileTimes {
    fn read(store: &Path) -> Option<Self> {
        let modified = |file: PathBuf| file.metadata().and_then(|file| file.modified()).ok();
        let files = fs::read_dir(store).ok()?.flatten().map(|entry| entry.path());
        let data = files.filter(|file| file.extension().is_some_and(|e| e == "log" || e == "sst"));
        let written = data.filter_map(modified).max()?;
        Some(Self { formatted: modified(store.join(FORMAT_FILE))?, written })
    }
}

impl Store {
    /// Whether a store has been made at this path, however damaged it is now.
    fn exists(path: &Path) -> bool {
        [FORMAT_FILE, mark::FILE].iter().any(|name| path.join(name).exists())
    }

    /// Opens the store, creating it if need be. An older one gets this version's format, so that
    /// no program that would misread what is written from now on opens it again.
    pub fn open(path: &Path) -> Result<Self> {
        let (format, file_times) = (check_format(path)?, FileTimes::read(path));
        let finished = format.is_some();
        if Self::exists(path)
            && let Some(cut) = recovery::judge(path)?
        {
            drop(Self::read(path, Some(&cut))?);
            cut.install(path)?;
        }
        let (mut options, families) = options::all();
        options.create_if_missing(!finished);
        options.create_missing_column_families(!finished);
        let database = DB::open_cf_descriptors(&options, path, families)
            .map_err(|cause| unopenable(path, &cause))?;
        if format != Some(FORMAT) {
            write_format(path).map_err(unwritable)?;
        }
        // RocksDB has flushed all that it recovered.
        let marker = Marker::begin(path, database.latest_sequence_number()).map_err(unwritable)?;
        let mut store = Self::new(database, path, Some(marker));
        store.file_times = file_times;
        Ok(store)
    }

    /// As [`open`](Self::open) found them, before it wrote anything.
    pub fn file_times(&self) -> Option<FileTimes> {
        self.file_times
    }

    /// Opens the store as [`open`](Self::open) would, but changes nothing.
    pub fn inspect(path: &Path) -> Result<Self> {
        check_format(path)?;
        Self::read(path, recovery::judge(path)?.as_ref())
    }

    fn read(path: &Path, cut: Option<&CutLogs>) -> Result<Self> {
        let (mut options, families) = options::all();
        if let Some(cut) = cut {
            options.set_wal_dir(cut.scratch.path());
        }
        let database = DB::open_cf_descriptors_read_only(&options, path, families, false);
        Ok(Self::new(database.map_err(damaged)?, path, None))
    }

    /// Opens what is left of a damaged store, without changing it. The damaged commits of its log
    /// are left out, and later ones are not, so its records may contradict each other.
    pub fn inspect_remains(path: &Path) -> Result<Self> {
        check_format(path)?;
        let read = |path: &Path| {
            let (options, families) = options::for_remains();
            DB::open_cf_descriptors_read_only(&options, path, families, false)
        };
        let hopeless =
            |cause| error!(Storage, "the store cannot be salvaged ({cause}); restore a backup");
        if let Ok(database) = read(path) {
            return Ok(Self::new(database, path, None));
        }
        // RocksDB may miss a log that it knows of, which it forgets only if it can write.
        let scratch = stand_in(path).map_err(|cause| {
            error!(Io, "cannot work on the damaged store: {cause}; the data directory must be writable, and have room")
        })?;
        let (mut options, families) = options::for_remains();
        options.set_track_and_verify_wals_in_manifest(false);
        drop(DB::open_cf_descriptors(&options, scratch.path(), families).map_err(hopeless)?);
        let mut store = Self::new(read(scratch.path()).map_err(hopeless)?, path, None);
        store.scratch = Some(scratch);
        Ok(store)
    }

    /// When the store at this path was last synced, by the clock of that time.
    pub fn last_synced(path: &Path) -> Option<SystemTime> {
        path.join(mark::FILE).metadata().and_then(|file| file.modified()).ok()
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

    fn new(database: DB, path: &Path, marker: Option<Marker>) -> Self {
        let (database, path, marker) =
            (Arc::new(database), path.to_owned(), marker.map(Mutex::new));
        Self {
            database,
            path,
            marker,
            recent: Default::default(),
            reclaimer: Default::default(),
            scratch: None,
            file_times: None,
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.database.cancel_all_background_work(false);
        self.reclaimer.lock().wait();
    }
}

/// Links to the files that RocksDB only ever reads or removes, and copies of the others that it needs.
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

/// None if the store has no format yet.
fn check_format(path: &Path) -> Result<Option<u32>> {
    let text = match fs::read(path.join(FORMAT_FILE)) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.map_err(unreadable)?,
    };
    match String::from_utf8_lossy(&text).trim().parse::<u32>() {
        Ok(format @ 1..=FORMAT) => Ok(Some(format)),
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
