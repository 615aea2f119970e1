//! Which documents a peer is sent, and in what form.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use postroad_model::{ComputerId, internal::Host};
use postroad_protocol::{DocumentId, LinkPacket, PART_BYTES, Rank, Update, pack};

use super::holdings::Holdings;
use crate::{
    cluster::own_record::VERSION_LEAP,
    state::directory::{Blocks, Directory, Document, Edition, Found, generation_of},
};

/// An outline of a text up to this length would save nothing.
const SHORT_TEXT_BYTES: usize = 2048;
/// About what one more round of hashes costs beside the hashes, in headers and acknowledgments.
const ROUND_BYTES: usize = 512;

/// The two computers of a link.
#[derive(Clone, Copy, Debug)]
pub(in crate::cluster) struct Ends {
    pub(in crate::cluster) me: ComputerId,
    pub(in crate::cluster) peer: ComputerId,
}

/// A version whose outline has been sent. Later versions wait until it is across, or a document
/// that changes every few seconds would never cross a slow link.
#[derive(Debug)]
struct Outlined {
    edition: Arc<Edition>,
    blocks: Blocks,
    /// Whether the peer has answered the last hashes, so that `blocks` are those that it lacks.
    is_answered: bool,
}

#[derive(Debug)]
pub(super) struct Sender {
    ends: Ends,
    /// The last change of the directory that has been looked at.
    seen: u64,
    /// What the peer lacks and was not sent. It is looked at again with each change.
    held_back: BTreeSet<DocumentId>,
    /// What the peer has asked for, and whether it wants it whole.
    wanted: BTreeMap<DocumentId, bool>,
    outlined: BTreeMap<DocumentId, Outlined>,
    owes: bool,
}

impl Sender {
    pub(super) fn new(ends: Ends) -> Self {
        let (held_back, wanted, outlined) = Default::default();
        Self { ends, seen: 0, held_back, wanted, outlined, owes: false }
    }

    pub(super) fn owes(&self) -> bool {
        self.owes
    }

    pub(super) fn wanted(
        &mut self,
        id: DocumentId,
        whole: bool,
        holdings: &mut Holdings,
        directory: &Directory,
    ) {
        if directory.document(&id).is_none() {
            return holdings.forget(&id);
        }
        // An outline that has crossed the question answers it.
        if whole || !self.outlined.contains_key(&id) {
            *self.wanted.entry(id).or_default() |= whole;
            self.owes = true;
        }
    }

    pub(super) fn lacked(&mut self, id: &DocumentId, rank: Rank, bits: &[u8]) {
        let is_awaited = |it: &&mut Outlined| it.edition.rank() == rank && !it.is_answered;
        if let Some(outlined) = self.outlined.get_mut(id).filter(is_awaited) {
            outlined.blocks.keep(bits);
            (outlined.is_answered, self.owes) = (true, true);
        }
    }

    pub(super) fn due(
        &mut self,
        holdings: &mut Holdings,
        directory: &Arc<Directory>,
        packets: &mut Vec<LinkPacket>,
    ) {
        if !std::mem::take(&mut self.owes) && self.seen == directory.last_change() {
            return;
        }
        let mut ids = std::mem::take(&mut self.held_back);
        ids.extend(directory.changed_since(self.seen).chain(self.wanted.keys()).cloned());
        self.seen = directory.last_change();
        self.outlined.retain(|id, outlined| !outlined.is_answered || outlined.go_on(id, packets));
        let editions = ids.iter().filter_map(|id| directory.edition(id));
        let mut news: Vec<&Arc<Edition>> =
            editions.filter(|it| self.is_due(it, holdings, directory)).collect();
        // So that a removal or a new key does not wait behind a long list of queues.
        news.sort_by_key(|edition| edition.text().len());
        for edition in news {
            self.send(edition, holdings, packets);
            holdings.note(edition);
        }
        self.wanted.clear();
    }

