use std::{collections::BTreeMap, fmt, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};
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
    /// How long one call may take. `None` asks for the default.
    #[serde(rename = "deadline_seconds", with = "crate::time::seconds")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<f64>"))]
    pub deadline: Option<Duration>,
    /// How large its state may grow. `None` asks for the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_quota: Option<u64>,
    /// Whether its answers are only counted, and not carried out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub shadow: bool,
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

    /// Sets [`deadline`](#structfield.deadline).
    #[must_use]
    pub fn deadline(self, deadline: impl Into<Option<Duration>>) -> Self {
        Self { deadline: deadline.into(), ..self }
    }

    /// Sets [`state_quota`](#structfield.state_quota).
    #[must_use]
    pub fn state_quota(self, state_quota: impl Into<Option<u64>>) -> Self {
        Self { state_quota: state_quota.into(), ..self }
    }

    /// Sets [`shadow`](#structfield.shadow).
    #[must_use]
    pub fn shadow(self, shadow: bool) -> Self {
        Self { shadow, ..self }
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
    /// What it is asked: `admit`, `arrive`, `route` or `decide`, and whether `after-redirect` too.
    #[serde(default)]
    pub questions: Vec<String>,
    /// How many calls missed their deadline.
    #[serde(default)]
    pub late: u64,
    /// How often each kind of answer was carried out or, for a shadow, would have been: `redirect`,
    /// `reject`, `edit`, `copy`, `via`, `delay` and `reports`.
    #[serde(default)]
    pub decisions: BTreeMap<String, u64>,
    /// The counters that it publishes.
    #[serde(default)]
    pub counters: BTreeMap<String, u64>,
    /// The gauges that it publishes. Each is a finite number.
    #[serde(default)]
    #[cfg_attr(feature = "schema", schemars(with = "BTreeMap<String, f64>"))]
    pub gauges: BTreeMap<String, serde_json::Number>,
}

impl PluginInfo {
    #[doc(hidden)]
    pub fn new(name: String, kind: PluginKind, sha256: String, options: PluginOptions) -> Self {
        let (loaded_at, time, error, calls, faults, late) = Default::default();
        let (questions, decisions, counters, gauges) = Default::default();
        Self {
            name,
            kind,
            sha256,
            options,
            loaded_at,
            calls,
            faults,
            time,
            error,
            questions,
            late,
            decisions,
            counters,
            gauges,
        }
    }
}

/// How much state a plugin has. It may have been unloaded since.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct PluginStateInfo {
    /// The plugin's name, followed by `+shadow` for a shadow's.
    pub plugin: String,
    /// How many keys it has. A key that has expired counts until the next commit.
    pub keys: u64,
    /// What they count toward its quota.
    pub bytes: u64,
}

impl PluginStateInfo {
    #[doc(hidden)]
    pub fn new(plugin: String, keys: u64, bytes: u64) -> Self {
        Self { plugin, keys, bytes }
    }
}

/// One key of a plugin's state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct PluginStateEntry {
    /// As the plugin wrote it.
    pub key: String,
    /// The value, if it is UTF-8. A counter is its decimal digits.
    pub text: Option<String>,
    /// The value, if it is not.
    pub value_base64: Option<String>,
    /// When it expires, if it does.
    pub expires_at: Option<Timestamp>,
}

impl PluginStateEntry {
    #[doc(hidden)]
    pub fn new(key: String, value: &[u8], expires_at: Option<Timestamp>) -> Self {
        let text = str::from_utf8(value).ok().map(str::to_owned);
        let value_base64 = text.is_none().then(|| BASE64_STANDARD.encode(value));
        Self { key, text, value_base64, expires_at }
    }
}
