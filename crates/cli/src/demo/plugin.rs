//! The demo's last step: a routing plugin, loaded into a running computer.

use std::path::Path;

use postroad_client::{Client, Draft, PluginOptions, Result};
use serde_json::json;

use super::{
    queues::{ORDERS, read},
    stage::Stage,
};
use crate::{failure::Outcome, output::to_value, plugin::read_component};

const NAME: &str = "by-content";
const URGENT: &str = "urgent@hq";

/// Reads the shipped policy from a `plugins` directory that has been built.
pub(super) fn find(directory: &Path) -> Result<Vec<u8>> {
    read_component(&directory.join(NAME).join(NAME).with_extension("wasm"))
}

pub(super) async fn show(shop: &Client, hq: &Client, component: &[u8], stage: Stage) -> Outcome {
    hq.create_queue(URGENT, Default::default()).await?;
    let options = PluginOptions::new().set("rush.label", "urgent*").set("rush.redirect", URGENT);
    shop.load_plugin(NAME, component, options).await?;
    for label in ["order 3", "urgent order 4"] {
        shop.send(ORDERS, Draft::new("a case of candles").label(label)).await?;
    }
    let mut rows = Vec::new();
    for queue in [ORDERS, URGENT] {
        for message in read(hq, queue, 1).await? {
            rows.push(json!({ "label": message.label(), "queue": message.destination() }));
        }
    }
    let heading = format!(
        "shop loads a WebAssembly plugin with a rule for urgent labels, and sends two more to {ORDERS}."
    );
    stage.table("routed", &heading, &rows, &[("LABEL", "label"), ("ARRIVED IN", "queue")])?;

    let plugins: Vec<_> = shop.plugins().await?.into_iter().map(to_value).collect();
    let columns = [("PLUGIN", "name"), ("KIND", "kind"), ("CALLS", "calls"), ("FAULTS", "faults")];
    stage.table("plugin", "It was asked at each send and each departure.", &plugins, &columns)
}
