//! Who is in the cluster, how to reach them, and which links to keep up.

mod computer;
mod directory;
mod gossip;
mod topology;

pub use self::{
    computer::{CLONED, Computer, Output, Position, REMOVED},
    directory::{Directory, Document, Found, ListedQueue, MemberRecord, Peer, Verified},
    gossip::Gossip,
    topology::{Candidate, Link, LinkId, Route, Topology},
};
