//! The bytes of keys, entries, contents, commits, summaries and lists.
//!
//! Each value is the number of its layout, what every such value has, and an open list of
//! [`fields`]. A layout grows by new tags, so it needs no migration for that. Numbers are
//! little-endian, except in keys.

mod commit;
mod content;
mod entry;
mod fields;
mod key;
pub(crate) mod list;
pub(crate) mod summary;

pub use self::commit::{decode_commit, encode_commit};
pub(crate) use self::{
    content::{Content, decode_content, encode_content, encode_content_apart},
    entry::{decode_entry, encode_entry},
    key::{BODY_PREFIX, BodyKey, body_key, decode_key, encode_key},
};
