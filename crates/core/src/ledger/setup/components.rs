//! Storing the files of the set-up's plugins, and dropping those that nobody needs.

use std::time::Duration;

use bytes::Bytes;
use postroad_model::{Result, SetupPlugin, Timestamp, User, refuse};

use crate::{
    ledger::decider::Decider,
    setup::{BYTES, Missing, PARTS, UPLOADS},
};

/// How long an upload waits for a set-up to name it.
const UPLOAD_TIME: Duration = Duration::from_secs(60 * 60);

impl Decider<'_> {
    pub(in crate::ledger) fn upload_component(&mut self, user: &User, file: Bytes) -> Result<()> {
        self.view().require_authority(user)?;
        let sha256 = SetupPlugin::digest(&file);
        self.keep_json(&format!("{UPLOADS}{sha256}"), Some(&self.now.as_micros()));
        self.put_component(&sha256, file);
        Ok(())
    }

    /// Adds the next bytes of a file that is missing. If they complete one with another digest, it
    /// drops all of them, and fails.
    pub(super) fn add_part(&mut self, sha256: &str, offset: u64, bytes: Bytes) -> Result<()> {
        let (missing, end) =
            (self.view().missing_components(), offset.saturating_add(bytes.len() as u64));
        let is_next = |it: &&Missing| it.sha256 == sha256 && it.offset == offset && end <= it.size;
        let Some(Missing { size, .. }) = missing.iter().find(is_next) else {
            refuse!(
                InvalidArgument,
                "these bytes of the plugin with SHA-256 {sha256} are not wanted"
            );
        };
        if end < *size {
            self.following.note_progress();
            self.catalog.attach(self.batch, format!("{PARTS}{sha256}/{offset:016x}"), Some(bytes));
            return Ok(());
        }
        let parts = self.view().parts_of(sha256).chain([&bytes]);
        let file = Vec::from_iter(parts.map(|part| &part[..])).concat();
        if SetupPlugin::digest(&file) != sha256 {
            self.detach(PARTS, |name| name.starts_with(sha256));
            refuse!(InvalidPlugin, "the bytes that came do not have the SHA-256 {sha256}");
        }
        self.following.note_progress();
        self.put_component(sha256, file.into());
        Ok(())
    }

    /// A file that was loaded by hand need not cross a link.
    pub(super) fn adopt_loaded_components(&mut self) {
        for Missing { sha256, .. } in self.view().missing_components() {
            if let Some(file) = self.view().component_or_loaded(&sha256) {
                self.put_component(&sha256, file);
            }
        }
    }

    pub(super) fn drop_unneeded_components(&mut self) {
        let (view, now) = (self.view().clone(), self.now);
        let needed = view.needed_components();
        let is_awaited = |sha256: &str| {
            let uploaded = view.read_attachment(&format!("{UPLOADS}{sha256}"));
            uploaded.is_some_and(|at| now < Timestamp::from_micros(at) + UPLOAD_TIME)
        };
        self.detach(UPLOADS, |sha256| needed.contains(sha256) || !is_awaited(sha256));
        self.detach(BYTES, |sha256| !needed.contains(sha256) && !is_awaited(sha256));
        self.detach(PARTS, |name| !needed.iter().any(|sha256| name.starts_with(sha256)));
    }

    fn put_component(&mut self, sha256: &str, file: Bytes) {
        self.detach(PARTS, |name| name.starts_with(sha256));
        if self.view().component(sha256).is_none() {
            self.catalog.attach(self.batch, format!("{BYTES}{sha256}"), Some(file));
        }
    }

    fn detach(&mut self, prefix: &str, goes: impl Fn(&str) -> bool) {
        let view = self.view().clone();
        for (name, _) in view.attached(prefix).filter(|(name, _)| goes(name)) {
            self.catalog.attach(self.batch, format!("{prefix}{name}"), None);
        }
    }
}
