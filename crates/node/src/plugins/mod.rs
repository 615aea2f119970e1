//! The computer's plugins: asking them in `asker`, and changing them in `manage`.

mod asker;
mod compiled;
mod health;
mod hop_totals;
mod manage;
mod stored;
mod upload;

use std::collections::BTreeMap;

use parking_lot::Mutex;
use postroad_model::{PluginInfo, inquiry::Interests};
use postroad_plugin::Chain;

pub(crate) use self::{
    asker::{Asker, Sitting},
    compiled::Compiled,
    hop_totals::{Contribution, HopTotals},
    manage::start_configured,
};

#[derive(Default)]
pub(crate) struct Plugins {
    computer: String,
    chain: Chain,
    /// The names of those that the configuration file gives.
    configured: Vec<String>,
    /// Those that were loaded by a call, whether or not they started.
    stored: Mutex<BTreeMap<String, PluginInfo>>,
    /// Held through a load or unload, so that the disk and the chain change in the same order.
    changing: tokio::sync::Mutex<()>,
    uploads: Mutex<upload::Uploads>,
}

impl Plugins {
    pub(crate) fn interests(&self) -> Interests {
        self.chain.interests()
    }
}
