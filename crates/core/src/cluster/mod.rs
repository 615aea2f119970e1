//! Who is in the cluster, how to reach them, and which links to keep up.

mod computer;
mod exclusion;
mod gossip;
mod invitation;
mod renewal;
mod topology;

pub use self::{
    computer::{Computer, Output, Position},
    exclusion::CLONED,
    gossip::{Gossip, NewKeys},
    invitation::Invitation,
    renewal::Renewal,
    topology::{Candidate, Link, LinkId, Route, Topology},
};
pub use crate::state::directory::{
    Directory, Document, Found, ListedQueue, MemberRecord, Peer, Verified,
};
