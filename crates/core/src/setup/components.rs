//! The files of the set-up's plugins, which are kept as attachments under their digests.

use std::collections::BTreeSet;

use bytes::Bytes;
use postroad_model::SetupPlugin;

use super::share::Share;
use crate::{View, records::PLUGIN_PREFIX};

/// Followed by the digest.
pub(crate) const BYTES: &str = "setup/bytes/";
/// Followed by the digest, a slash and the offset, while a file is on its way.
pub(crate) const PARTS: &str = "setup/parts/";
/// Followed by the digest. It has the time of an upload that no set-up has named yet.
pub(crate) const UPLOADS: &str = "setup/uploads/";

/// A file that the computer needs, and how much of it has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Missing {
    pub sha256: String,
    pub offset: u64,
    pub size: u64,
}

impl View {
    /// A file that the computer has for the set-up.
    pub fn component(&self, sha256: &str) -> Option<&Bytes> {
        self.catalog.attachments.get(&format!("{BYTES}{sha256}"))
    }

    /// The same, or else that of a plugin that was loaded by hand.
    pub fn component_or_loaded(&self, sha256: &str) -> Option<Bytes> {
        self.component(sha256).cloned().or_else(|| {
            let loaded =
                self.attached(PLUGIN_PREFIX).filter_map(|(name, _)| self.loaded_plugin(name));
            loaded.map(|(_, file)| file).find(|file| SetupPlugin::digest(file) == sha256)
        })
    }

    /// Routers and holders keep every file, for the computers that ask them.
    pub(crate) fn needed_components(&self) -> BTreeSet<String> {
        let Some(setup) = self.setup().filter(|it| !it.components.is_empty()) else {
            return BTreeSet::new();
        };
        if self.me.router || self.holds_authority(self.me.id) {
            return setup.components.keys().cloned().collect();
        }
        let share = Share::of(&setup.groups, &self.me.name, self.tags());
        share.plugins().map(|plugin| plugin.sha256.clone()).collect()
    }

    pub fn missing_components(&self) -> Vec<Missing> {
        let missing = |sha256: String| {
            let size = self.setup()?.components.get(&sha256)?.size;
            let offset = self.parts_of(&sha256).map(|part| part.len() as u64).sum();
            self.component(&sha256).is_none().then_some(Missing { sha256, offset, size })
        };
        self.needed_components().into_iter().filter_map(missing).collect()
    }

    /// Whether it has a file that no set-up has named yet.
    pub fn has_uploads(&self) -> bool {
        self.attached(UPLOADS).next().is_some()
    }

    pub(crate) fn parts_of(&self, sha256: &str) -> impl Iterator<Item = &Bytes> + use<'_> {
        self.attached(&format!("{PARTS}{sha256}/")).map(|(_, part)| part)
    }

    /// The attachments whose names begin with a prefix, without it.
    pub(crate) fn attached(&self, prefix: &str) -> impl Iterator<Item = (&str, &Bytes)> + use<'_> {
        let prefix = prefix.to_owned();
        let from_first = self.catalog.attachments.range(prefix.clone()..);
        from_first.map_while(move |(name, value)| Some((name.strip_prefix(&prefix)?, value)))
    }
}
