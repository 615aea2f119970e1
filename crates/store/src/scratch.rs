//! A stand-in for some of a store's files, on which RocksDB can work without changing them.

use std::{
    fs::{self, DirBuilder},
    io,
    os::unix::fs::{DirBuilderExt, symlink},
    path::{Path, PathBuf},
};

/// A directory beside the store, which is removed when this is dropped.
pub(crate) struct Scratch(PathBuf);

impl Scratch {
    pub(crate) fn beside(store: &Path) -> io::Result<Self> {
        let path = store.with_extension("scratch");
        fs::remove_dir_all(&path).ok();
        DirBuilder::new().mode(0o700).create(&path)?;
        Ok(Self(path))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// The place here for one of the store's files.
    pub(crate) fn in_place_of(&self, file: &Path) -> PathBuf {
        self.0.join(file.file_name().unwrap_or_default())
    }

    pub(crate) fn link(&self, file: &Path) -> io::Result<()> {
        symlink(std::path::absolute(file)?, self.in_place_of(file))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).ok();
    }
}
