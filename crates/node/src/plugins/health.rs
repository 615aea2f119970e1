//! What `health` says of plugins whose rules do not apply. It quotes no plugin, since a plugin's
//! words may hold settings that only administrators are shown.

use postroad_model::{Hint, PluginInfo, PluginKind, Warning};

use super::Plugins;

impl Plugins {
    /// The plugins that keep the computer from taking messages.
    pub(crate) fn obstacles(&self) -> Vec<Warning> {
        let stops_sends = |info: &&PluginInfo| {
            info.error.is_some() && info.kind != PluginKind::ReportPolicy && !info.options.shadow
        };
        self.chain.list().iter().filter(stops_sends).map(failed).collect()
    }

    /// The others that need an operator.
    pub(crate) fn warnings(&self) -> Vec<Warning> {
        let warning = |info: &PluginInfo| {
            let PluginInfo { name, faults, .. } = info;
            match (info.kind, &info.error) {
                (_, Some(_)) if self.is_configured(name) => Some(Warning::new(
                    "plugin_replaced",
                    format!(
                        "the stored plugin {name} does not apply, as the configuration file has one of that name; unload it, or rename the other"
                    ),
                )),
                (PluginKind::ReportPolicy, Some(_)) => Some(failed(info)),
                (_, error) if info.options.shadow => error.as_ref().map(|_| failed(info)),
                (PluginKind::ReportPolicy, None) if *faults > 0 => Some(Warning::new(
                    "plugin_faults",
                    format!(
                        "the plugin {name} has had faults, {faults} in all, and the built-in policy wrote those reports; the log says why"
                    ),
                )),
                _ => None,
            }
        };
        self.describe().iter().filter_map(warning).collect()
    }
}

pub(super) fn effect_of_failure(info: &PluginInfo) -> &'static str {
    match info.kind {
        _ if info.options.shadow => "it counts nothing",
        PluginKind::ReportPolicy => "the reports that it would decide on are not written",
        _ if info.questions.iter().any(|it| it == "arrive") => {
            "sends are refused and messages from other computers wait"
        }
        _ => "sends are refused and messages for other computers wait",
    }
}

fn failed(info: &PluginInfo) -> Warning {
    let (name, effect) = (&info.name, effect_of_failure(info));
    let message = format!(
        "the plugin {name} did not start, so {effect}; load it again, or unload it; to see why, list the plugins"
    );
    Warning::new("plugin_failed", message).with_hints([Hint::ListPlugins])
}
