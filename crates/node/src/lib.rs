//! Internal to Postroad: the actors of a running computer.

mod identity;

pub use identity::{DataDirectory, Keyring, Start};
