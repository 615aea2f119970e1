//! Reading and writing history records, as the open batch has left them.

use bytes::Bytes;
use postroad_model::Result;
use serde::{Serialize, de::DeserializeOwned};

use super::Decider;
use crate::{Change, Table, records};

impl Decider<'_> {
    /// In `unwritten_keys`, a record that the open batch has deleted is empty.
    pub(super) fn recall<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let stored = self.unwritten_keys.get(key).cloned().or_else(|| self.disk.history(key));
        let stored = stored.filter(|bytes| !bytes.is_empty());
        stored.map(|bytes| records::decode(key, &bytes)).transpose()
    }

    pub(super) fn forget(&mut self, key: String) {
        self.unwritten_keys.insert(key.clone(), Bytes::new());
        self.change(Change::DeleteRecord(Table::History, key));
    }

    pub(super) fn note(&mut self, key: String, record: &impl Serialize) {
        let record = records::encode(record);
        self.unwritten_keys.insert(key.clone(), record.clone());
        self.change(Change::PutRecord(Table::History, key, record));
    }
}
