//! Reads a plugin's settings, which are text, into any type that derives `serde::Deserialize`.
//!
//! The field `min_size` is the setting `min-size`. A setting without a field is refused, and so is
//! a missing one, unless its field is an `Option` or has `#[serde(default)]`.
//!
//! | Type | Written |
//! |---|---|
//! | `String`, numbers | As usual |
//! | `bool` | `true` or `false`, `yes` or `no`, `on` or `off` |
//! | `std::time::Duration` | `90s`, `1h 30m` |
//! | [`Size`] | `64KiB` |
//! | [`Queue`](crate::Queue) | `orders@hq` |
//! | [`Pattern`](crate::Pattern), [`QueuePattern`](crate::QueuePattern) | `urgent*` |
//! | An enum without fields | `as-usual` for `AsUsual` |
//! | `Vec<T>` | `a, b, c` |
//! | A struct, or a map of structs | Keys with dots, like `RULE.label` |
//! | `Vec<(String, T)>` | Keys like `header.NAME`, where the name may have dots |
//!
//! `#[serde(flatten)]` and untagged enums hide types from the reader, so avoid them.

mod error;
mod reader;

use serde::de::{DeserializeOwned, Error, Unexpected};
use serde::{Deserialize, Deserializer};

pub(crate) fn read<T: DeserializeOwned>(settings: &[(String, String)]) -> Result<T, String> {
    let all = reader::Setting::all(settings);
    T::deserialize(all.clone()).map_err(|error| error.in_words(&all))
}

/// Reads a setting in a form of your own. If `parse` gives None, the load is refused with
/// "`KEY` must be FORM".
pub fn parsed<'de, D: Deserializer<'de>, T>(
    from: D,
    form: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<T, D::Error> {
    let text = String::deserialize(from)?;
    parse(text.trim()).ok_or_else(|| D::Error::invalid_value(Unexpected::Str(&text), &form))
}

/// A number of bytes, written like `500`, `64KiB` or `1.5MB`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        parsed(from, "a size like 64KiB", |text| {
            text.parse::<bytesize::ByteSize>().ok().map(|size| Self(size.0))
        })
    }
}
