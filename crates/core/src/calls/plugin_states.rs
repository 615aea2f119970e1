//! Showing the state of plugins.

use postroad_model::{PluginStateEntry, PluginStateInfo, Timestamp, inquiry::State};
use postroad_protocol::call::ShowPluginState;

/// With the largest values, an answer is then about 4 MiB.
const KEYS_PER_CALL: usize = 256;

/// The answer to [`ListPluginStates`](postroad_protocol::call::ListPluginStates).
pub fn listed_plugin_states(state: &State) -> Vec<PluginStateInfo> {
    state
        .stores()
        .map(|(name, keys, bytes)| PluginStateInfo::new(name.into(), keys, bytes))
        .collect()
}

/// `wall` is the same moment as `now`, by the wall clock.
pub fn shown_plugin_state(
    state: &State,
    ShowPluginState { plugin, prefix, after }: &ShowPluginState,
    (now, wall): (Timestamp, Timestamp),
) -> Vec<PluginStateEntry> {
    let entries = state.entries(plugin, after.as_ref().unwrap_or(prefix).max(prefix));
    entries
        .take_while(|(key, _)| key.key.starts_with(prefix))
        .filter(|(key, slot)| slot.expires_at > now && after.as_deref() != Some(&key.key))
        .take(KEYS_PER_CALL)
        .map(|(key, slot)| {
            let expires_at = slot.expires_at.remaining(now).map(|left| wall + left);
            PluginStateEntry::new(key.key.to_string(), &slot.value, expires_at)
        })
        .collect()
}
