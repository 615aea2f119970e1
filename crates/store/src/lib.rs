//! Internal to Postroad: a computer's state in RocksDB.
//!
//! A message is two records under one key: a small entry, which is scanned at each start, and its
//! content, which is read only when needed. `format` has their bytes and those of a commit, and
//! only `migration` knows those of earlier formats.

mod cursor;
mod database;
mod error;
mod files;
mod format;
mod inspection;
mod log;
mod mark;
mod migration;
mod open;
mod options;
mod recent;
mod recovery;
mod scratch;
mod space;
mod store;
#[cfg(test)]
mod tests;
mod walk;

pub use crate::{
    error::CURE_FOR_DAMAGE,
    files::{FORMAT, read_format},
    format::{decode_commit, encode_commit},
    inspection::{Finding, Inspection},
    store::Store,
    walk::Walk,
};
