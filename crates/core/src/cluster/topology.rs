//! Choosing the next hop.

use std::collections::HashMap;

use pathfinding::prelude::dijkstra_all;
use postroad_model::{ComputerId, ComputerInfo, Hint, Timestamp, Warning};
use postroad_protocol::{Reason, ReasonCode};
use rpds::{RedBlackTreeMapSync as Map, RedBlackTreeSetSync as Set};

use crate::{
    View,
    state::{
        directory::MemberRecord,
        neighbour::{Candidate, LinkId},
    },
};

/// What this computer knows of its link to one peer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LinkState {
    Up(LinkId),
    /// `dialled` tells a failed attempt from a link that was lost and not yet tried again.
    Down {
        reason: Reason,
        retry_at: Option<Timestamp>,
        dialled: bool,
    },
}

impl LinkState {
    /// Why it is down, if that is because the two sides have no protocol version in common.
    pub fn version_mismatch(&self) -> Option<&Reason> {
        match self {
            Self::Down { reason, .. } if reason.code == ReasonCode::UNSUPPORTED_VERSION => {
                Some(reason)
            }
            _ => None,
        }
    }
}

/// All that a route depends on. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Topology {
    pub view: View,
    pub links: Map<ComputerId, LinkState>,
    /// Those of them that are up.
    pub up: Set<LinkId>,
    /// Why this computer has stopped taking part in the cluster, by its own knowledge. It then
    /// dials nobody.
    pub shut_out: Option<String>,
    /// Why a peer last refused this computer, which goes on dialling and may yet be let in.
    pub turned_away: Option<String>,
}

/// How to move toward one target now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Route {
    pub candidates: Vec<Candidate>,
    /// The computers from the next hop to the target.
    pub path: Vec<ComputerId>,
    /// Whether every link of the path is up.
    pub whole: bool,
    /// A neighbour to dial, as links between computers of one site are made on demand.
    pub wanted: Option<ComputerId>,
    /// Why the path is not whole.
    pub problem: Option<String>,
    /// The way out of the problem.
    pub hints: Vec<Hint>,
    pub retry_at: Option<Timestamp>,
}

impl Route {
    pub fn blocked(problem: String) -> Self {
        Self { problem: Some(problem), ..Self::default() }
    }

    /// The neighbour that messages go to, or wait for.
    pub fn next_hop(&self) -> Option<&Candidate> {
        self.candidates.iter().find(|candidate| candidate.default)
    }
}

/// A link's weight has its cost in the high bits and its place among the `via` routers in the low
/// ones, so that the order of those only breaks ties.
const COST_SHIFT: u32 = 16;

/// The weight of the configured link between two members, if there is one.
pub(super) fn weight(a: &MemberRecord, b: &MemberRecord) -> Option<u64> {
    let rank = |of: &MemberRecord, router: &MemberRecord| {
        of.via.iter().position(|name| *name == router.name).filter(|_| router.router)
    };
    let confined = |member: &MemberRecord| !member.router && !member.via.is_empty();
    let declared =
        a.link_costs.get(&b.name).max(b.link_costs.get(&a.name)).filter(|_| a.router && b.router);
    let (cost, rank) = match (declared, rank(a, b).or(rank(b, a))) {
        (Some(cost), _) => (*cost.max(&1), 0),
        (None, Some(rank)) => (1, rank.min(255)),
        (None, None) if a.site == b.site && !confined(a) && !confined(b) => (1, 0),
        (None, None) => return None,
    };
    Some(u64::from(cost) << COST_SHIFT | rank as u64)
}

/// For each computer, its weight to the target and the next hop toward it.
struct Paths {
    target: ComputerId,
    next_hops: HashMap<ComputerId, (ComputerId, u64)>,
}

impl Paths {
    fn weight(&self, from: ComputerId) -> Option<u64> {
        if from == self.target {
            Some(0)
        } else {
            self.next_hops.get(&from).map(|(_, weight)| *weight)
        }
    }

