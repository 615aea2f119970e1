//! The beginning of a link: a hello, and the list of the documents that its sender has.

use std::{collections::BTreeMap, time::Duration};

use postroad_model::{ComputerId, Result, refuse};
use postroad_protocol::{DocumentId, Epoch, Features, KnownPage, LinkHello, LinkPacket, Rank};

use super::control::ControlStream;
use crate::state::directory::{Directory, generation_of};

const DOCUMENTS_PER_PAGE: usize = 4096;
/// The memory that a peer's list may take, which is enough for 100,000 members. The rest of a
/// longer list is passed over, so that peer is sent some documents that it has.
const KNOWN_BYTES: usize = 8 << 20;
const ENTRY_BYTES: usize = 80;

/// What this computer says first on a new connection.
pub fn hello(directory: &Directory, epoch: Epoch) -> Vec<LinkPacket> {
    let mut packets =
        vec![LinkPacket::Hello(LinkHello { epoch, features: Features::of_this_release() })];
    let mut known =
        directory.all_documents().map(|it| (it.document.id(), it.document.rank())).peekable();
    loop {
        let documents = known.by_ref().take(DOCUMENTS_PER_PAGE).collect();
        let more = known.peek().is_some();
        packets.push(LinkPacket::Known(KnownPage { documents, more }));
        if !more {
            return packets;
        }
    }
}

/// What the beginning of a link has shown of the peer.
#[derive(Clone, Debug)]
pub struct PeerHello {
    pub epoch: Epoch,
    /// The features that both sides have.
    pub features: Features,
    pub(super) new_keys: NewKeys,
}

/// Reads the beginning of a peer's control stream.
#[derive(Debug, Default)]
pub struct HelloReader {
    hello: Option<LinkHello>,
    known: BTreeMap<DocumentId, Rank>,
    known_bytes: usize,
}

impl HelloReader {
    /// After the last page of the list, returns the reader for the rest of the stream. An error
    /// ends the connection.
    pub fn receive(
        &mut self,
        packet: LinkPacket,
        directory: &Directory,
    ) -> Result<Option<(PeerHello, ControlStream)>> {
        match (packet, &self.hello) {
            (LinkPacket::Unknown(_), _) => {}
            (LinkPacket::Hello(hello), None) => self.hello = Some(hello),
            (LinkPacket::Known(KnownPage { documents, more }), Some(hello)) => {
                for (id, rank) in documents {
                    self.known_bytes = self.known_bytes.saturating_add(ENTRY_BYTES + id.kind.len());
                    if self.known_bytes <= KNOWN_BYTES {
                        self.known.insert(id, rank);
                    }
                }
                if !more {
                    let hello = PeerHello {
                        epoch: hello.epoch,
                        features: hello.features.shared_with(&Features::of_this_release()),
                        new_keys: NewKeys::among(&self.known, directory),
                    };
                    return Ok(Some((hello, ControlStream::new(std::mem::take(&mut self.known)))));
                }
            }
            _ => refuse!(Protocol, "a link must begin with a hello and a list of documents"),
        }
        Ok(None)
    }
}

/// Replacements that a peer knows of and this computer does not, with their generations. Messages
/// wait for those records, which have the keys to encrypt for and to verify with.
#[derive(Clone, Debug, Default)]
pub(super) struct NewKeys(BTreeMap<ComputerId, u32>);

impl NewKeys {
    /// The longest wait, since a peer may claim a record that it cannot show.
    pub(super) const PATIENCE: Duration = Duration::from_secs(10);

    fn among(known: &BTreeMap<DocumentId, Rank>, directory: &Directory) -> Self {
        let records = known.iter().filter(|(document, _)| document.kind.is_empty());
        let keys = records.map(|(document, (version, _))| (document.id, generation_of(*version)));
        Self(keys.filter(|(id, generation)| lacks(directory, *id, *generation)).collect())
    }

    pub(super) fn add(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    pub(super) fn are_in(&self, directory: &Directory) -> bool {
        !self.0.iter().any(|(id, generation)| lacks(directory, *id, *generation))
    }
}

fn lacks(directory: &Directory, member: ComputerId, generation: u32) -> bool {
    directory.get(member).is_some_and(|record| record.generation() < generation)
}
