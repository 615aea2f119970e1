//! What computers say to each other: link protocol 2. `docs/protocol.md` says how it may grow.

mod archives;
mod directory;
mod features;
mod packet;
mod transfer;

pub use self::{directory::*, features::*, packet::*, transfer::*};
