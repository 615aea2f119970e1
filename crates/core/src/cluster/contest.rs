//! Which of two connections to one peer is the link.
//!
//! Two connections from one run of the peer were dialled at once, or the later has a better way, or
//! the earlier is dead. Two from different runs mean a restart or a clone. Unless the later one ranks
//! as high and is from the same run, the earlier one stays the link if it answers a ping. The
//! terms of a peer's replicas need no ping: the higher one has the link.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use postroad_model::{ComputerId, Timestamp, Transport};
use postroad_protocol::{Epoch, Reason, Tenure};

use super::hello::PeerHello;
use crate::state::{
    directory::{Directory, Peer},
    neighbour::LinkId,
};

/// How long a peer has to show that it is still there, beyond a few round trips.
const PONG_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a refused run must keep calling to be reported as a clone. One refusal proves nothing,
/// as the hello of a run that has crashed can arrive after that of its successor.
const CLONE_PROOF: Duration = Duration::from_secs(3);
const REFUSAL_MEMORY: Duration = Duration::from_secs(60);

/// A connection whose other end has shown a certificate of the cluster.
#[derive(Clone, Debug)]
pub struct Connection {
    pub link: LinkId,
    pub peer: Arc<Peer>,
    /// Whether this computer dialled it.
    pub dialled: bool,
    pub transport: Transport,
    /// The peer's address, only for showing to people.
    pub address: String,
    pub round_trip: Duration,
}

/// How a connection ended.
#[derive(Clone, Debug)]
pub struct Ending {
    pub reason: Reason,
    /// Whether the peer closed it, and the reason is the peer's.
    pub by_peer: bool,
}

/// A connection whose peer has said hello.
#[derive(Clone, Debug)]
pub(super) struct Contender {
    pub(super) connection: Connection,
    pub(super) hello: PeerHello,
}

#[derive(Debug)]
pub(super) enum Verdict {
    /// The contender becomes the link. The id is that of the link that it replaces, if any.
    Wins(Contender, Option<LinkId>),
    /// It waits while this link is pinged.
    Waits(LinkId),
}

/// A contender that waits for the answer to a ping on the present link.
#[derive(Debug)]
struct Waiting {
    contender: Contender,
    pinged: LinkId,
    until: Timestamp,
}

#[derive(Debug, Default)]
pub(super) struct Contest {
    links: BTreeMap<ComputerId, Contender>,
    waiting: Vec<Waiting>,
    /// When each run was first refused in favour of another.
    refused: BTreeMap<(ComputerId, Epoch), Timestamp>,
    /// The tenure of the last link of each peer that has replicas.
    tenures: BTreeMap<ComputerId, Tenure>,
}

impl Contest {
    pub(super) fn links(&self) -> impl Iterator<Item = &Connection> {
        self.links.values().map(|link| &link.connection)
    }

    pub(super) fn has_link(&self, peer: ComputerId) -> bool {
        self.links.contains_key(&peer)
    }

    /// Whether another replica has taken over from the one that said this hello. That one may not
    /// know yet, and would send messages again that the duplicate filter has forgotten.
    pub(super) fn is_deposed(&self, contender: &Contender, directory: &Directory) -> bool {
        #[cfg(test)]
        if crate::planted::is(crate::planted::Bug::DeposedLeaderServed) {
            return false;
        }
        let peer = contender.connection.peer.id;
        let known =
            [self.tenures.get(&peer).copied(), directory.get(peer).and_then(|it| it.tenure)];
        known.into_iter().any(|known| Tenure::succeeds(known, contender.hello.tenure))
    }

    /// A peer can get replicas while its link is up, and then only its record tells of the tenure.
    /// Without that, its next leader would be taken for a clone.
    pub(super) fn follow_tenure(&mut self, peer: ComputerId, directory: &Directory) {
        if let (Some(link), Some(record)) = (self.links.get_mut(&peer), directory.get(peer))
            && link.hello.epoch == record.epoch
        {
            link.hello.tenure = record.tenure.or(link.hello.tenure);
        }
    }

    pub(super) fn deposed_link(&self, peer: ComputerId, of: &Directory) -> Option<Connection> {
        let link = self.links.get(&peer).filter(|link| self.is_deposed(link, of));
        link.map(|link| link.connection.clone())
    }

    /// `silent` is a link that has already failed to answer a ping for this contender.
    pub(super) fn enter(
        &mut self,
        me: ComputerId,
        new: Contender,
        silent: Option<LinkId>,
        now: Timestamp,
    ) -> Verdict {
        let peer = new.connection.peer.id;
        if let Some(Contender { connection: present, hello }) = self.links.get(&peer) {
            // Both sides rank them alike, so they need not confer: UDP first, and then the one that
            // the lower id dialled.
            let rank =
                |it: &Connection| (it.transport == Transport::Udp, it.dialled == (me < peer));
            let takes_over = match hello.epoch == new.hello.epoch {
                _ if Tenure::succeeds(new.hello.tenure, hello.tenure) => true,
                true => rank(&new.connection) >= rank(present),
                // A replacement does, even if its link is the first to bring word of it.
                false => new.connection.peer.generation > present.peer.generation,
            };
            if !takes_over && silent != Some(present.link) {
                let round_trip = present.round_trip.max(new.connection.round_trip);
                let (pinged, until) = (present.link, now + PONG_TIMEOUT + round_trip * 4);
                self.waiting.push(Waiting { contender: new, pinged, until });
                return Verdict::Waits(pinged);
            }
        }
        self.tenures.extend(new.hello.tenure.map(|tenure| (peer, tenure)));
        let earlier = self.links.insert(peer, new.clone());
        Verdict::Wins(new, earlier.map(|earlier| earlier.connection.link))
    }

    /// Returns the contenders that lose because of a pong, each with the link that answered.
    pub(super) fn outlived(&mut self, answered: LinkId) -> Vec<(Contender, Contender)> {
        let Some(link) = self.links.values().find(|it| it.connection.link == answered) else {
            return Vec::new();
        };
        let losers = self.waiting.extract_if(.., |waiting| waiting.pinged == answered);
        losers.map(|waiting| (waiting.contender, link.clone())).collect()
    }

    /// Notes that a contender lost to another run. True if that shows it to be a running clone.
    pub(super) fn note_refusal(&mut self, loser: &Contender, now: Timestamp) -> bool {
        let run = (loser.connection.peer.id, loser.hello.epoch);
        let first = *self.refused.entry(run).or_insert(now);
        self.refused.retain(|_, first| now < *first + REFUSAL_MEMORY);
        first + CLONE_PROOF <= now
    }

    /// Returns the contenders whose ping will not be answered, each with the link that was pinged.
    pub(super) fn unanswered(&mut self, now: Timestamp) -> Vec<(Contender, LinkId)> {
        let is_over = |waiting: &mut Waiting| {
            let present = self.links.get(&waiting.contender.connection.peer.id);
            waiting.until <= now || present.is_none_or(|it| it.connection.link != waiting.pinged)
        };
        self.waiting.extract_if(.., is_over).map(|it| (it.contender, it.pinged)).collect()
    }

    pub(super) fn next_deadline(&self) -> Option<Timestamp> {
        self.waiting.iter().map(|waiting| waiting.until).min()
    }

    /// Forgets a connection. True if it was the link.
    pub(super) fn remove(&mut self, Connection { link, peer, .. }: &Connection) -> bool {
        self.waiting.retain(|waiting| waiting.contender.connection.link != *link);
        let was_link = self.links.get(&peer.id).is_some_and(|it| it.connection.link == *link);
        was_link && self.links.remove(&peer.id).is_some()
    }
}
