//! A computer's disk, seen and steered from outside the process by `shim.c`.

use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::UNIX_EPOCH,
};

use tempfile::TempDir;

use crate::support::{Command, Computer, scratch, supervised};

static LIBRARY: LazyLock<TempDir> = LazyLock::new(|| {
    let directory = scratch();
    let compile = Command::from(supervised("cc")).current_dir(&directory);
    let flags = "-Wall -Wextra -Werror -shared -fPIC -o shim.so -x c -";
    compile.args(flags.split(' ')).stdin(include_str!("shim.c")).run();
    directory
});

/// For `LD_PRELOAD`, beside `DISK_CONTROL` with a watched computer's directory `disk`.
pub(crate) fn library() -> PathBuf {
    LIBRARY.path().join("shim.so")
}

pub(crate) trait WatchedDisk {
    /// Takes effect at the computer's next start.
    fn watched(self) -> Self;
    /// Makes syncs wait.
    fn hold_syncs(&self);
    fn is_waiting_for_sync(&self) -> bool;
    fn release_syncs(&self);
    fn fail_syncs(&self, fail: bool);
    fn slow_syncs(&self, slow: bool);
    /// Takes from a killed computer what a power cut would: of each log's bytes that were not
    /// synced, `keep` says how many stay. Returns how many went.
    fn lose_unsynced(&self, keep: impl FnMut(u64) -> u64) -> u64;
    /// The same on a file system that keeps the length: `spoil` gets each log's unsynced bytes.
    fn spoil_unsynced(&self, spoil: impl FnMut(&mut [u8]));
    /// Has the next start killed just before that many syncs, renamings and removals of files.
    /// All that its files hold now counts as synced.
    fn crash_at(&self, change: Option<u64>);
    /// The same for a process that may be running, and counts from now. Its files stay as they are.
    fn plan_crash(&self, change: u64);
    fn has_crashed(&self) -> bool;
    /// For a process that has ended. Returns whether the crash came.
    fn end_crash_plan(&self) -> bool;
    /// For files that the test has written.
    fn count_as_synced(&self);
    /// Takes from every file of a killed computer's store and replica what was not synced.
    fn cut_power(&self) {
        self.cut_power_sparing(|_| 0);
    }
    /// The same, with `keep` and the result as in `lose_unsynced`.
    fn cut_power_sparing(&self, keep: impl FnMut(u64) -> u64) -> u64;
}

fn shadow(computer: &Computer, file: &Path) -> PathBuf {
    let file = file.metadata().unwrap();
    let born = file.created().map_or(0, |at| at.duration_since(UNIX_EPOCH).unwrap().as_nanos());
    computer.path("disk").join(format!("{}-{born}", file.ino()))
}

fn synced_bytes(computer: &Computer, file: &Path) -> u64 {
    shadow(computer, file).metadata().map_or(0, |file| file.len())
}

/// The files in a directory and below it. Its owner may be removing some.
pub(crate) fn files_below(directory: &Path) -> Vec<PathBuf> {
    let entries = directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    entries.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

/// Those of the store and of the replica, which are all in subdirectories.
fn durable_files(computer: &Computer) -> impl Iterator<Item = PathBuf> {
    let data = computer.data();
    files_below(&data).into_iter().filter(move |file| file.parent() != Some(&data))
}

/// Returns how many bytes went.
fn cut(computer: &Computer, file: &Path, keep: impl FnOnce(u64) -> u64) -> u64 {
    let length = file.metadata().unwrap().len();
    let unsynced = length.saturating_sub(synced_bytes(computer, file));
    let lost = unsynced - keep(unsynced);
    File::options().write(true).open(file).unwrap().set_len(length - lost).unwrap();
    lost
}

fn set_flag(computer: &Computer, name: &str, is_set: bool) {
    let flag = computer.path("disk").join(name);
    if is_set { fs::write(flag, "") } else { fs::remove_file(flag) }.unwrap();
}

impl WatchedDisk for Computer {
    fn watched(self) -> Self {
        let (library, control) = (library(), self.path("disk"));
        fs::create_dir(&control).unwrap();
        self.env("LD_PRELOAD", library.to_str().unwrap())
            .env("DISK_CONTROL", control.to_str().unwrap())
    }

    fn hold_syncs(&self) {
        fs::remove_file(self.path("disk/held")).ok();
        self.write("disk/hold", "");
    }

    fn is_waiting_for_sync(&self) -> bool {
        self.path("disk/held").exists()
    }

    fn release_syncs(&self) {
        fs::remove_file(self.path("disk/hold")).unwrap();
    }

    fn fail_syncs(&self, fail: bool) {
        set_flag(self, "fail", fail);
    }

    fn slow_syncs(&self, slow: bool) {
        set_flag(self, "slow", slow);
    }

    fn lose_unsynced(&self, mut keep: impl FnMut(u64) -> u64) -> u64 {
        super::store_files(self, "log").iter().map(|log| cut(self, log, &mut keep)).sum()
    }

    fn crash_at(&self, change: Option<u64>) {
        fs::remove_dir_all(self.path("disk")).unwrap();
        fs::create_dir(self.path("disk")).unwrap();
        let Some(change) = change else { return };
        self.plan_crash(change);
        self.count_as_synced();
    }

    fn plan_crash(&self, change: u64) {
        // It must not be seen before it has its length.
        File::create(self.path("disk/plan")).unwrap().set_len(change).unwrap();
        fs::rename(self.path("disk/plan"), self.path("disk/crash")).unwrap();
    }

    fn has_crashed(&self) -> bool {
        self.path("disk/crashed").exists()
    }

    fn end_crash_plan(&self) -> bool {
        set_flag(self, "crash", false);
        fs::remove_file(self.path("disk/crashed")).is_ok()
    }

    fn count_as_synced(&self) {
        for file in durable_files(self) {
            let length = file.metadata().unwrap().len();
            File::create(shadow(self, &file)).unwrap().set_len(length).unwrap();
        }
    }

    fn cut_power_sparing(&self, mut keep: impl FnMut(u64) -> u64) -> u64 {
        durable_files(self).map(|file| cut(self, &file, &mut keep)).sum()
    }

    fn spoil_unsynced(&self, mut spoil: impl FnMut(&mut [u8])) {
        for log in super::store_files(self, "log") {
            let mut bytes = fs::read(&log).unwrap();
            spoil(&mut bytes[synced_bytes(self, &log) as usize..]);
            fs::write(log, bytes).unwrap();
        }
    }
}
