//! Reading and writing history records.

use postroad_model::Result;
use serde::{Serialize, de::DeserializeOwned};

use super::Decider;
use crate::{Change, Table, records};

impl Decider<'_> {
    pub(super) fn recall<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let stored = self.overlay.history(key, self.disk);
        stored.map(|bytes| records::decode(key, &bytes)).transpose()
    }

    pub(super) fn forget(&mut self, key: String) {
        self.change(Change::DeleteRecord(Table::History, key));
    }

    pub(super) fn note(&mut self, key: String, record: &impl Serialize) {
        let record = records::encode(record);
        self.change(Change::PutRecord(Table::History, key, record));
    }
}
