//! How a leader answers one who wants to join.

use std::net::SocketAddr;

use postroad_model::{Result, error, refuse};
use quinn::Connection;

use crate::{
    credential::group_text,
    group::Group,
    handshake::{self, Answer, Application, Side},
    roster::{Member, dialable},
    steward::{Change, change, invitations},
};

/// The applicant becomes a learner, in place of any earlier one of its name.
pub(crate) async fn admit(
    group: &Group,
    connection: &Connection,
    asked: Application,
) -> Result<Answer> {
    let Application { id, member, proof, .. } = asked;
    let (computer, name) = (group.site.computer(), &member.name);
    let revoked = || {
        error!(
            InvalidCredentials,
            "the invite for the replica {name} is not valid any more, as the name was removed or invited again, or {computer} was recovered; make a new one with `postroad replica invite`"
        )
    };
    if asked.group != group_text(group.me.group) {
        return Err(revoked());
    }
    // Until a leader serves, its store may lack the latest invitations.
    let (leader, term) = {
        let it = group.standing.borrow();
        (it.leader, it.tenure.term)
    };
    if !group.leads() || *group.serving.borrow() != Some(term) {
        return Ok(Answer::AskLeader(leader.map(|id| group.addresses_of(id)).unwrap_or_default()));
    }
    let _changing = group.changing.lock().await;
    let is_proof = |key| handshake::is_proof(key, &proof, connection, Side::Dialler);
    if !invitations(group).get(name).is_some_and(is_proof) {
        return Err(revoked());
    }
    let roster = &group.roster().roster;
    check_addresses(&member, connection.remote_address())?;
    for (_, other) in roster.members.iter().filter(|(id, _)| group.is_reachable(**id)) {
        if other.name == *name {
            refuse!(Busy, "the replica {name} is running; stop it, or invite another name");
        }
        if let Some(at) =
            dialable(&member.addresses).iter().find(|it| dialable(&other.addresses).contains(it))
        {
            refuse!(
                Busy,
                "{at} is the address of the replica {}; give each its own with --advertise",
                other.name
            );
        }
    }
    if roster.members.contains_key(&id) {
        refuse!(Protocol, "a replica wants to join under the id of another");
    }
    let earlier = roster.named(name).filter(|id| !roster.votes(*id)).collect();
    let since = group.log.index.lock().end();
    let member = Member { since, ..member.clone() }.sponsored(id, &group.me.key);
    let both = vec![Change::RemoveNodes(earlier), Change::AddNodes([(id, member)].into())];
    let roster = change(group, Change::Batch(both)).await?;
    tracing::info!("the replica {name} has joined, as a learner");
    Ok(Answer::Admitted { group: group.me.group, roster })
}

fn check_addresses(member: &Member, from: SocketAddr) -> Result<()> {
    let is_loopback = |at: &&str| at.parse::<SocketAddr>().is_ok_and(|at| at.ip().is_loopback());
    let addresses = dialable(&member.addresses);
    if addresses.is_empty()
        || (addresses.iter().all(is_loopback) && !from.ip().to_canonical().is_loopback())
    {
        refuse!(
            InvalidConfiguration,
            "the other replicas could not dial {} over UDP; give --listen an address that they can reach, and --advertise it if need be",
            member.name
        );
    }
    Ok(())
}
