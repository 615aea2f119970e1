//! What the topology tells of the fleet: who is reachable, each member's status, and which
//! neighbours may have a plugin's bytes.

use std::collections::{BTreeMap, BTreeSet};

use postroad_model::{ComputerId, FleetComputer, FleetStatus, SetupState, Timestamp};

use super::topology::Topology;
use crate::{View, setup::LAST_SEEN, state::directory::MemberRecord};

/// When each member was last known to be reachable, by the wall clock.
pub type LastSeen = BTreeMap<ComputerId, Timestamp>;

impl View {
    pub fn last_seen(&self) -> LastSeen {
        self.read_attachment(LAST_SEEN).unwrap_or_default()
    }

    /// Whether one of these members has yet to report on the current set-up.
    pub fn awaits_status_of(&self, members: &BTreeSet<ComputerId>) -> bool {
        self.setup().is_some() && members.iter().any(|id| self.current_status(*id).is_none())
    }

    /// `last_seen` has the present time for those that are `reachable`.
    pub fn fleet_status(
        &self,
        reachable: &BTreeSet<ComputerId>,
        last_seen: &LastSeen,
    ) -> FleetStatus {
        let mut fleet = FleetStatus::default();
        (fleet.version, fleet.warnings) = (self.setup_rank().0, self.setup_conflicts());
        (fleet.applied_by, fleet.applied_at) =
            self.setup().map(|it| (it.by.clone(), it.at)).unzip();
        let row = |member: &MemberRecord| {
            self.row_of(member, reachable.contains(&member.id), last_seen.get(&member.id).copied())
        };
        fleet.computers.extend(self.directory.members().map(row));
        fleet.computers.sort_by(|one, other| one.computer.cmp(&other.computer));
        fleet
    }

    fn row_of(
        &self,
        member: &MemberRecord,
        reachable: bool,
        seen: Option<Timestamp>,
    ) -> FleetComputer {
        let mut row = FleetComputer::default();
        (row.computer, row.software) = (member.name.clone(), member.software.clone());
        (row.tags, row.reachable) = (member.tags.clone(), reachable);
        let heard = self.heard_from(member.id);
        // A report may have waited on a router for any time.
        row.last_seen_at = seen.or(heard.as_ref().map(|heard| heard.at));
        let status =
            heard.filter(|it| it.generation >= member.generation()).map(|it| it.report.setup);
        let rank = status.as_ref().map(|it| it.rank).unwrap_or_default();
        (row.version, row.state) = (rank.0, SetupState::Applied);
        if let Some(status) = status {
            (row.state, row.reason) = (status.state, status.reason);
            (row.drift, row.kept) = (status.drift, status.kept);
        }
        if rank != self.setup_rank() {
            let (version, _) = self.setup_rank();
            row.state = SetupState::Pending;
            row.reason = Some(match reachable {
                true => format!("it has not reported on version {version} yet"),
                false => format!("it is out of reach, and has not reported on version {version}"),
            });
        }
        row
    }
}

impl Topology {
    /// This computer, and the members that links lead to now. Its cost is linear in their number.
    pub fn reachable(&self) -> BTreeSet<ComputerId> {
        let View { me, directory, .. } = &self.view;
        let mut next =
            Vec::from_iter(self.links.keys().copied().filter(|id| self.link(*id).is_some()));
        let mut found = BTreeSet::from([me.id]);
        while let Some(id) = next.pop() {
            let Some(member) = directory.get(id).filter(|_| found.insert(id)) else { continue };
            let names = member.connected.iter().filter(|_| member.router);
            next.extend(names.flat_map(|name| directory.named(name)).map(|peer| peer.id));
        }
        found
    }

    /// The neighbours to ask for a plugin's bytes, the likeliest first: those on the way to the
    /// holder that has them all, then to the other holders, and then any router. Some may have to
    /// be dialled.
    pub fn component_sources(&self) -> Vec<ComputerId> {
        let view = &self.view;
        let holders =
            view.setup().map(|it| it.origin).into_iter().chain(view.holders().map(|it| it.id));
        let routes = holders.filter(|id| *id != view.me.id).map(|id| self.route(id));
        let hops = routes
            .flat_map(|route| route.next_hop().map(|hop| hop.id).into_iter().chain(route.wanted));
        let routers =
            view.directory.routers().map(|it| it.id).filter(|id| self.link(*id).is_some());
        let mut listed = BTreeSet::new();
        hops.chain(routers).filter(|id| listed.insert(*id)).collect()
    }
}
