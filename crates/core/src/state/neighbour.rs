//! A link and a possible next hop, as routes and routing plugins name them.

use std::sync::Arc;

use postroad_model::ComputerId;

/// Names a link, from the moment that its connection is made. The next link to the same peer has
/// another id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u64);

/// A neighbour from which a target can be reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub id: ComputerId,
    pub name: Arc<str>,
    /// The configured cost of the whole way through it.
    pub cost: u64,
    pub link: Option<LinkId>,
    /// Whether the built-in rule chooses it.
    pub default: bool,
}
