//! A plugin before it is started.

use postroad_model::PluginOptions;

use crate::limits::{
    DEADLINE_MILLISECONDS, FUEL, Limits, MEMORY_BYTES, NAME_BYTES_MAX, SETTINGS_BYTES_MAX,
    STATE_BYTES,
};
use crate::log::tidy;
use crate::{Component, LoadError};

/// All that makes a plugin, before it is started on a computer.
#[derive(Clone, Debug)]
pub struct Prepared {
    pub name: String,
    pub component: Component,
    pub options: PluginOptions,
}

/// The name of a plugin's state. A shadow has its own, so that it changes nothing for the plugin
/// that takes its place.
pub fn state_name(plugin: &str, is_shadow: bool) -> String {
    if is_shadow { format!("{plugin}+shadow") } else { plugin.into() }
}

/// Checks all that can be checked without the component.
pub fn check_options(name: &str, options: &PluginOptions) -> Result<(), LoadError> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if !(1..=NAME_BYTES_MAX).contains(&name.len()) || !name.chars().all(allowed) {
        return Err(LoadError::Name(tidy(name)));
    }
    let settings = options.settings.iter().map(|(key, value)| key.len() + value.len());
    if settings.sum::<usize>() > SETTINGS_BYTES_MAX {
        return Err(LoadError::SettingsTooLarge);
    }
    let Limits { fuel, memory_bytes, deadline, state_bytes } = Limits::of(options);
    let limits = [
        ("fuel", fuel, FUEL),
        ("memory", memory_bytes, MEMORY_BYTES),
        (
            "deadline in milliseconds",
            deadline.as_millis().try_into().unwrap_or(u64::MAX),
            DEADLINE_MILLISECONDS,
        ),
        ("state quota", state_bytes, STATE_BYTES),
    ];
    match limits.into_iter().find(|(_, value, range)| !range.contains(value)) {
        Some((limit, value, range)) => Err(LoadError::Limit { limit, value, range }),
        None => Ok(()),
    }
}
