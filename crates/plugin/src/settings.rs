//! A plugin's settings, as TOML files write them.

use std::collections::BTreeMap;

use postroad_model::text;
use serde::{Deserialize, Deserializer, de};
use toml::{Table, Value};

use crate::limits::SETTINGS_BYTES_MAX;

/// Keys and values, all text.
///
/// In a file, numbers and booleans need no quotes, and a nested table becomes keys with dots in
/// them. So `rule.limit = 5` there is the same as `--set rule.limit=5`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings(pub BTreeMap<String, String>);

impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut flat = Flattening::default();
        flat.add(Table::deserialize(from)?).map_err(de::Error::custom)?;
        Ok(Self(flat.settings))
    }
}

/// Each key repeats the names of its tables, so the limit is checked as the keys are made.
#[derive(Default)]
struct Flattening {
    settings: BTreeMap<String, String>,
    bytes: usize,
    /// The key that is being read, with those of its tables before it.
    key: String,
}

impl Flattening {
    fn add(&mut self, table: Table) -> Result<(), String> {
        let prefix = self.key.len();
        for (key, value) in table {
            self.key.replace_range(prefix.., &key);
            match value {
                Value::Table(table) => {
                    self.key.push('.');
                    self.add(table)?;
                }
                Value::Array(_) => {
                    let key = &self.key;
                    return Err(format!("the setting `{key}` is a list; write it as one string"));
                }
                other => self.insert(plain(other))?,
            }
        }
        Ok(())
    }

    fn insert(&mut self, value: String) -> Result<(), String> {
        self.bytes += self.key.len() + value.len();
        if self.bytes > SETTINGS_BYTES_MAX {
            let limit = text::size(SETTINGS_BYTES_MAX as u64);
            return Err(format!("the settings are larger than the {limit} allowed; shorten them"));
        }
        match self.settings.insert(self.key.clone(), value) {
            Some(_) => Err(format!("the setting `{}` is given twice", self.key)),
            None => Ok(()),
        }
    }
}

/// The same text for a value, whether or not it was written in quotes.
pub(crate) fn plain(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Datetime(time) => time.to_string(),
        other => other.to_string(),
    }
}
