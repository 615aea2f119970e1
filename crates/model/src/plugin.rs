use std::{collections::BTreeMap, fmt, time::Duration};

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// What a plugin decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum PluginKind {
    /// Where messages go.
    Router,
    /// Which reports are written, and where.
    ReportPolicy,
    /// A kind that only a newer version knows.
    #[serde(other)]
    Other,
}

impl fmt::Display for PluginKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Router => "router",
            Self::ReportPolicy => "report-policy",
            Self::Other => "other",
        })
    }
}

/// How a plugin is to run.
///
/// ```
/// # use postroad_model::PluginOptions;
/// let options = PluginOptions::new().order(10).set("queue", "reports@hq");
/// assert_eq!(options.settings["queue"], "reports@hq");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct PluginOptions {
    /// Plugins are asked from the lowest order up, and by name within one order.
    pub order: i32,
    /// Given to the plugin, which says what they mean.
    pub settings: BTreeMap<String, String>,
    /// About how many instructions one call may run. `None` asks for the default.
    pub fuel: Option<u64>,
    /// How much memory one instance may have. `None` asks for the default.
    pub memory_bytes: Option<u64>,
}

impl PluginOptions {
    /// Order 0, no settings, and the default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`order`](#structfield.order).
    #[must_use]
    pub fn order(self, order: i32) -> Self {
        Self { order, ..self }
    }

    /// Adds one of the [`settings`](#structfield.settings).
    #[must_use]
    pub fn set(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.insert(key.into(), value.into());
        self
    }

    /// Sets [`fuel`](#structfield.fuel).
    #[must_use]
    pub fn fuel(self, fuel: impl Into<Option<u64>>) -> Self {
        Self { fuel: fuel.into(), ..self }
    }

    /// Sets [`memory_bytes`](#structfield.memory_bytes).
    #[must_use]
    pub fn memory_bytes(self, memory_bytes: impl Into<Option<u64>>) -> Self {
        Self { memory_bytes: memory_bytes.into(), ..self }
    }
}

/// A plugin on a computer. Its counts begin anew when it is loaded and when the computer starts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct PluginInfo {
    /// The name that it was loaded under.
    pub name: String,
    /// What it decides.
    pub kind: PluginKind,
    /// The SHA-256 of its file, in hexadecimal.
    pub sha256: String,
    /// Its order, settings and limits.
    #[serde(flatten)]
    pub options: PluginOptions,
    /// When it was loaded; absent if the configuration file names it.
    pub loaded_at: Option<Timestamp>,
    /// How often it was asked.
    pub calls: u64,
    /// How often it trapped, met a limit or gave an invalid answer.
    pub faults: u64,
    /// The time that all its calls took; absent if it is not running.
    #[serde(rename = "time_seconds", with = "crate::time::seconds")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<f64>"))]
    pub time: Option<Duration>,
    /// Why it is not running, though it is stored.
    pub error: Option<String>,
}

impl PluginInfo {
    #[doc(hidden)]
    pub fn new(name: String, kind: PluginKind, sha256: String, options: PluginOptions) -> Self {
        let (loaded_at, time, error) = (None, None, None);
        Self { name, kind, sha256, options, loaded_at, calls: 0, faults: 0, time, error }
    }
}
