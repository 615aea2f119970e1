//! What a leader does to the members: inviting, promoting and removing them, and handing over to
//! one. Who should vote is core's rule.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use openraft::ChangeMembers;
use postroad_core::replicas::{MOST_REPLICAS, Seat, has_majority, next_voters, successor};
use postroad_model::{Error, Result, error, refuse};
use tokio::time::{Instant, sleep};

use crate::{
    Invitation,
    credential::{PublicKey, SecretKey, group_text},
    engine::Order,
    group::Group,
    roster::{Id, Member, PlacedRoster},
};

pub(crate) type Change = ChangeMembers<Id, Member>;

/// A change of leader ends the session that asked for it, which first gets its answer.
const ANSWER_TIME: Duration = Duration::from_millis(30);

/// How long a replica that is asked to lead may take to catch up, as after its start.
const CATCHING_UP: Duration = Duration::from_secs(2);

/// Makes the changes that need no operator.
pub(crate) async fn run(group: Arc<Group>) {
    loop {
        sleep(group.site.settings.status_interval()).await;
        let _changing = group.changing.lock().await;
        if let Some(due) = group.leads().then(|| due(&group)).flatten() {
            change(&group, due).await.ok();
        }
    }
}

fn due(group: &Group) -> Option<Change> {
    let roster = &group.roster().roster;
    // An earlier leader may have come only halfway.
    if let [_, target] = &roster.voters[..] {
        return Some(Change::ReplaceAllVoters(target.clone()));
    }
    let moved = roster.members.iter().filter_map(|(&id, member)| {
        let addresses = group.addresses_of(id);
        (addresses != member.addresses).then(|| (id, Member { addresses, ..member.clone() }))
    });
    let moved: BTreeMap<_, _> = moved.collect();
    if !moved.is_empty() {
        return Some(Change::SetNodes(moved));
    }
    let voters = next_voters(&group.seats(roster))?;
    let names = Vec::from_iter(voters.iter().map(|id| roster.name_of(*id)));
    tracing::info!("the voters become {}", names.join(", "));
    Some(Change::ReplaceAllVoters(voters))
}

/// Returns the roster once it is committed. A voter that loses its vote is removed.
pub(crate) async fn change(group: &Group, change: Change) -> Result<PlacedRoster> {
    group.as_leader(group.raft.change_membership(change, false)).await?;
    let committed = group.machine.state.borrow().group.roster.clone();
    group.learn(committed.clone());
    Ok(committed)
}

pub(crate) fn invitations(group: &Group) -> BTreeMap<String, PublicKey> {
    group.machine.state.borrow().group.invitations.clone()
}

async fn set_invitations(group: &Group, keys: BTreeMap<String, PublicKey>) -> Result<()> {
    group.as_leader(group.raft.client_write(Order::Invitations(keys))).await.map(drop)
}

pub(crate) async fn invite(group: &Group, name: &str) -> Result<Invitation> {
    let _changing = group.changing.lock().await;
    let (roster, key, mut keys) =
        (&group.roster().roster, SecretKey::generate(), invitations(group));
    keys.insert(name.to_owned(), key.public());
    let names: BTreeSet<_> =
        keys.keys().chain(roster.members.values().map(|it| &it.name)).collect();
    if names.len() > MOST_REPLICAS {
        refuse!(
            LimitExceeded,
            [ListReplicas],
            "{} has its limit of {MOST_REPLICAS} replicas, counting unused invites; list them, and remove one",
            group.site.computer()
        );
    }
    set_invitations(group, keys).await?;
    let (name, addresses) = (name.to_owned(), roster.addresses());
    Ok(Invitation { name, group: group_text(group.me.group), key, addresses })
}

/// False if it is this replica, which then hands over, so that the next leader can do it.
pub(crate) async fn remove(group: &Arc<Group>, name: &str) -> Result<bool> {
    let _changing = group.changing.lock().await;
    let (roster, mut keys) = (&group.roster().roster, invitations(group));
    let (named, was_invited) =
        (BTreeSet::from_iter(roster.named(name)), keys.remove(name).is_some());
    if named.is_empty() && !was_invited {
        return Err(unknown(group, name));
    }
    let voters = roster.members.keys().filter(|id| roster.votes(**id) && !named.contains(id));
    let voters: BTreeSet<Id> = voters.copied().collect();
    if !has_majority(&voters, |id| group.is_reachable(id)) {
        refuse!(
            UnsupportedOperation,
            [ListReplicas],
            "without {name}, {} would have no majority of reachable voters; list the replicas, and first remove one that is gone, or add more",
            group.site.computer()
        );
    }
    if named.contains(&group.me.id) {
        let next = successor_among(group, |_| true).ok_or_else(|| behind(name))?;
        hand_over_soon(group, next);
        return Ok(false);
    }
    // In this order, so that it cannot join again meanwhile.
    if was_invited {
        set_invitations(group, keys).await?;
    }
    if named.iter().any(|id| roster.votes(*id)) {
        change(group, Change::ReplaceAllVoters(voters)).await?;
    }
    if group.roster().roster.named(name).next().is_some() {
        change(group, Change::RemoveNodes(named)).await?;
    }
    tracing::info!("the replica {name} was removed");
    Ok(true)
}

/// True if it leads already. Otherwise the handover is about to begin.
pub(crate) async fn lead(group: &Arc<Group>, name: &str) -> Result<bool> {
    if name == group.me.member.name {
        return Ok(true);
    }
    let asked_at = Instant::now();
    loop {
        if group.roster().roster.named(name).next().is_none() {
            return Err(unknown(group, name));
        }
        if let Some(next) = successor_among(group, |seat| seat.name == name) {
            hand_over_soon(group, next);
            return Ok(false);
        }
        if asked_at.elapsed() > CATCHING_UP {
            refuse!(
                UnsupportedOperation,
                [ListReplicas],
                "{name} cannot lead, as it is a learner, unreachable or behind; list the replicas, and choose a follower without lag"
            );
        }
        sleep(group.site.settings.heartbeat()).await;
    }
}

fn hand_over_soon(group: &Arc<Group>, to: Id) {
    let (group, term) = (group.clone(), group.standing.borrow().tenure.term);
    tokio::spawn(async move {
        sleep(ANSWER_TIME).await;
        if group.standing.borrow().tenure.term == term {
            group.raft.trigger().transfer_leader(to).await.ok();
        }
    });
}

/// Begins to hand over to a voter that passes a test. False if there is none.
pub(crate) async fn hand_over(group: &Group, suits: impl Fn(Id) -> bool) -> bool {
    let Some(next) = successor_among(group, |seat| suits(seat.id)) else { return false };
    group.raft.trigger().transfer_leader(next).await.is_ok()
}

fn successor_among(group: &Group, suits: impl Fn(&Seat<'_>) -> bool) -> Option<Id> {
    let roster = &group.roster().roster;
    let mut seats = group.seats(roster);
    seats.retain(suits);
    successor(&seats, group.me.id)
}

fn unknown(group: &Group, name: &str) -> Error {
    let computer = group.site.computer();
    error!(ReplicaNotFound, [ListReplicas], "{computer} has no replica {name}; list its replicas")
}

fn behind(name: &str) -> Error {
    error!(Busy, "{name} leads, and no other voter has caught up to take over; try again shortly")
}
