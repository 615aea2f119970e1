//! Who a computer is: its data directory, its keys, and how it came by them.

mod authority;
mod authority_key;
mod credentials;
mod directory;
mod establish;
mod keyring;
mod mac;
mod owner;
pub(crate) mod proofs;
mod replace;
mod rotate;
mod seal;
pub(crate) mod signing;
#[cfg(test)]
mod tests;
mod ticket;
mod volume;

pub(crate) use self::{
    authority_key::AuthorityKey,
    directory::{IDENTITY, STORE, shown},
    ticket::{Candidate, Door, Ticket, TicketKey},
    volume::{is_blank, is_volumes_own},
};
pub use self::{directory::DataDirectory, establish::Start, keyring::Keyring};
