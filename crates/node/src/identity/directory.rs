//! The data directory, which one process holds at a time.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError},
    io::{self, ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use postroad_model::{Result, error, refuse, text};
use postroad_store::{Store, damage};

pub(crate) const IDENTITY: &str = "identity.toml";
/// The key of a computer that has yet to enrol.
pub(super) const APPLICANT: &str = "applicant.toml";
pub(super) const UNFINISHED_IDENTITY: &str = "identity.toml.new";
/// A file that exists from just before the first identity is written until the store is made.
/// Without it, a missing store has been lost and must not be created again.
pub(super) const FIRST_START: &str = "first-start";
pub(crate) const STORE: &str = "store";

/// A data directory, locked until this is dropped.
///
/// If it is dropped before the store was made, the start has failed, and all that the start
/// created is removed: the next attempt may well give another name or invite.
#[derive(Debug)]
pub struct DataDirectory {
    path: PathBuf,
    lock: File,
    /// The directories that did not exist, innermost first.
    created: Vec<PathBuf>,
    had_identity: bool,
    opened_store: AtomicBool,
}

impl DataDirectory {
    /// Takes the directory, creating it if need be.
    pub fn lock(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let unusable = |cause: io::Error| {
            error!(
                Io,
                "cannot use {} as the data directory: {cause}; choose another with --data",
                shown(path)
            )
        };
        let absolute = std::path::absolute(path).map_err(unusable)?;
        let missing = absolute.ancestors().take_while(|directory| !directory.exists());
        let created: Vec<PathBuf> = missing.map(Path::to_owned).collect();
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(unusable)?;
        let lock = File::open(path).map_err(unusable)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => refuse!(
                DirectoryInUse,
                "{} is in use by a running computer; stop that one, or choose another directory with --data",
                shown(path)
            ),
            Err(TryLockError::Error(cause)) => return Err(unusable(cause)),
        }
        let had_identity = !is_absent(&path.join(IDENTITY));
        Ok(Self { path: absolute, lock, created, had_identity, opened_store: false.into() })
    }

    /// The directory itself.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the store keeps its files.
    pub fn store_path(&self) -> PathBuf {
        self.path.join(STORE)
    }

    /// Opens the store, which only a first start may create.
    pub(crate) fn open_store(&self) -> Result<Store> {
        let (path, first_start) = (self.store_path(), self.path.join(FIRST_START));
        if super::is_blank(&path) && is_absent(&first_start) {
            return Err(damage(format_args!("the store in {} is missing", shown(&self.path))));
        }
        self.begin_writing();
        let store = Store::open(&path)?;
        let _ = fs::remove_file(first_start);
        let _ = fs::remove_file(self.path.join(APPLICANT));
        Ok(store)
    }

    /// Call it before the store or a replica's files are opened.
    pub(crate) fn begin_writing(&self) {
        super::owner::share_new_files(&self.lock);
        self.opened_store.store(true, Ordering::Relaxed);
    }

    /// Call it before an identity is written, which may be the directory's first.
    pub(super) fn begin_first_start(&self) -> Result<()> {
        if self.had_identity {
            return Ok(());
        }
        let path = self.path.join(FIRST_START);
        let _ = fs::remove_file(&path);
        File::create_new(&path).and_then(|_| self.lock.sync_all()).map_err(|cause| {
            error!(
                Io,
                "cannot write {}: {cause}; check the disk and the directory's owner",
                shown(&path)
            )
        })
    }

    /// Makes what root has written here the owner's.
    pub(crate) fn leave_to_owner(&self) -> Result<()> {
        super::owner::give_contents(&self.lock).map_err(|cause| {
            let path = shown(&self.path);
            error!(Io, "cannot give the files in {path} to its owner: {cause}; use `chown -R`")
        })
    }

    /// Keeps the identity that was written, even if the store is never made.
    pub(super) fn keep_identity(&mut self) {
        self.had_identity = true;
    }

    /// Replaces a file that has a key, wholly or not at all.
    pub(super) fn write_secret(&self, name: &str, text: &str) -> Result<()> {
        let (unfinished, path) = (self.path.join(UNFINISHED_IDENTITY), self.path.join(name));
        // A mounted volume may belong to another user, who then decides who may enter it.
        let _ = self.lock.set_permissions(Permissions::from_mode(0o700));
        let write = || -> io::Result<()> {
            let _ = fs::remove_file(&unfinished);
            let mut file =
                OpenOptions::new().write(true).create_new(true).mode(0o600).open(&unfinished)?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            fs::rename(&unfinished, &path)?;
            self.lock.sync_all()?;
            for parent in self.created.iter().filter_map(|directory| directory.parent()) {
                File::open(parent)?.sync_all()?;
            }
            Ok(())
        };
        write().map_err(|cause| {
            let _ = fs::remove_file(&unfinished);
            error!(
                Io,
                "cannot write {}: {cause}; check the disk and the directory's owner",
                shown(&path)
            )
        })
    }
}

impl Drop for DataDirectory {
    fn drop(&mut self) {
        if !self.had_identity && is_absent(&self.store_path()) {
            let _ = fs::remove_file(self.path.join(IDENTITY));
            let _ = fs::remove_file(self.path.join(FIRST_START));
            // Only empty directories can be removed this way.
            for directory in &self.created {
                let _ = fs::remove_dir(directory);
            }
        }
        if *self.opened_store.get_mut() {
            let _ = self.leave_to_owner();
        }
        // Closing the file is not enough: a child process that is just being started shares the
        // lock.
        let _ = self.lock.unlock();
    }
}

/// Whether a file is known not to exist, as opposed to being out of reach.
fn is_absent(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|cause| cause.kind() == ErrorKind::NotFound)
}

pub(crate) fn shown(path: &Path) -> String {
    text::escape_control(&path.to_string_lossy()).into_owned()
}
