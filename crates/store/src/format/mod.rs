//! The bytes of keys, entries, contents and commits.
//!
//! Each value is the number of its layout, what every such value has, and an open list of
//! [`fields`]. A layout grows by new tags, so it needs no migration for that. Numbers are
//! little-endian, except in keys.

mod commit;
mod content;
mod entry;
mod fields;
mod key;

pub use self::commit::{decode_commit, encode_commit};
pub(crate) use self::{
    content::{decode_content, encode_content},
    entry::{decode_entry, encode_entry},
    key::{decode_key, encode_key},
};
