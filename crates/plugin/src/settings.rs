//! A plugin's settings, as TOML files write them.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de};
use toml::{Table, Value};

/// Keys and values, all text.
///
/// In a file, numbers and booleans need no quotes, and a nested table becomes keys with dots in
/// them. So `rule.limit = 5` there is the same as `--set rule.limit=5`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings(pub BTreeMap<String, String>);

impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut settings = Self::default();
        settings.flatten("", Table::deserialize(from)?).map_err(de::Error::custom)?;
        Ok(settings)
    }
}

impl Settings {
    fn flatten(&mut self, prefix: &str, table: Table) -> Result<(), String> {
        for (key, value) in table {
            let key = format!("{prefix}{key}");
            let text = match value {
                Value::Table(table) => {
                    self.flatten(&format!("{key}."), table)?;
                    continue;
                }
                Value::Array(_) => {
                    return Err(format!("the setting `{key}` is a list; write it as one string"));
                }
                other => plain(other),
            };
            if self.0.insert(key.clone(), text).is_some() {
                return Err(format!("the setting `{key}` is given twice"));
            }
        }
        Ok(())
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
