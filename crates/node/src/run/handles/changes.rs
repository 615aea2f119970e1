use std::sync::Arc;

use postroad_core::View;
use tokio::sync::watch;

/// Wakes those who care for only one kind of change to the view. Every session, request and link
/// waits for one, so waking them all would make each new queue cost as much as they are many.
#[derive(Clone, Default)]
pub(crate) struct Changes {
    access: watch::Sender<()>,
    directory: watch::Sender<()>,
}

impl Changes {
    /// Call it once `view` has been published.
    pub(crate) fn announce(&self, earlier: &View, view: &View) {
        if !view.keeps_access_of(earlier) {
            self.access.send_replace(());
        }
        if !Arc::ptr_eq(&view.directory, &earlier.directory) {
            self.directory.send_replace(());
        }
    }

    /// Tells of those that may end a session or take a right away. Call it before reading the view.
    pub(crate) fn of_access(&self) -> watch::Receiver<()> {
        self.access.subscribe()
    }

    /// The same for changes of the directory.
    pub(crate) fn of_directory(&self) -> watch::Receiver<()> {
        self.directory.subscribe()
    }
}
