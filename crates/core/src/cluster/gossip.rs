use std::{collections::BTreeMap, time::Duration};

use postroad_model::ComputerId;
use postroad_protocol::{Epoch, LinkHello, Signed};

use crate::state::directory::{Directory, Document, generation_of};

/// What the peer on one link knows of the directory, so that it is sent only what it lacks.
#[derive(Debug)]
pub struct Gossip {
    known: BTreeMap<ComputerId, (u64, Epoch)>,
}

impl Gossip {
    /// What this computer says first on a new link.
    pub fn hello(directory: &Directory, epoch: Epoch) -> LinkHello {
        let known = directory.documents().map(|verified| {
            let (version, epoch) = verified.document.rank();
            (verified.document.subject(), version, epoch)
        });
        LinkHello { epoch, known: known.collect() }
    }

    pub fn new(peer: &LinkHello) -> Self {
        Self {
            known: peer.known.iter().map(|&(id, version, epoch)| (id, (version, epoch))).collect(),
        }
    }

    /// Notes that the peer has a document. True if it was not known to.
    pub fn learn(&mut self, document: &Document) -> bool {
        let known = self.known.entry(document.subject()).or_default();
        let news = *known < document.rank();
        *known = document.rank().max(*known);
        news
    }

    /// The documents to send now.
    pub fn due(&mut self, directory: &Directory) -> Vec<Signed> {
        let news = directory.documents().filter(|verified| self.learn(&verified.document));
        news.map(|verified| verified.signed.clone()).collect()
    }
}

/// The replacements that a peer's hello shows this computer to have missed, with their generations.
/// Messages wait for those records, since they are sealed and signed with the keys in them.
#[derive(Clone, Debug, Default)]
pub struct NewKeys(pub(super) BTreeMap<ComputerId, u32>);

impl NewKeys {
    /// The longest wait, since a peer may claim a record that it cannot show.
    pub const PATIENCE: Duration = Duration::from_secs(10);

    pub fn of(peer: &LinkHello, directory: &Directory) -> Self {
        let known = peer.known.iter().map(|(id, version, _)| (*id, generation_of(*version)));
        Self(known.filter(|(id, generation)| lacks(directory, *id, *generation)).collect())
    }

    pub fn are_in(&self, directory: &Directory) -> bool {
        !self.0.iter().any(|(id, generation)| lacks(directory, *id, *generation))
    }
}

fn lacks(directory: &Directory, member: ComputerId, generation: u32) -> bool {
    directory.get(member).is_some_and(|record| record.generation() < generation)
}
