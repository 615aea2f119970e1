use std::collections::BTreeMap;

use postroad_model::{
    ComputerId,
    internal::{Epoch, LinkHello, Signed},
};

use super::{Directory, Document};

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
