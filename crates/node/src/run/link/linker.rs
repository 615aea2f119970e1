use std::sync::Arc;

use postroad_core::View;
use postroad_protocol::{Epoch, LinkTerms};
use postroad_transport::{Line, UdpEndpoint};
use tokio::sync::mpsc;

use super::{components::Components, handle::Links};
use crate::{
    Keyring,
    clock::Clock,
    plugins::Asker,
    replication::Presence,
    run::handles::{Changes, Latest, Mailboxes, Writer},
    tasks::Tasks,
};

/// What making and running a link uses.
pub(crate) struct Linker {
    pub(crate) epoch: Epoch,
    pub(crate) presence: Latest<Presence>,
    pub(crate) clock: Arc<Clock>,
    pub(crate) terms: LinkTerms,
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) endpoint: UdpEndpoint,
    pub(crate) views: Latest<View>,
    pub(crate) changes: Changes,
    pub(crate) writer: Writer,
    pub(crate) asker: Arc<Asker>,
    pub(crate) mailboxes: Arc<Mailboxes>,
    pub(crate) links: Arc<Links>,
    pub(crate) components: Arc<Components>,
    pub(crate) tasks: Tasks,
    /// Gets the line of each link that comes up, to serve the tunnels on it.
    pub(crate) new_links: mpsc::UnboundedSender<Line>,
}
