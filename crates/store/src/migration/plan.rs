//! What a migration has decided and how far it is. Its file exists until the migration has ended.

use std::{fs, path::Path};

use postroad_model::{Result, Timestamp, error};
use serde::{Deserialize, Serialize};

use crate::{
    error::{unreadable, unwritable},
    files::{self, FORMAT_FILE},
};

const FILE: &str = "MIGRATION";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Plan {
    /// The steady time from which timers go on. None if the store has a clock, or needs none.
    pub(super) clock: Option<Timestamp>,
    pub(super) messages: u64,
    /// The place in the list of the step that is under way.
    pub(super) step: usize,
    /// Where that step's last finished piece ended, in the order that it reads.
    pub(super) after: Option<Vec<u8>>,
    /// How many records the step had read by then.
    pub(super) records_read: u64,
}

impl Plan {
    pub(super) fn read(store: &Path) -> Result<Option<Self>> {
        let text = files::read(store, FILE).map_err(unreadable)?;
        text.map(|text| serde_json::from_slice(&text)).transpose().map_err(|_| {
            error!(
                Storage,
                "{} is damaged; write 1 into {}, and the migration begins again without loss",
                store.join(FILE).display(),
                store.join(FORMAT_FILE).display()
            )
        })
    }

    pub(super) fn write(&self, store: &Path) -> Result<()> {
        let text = serde_json::to_vec(self).expect("a plan has no map");
        files::replace(store, FILE, &text).map(drop).map_err(unwritable)
    }

    pub(super) fn remove(store: &Path) -> Result<()> {
        let removed = fs::remove_file(store.join(FILE));
        removed.and_then(|()| files::sync_directory(store)).map_err(unwritable)
    }
}
