//! The fleet's set-up: each computer's share of it, how two versions differ, and what a view says
//! of it. The ledger's `setup` carries it out.

mod actual;
mod components;
mod document;
mod export;
mod fields;
mod kinds;
mod plan;
mod progress;
mod share;

pub(crate) use self::{
    actual::setting,
    components::{BYTES, PARTS, UPLOADS},
    fields::differences,
    progress::{APPLIED, Applied, Heard, LAST_SEEN, Lost, PLUGIN_JOBS, Report, Status},
    share::{Key, QueueWant, Share, Want},
};
pub use self::{
    components::Missing,
    document::{Component, Issued},
    progress::PluginJob,
};
