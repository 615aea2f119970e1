//! How the replicas are, as one of them sees it.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use postroad_model::{Hint, ReplicaInfo, ReplicaRole, ReplicaRoute, Warning};

use crate::{
    group::Group,
    peers::Peer,
    relay,
    roster::{Id, Member, Roster, dialable},
};

/// Timers run on steady time, but messages and traces show the leader's wall clock.
const TOLERATED_SKEW: Duration = Duration::from_secs(5);

pub struct Report {
    pub replicas: Vec<ReplicaInfo>,
    pub term: u64,
    /// How many terms this process has seen a leader in.
    pub leaders_seen: u64,
    /// Why no request can be served through this replica, if none can.
    pub obstacle: Option<Warning>,
    pub warnings: Vec<Warning>,
    pub log_bytes: u64,
}

pub(crate) fn report(group: &Group) -> Report {
    let (roster, standing) = (&group.roster().roster, group.standing.borrow().clone());
    let own_end = group.machine.applied_end();
    let ends = roster.members.keys().filter_map(|id| group.peers.read(*id, Peer::applied_end));
    let latest = ends.fold(own_end, u64::max);
    let describe = |(&id, member): (&Id, &Member)| {
        let mut info = ReplicaInfo::default();
        info.name.clone_from(&member.name);
        info.role = match roster.votes(id) {
            _ if standing.leader == Some(id) => ReplicaRole::Leader,
            true => ReplicaRole::Follower,
            false => ReplicaRole::Learner,
        };
        info.term = (info.role == ReplicaRole::Leader).then_some(standing.tenure.term);
        (info.here, info.reachable) = (id == group.me.id, group.is_reachable(id));
        info.address = dialable(&group.addresses_of(id)).join(", ");
        info.lag = group.about(id, Some(latest - own_end), |peer| {
            // Its status is a moment old, so it is compared with what was applied by then.
            let then = peer.own_ends.back().filter(|_| peer.is_reachable());
            Some(then.unwrap_or(&latest).saturating_sub(peer.applied_end()?))
        });
        info.last_error =
            group.about(id, None, |it| it.error.clone().or(it.snapshot_error.clone()));
        info
    };
    let mut replicas = Vec::from_iter(roster.members.iter().map(describe));
    replicas.sort_by_key(|it| (it.name.clone(), it.role == ReplicaRole::Learner));
    let no_quorum = || {
        Warning::new("no_quorum", relay::lack_of_majority(group)).with_hints([Hint::ListReplicas])
    };
    Report {
        replicas,
        term: standing.tenure.term,
        leaders_seen: group.leaders_seen.load(Relaxed),
        obstacle: standing.leader.is_none().then(no_quorum),
        warnings: warnings(group, roster),
        log_bytes: group.log.index.lock().bytes_between(0, u64::MAX),
    }
}

fn warnings(group: &Group, roster: &Roster) -> Vec<Warning> {
    let others = roster.members.iter().filter(|(id, _)| **id != group.me.id);
    let of_others =
        others.filter_map(|(id, it)| group.peers.read(*id, |peer| trouble(&it.name, peer)));
    let mut warnings: Vec<_> = of_others.collect();
    let voters = roster.members.keys().filter(|id| roster.votes(**id)).count();
    if voters < 3 {
        let invited = group.machine.state.borrow().group.invitations.clone();
        let unused = invited.keys().filter(|name| roster.named(name).next().is_none());
        let unused = match unused.map(String::as_str).collect::<Vec<_>>().join(", ") {
            names if names.is_empty() => names,
            names => format!(" (invited and yet to join: {names})"),
        };
        let message = format!(
            "it takes three voters to survive the loss of one, and {} has {voters}; add replicas{unused}, or remove all but one",
            group.site.computer()
        );
        warnings.push(Warning::new("too_few_replicas", message));
    }
    warnings.into_iter().map(|warning| warning.with_hints([Hint::ListReplicas])).collect()
}

fn trouble(name: &str, peer: &Peer) -> Option<Warning> {
    let (code, problem) = match peer {
        _ if !peer.is_reachable() => {
            let cause = peer.error.as_deref().unwrap_or("it has not connected yet");
            ("replica_down", format!("cannot be reached: {cause}"))
        }
        Peer { snapshot_error: Some(cause), .. } => {
            ("replica_behind", format!("did not get a copy of the store: {cause}"))
        }
        _ if !peer.has_room() => ("replica_disk_full", "has a full disk; make room there".into()),
        _ if !peer.keeps_up() => ("replica_behind", "has yet to catch up".into()),
        Peer { other_settings: names, .. } if !names.is_empty() => {
            let names = names.join(", ");
            let problem = format!(
                "differs in its settings ({names}), which change with the leader; give all replicas the same"
            );
            ("replica_settings", problem)
        }
        Peer { skew, .. } if *skew > TOLERATED_SKEW => {
            let seconds = skew.as_secs();
            ("replica_clock", format!("has a clock that differs by {seconds} s; set the clocks"))
        }
        _ => return None,
    };
    Some(Warning::new(code, format!("the replica {name} {problem}")))
}

/// How a caller reaches the computer, if it comes straight to this replica as the leader.
pub(crate) fn route(group: &Group) -> ReplicaRoute {
    let (mut route, name) = (ReplicaRoute::default(), &group.me.member.name);
    (route.through, route.leader) = (name.clone(), name.clone());
    route.leader_addresses.clone_from(&group.site.addresses);
    route.addresses = group.roster().roster.addresses();
    route
}
