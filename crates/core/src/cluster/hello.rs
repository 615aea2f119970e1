//! The beginning of a link. Each side says hello. The dialler adds a summary of its directory, and
//! the other side a list of what it has where the two differ.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use postroad_model::{ComputerId, Result, refuse};
use postroad_protocol::{
    DocumentId, Epoch, Features, KnownPage, LinkHello, LinkPacket, LinkTerms, Rank, Summary, Tenure,
};

use super::{
    control::ControlStream,
    gossip::{Ends, Gossip, Holdings, revokes},
    summary::{MOST_GROUPS, digests, group, short_id, summary},
};
use crate::state::directory::{Directory, generation_of};

const DOCUMENTS_PER_PAGE: usize = 4096;
/// The memory that a peer's list may take, which is enough for 100,000 members. The rest of a
/// longer list is passed over.
const KNOWN_BYTES: usize = 8 << 20;
const ENTRY_BYTES: usize = 80;

/// What the beginning of a link has shown of the peer.
#[derive(Clone, Debug)]
pub struct PeerHello {
    pub epoch: Epoch,
    pub tenure: Option<Tenure>,
    /// The features that both sides have.
    pub features: Features,
    /// The terms that satisfy both sides.
    pub terms: LinkTerms,
    pub(super) new_keys: NewKeys,
}

/// One side's part in the beginning of a link.
#[derive(Debug)]
pub struct Greeting {
    ends: Ends,
    own: LinkHello,
    peers: Option<LinkHello>,
    /// Set on the dialler, until the list is whole.
    list: Option<List>,
    /// What is still to be said.
    unsaid: Vec<LinkPacket>,
}

/// The answer to a summary, as far as it has come.
#[derive(Debug)]
struct List {
    /// The directory that the summary was made of.
    summarized: Arc<Directory>,
    groups: usize,
    differing: BTreeSet<usize>,
    documents: BTreeMap<DocumentId, Rank>,
    bytes: usize,
}

impl Greeting {
    pub fn new(me: ComputerId, epoch: Epoch, peer: ComputerId) -> Self {
        let features = Features::of_this_release();
        let own = LinkHello { epoch, features, terms: LinkTerms::default(), tenure: None };
        Self { ends: Ends { me, peer }, own, peers: None, list: None, unsaid: Vec::new() }
    }

    /// Says what this computer asks of the link.
    pub fn asking(mut self, terms: LinkTerms) -> Self {
        self.own.terms = terms;
        self
    }

    /// Says which leader of this computer's replicas speaks.
    pub fn in_tenure(mut self, tenure: Option<Tenure>) -> Self {
        self.own.tenure = tenure;
        self
    }

    /// What the dialler says first.
    pub fn open(&mut self, directory: &Arc<Directory>) -> Vec<LinkPacket> {
        let summary = summary(directory);
        let (summarized, groups) = (directory.clone(), summary.digests.len());
        let (differing, documents) = Default::default();
        self.list = Some(List { summarized, groups, differing, documents, bytes: 0 });
        vec![LinkPacket::Hello(self.own.clone()), LinkPacket::Summary(summary)]
    }

    /// What to say once the connection is admitted. For the dialler that is nothing.
    pub fn reply(&mut self) -> Vec<LinkPacket> {
        std::mem::take(&mut self.unsaid)
    }

    /// After the peer's last word, returns the rules for the rest of the link. An error ends the
    /// connection.
    pub fn receive(
        &mut self,
        packet: LinkPacket,
        directory: &Directory,
    ) -> Result<Option<(PeerHello, ControlStream)>> {
        let (gossip, new_keys) = match (packet, &self.peers, &mut self.list) {
            (LinkPacket::Unknown(_), ..) => return Ok(None),
            (LinkPacket::Hello(hello), None, _) => {
                self.peers = Some(hello);
                return Ok(None);
            }
            (LinkPacket::Summary(summary), Some(_), None) => self.answer(summary, directory)?,
            (LinkPacket::Known(page), Some(_), Some(list)) => {
                let more = page.more;
                list.add(page);
                match self.list.take_if(|_| !more) {
                    Some(list) => list.compare(self.ends, directory),
                    None => return Ok(None),
                }
            }
            _ => refuse!(Protocol, "a link must begin with a hello and a list of documents"),
        };
        Ok(self.peers.take().map(|LinkHello { epoch, features, terms, tenure }| {
            let features = features.shared_with(&self.own.features);
            (
                PeerHello { epoch, tenure, features, terms: terms.with(self.own.terms), new_keys },
                ControlStream::new(gossip),
            )
        }))
    }

