//! Opening and copying a store.

use std::{fmt::Display, path::Path, time::SystemTime};

use postroad_model::{Result, error};
use rocksdb::checkpoint::Checkpoint;

use crate::{
    background, database,
    error::unwritable,
    files::{read_format, write_format},
    mark,
    migration::{self, Migration, Sizes},
    store::Store,
};

impl Store {
    /// Opens the store, creating it if need be. One of an earlier format is migrated first, which
    /// takes as long as rewriting all its messages.
    pub fn open(path: &Path) -> Result<Self> {
        background::start();
        let format = read_format(path)?;
        if let Some(plan) = migration::begin(path, format)? {
            let store = Self::new(database::open(path, false)?, path)?;
            let mut migration = Migration::new(&store, plan, Sizes::USUAL);
            while migration.advance()? {}
            store.build_indexes()?;
            return Ok(store);
        }
        let database = database::open(path, format.is_none())?;
        migration::refuse_leftovers(&database)?;
        if format.is_none() {
            write_format(path).map_err(unwritable)?;
        }
        let store = Self::new(database, path)?;
        store.build_indexes()?;
        Ok(store)
    }

    /// When the store at this path was last synced, by the clock of that time.
    pub fn last_synced(path: &Path) -> Option<SystemTime> {
        path.join(mark::FILE).metadata().and_then(|file| file.modified()).ok()
    }

    /// Makes a new directory that holds the store as of now, and shares files with it.
    pub fn checkpoint(&self, path: &Path) -> Result<()> {
        let failed = |cause: &dyn Display| {
            error!(Storage, "cannot take a snapshot of the store: {cause}; check its disk")
        };
        let made = Checkpoint::new(&self.database).and_then(|from| from.create_checkpoint(path));
        made.map_err(|cause| failed(&cause))?;
        write_format(path).map_err(|cause| failed(&cause))
    }
}
