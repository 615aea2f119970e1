//! What computers say to each other: link protocol 2. `docs/protocol.md` says how it may grow.

mod archives;
mod bundle;
mod change;
mod component;
mod content;
mod directory;
mod directory_bytes;
mod features;
mod knock;
mod mark;
mod offer;
mod packet;
mod packing;
mod tenure;
mod terms;
mod transfer;

pub use self::{
    bundle::*,
    change::*,
    component::{ComponentRange, OneWayStream},
    directory::*,
    features::*,
    knock::*,
    mark::*,
    offer::*,
    packet::*,
    packing::*,
    tenure::*,
    terms::*,
    transfer::*,
};
