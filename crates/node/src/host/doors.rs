//! The requests that followers have relayed to this process's front doors.

use std::collections::HashMap;

use parking_lot::Mutex;
use postroad_client::front_door::{Door, RelayedRequest};
use tokio::sync::mpsc;

#[derive(Default)]
pub(crate) struct Doors(Mutex<HashMap<Door, mpsc::UnboundedSender<RelayedRequest>>>);

impl Doors {
    pub(crate) fn open(&self, door: Door) -> mpsc::UnboundedReceiver<RelayedRequest> {
        let (sender, requests) = mpsc::unbounded_channel();
        self.0.lock().insert(door, sender);
        requests
    }

    /// If this process has no such door, the request is dropped, and its follower says so.
    pub(super) fn deliver(&self, door: Door, request: RelayedRequest) {
        self.0.lock().get(&door).map(|requests| requests.send(request));
    }
}
