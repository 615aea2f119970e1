//! What computers say to each other: link protocol 2. `docs/protocol.md` says how it may grow.

mod archives;
mod directory;
mod directory_bytes;
mod features;
mod knock;
mod packet;
mod packing;
mod terms;
mod transfer;

pub use self::{directory::*, features::*, knock::*, packet::*, packing::*, terms::*, transfer::*};
