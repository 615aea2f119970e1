//! The stored plugins of a replica, compiled before it needs them.

use std::collections::HashMap;

use bytes::Bytes;
use parking_lot::Mutex;
use postroad_core::records::ATTACHMENT_PREFIX;
use postroad_plugin::{Component, LoadError};

use super::stored::{Header, PREFIX};

/// By digest. It stays empty on a lone computer.
#[derive(Default)]
pub(crate) struct Compiled(Mutex<HashMap<String, Component>>);

impl Compiled {
    /// Keeps exactly the plugins among these records of a store. It blocks.
    pub(crate) fn follow(&self, state: &[(String, Bytes)]) {
        let is_plugin = |key: &str| {
            key.strip_prefix(ATTACHMENT_PREFIX).is_some_and(|it| it.starts_with(PREFIX))
        };
        let stored = state.iter().filter(|(key, _)| is_plugin(key));
        // A run reports those that do not compile.
        let compiled =
            stored.filter_map(|(_, stored)| self.get(Header::decode(stored).ok()?.1).ok());
        let compiled = compiled.map(|it| (it.sha256().to_owned(), it)).collect();
        *self.0.lock() = compiled;
    }

    /// Blocks, unless it has been compiled already.
    pub(super) fn get(&self, component: &[u8]) -> Result<Component, LoadError> {
        let known = self.0.lock().get(&Component::digest(component)).cloned();
        known.map_or_else(|| Component::compile(component), Ok)
    }
}