    /// Lists the groups that differ. The dialler asks for what it lacks of those, so from here on it
    /// counts as having everything.
    fn answer(&mut self, summary: Summary, directory: &Directory) -> Result<(Gossip, NewKeys)> {
        let count = summary.digests.len();
        if count > MOST_GROUPS {
            refuse!(Protocol, "a summary of the directory has more than {MOST_GROUPS} groups");
        }
        let (mut holdings, mut groups, mut listed) = (Holdings::default(), Vec::new(), Vec::new());
        if count > 0 {
            let ours = digests(directory, count);
            let differs = |group: usize| ours[group] != summary.digests[group];
            groups.extend((0..count).filter(|group| differs(*group)).map(|group| group as u32));
            directory.editions().for_each(|edition| holdings.note(edition));
            let all = directory.all_documents().map(|it| (it.document.id(), it.document.rank()));
            listed.extend(all.filter(|(id, _)| differs(group(id.id, count))));
        }
        self.unsaid = vec![LinkPacket::Hello(self.own.clone())];
        let mut listed = listed.into_iter().peekable();
        loop {
            let documents = listed.by_ref().take(DOCUMENTS_PER_PAGE).collect();
            let (groups, more) = (std::mem::take(&mut groups), listed.peek().is_some());
            self.unsaid.push(LinkPacket::Known(KnownPage { groups, documents, more }));
            if !more {
                break;
            }
        }
        let replacements: BTreeMap<u32, u32> = summary.replacements.into_iter().collect();
        let generations = directory
            .members()
            .filter_map(|it| Some((it.id, *replacements.get(&short_id(it.id))?)));
        Ok((Gossip::new(self.ends, holdings), NewKeys::among(generations, directory)))
    }
}

impl List {
    fn add(&mut self, KnownPage { groups, documents, .. }: KnownPage) {
        let groups = groups.into_iter().map(|group| group as usize);
        self.differing.extend(groups.filter(|group| *group < self.groups));
        for (id, rank) in documents {
            self.bytes = self.bytes.saturating_add(ENTRY_BYTES + id.kind.len());
            if self.bytes <= KNOWN_BYTES {
                self.documents.insert(id, rank);
            }
        }
    }

    fn compare(self, ends: Ends, directory: &Directory) -> (Gossip, NewKeys) {
        let mut holdings = Holdings::default();
        for edition in self.summarized.editions() {
            let id = edition.verified.document.id();
            if !self.differing.contains(&group(id.id, self.groups))
                || self.documents.get(&id) == Some(&edition.rank())
            {
                holdings.note(edition);
            }
        }
        self.documents.iter().for_each(|(id, rank)| holdings.note_rank(id, *rank));
        let mut gossip = Gossip::new(ends, holdings);
        for (id, rank) in &self.documents {
            let own = directory.edition(id).map(|own| own.rank());
            if own.is_none_or(|own| own < *rank) {
                gossip.want(id.clone(), own.is_none_or(|own| revokes(*rank, own)));
            }
        }
        let records = self.documents.iter().filter(|(document, _)| document.kind.is_empty());
        let generations = records.map(|(it, (version, _))| (it.id, generation_of(*version)));
        (gossip, NewKeys::among(generations, directory))
    }
}

/// Replacements that a peer knows of and this computer does not, with their generations. Messages
/// wait for those records, which have the keys to encrypt for and to verify with.
#[derive(Clone, Debug, Default)]
pub(super) struct NewKeys(BTreeMap<ComputerId, u32>);

impl NewKeys {
    /// The longest wait, since a peer may claim a record that it cannot show. A record may have to
    /// be asked for, so a slow link has longer.
    pub(super) fn patience(round_trip: Duration) -> Duration {
        Duration::from_secs(10).max(round_trip * 4)
    }

    fn among(generations: impl Iterator<Item = (ComputerId, u32)>, directory: &Directory) -> Self {
        Self(generations.filter(|(id, generation)| lacks(directory, *id, *generation)).collect())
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
