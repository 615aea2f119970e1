//! Internal to Postroad: a computer's state in RocksDB.
//!
//! A message is two records under one key: a small entry, by which its queue orders it, and its
//! content. A large body is a third, which its copies share. A start reads only `indexes`.
//! `format` has the bytes of these and of a commit, and only `migration` knows those of earlier
//! formats.

mod background;
mod bodies;
mod cursor;
mod database;
mod error;
mod files;
mod format;
mod indexes;
mod indexing;
mod inspection;
mod log;
mod mark;
mod migration;
mod old_logs;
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
    error::damage,
    files::{FORMAT, read_format},
    format::{decode_commit, encode_commit},
    inspection::{Finding, Inspection},
    store::Store,
    walk::Walk,
};