    fn from(&self, first: ComputerId) -> Vec<ComputerId> {
        std::iter::successors(Some(first), |at| self.next_hops.get(at).map(|(next, _)| *next))
            .collect()
    }
}

impl Topology {
    /// Chooses the cheapest path that is wholly up. Without one, moves only to a router that is
    /// strictly nearer by configured cost, so that nothing bounces during an outage.
    pub fn route(&self, target: ComputerId) -> Route {
        let directory = &self.view.directory;
        if let Some(reason) = &self.shut_out {
            return Route::blocked(reason.clone());
        }
        let (Some(me), Some(goal)) = (directory.get(self.view.me.id), directory.get(target)) else {
            return Route::blocked(format!("the computer {target} is unknown"));
        };
        let relays = directory.routers().filter(|m| m.id != me.id && m.id != target);
        let stops: Vec<&MemberRecord> = relays.chain([goal]).collect();
        let configured = paths(&stops, target, |_, _| true);
        let live = paths(&stops, target, says_up);

        let neighbours: Vec<(&MemberRecord, u64, u64)> = (stops.iter())
            .filter_map(|stop| Some((*stop, weight(me, stop)?, configured.weight(stop.id)?)))
            .collect();
        let Some(&(best, first, rest)) =
            neighbours.iter().min_by_key(|(_, first, rest)| first + rest)
        else {
            let is_router = |name: &str| directory.named(name).any(|m| m.router);
            let unknown = [me, goal].into_iter().find_map(|member| {
                Some((member, member.via.iter().find(|name| !is_router(name))?))
            });
            let advice = match unknown {
                Some((member, name)) => {
                    format!("{} is set to go via {name}, and no router has that name", member.name)
                }
                None => "join their sites with `postroad serve --link`, or name a router with `postroad serve --via`".into(),
            };
            let (from, to) = (&me.name, &goal.name);
            return Route::blocked(format!("no route leads from {from} to {to}; {advice}"));
        };
        let up = || neighbours.iter().filter(|(stop, ..)| self.link(stop.id).is_some());
        let whole = up()
            .filter_map(|(stop, first, _)| Some((first + live.weight(stop.id)?, stop.id)))
            .min();
        let nearer = up()
            .filter(|(.., onward)| onward >> COST_SHIFT < (first + rest) >> COST_SHIFT)
            .map(|(stop, first, onward)| (first + onward, stop.id))
            .min();

        let dialable = best.id == target
            && self.link(target).is_none()
            && (goal.router || goal.via.is_empty());
        let untried = dialable
            && !matches!(self.links.get(&target), Some(LinkState::Down { dialled: true, .. }));
        let mut route = Route { wanted: dialable.then_some(target), ..Route::default() };
        route.path = match (whole, nearer) {
            _ if untried => vec![target],
            (Some((_, next)), _) => {
                route.whole = true;
                live.from(next)
            }
            (None, Some((_, next))) => configured.from(next),
            (None, None) => configured.from(best.id),
        };
        route.candidates = (neighbours.iter())
            .map(|(stop, first, rest)| Candidate {
                id: stop.id,
                name: stop.name.as_str().into(),
                cost: (first + rest) >> COST_SHIFT,
                link: self.link(stop.id),
                default: stop.id == route.path[0],
            })
            .collect();
        if !route.whole {
            self.explain(&mut route);
        }
        route
    }

    pub fn link(&self, peer: ComputerId) -> Option<LinkId> {
        match self.links.get(&peer) {
            Some(LinkState::Up(link)) => Some(*link),
            _ => None,
        }
    }

    /// Why this computer takes no part in the cluster, by its own knowledge or its peers' word.
    pub fn exclusion(&self) -> Option<&str> {
        self.shut_out.as_deref().or(self.turned_away.as_deref())
    }

