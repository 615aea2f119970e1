//! Internal to Postroad: the host of WebAssembly plugins.
//!
//! A file is compiled and checked once, as a [`Component`]. With a name and settings it becomes a
//! [`Plugin`], and a computer keeps its plugins in a [`Chain`]. The tools for authors are here too,
//! so that a plugin is tested in the host that will run it: [`scaffold`], [`build`] and [`cases`].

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
mod host;
mod instance;
mod limits;
mod log;
mod machine_code;
mod plugin;
mod prepared;
mod question;
mod scaffold;
mod settings;
#[cfg(test)]
mod tests;

pub use answer::{Admission, Choice, Report};
pub use build::{BuildError, TOOLCHAIN_VARIABLE, build};
pub use cache::Cache;
pub use chain::{Chain, Decision};
pub use compiler::{Compiler, compile_if_asked};
pub use component::Component;
pub use error::{Fault, LoadError};
use instance::Call;
pub use limits::COMPONENT_BYTES_MAX;
pub use log::{Level, Line, Log};
pub use plugin::Plugin;
pub use prepared::{Prepared, check_options};
pub use question::{Event, Hop, Message};
pub use scaffold::scaffold;
pub use settings::Settings;
