//! Who a computer is: its data directory, its keys, and how it came by them.

mod authority;
mod credentials;
mod directory;
mod establish;
mod keyring;
mod owner;
mod replace;
mod seal;
#[cfg(test)]
mod tests;

pub(crate) use self::directory::{IDENTITY, STORE, shown};
pub use self::{directory::DataDirectory, establish::Start, keyring::Keyring};