    /// Also lets go of the bases that are of no more use.
    fn is_due(
        &mut self,
        edition: &Arc<Edition>,
        holdings: &mut Holdings,
        directory: &Directory,
    ) -> bool {
        let (id, rank) = (edition.verified.document.id(), edition.rank());
        let Some(held) = holdings.get_mut(&id).filter(|_| !self.wanted.contains_key(&id)) else {
            return true;
        };
        if held.rank == rank && !held.edition.as_ref().is_some_and(|it| Arc::ptr_eq(it, edition)) {
            held.edition = Some(edition.clone());
        }
        if held.rank >= rank {
            return false;
        }
        if self.hears_from_author(edition, held.rank, directory) {
            held.edition.take_if(|base| base.text().len() > SHORT_TEXT_BYTES);
        } else if !self.outlined.contains_key(&id) || revokes(rank, held.rank) {
            return true;
        }
        self.held_back.insert(id);
        false
    }

    /// Whether the peer has a link to the run that wrote this record, and so needs no second copy.
    /// Only a router that is known to be up is believed, since it will say when that link ends.
    fn hears_from_author(&self, edition: &Edition, held: Rank, directory: &Directory) -> bool {
        let Ends { me, peer } = self.ends;
        let Document::Member(author) = &edition.verified.document else { return false };
        let lists = |router, member| {
            let (Some(router), Some(member)) = (directory.get(router), directory.get(member))
            else {
                return false;
            };
            router.router
                && router.connected.binary_search(&member.name).is_ok()
                && directory.find(&Host::Name(member.name.clone()), me) != Found::Several
        };
        // A new run, a new key and a leap go everywhere, as that is how clones and thieves are found.
        let is_routine =
            author.has_run() && author.epoch == held.1 && author.version - held.0 < VERSION_LEAP;
        is_routine
            && author.id != me
            && (lists(peer, author.id) || (lists(author.id, peer) && lists(me, author.id)))
    }

    fn send(&mut self, edition: &Arc<Edition>, holdings: &Holdings, packets: &mut Vec<LinkPacket>) {
        let (id, rank) = (edition.verified.document.id(), edition.rank());
        let signature = edition.verified.signed.signature.clone();
        self.outlined.remove(&id);
        let wanted = self.wanted.get(&id).copied();
        let held = holdings.get(&id).filter(|it| wanted != Some(true) && !revokes(rank, it.rank));
        let base = held.and_then(|held| held.edition.as_ref()).filter(|_| wanted.is_none());
        let update = match base {
            Some(base) => Some(edition.change_from(base))
                .filter(|packed| packed.len() <= PART_BYTES)
                .map(|packed| Update::Change { base: base.rank(), rank, packed, signature }),
            None if held.is_some() && edition.text().len() > SHORT_TEXT_BYTES => {
                let length = edition.text().len();
                let (edition, blocks) = (edition.clone(), Blocks::of(length));
                let hashes = edition.hashes().to_vec();
                self.outlined.insert(id.clone(), Outlined { edition, blocks, is_answered: false });
                Some(Update::Outline { rank, length: length as u32, hashes, signature })
            }
            None => None,
        };
        match update {
            Some(update) => packets.push(LinkPacket::Update(id, update)),
            None => send_whole(edition, packets),
        }
    }
}

impl Outlined {
    /// Sends the lacking blocks, or finer hashes if that is likely to be shorter. True if the peer
    /// is to answer again.
    fn go_on(&mut self, id: &DocumentId, packets: &mut Vec<LinkPacket>) -> bool {
        if self.blocks.count() == 0 {
            return false;
        }
        let text = self.edition.text();
        let packed = pack(&self.blocks.gather(text), &[]);
        let pays =
            |finer: &Blocks| ROUND_BYTES + 2 * size_of::<u64>() * finer.count() < packed.len();
        match self.blocks.finer().filter(pays) {
            Some(finer) => {
                let hashes = finer.hashes(text);
                packets.push(LinkPacket::Update(id.clone(), Update::Finer { hashes }));
                (self.blocks, self.is_answered) = (finer, false);
                return true;
            }
            None if packed.len() > PART_BYTES => send_whole(&self.edition, packets),
            None => packets.push(LinkPacket::Update(id.clone(), Update::Blocks { packed })),
        }
        false
    }
}

fn send_whole(edition: &Edition, packets: &mut Vec<LinkPacket>) {
    packets.extend(edition.parts().iter().cloned().map(LinkPacket::Document));
}

/// Whether a version is a removal or has a later key. Those go whole, to take no round trip.
pub(in crate::cluster) fn revokes(rank: Rank, earlier: Rank) -> bool {
    generation_of(rank.0) > generation_of(earlier.0)
}
