//! Who is in the cluster, how to reach them, which links to keep up, and what a link does with each
//! packet.
//!
//! A driver takes a connection through these steps:
//!
//! 1. The dialler sends [`Greeting::open`], and each side feeds what it reads to its [`Greeting`].
//! 2. [`Computer::handle_hello`] decides whether the connection becomes the link to its peer. If
//!    so, the side that was dialled sends [`Greeting::reply`].
//! 3. The [`ControlStream`] and an [`Inflow`] for each urgency handle each further packet. An
//!    [`Outflow`] for each urgency writes the messages, which share the link's [`Budget`].
//! 4. [`Computer::handle_closed`] is told of its end, at whichever step that comes.

mod budget;
mod computer;
mod contest;
mod control;
mod dialling;
mod enrolment;
mod fleet;
mod flow;
mod gossip;
mod hello;
mod inflow;
mod intake;
mod invitation;
mod invitees;
mod line;
mod neighbours;
mod outflow;
mod own_record;
mod pacing;
mod renewal;
mod rerouting;
mod rotation;
mod summary;
mod topology;
mod ways;

pub use self::{
    budget::{Budget, Claim, NextMessage, URGENCIES},
    computer::{Computer, Output},
    contest::{Connection, Ending},
    control::{ControlStream, Reaction},
    enrolment::{Enrolment, Revocation, require_fit},
    fleet::LastSeen,
    flow::{Ask, Transmission},
    gossip::Notary,
    hello::{Greeting, PeerHello},
    inflow::Inflow,
    intake::{Answers, Intake, RECHECK_INTERVAL},
    invitation::Invitation,
    line::LineEstimate,
    neighbours::{Usage, neighbours},
    outflow::Outflow,
    own_record::Location,
    renewal::Renewal,
    rerouting::Rerouted,
    rotation::{Certification, Rotation},
    topology::{LinkState, Route, Topology},
    ways::{HANDSHAKE_BYTES, Unreached},
};
pub use crate::state::{
    directory::{
        Decree, Directory, Document, Found, ListedQueue, MemberRecord, Peer, Removal,
        UnknownDocument, Unsigned, Verified,
    },
    neighbour::{Candidate, LinkId},
};
