//! Loading, listing and unloading plugins, and showing and clearing their state.

use base64::prelude::{BASE64_STANDARD, Engine};
use postroad_protocol::call;

use crate::{Client, PluginInfo, PluginOptions, PluginStateEntry, PluginStateInfo, Result};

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
        if options.shadow {
            // A computer that lacks this call knows no shadows, and would put the plugin to use.
            self.plugin_states().await?;
        }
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

    /// Stops using a plugin, and removes it from the computer. Its state stays, unless it is a shadow.
    pub async fn unload_plugin(&self, name: &str) -> Result<()> {
        self.call(call::UnloadPlugin { name: name.to_owned() }).await
    }

    /// How much state each plugin has, of those that have any.
    pub async fn plugin_states(&self) -> Result<Vec<PluginStateInfo>> {
        self.query(call::ListPluginStates {}).await
    }

    /// The keys of a plugin's state that begin with `prefix`, in order. A shadow's state is named
    /// `NAME+shadow`. Many keys are read in pages, between which the plugin may write.
    ///
    /// ```no_run
    /// # async fn example(client: postroad_client::Client) -> postroad_client::Result<()> {
    /// for entry in client.plugin_state("rate-limit", "").await? {
    ///     println!("{}: {:?}", entry.key, entry.text);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn plugin_state(&self, plugin: &str, prefix: &str) -> Result<Vec<PluginStateEntry>> {
        let mut entries = Vec::<PluginStateEntry>::new();
        loop {
            let after = entries.last().map(|entry| entry.key.clone());
            let (plugin, prefix) = (plugin.to_owned(), prefix.to_owned());
            let page = self.query(call::ShowPluginState { plugin, prefix, after }).await?;
            if page.is_empty() {
                return Ok(entries);
            }
            entries.extend(page);
        }
    }

    /// Removes all keys of a plugin's state, and says how many there were.
    pub async fn clear_plugin_state(&self, plugin: &str) -> Result<u64> {
        self.call(call::ClearPluginState { plugin: plugin.to_owned(), key: None }).await
    }

    /// Removes one key of a plugin's state, and says whether it was there.
    pub async fn clear_plugin_key(&self, plugin: &str, key: &str) -> Result<bool> {
        let (plugin, key) = (plugin.to_owned(), Some(key.to_owned()));
        Ok(self.call(call::ClearPluginState { plugin, key }).await? > 0)
    }
}
