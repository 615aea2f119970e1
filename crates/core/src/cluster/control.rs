//! The control stream of a link, after the hellos: answers, the directory and pings.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use postroad_model::{ErrorKind, Result, refuse};
use postroad_protocol::{DocumentId, LinkPacket, PartialDocument, Rank, Signed, TransferAnswer};

use crate::state::directory::{Directory, Document, Verified};

/// Checks signatures of documents against the cluster's authority.
pub trait Notary {
    /// Checks that `document`, parsed from `signed`, comes from the only one who may write it.
    /// `AccessDenied` means a genuine signature on a version that only a later key may give.
    fn verify_document(&self, document: Document, signed: Signed) -> Result<Verified>;
}

/// What a packet on the control stream calls for.
#[derive(Debug, PartialEq)]
pub enum Reaction {
    /// Give each to its outgoing queue.
    Answers(Vec<TransferAnswer>),
    /// Propose that the ledger learn it.
    Learn(Box<Verified>),
    /// Send a `Pong`, unless one is still waiting to be written.
    Pinged,
    /// Call `Computer::handle_pong`.
    Ponged,
}

#[derive(Debug)]
pub struct ControlStream {
    /// What the peer has of the directory, so that it is sent only what it lacks.
    known: BTreeMap<DocumentId, Rank>,
    /// The last directory that the peer was brought up to.
    sent: Weak<Directory>,
    partial: PartialDocument,
    awaits_pong: bool,
}

impl ControlStream {
    pub(super) fn new(known: BTreeMap<DocumentId, Rank>) -> Self {
        Self { known, sent: Weak::new(), partial: PartialDocument::default(), awaits_pong: false }
    }

    /// The documents to send. Call it once the link is up, and whenever the view changes.
    pub fn due(&mut self, directory: &Arc<Directory>) -> Vec<LinkPacket> {
        if self.sent.as_ptr() == Arc::as_ptr(directory) {
            return Vec::new();
        }
        self.sent = Arc::downgrade(directory);
        let news = directory.all_documents().filter(|it| self.note_known(&it.document));
        news.flat_map(|it| it.signed.parts()).map(LinkPacket::Document).collect()
    }

    /// The packet to send for `Output::Ping`.
    pub fn ping(&mut self) -> LinkPacket {
        self.awaits_pong = true;
        LinkPacket::Ping
    }

    /// An error ends the link.
    pub fn receive(
        &mut self,
        packet: LinkPacket,
        directory: &Directory,
        notary: &dyn Notary,
    ) -> Result<Option<Reaction>> {
        Ok(match packet {
            LinkPacket::Answers(answers) => Some(Reaction::Answers(answers)),
            LinkPacket::Document(part) => match self.partial.add(part) {
                Some(signed) => self.news(signed, directory, notary)?.map(Reaction::Learn),
                None => None,
            },
            LinkPacket::Ping => Some(Reaction::Pinged),
            LinkPacket::Pong => std::mem::take(&mut self.awaits_pong).then_some(Reaction::Ponged),
            LinkPacket::Unknown(_) => None,
            _ => refuse!(Protocol, "a packet came on the control stream that has no place there"),
        })
    }

    /// Passes over all that an honest peer could have sent. Only a forgery is an error.
    fn news(
        &mut self,
        signed: Signed,
        directory: &Directory,
        notary: &dyn Notary,
    ) -> Result<Option<Box<Verified>>> {
        let Ok(document) = Document::parse(&signed.document) else { return Ok(None) };
        if !directory.is_news(&document) {
            // Note it only if this directory has the id, so that a peer cannot make `known` grow
            // without limit.
            if directory.document(&document.id()).is_some() {
                self.note_known(&document);
            }
            return Ok(None);
        }
        // A later kind may be signed in a way that this release cannot check.
        let is_unknown = matches!(document, Document::Unknown(_));
        match notary.verify_document(document, signed) {
            Ok(verified) => {
                self.note_known(&verified.document);
                Ok(Some(Box::new(verified)))
            }
            Err(error) if is_unknown || error.kind() == ErrorKind::AccessDenied => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Notes that the peer has a document. True if it was not known to.
    fn note_known(&mut self, document: &Document) -> bool {
        let id = document.id();
        let is_news = self.known.get(&id).is_none_or(|known| *known < document.rank());
        if is_news {
            self.known.insert(id, document.rank());
        }
        is_news
    }
}
