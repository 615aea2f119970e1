//! Reads the configuration file, keeping the line of every setting.

use std::{ffi::OsString, path::Path};

use clap::{Command, ValueHint};
use postroad_model::Result;
use toml::de::DeValue;

use super::entry::{Entry, setting};
use crate::toml_file;
pub(super) use crate::toml_file::{place, text};

const HOW_TO_WRITE: &str = "write each setting like listen = \"0.0.0.0:7801\", with text in quotes";
/// The tables under this key are not settings, and `plugins` reads them.
const PLUGIN_KEY: &str = "plugin";
pub(super) const HOW_TO_BEGIN_A_PLUGIN: &str = "begin each plugin with a line [[plugin]]";

pub(super) fn read(path: &Path, command: &Command) -> Result<Vec<Entry>> {
    parse(&text(path)?, path, command)
}

/// An entry whose key is unknown is the last, since the first mistake is all that is reported.
pub(super) fn parse(text: &str, path: &Path, command: &Command) -> Result<Vec<Entry>> {
    let place = |offset: usize| place(text, path, offset);
    let table = toml_file::table(text, path, HOW_TO_WRITE)?;
    let mut pairs: Vec<_> = table.get_ref().iter().collect();
    pairs.retain(|(key, _)| key.get_ref() != PLUGIN_KEY);
    pairs.sort_by_key(|(key, _)| key.span().start);
    let mut entries = Vec::new();
    for (key, value) in pairs {
        let mut entry = Entry {
            key: key.get_ref().to_string(),
            values: Vec::new(),
            place: place(key.span().start),
        };
        if entry.key == "plugins" {
            return Err(entry.mistake(HOW_TO_BEGIN_A_PLUGIN));
        }
        let known = setting(command, &entry.key);
        if known.is_none()
            && value.get_ref().is_table()
            && crate::values::closest(&entry.key, ["link"]).is_none()
        {
            let problem =
                format!("the file has no [{}] section; put its settings at the top", entry.key);
            return Err(entry.mistake(problem));
        }
        let is_path = known.is_some_and(|setting| setting.get_value_hint() == ValueHint::AnyPath);
        let Some(words) = words(value.get_ref()) else {
            return Err(entry.mistake(format!(
                "{} holds a nested value; write text or a list of text",
                entry.key
            )));
        };
        // A relative path means the same wherever the program is started.
        let value = |word: String| match path.parent() {
            Some(directory) if is_path && !word.is_empty() => directory.join(word).into(),
            _ => OsString::from(word),
        };
        entry.values = words.into_iter().map(value).collect();
        entries.push(entry);
        if known.is_none() {
            break;
        }
    }
    Ok(entries)
}

/// The values as they would be typed after a flag. A table gives `KEY=VALUE`s.
fn words(value: &DeValue) -> Option<Vec<String>> {
    match value {
        DeValue::Array(items) => items.iter().map(|item| word(item.get_ref())).collect(),
        DeValue::Table(table) => table
            .iter()
            .map(|(key, value)| Some(format!("{}={}", key.get_ref(), word(value.get_ref())?)))
            .collect(),
        single => Some(vec![word(single)?]),
    }
}

fn word(value: &DeValue) -> Option<String> {
    Some(match value {
        DeValue::String(text) => text.trim().to_owned(),
        DeValue::Integer(number) => {
            i64::from_str_radix(number.as_str(), number.radix()).ok()?.to_string()
        }
        DeValue::Float(number) => number.as_str().to_owned(),
        DeValue::Boolean(yes) => yes.to_string(),
        DeValue::Datetime(time) => time.to_string(),
        DeValue::Array(_) | DeValue::Table(_) => return None,
    })
}
