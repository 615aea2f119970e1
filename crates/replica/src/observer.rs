//! Follows the engine and the contacts, and publishes the roster and the standing.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

use openraft::{ServerState, async_runtime::WatchReceiver};
use postroad_model::error;
use postroad_protocol::Tenure;
use tokio::time::timeout;

use crate::{Standing, engine::StoredMembership, group::Group, roster::PlacedRoster};

pub(crate) async fn run(group: Arc<Group>) {
    let mut metrics = group.raft.server_metrics();
    let (mut membership, mut announced) = (Arc::<StoredMembership>::default(), None);
    let mut looked = None;
    loop {
        let (term, state, leader, latest) = {
            let it = metrics.borrow_watched();
            (it.vote.leader_id.term, it.state, it.current_leader, it.membership_config.clone())
        };
        // A new replica goes by the roster that admitted it until it has a snapshot.
        if !Arc::ptr_eq(&latest, &membership) && latest.log_id().is_some() {
            group.roster.send_replace(Arc::new(PlacedRoster::from(&*latest)));
            looked = None;
        }
        membership = latest;
        // The metrics change with every append.
        let (seen, heartbeat) = ((term, state, leader), group.site.settings.heartbeat());
        if looked.is_none_or(|(then, at): (_, Instant)| then != seen || at.elapsed() >= heartbeat) {
            looked = Some((seen, Instant::now()));
            let is_leader = state == ServerState::Leader;
            let leader = leader.filter(|leader| *leader != group.me.id || is_leader);
            publish(&group, standing(&group, term, leader), &mut announced);
        }
        if let Ok(Err(_)) = timeout(heartbeat, metrics.changed()).await {
            if group.is_retired.load(Relaxed) {
                return;
            }
            let cause = group.metrics(|it| it.running_state.clone().err().map(|it| it.to_string()));
            let cause = cause.unwrap_or_else(|| "it has ended".into());
            group
                .fatal
                .raise(error!(Other, "replication has failed ({cause}); start the replica again"));
            return;
        }
    }
}

pub(crate) fn standing(group: &Group, term: u64, leader: Option<u64>) -> Standing {
    let (roster, me) = (&group.roster().roster, group.me.id);
    let leader = leader.filter(|leader| match *leader == me {
        true => roster.has_majority(|id| group.is_reachable(id)),
        false => group.is_reachable(*leader),
    });
    let disk_problem = (!roster.has_majority(|id| group.has_room(id))).then(|| {
        let full = roster.members.keys().filter(|id| !group.has_room(**id));
        let names = Vec::from_iter(full.map(|id| roster.name_of(*id)));
        format!("the replicas {} are below their floors", names.join(", "))
    });
    Standing {
        tenure: Tenure { group: group.me.group, term },
        leads: leader == Some(me),
        addresses: roster.addresses(),
        disk_problem,
        is_alone: group.is_alone(),
        leader,
    }
}

/// `announced` is the last term whose leader was logged.
fn publish(group: &Group, standing: Standing, announced: &mut Option<u64>) {
    let term = standing.tenure.term;
    let was_led = {
        let mut since = group.leaderless_since.lock();
        let was_led = since.is_none();
        *since = standing.leader.is_none().then(|| since.unwrap_or_else(Instant::now));
        was_led
    };
    match standing.leader {
        Some(leader) if announced.replace(term) != Some(term) => {
            group.leaders_seen.fetch_add(1, Relaxed);
            tracing::info!(term, "the replica {} leads", group.roster().roster.name_of(leader));
        }
        None if was_led => tracing::info!("the replicas have no leader"),
        _ => {}
    }
    group.standing.send_if_modified(|shown| std::mem::replace(shown, standing) != *shown);
}