    /// The neighbours that cannot link with this computer until one of the two is upgraded.
    pub fn version_problems(&self) -> Vec<Warning> {
        let problem = |(peer, link): (&ComputerId, &LinkState)| {
            let name = self.view.directory.name_of(*peer);
            let name = name.map_or_else(|| peer.to_string(), str::to_owned);
            let message = format!("there is no link to {name}: {}", link.version_mismatch()?);
            Some(Warning::new("unsupported_version", message))
        };
        self.links.iter().filter_map(problem).collect()
    }

    pub(super) fn is_connected(&self) -> bool {
        !self.up.is_empty()
    }

    /// Describes every member, by name.
    pub fn members(&self) -> Vec<ComputerInfo> {
        // A route waits for a direct link that has not been dialled yet. Treat those as failed, so
        // that a member counts as reachable if a router is connected to it.
        let mut assumed = self.clone();
        let reason = Reason::new(ReasonCode::OTHER, "");
        let unneeded = LinkState::Down { reason, retry_at: None, dialled: true };
        for member in self.view.directory.members().filter(|m| self.link(m.id).is_none()) {
            assumed.links.insert_mut(member.id, unneeded.clone());
        }
        let describe = |member: &MemberRecord| {
            let mut info = ComputerInfo::new(member.name.clone(), member.id);
            info.site.clone_from(&member.site);
            (info.router, info.founder) = (member.router, member.founder);
            info.tags.clone_from(&member.tags);
            info.key_generation = member.generation();
            info.addresses.clone_from(&member.addresses);
            info.via.clone_from(&member.via);
            info.links.clone_from(&member.link_costs);
            let declared = || self.view.declared_report_queue(&member.name, &member.tags);
            info.report_queue = member.report_queue.clone().or_else(declared);
            info.version.clone_from(&member.software);
            info.connected_to.clone_from(&member.connected);
            info.reachable = member.id == self.view.me.id || assumed.route(member.id).whole;
            info
        };
        let mut members: Vec<ComputerInfo> = self.view.directory.members().map(describe).collect();
        members.sort_by(|a, b| a.name.cmp(&b.name));
        members
    }

    /// Names the first link of the path that is down.
    fn explain(&self, route: &mut Route) {
        let path: Vec<&MemberRecord> =
            route.path.iter().filter_map(|id| self.view.directory.get(*id)).collect();
        let next = path[0];
        route.problem = match self.links.get(&next.id) {
            Some(LinkState::Up(_)) => (path.windows(2).find(|pair| !says_up(pair[0], pair[1])))
                .map(|pair| format!("{} is not connected to {}", pair[1].name, pair[0].name)),
            Some(LinkState::Down { reason, retry_at, .. }) => {
                route.retry_at = *retry_at;
                Some(format!("cannot reach {}: {reason}", next.name))
            }
            None if next.router || next.via.is_empty() => {
                Some(format!("connecting to {}", next.name))
            }
            None => Some(format!(
                "{} has not connected; it dials out, so it cannot be called",
                next.name
            )),
        };
    }
}

/// Whether the routers at the ends of a link say that it is up.
fn says_up(a: &MemberRecord, b: &MemberRecord) -> bool {
    let says = |by: &MemberRecord, of: &MemberRecord| {
        !by.router || by.connected.binary_search(&of.name).is_ok()
    };
    says(a, b) && says(b, a)
}

fn paths(
    stops: &[&MemberRecord],
    target: ComputerId,
    usable: impl Fn(&MemberRecord, &MemberRecord) -> bool,
) -> Paths {
    let next_hops = dijkstra_all(&target, |at| {
        let from = stops.iter().find(|stop| stop.id == *at).expect("paths lead only to stops");
        let onward = stops.iter().filter(|to| to.id != *at && usable(from, to));
        onward.filter_map(|to| Some((to.id, weight(from, to)?))).collect::<Vec<_>>()
    });
    Paths { target, next_hops: next_hops.into_iter().collect() }
}
