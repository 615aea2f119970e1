//! A computer's disk, seen and steered from outside the process by `shim.c`.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::LazyLock,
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

pub(crate) trait WatchedDisk {
    /// Takes effect at the computer's next start.
    fn watched(self) -> Self;
    /// Makes syncs wait.
    fn hold_syncs(&self);
    fn is_waiting_for_sync(&self) -> bool;
    fn release_syncs(&self);
    fn fail_syncs(&self, fail: bool);
    /// Takes from a killed computer what a power cut would: of each log's bytes that were not
    /// synced, `keep` says how many stay. Returns how many went.
    fn lose_unsynced(&self, keep: impl FnMut(u64) -> u64) -> u64;
    /// The same on a file system that keeps the length: `spoil` gets each log's unsynced bytes.
    fn spoil_unsynced(&self, spoil: impl FnMut(&mut [u8]));
    /// Has the next start killed just before that many syncs, renamings and removals of files.
    /// All that the store holds now counts as synced.
    fn crash_at(&self, change: Option<u64>);
    /// After such a crash, takes from every file of the store what was not synced.
    fn cut_power(&self);
}

fn shadow(computer: &Computer, file: &Path) -> PathBuf {
    computer.path("disk").join(file.file_name().unwrap())
}

fn synced_bytes(computer: &Computer, file: &Path) -> u64 {
    shadow(computer, file).metadata().map_or(0, |file| file.len())
}

fn all_store_files(computer: &Computer) -> impl Iterator<Item = PathBuf> {
    computer.data().join("store").read_dir().unwrap().map(|file| file.unwrap().path())
}

impl WatchedDisk for Computer {
    fn watched(self) -> Self {
        let (library, control) = (LIBRARY.path().join("shim.so"), self.path("disk"));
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
        let flag = self.path("disk/fail");
        if fail { fs::write(flag, "") } else { fs::remove_file(flag) }.unwrap();
    }

    fn lose_unsynced(&self, mut keep: impl FnMut(u64) -> u64) -> u64 {
        let cut = |log: PathBuf| {
            let synced = synced_bytes(self, &log);
            let unsynced = log.metadata().unwrap().len() - synced;
            let kept = keep(unsynced);
            File::options().write(true).open(log).unwrap().set_len(synced + kept).unwrap();
            unsynced - kept
        };
        super::store_files(self, "log").into_iter().map(cut).sum()
    }

    fn crash_at(&self, change: Option<u64>) {
        fs::remove_dir_all(self.path("disk")).unwrap();
        fs::create_dir(self.path("disk")).unwrap();
        let Some(change) = change else { return };
        File::create(self.path("disk/crash")).unwrap().set_len(change).unwrap();
        for file in all_store_files(self) {
            let length = file.metadata().unwrap().len();
            File::create(shadow(self, &file)).unwrap().set_len(length).unwrap();
        }
    }

    fn cut_power(&self) {
        for file in all_store_files(self) {
            let kept = synced_bytes(self, &file).min(file.metadata().unwrap().len());
            File::options().write(true).open(file).unwrap().set_len(kept).unwrap();
        }
    }

    fn spoil_unsynced(&self, mut spoil: impl FnMut(&mut [u8])) {
        for log in super::store_files(self, "log") {
            let mut bytes = fs::read(&log).unwrap();
            spoil(&mut bytes[synced_bytes(self, &log) as usize..]);
            fs::write(log, bytes).unwrap();
        }
    }
}
