//! Internal to Postroad: the host of WebAssembly plugins.
//!
//! A file is compiled and checked once, as a [`Component`]. With a name and settings it becomes a
//! [`Plugin`], and a computer keeps its plugins in a [`Chain`], which it asks through a [`Panel`]. The tools for authors are here too,
//! so that a plugin is tested in the host that will run it: [`scaffold`], [`build`], [`cases`] and [`replay`].

mod answer;
mod bindings;
mod build;
mod cache;
pub mod cases;
mod chain;
mod compiler;
mod component;
mod engine;
mod error;
mod figures;
mod host;
mod instance;
mod limits;
mod lineup;
mod log;
mod machine_code;
mod panel;
mod plugin;
mod prepared;
mod question;
pub mod replay;
mod scaffold;
mod settings;
#[cfg(test)]
mod tests;
mod ticker;
mod wanted;

pub use answer::Answer;
pub use build::{BuildError, TOOLCHAIN_VARIABLE, build};
pub use cache::Cache;
pub use chain::Chain;
pub use compiler::{Compiler, compile_if_asked};
pub use component::Component;
pub use error::{Fault, LoadError};
use instance::Call;
pub use limits::COMPONENT_BYTES_MAX;
pub use log::{Level, Line, Log};
pub use panel::Panel;
pub use plugin::Plugin;
pub use prepared::{Prepared, check_options, state_name};
pub use question::{Moment, Patience};
pub use scaffold::scaffold;
pub use settings::Settings;
