//! A message in JSON, as the command line, exports and the HTTP API write and read it.

mod fields;
mod input;
mod replay;
#[cfg(feature = "schema")]
mod schema;
mod shape;
#[cfg(test)]
pub(crate) mod tests;
mod unknown;

pub use self::{input::ImportLine, replay::ReplayLine};
