//! Staying in touch with every other member, whatever the roles.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use openraft::LogIdOptionExt;
use postroad_model::{Result, Timestamp, refuse, text};
use postroad_transport::lost;
use quinn::{Connection, RecvStream, SendStream};
use tokio::{sync::Semaphore, task::JoinSet, time::sleep};

use crate::{
    damage::unfit,
    group::Group,
    handshake::{self, Answer, Hello, Opening, Side},
    peers::Contact,
    roster::{Id, Member},
    wire::{self, Request, Status},
};

/// This many streams cannot fill their connection's window, so one that stalls holds up no other.
pub(crate) const RELAYS_PER_CONNECTION: usize = 30;
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Keeps one task for each other member of the roster.
pub(crate) async fn keep_all(group: Arc<Group>) {
    let (mut rosters, mut tasks, mut kept) =
        (group.roster.subscribe(), JoinSet::new(), BTreeMap::new());
    loop {
        let roster = rosters.borrow_and_update().clone();
        let members = &roster.roster.members;
        for &id in members.keys().filter(|id| **id != group.me.id) {
            kept.entry(id).or_insert_with(|| tasks.spawn(keep(group.clone(), id)));
        }
        for (id, task) in kept.extract_if(.., |id, _| !members.contains_key(id)) {
            task.abort();
            group.peers.contact(id).iter().for_each(|contact| contact.close());
            group.peers.forget(id);
        }
        while tasks.try_join_next().is_some() {}
        rosters.changed().await.ok();
    }
}

async fn keep(group: Arc<Group>, id: Id) {
    let (name, mut pause) = (group.roster().roster.name_of(id).to_owned(), FIRST_PAUSE);
    loop {
        let Err(error) = stay_in_touch(&group, id, &name).await;
        let words = error.message().to_owned();
        let (contact, earlier) =
            group.peers.update(id, |it| (it.contact.take(), it.error.replace(words.clone())));
        if earlier.is_none() {
            tracing::warn!("cannot reach the replica {name}: {}", text::escape_control(&words));
        }
        pause = if contact.is_some() { FIRST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
        contact.inspect(|contact| contact.close());
        sleep(pause).await;
    }
}

async fn stay_in_touch(group: &Group, id: Id, name: &str) -> Result<Infallible> {
    // All three now, so that a change of leader waits for no handshake.
    let (control, bulk) = (connect(group, id).await?, connect(group, id).await?);
    let relay = (connect(group, id).await?, Arc::new(Semaphore::new(RELAYS_PER_CONNECTION)));
    let (mut send, mut receive) = wire::open(&control, &Request::Status).await?;
    let contact = Arc::new(Contact {
        control,
        bulk,
        relays: vec![relay].into(),
        dialling: <_>::default(),
        adopted: <_>::default(),
    });
    group.peers.update(id, |peer| peer.own_ends.clear());
    loop {
        ask_status(group, id, (&mut send, &mut receive)).await?;
        let returned = group.peers.update(id, |peer| {
            peer.contact = Some(contact.clone());
            peer.error.take()
        });
        returned.inspect(|_| tracing::info!("connected to the replica {name}"));
        tokio::select! {
            () = sleep(group.site.settings.status_interval()) => {}
            cause = contact.control.closed() => return Err(lost(cause)),
            cause = contact.bulk.closed() => return Err(lost(cause)),
        }
    }
}

async fn ask_status(
    group: &Group,
    id: Id,
    (send, receive): (&mut SendStream, &mut RecvStream),
) -> Result<()> {
    let (asked_at, own_end) = (Instant::now(), group.machine.applied_end());
    let (settings, mut standings) = (&group.site.settings, group.standing.subscribe());
    let (asked_wall, led) = (wall_time(), standings.borrow().leader == Some(id));
    // Callers who were relayed to a silent leader must not wait once another has taken over.
    let replaced = async {
        sleep(settings.election_timeout).await;
        standings.wait_for(|it| led && it.leader.is_some_and(|leader| leader != id)).await.ok();
    };
    send.write_all(&[0]).await.map_err(lost)?;
    let status: Status = tokio::select! {
        biased;
        status = wire::within(settings.silence(), wire::read(receive)) => status?,
        () = replaced => return Err(wire::silent()),
    };
    let skew = status.wall.since(wall_time()).max(asked_wall.since(status.wall));
    group.peers.update(id, |peer| {
        peer.note(status, asked_at, own_end);
        peer.skew = skew;
    });
    Ok(())
}

fn wall_time() -> Timestamp {
    SystemTime::now().into()
}

/// Dials a member, and makes sure that it is the one that answers.
pub(crate) async fn connect(group: &Group, id: Id) -> Result<Connection> {
    let connection =
        handshake::dial(&group.site.tls, &group.site.endpoint, &group.addresses_of(id)).await?;
    let opening = Opening::Hello(hello(group, &connection, id, Side::Dialler));
    let asking = handshake::ask(&connection, opening);
    let (proof, hello) = match wire::within(handshake::PATIENCE, asking).await? {
        Answer::Welcome(hello) => (hello.proof.clone(), Some(hello)),
        Answer::Removed(proof) => (proof, None),
        Answer::Refused(error) => return Err(error),
        Answer::Admitted { .. } | Answer::AskLeader(_) => refuse!(Protocol, "it did not say hello"),
    };
    let key = group.roster().roster.members.get(&id).map(|member| member.key.clone());
    if !key.is_some_and(|key| handshake::is_proof(&key, &proof, &connection, Side::Listener)) {
        refuse!(InvalidCredentials, "what answers at its address does not have its key");
    }
    let Some(hello) = hello else {
        let error =
            unfit(format_args!("it was removed from {}, or replaced", group.site.computer()));
        group.fatal.raise(error.clone());
        return Err(error);
    };
    hear(group, &hello).map(|()| connection)
}

pub(crate) fn hello(group: &Group, connection: &Connection, to: Id, side: Side) -> Hello {
    // A leader knows of each acknowledgment, which statuses show only later.
    let acknowledged = group.metrics(|metrics| {
        let matched = metrics.replication.as_ref().and_then(|all| *all.get(&to)?);
        matched.min(metrics.local_committed).next_index()
    });
    Hello {
        group: group.me.group,
        from: group.me.id,
        to,
        member: Member { addresses: group.site.addresses.clone(), ..group.me.member.clone() },
        settings: group.site.common.clone(),
        roster: group.machine.state.borrow().group.roster.clone(),
        process: group.process,
        held_end: group.peers.read(to, |peer| peer.held_end).max(acknowledged),
        proof: handshake::prove(&group.me.key, connection, side),
    }
}

/// Takes in the hello of a member that has proved itself.
pub(crate) fn hear(group: &Group, hello: &Hello) -> Result<()> {
    let (own_end, name) = (group.log.index.lock().end(), &hello.member.name);
    if hello.held_end > own_end.max(group.machine.applied_end()) {
        let error = unfit(format_args!("{name} knows it to have had more than its files hold now"));
        group.fatal.raise(error.clone());
        return Err(error);
    }
    let mut heard = group.heard_roster.lock();
    if hello.roster.index() > heard.index() {
        heard.clone_from(&hello.roster);
    }
    drop(heard);
    let differs = |name: &&String| {
        hello.settings.get(*name).is_some_and(|it| *it != group.site.common[*name])
    };
    group.peers.update(hello.from, |peer| {
        peer.other_settings = group.site.common.keys().filter(differs).cloned().collect();
        (peer.addresses, peer.process) =
            (Some(hello.member.addresses.clone()), Some(hello.process));
    });
    Ok(())
}
