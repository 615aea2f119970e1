//! Loading, listing and unloading plugins.

use base64::prelude::{BASE64_STANDARD, Engine};
use postroad_protocol::call;

use crate::{Client, PluginInfo, PluginOptions, Result};

/// A component may be larger than a packet.
const PART_BYTES: usize = 1024 * 1024;

/// # Plugins
///
/// All of these need an administrator. A cancelled call is done in full or not at all.
impl Client {
    /// Stores a WebAssembly component on the computer and starts to use it, in place of any plugin
    /// of the same name. If it is refused, nothing changes.
    ///
    /// ```no_run
    /// # use postroad_client::{Client, PluginOptions};
    /// # async fn example(client: Client) -> Result<(), Box<dyn std::error::Error>> {
    /// let component = std::fs::read("central-reports.wasm")?;
    /// let options = PluginOptions::new().set("queue", "reports@hq");
    /// client.load_plugin("central-reports", &component, options).await?;
    /// # Ok(()) }
    /// ```
    pub async fn load_plugin(
        &self,
        name: &str,
        component: &[u8],
        options: PluginOptions,
    ) -> Result<PluginInfo> {
        let (upload, last_base64) = self.upload_parts(component).await?;
        self.call(call::LoadPlugin { name: name.to_owned(), upload, last_base64, options }).await
    }

    /// Uploads all but the last part, which goes with the call that uses the component.
    pub(crate) async fn upload_parts(&self, component: &[u8]) -> Result<(Option<u64>, String)> {
        let mut parts = component.chunks(PART_BYTES).map(|part| BASE64_STANDARD.encode(part));
        let last_base64 = parts.next_back().unwrap_or_default();
        let mut upload = None;
        for part_base64 in parts {
            upload = Some(self.call(call::UploadPlugin { upload, part_base64 }).await?);
        }
        Ok((upload, last_base64))
    }

    /// The computer's plugins, in the order in which they are asked.
    pub async fn plugins(&self) -> Result<Vec<PluginInfo>> {
        self.query(call::ListPlugins {}).await
    }

    /// Stops using a plugin, and removes it from the computer.
    pub async fn unload_plugin(&self, name: &str) -> Result<()> {
        self.call(call::UnloadPlugin { name: name.to_owned() }).await
    }
}
