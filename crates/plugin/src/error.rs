//! Why a plugin is refused, and how a call goes wrong. The plugin's own words in these are
//! already cut short and escaped.

use std::ops::RangeInclusive;
use std::time::Duration;

use postroad_model::{ErrorKind, text::size};

use crate::bindings::VERSION;
use crate::limits::{COMPONENT_BYTES_MAX, HOST_BYTES_MAX, NAME_BYTES_MAX, SETTINGS_BYTES_MAX};

/// Why a file cannot become a plugin.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("cannot read it: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("it is larger than the {} that a plugin may be", size(COMPONENT_BYTES_MAX as u64))]
    TooLarge,
    #[error("it is not WebAssembly; give the .wasm file that `postroad plugin build` writes")]
    NotWasm,
    #[error(
        "it is a core WebAssembly module, not a component; \
         give the .wasm file that `postroad plugin build` writes, not the one under target/"
    )]
    CoreModule,
    #[error(
        "it is damaged or uses WebAssembly features that are not offered ({0}); build it again"
    )]
    Invalid(String),
    #[error(
        "compiling it takes more than the {0} that a file of its size may; \
         build it with optimization, and split its largest functions"
    )]
    TooCostly(String),
    /// The file may well be sound.
    #[error("it could not be compiled just now ({0}); try again")]
    NotCompiled(String),
    #[error(
        "it must be built for exactly one world of postroad:plugin, `router`, `full-router` or \
         `report-policy`, \
         but it exports {0}"
    )]
    WrongWorld(String),
    #[error(
        "it was built for {0}, and this Postroad has postroad:plugin@{VERSION}; \
         build it with the WIT that `postroad plugin new` writes"
    )]
    WrongVersion(String),
    #[error(
        "it imports `{0}`, and plugins get only postroad:plugin/host; \
         build it for wasm32-unknown-unknown, or with WASI stubbed out"
    )]
    UnknownImport(String),
    #[error(
        "it does not fit postroad:plugin@{VERSION} ({0}); \
         build it with the WIT that `postroad plugin new` writes"
    )]
    Mismatch(String),
    #[error(
        "{0:?} cannot name a plugin; use 1 to {NAME_BYTES_MAX} letters, digits, `-`, `_` or `.`"
    )]
    Name(String),
    #[error("its settings are larger than the {} allowed", size(SETTINGS_BYTES_MAX as u64))]
    SettingsTooLarge,
    #[error("its {limit} must be from {} to {}, not {value}", range.start(), range.end())]
    Limit { limit: &'static str, value: u64, range: RangeInclusive<u64> },
    #[error("it refused its settings: {0}")]
    Settings(String),
    #[error("while starting, it {0}")]
    Start(Fault),
}

impl LoadError {
    pub fn stopping() -> Self {
        Self::NotCompiled("the computer is stopping".into())
    }

    /// How a caller is told of it.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::NotCompiled(_) => ErrorKind::Busy,
            _ => ErrorKind::InvalidPlugin,
        }
    }
}

/// How one call went wrong. Reads as the rest of a sentence that begins with the plugin's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("ran out of fuel after {0} instructions")]
    Fuel(u64),
    #[error("needed more than its {} of memory", size(*.0))]
    Memory(u64),
    #[error(
        "called the host too often, or had it copy more than {}",
        size(HOST_BYTES_MAX as u64)
    )]
    HostBudget,
    /// It rejects nothing, since a busy machine can cause it.
    #[error("did not answer within {}; try again, or raise its deadline", humantime::format_duration(*.0))]
    Late(Duration),
    /// It was too slow for [`Patience::Brief`](crate::Patience), and is made again.
    #[error("was interrupted")]
    Interrupted,
    #[error("trapped: {0}")]
    Trap(String),
    #[error("gave an invalid answer: {0}")]
    Answer(String),
    #[error("could not be restarted: {0}")]
    Restart(String),
    /// The cause may quote its settings, so only `plugin list` gives it.
    #[error(
        "did not start; the list of plugins says why, and loading it again or unloading it ends this"
    )]
    NotRunning,
}
