//! What the directory costs on one link, in the bytes of its frames.

use std::sync::Arc;

use bytes::Bytes;
use postroad_model::{ComputerId, Result, Timestamp, refuse};
use postroad_protocol::{
    DocumentId, Frame, HEADER_BYTES, LinkPacket, MAX_DOCUMENT_BYTES, Packet, Signed, Summary,
    Update, pack, pack_change,
};
use ring::digest::{SHA256, digest};
use uuid::Uuid;

use crate::cluster::{
    ControlStream, Directory, Document, Greeting, ListedQueue, MemberRecord, Notary, Peer,
    Reaction, Removal, Verified,
};

/// Numbers of members. The rest are shops.
const HUB: usize = 0;
const SECOND_HUB: usize = 1;
const SHOP: usize = 2;
const OTHER: usize = 3;

/// A signature covers the exact text, and is as long as a real one.
struct Digests;

fn signature(text: &str) -> String {
    let digest = digest(&SHA256, text.as_bytes());
    format!("{:=<88}", digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect::<String>())
}

impl Notary for Digests {
    fn verify_document(&self, document: Document, signed: Signed) -> Result<Verified> {
        if signed.signature != signature(&signed.document) {
            refuse!(InvalidCredentials, "it is forged");
        }
        Ok(Verified { document, signed })
    }
}

fn sign(document: Document) -> Verified {
    let text = document.to_text();
    Verified { document, signed: Signed { signature: signature(&text), document: text } }
}

fn id(member: usize) -> ComputerId {
    ComputerId(Uuid::from_u128(fastrand::Rng::with_seed(member as u64).u128(..)))
}

fn name(member: usize) -> String {
    format!("computer-{member}")
}

fn queue(number: u32) -> ListedQueue {
    ListedQueue {
        number,
        topic: None,
        name: format!("orders-from-shop-{number}"),
        guid: Some(id(number as usize).0),
        label: String::new(),
        service_type: None,
        transactional: true,
        base_priority: 0,
    }
}

/// Both hubs are connected to everyone, and the first has the queues.
fn cluster(members: usize, queues: u32) -> Directory {
    let mut directory = Directory::default();
    for member in 0..members {
        let mut random = fastrand::Rng::with_seed(member as u64);
        let (id, router) = (id(member), member <= SECOND_HUB);
        let mut record = MemberRecord::new(&Peer::new(id, &name(member), router));
        record.certificate = (0..700).map(|_| random.alphanumeric()).collect();
        (record.version, record.epoch) = (1, random.u64(..));
        record.started_at = Timestamp::default() + super::SECOND;
        record.connected.extend((0..members).filter(|it| router && *it != member).map(name));
        record.connected.sort();
        record.queues.extend((0..queues).filter(|_| member == HUB).map(queue));
        directory.insert(sign(Document::Member(Box::new(record))));
    }
    directory
}

fn publish(directory: &mut Arc<Directory>, member: usize, change: impl FnOnce(&mut MemberRecord)) {
    let mut record = directory.get(id(member)).unwrap().clone();
    record.version += 1;
    change(&mut record);
    record.connected.sort();
    Arc::make_mut(directory).insert(sign(Document::Member(Box::new(record))));
}

fn disconnect(member: usize) -> impl FnOnce(&mut MemberRecord) {
    move |record| record.connected.retain(|it| *it != name(member))
}

fn restart(record: &mut MemberRecord) {
    record.earlier_epochs.push(record.epoch);
    record.epoch = record.epoch.rotate_left(7);
}

fn texts(directory: &Directory) -> Vec<&Signed> {
    directory.all_documents().map(|it| &it.signed).collect()
}

/// The index of each end of a `Pair`.
const DIALLER: usize = 0;
const CALLEE: usize = 1;

/// The two ends of a link, each with its directory.
struct Pair {
    directories: [Arc<Directory>; 2],
    rules: Vec<ControlStream>,
    /// What each has sent since `cost` was called.
    sent: [usize; 2],
}

impl Pair {
    /// `SHOP` dials `HUB`.
    fn greet(shop: &Arc<Directory>, hub: &Arc<Directory>) -> Self {
        Self::between([SHOP, HUB], [shop.clone(), hub.clone()])
    }

    fn between(members: [usize; 2], directories: [Arc<Directory>; 2]) -> Self {
        let mut pair = Self { directories, rules: Vec::new(), sent: [0; 2] };
        let mut greetings =
            [0, 1].map(|end| Greeting::new(id(members[end]), 1, id(members[1 - end])));
        let mut packets = greetings[DIALLER].open(&pair.directories[DIALLER]);
        for to in [CALLEE, DIALLER] {
            for packet in packets {
                let packet = pair.cross(1 - to, &packet);
                let read = greetings[to].receive(packet, &pair.directories[to]).unwrap();
                pair.rules.splice(..0, read.map(|(_, rules)| rules));
            }
            packets = greetings[to].reply();
        }
        pair
    }

    /// A link that is up, between two that know the same.
    fn settled(directory: Directory) -> Self {
        let directory = Arc::new(directory);
        let mut pair = Self::greet(&directory, &directory);
        pair.settle();
        pair
    }

    fn cross(&mut self, from: usize, packet: &LinkPacket) -> LinkPacket {
        let mut bytes = Vec::new();
        packet.encode(&mut bytes);
        self.sent[from] += bytes.len();
        let header = *bytes.first_chunk().unwrap();
        LinkPacket::decode(Frame::new(header, Bytes::from(bytes).slice(HEADER_BYTES..))).unwrap()
    }

    fn due(&mut self, from: usize) -> Vec<LinkPacket> {
        self.rules[from].due(&self.directories[from])
    }

    /// The ledger learns the news only after the last of the packets.
    fn deliver(&mut self, from: usize, packets: Vec<LinkPacket>) -> Result<()> {
        let (to, mut news) = (1 - from, Vec::new());
        for packet in packets {
            let packet = self.cross(from, &packet);
            news.extend(self.rules[to].receive(packet, &self.directories[to], &Digests)?);
        }
        for reaction in news {
            let Reaction::Learn(verified) = reaction else { panic!("{reaction:?}") };
            Arc::make_mut(&mut self.directories[to]).insert(*verified);
        }
        Ok(())
    }

    /// One packet or more each way. False if neither had anything to say.
    fn round_trip(&mut self) -> bool {
        let before = self.sent;
        for from in [DIALLER, CALLEE] {
            let packets = self.due(from);
            self.deliver(from, packets).unwrap();
        }
        self.sent != before
    }

    /// The bytes that each end has sent since the last call, until both fell silent.
    fn cost(&mut self) -> [usize; 2] {
        assert!((0..10).any(|_| !self.round_trip()), "they never stop talking");
        std::mem::take(&mut self.sent)
    }

    /// The same in both directions together. The directories must then be alike.
    #[track_caller]
    fn settle(&mut self) -> usize {
        let [dialler, callee] = self.cost();
        assert!(texts(&self.directories[DIALLER]) == texts(&self.directories[CALLEE]));
        dialler + callee
    }
}

#[track_caller]
fn assert_at_most(bytes: usize, limit: usize) {
    println!("{}: {bytes} bytes", std::panic::Location::caller());
    assert!(bytes <= limit, "{bytes} bytes crossed, and the limit is {limit}");
}

#[test]
fn the_restart_of_another_shop_and_one_more_queue_cost_little_in_a_large_cluster() {
    let mut directory = Arc::new(cluster(300, 10_000));
    // Private queues look so alike that a compressor easily takes one for another.
    publish(&mut directory, HUB, |hub| hub.queues.iter_mut().for_each(|queue| queue.guid = None));
    let mut pair = Pair::settled(Arc::unwrap_or_clone(directory));
    let mut restart_bytes = 0;
    let mut step = |member, change: Box<dyn FnOnce(&mut MemberRecord)>| {
        publish(&mut pair.directories[CALLEE], member, change);
        let [echo, bytes] = pair.cost();
        assert_eq!(echo, 0);
        bytes
    };
    restart_bytes += step(HUB, Box::new(disconnect(OTHER)));
    restart_bytes += step(OTHER, Box::new(restart));
    restart_bytes += step(HUB, Box::new(|hub| hub.connected.push(name(OTHER))));
    assert_at_most(restart_bytes, 1000);
    assert_at_most(step(HUB, Box::new(|hub| hub.queues.push(queue(10_000)))), 600);
    assert_at_most(step(HUB, Box::new(|hub| drop(hub.queues.remove(5000)))), 600);
    assert_eq!(pair.settle(), 0);
}

#[test]
fn a_shop_that_has_missed_versions_gets_only_what_differs_from_a_hub_that_kept_none() {
    let shop = Arc::new(cluster(300, 10_000));
    let mut hub = shop.clone();
    assert_at_most(Pair::greet(&shop, &hub).settle(), 700);
    publish(&mut hub, HUB, disconnect(SHOP));
    publish(&mut hub, HUB, |hub| hub.connected.push(name(SHOP)));
    assert_at_most(Pair::greet(&shop, &hub).settle(), 2500);
    publish(&mut hub, HUB, restart);
    publish(&mut hub, HUB, disconnect(OTHER));
    publish(&mut hub, HUB, |hub| drop(hub.queues.remove(5000)));
    publish(&mut hub, HUB, |hub| hub.queues.push(queue(10_000)));
    assert_at_most(Pair::greet(&shop, &hub).settle(), 4500);
    assert_at_most(Pair::greet(&hub, &shop).settle(), 4500);
}

#[test]
fn each_side_gets_what_only_the_other_has_and_a_whole_record_is_compressed() {
    let mut hub = Arc::new(cluster(10, 1000));
    let mut shop = Arc::new(Directory::default());
    Arc::make_mut(&mut shop).insert(sign(Document::Removal(Removal { id: id(9), name: name(9) })));
    publish(&mut hub, OTHER, restart);
    let text_bytes: usize = texts(&hub).iter().map(|it| it.document.len()).sum();
    let mut pair = Pair::greet(&shop, &hub);
    assert_at_most(pair.settle(), text_bytes / 4);
    assert!(pair.directories[CALLEE].is_removed(id(9)));
}

#[test]
fn a_list_of_many_documents_comes_in_pages_and_spares_sending_them() {
    let removals = |numbers: std::ops::Range<usize>| {
        let mut directory = Directory::default();
        for it in numbers {
            directory.insert(sign(Document::Removal(Removal { id: id(it), name: name(it) })));
        }
        Arc::new(directory)
    };
    let (shop, hub) = (removals(0..5000), removals(500..5500));
    let mut pair = Pair::greet(&shop, &hub);
    let is_document = |packet: &&LinkPacket| matches!(packet, LinkPacket::Document(_));
    for from in [DIALLER, CALLEE] {
        let packets = pair.due(from);
        assert_eq!(packets.iter().filter(is_document).count(), 500);
        pair.deliver(from, packets).unwrap();
    }
    assert_eq!(pair.directories.map(|it| it.documents().count()), [5500; 2]);
}

#[test]
fn a_change_builds_on_one_that_the_ledger_has_not_learnt_yet() {
    let mut pair = Pair::settled(cluster(5, 100));
    let mut packets = Vec::new();
    for number in 100..103 {
        publish(&mut pair.directories[CALLEE], HUB, |hub| hub.queues.push(queue(number)));
        packets.extend(pair.due(CALLEE));
    }
    pair.deliver(CALLEE, packets).unwrap();
    assert_eq!(pair.due(DIALLER), []);
    pair.settle();
}

#[test]
fn a_record_that_changes_in_every_round_trip_still_crosses() {
    let shop = Arc::new(cluster(5, 3000));
    let mut hub = shop.clone();
    publish(&mut hub, HUB, restart);
    let mut pair = Pair::greet(&shop, &hub);
    for number in 3000..3006 {
        publish(&mut pair.directories[CALLEE], HUB, |hub| hub.queues.push(queue(number)));
        pair.round_trip();
    }
    assert_eq!(pair.directories[DIALLER].get(id(HUB)).unwrap().queues.len(), 3006);
    assert_at_most(pair.settle(), 4000);
}

#[test]
fn a_removal_or_a_new_key_goes_first_and_does_not_wait_for_an_outline() {
    let shop = Arc::new(cluster(5, 1000));
    let mut hub = shop.clone();
    publish(&mut hub, HUB, restart);
    let mut pair = Pair::between([SHOP, SECOND_HUB], [shop, hub]);
    pair.round_trip();
    publish(&mut pair.directories[CALLEE], HUB, |hub| hub.version = 1 << 36);
    let removal = sign(Document::Removal(Removal { id: id(OTHER), name: name(OTHER) }));
    Arc::make_mut(&mut pair.directories[CALLEE]).insert(removal.clone());
    let packets = pair.due(CALLEE);
    assert_eq!(packets[0], LinkPacket::Document(removal.signed.parts().remove(0)));
    pair.deliver(CALLEE, packets).unwrap();
    assert_eq!(pair.directories[DIALLER].get(id(HUB)).unwrap().generation(), 1);
    pair.settle();
}

#[test]
fn a_change_that_cannot_be_applied_is_followed_by_the_document_and_ends_no_link() {
    type Damage = fn(&mut (u64, u64), &mut Bytes, &mut String);
    let damages: [Damage; 4] = [
        |base, _, _| base.0 += 100,
        |_, packed, _| packed.truncate(20),
        |_, packed, _| *packed = pack_change(&vec![b' '; MAX_DOCUMENT_BYTES + 1], &[]),
        |_, _, signature| signature.clear(),
    ];
    for damage in damages {
        let mut pair = Pair::settled(cluster(5, 100));
        publish(&mut pair.directories[CALLEE], HUB, disconnect(OTHER));
        let mut packets = pair.due(CALLEE);
        let [LinkPacket::Update(_, Update::Change { base, packed, signature, .. })] =
            &mut packets[..]
        else {
            panic!("{packets:?}");
        };
        damage(base, packed, signature);
        pair.deliver(CALLEE, packets).unwrap();
        assert_eq!(pair.directories[DIALLER].get(id(HUB)).unwrap().version, 1);
        assert!(pair.rules[DIALLER].owes());
        pair.settle();
    }
}

#[test]
fn two_texts_of_one_rank_do_not_stop_the_next_version() {
    let (mut shop, mut hub) = (Arc::new(cluster(5, 100)), Arc::new(cluster(5, 100)));
    publish(&mut shop, HUB, disconnect(SHOP));
    publish(&mut hub, HUB, disconnect(OTHER));
    let mut pair = Pair::greet(&shop, &hub);
    publish(&mut pair.directories[CALLEE], HUB, |_| ());
    pair.settle();
}

#[test]
fn a_forgery_that_comes_as_a_change_ends_the_link_once_it_has_come_whole() {
    let mut pair = Pair::settled(cluster(5, 100));
    let mut record = pair.directories[CALLEE].get(id(HUB)).unwrap().clone();
    record.version += 1;
    let mut forged = sign(Document::Member(Box::new(record)));
    forged.signed.signature = signature("another text");
    Arc::make_mut(&mut pair.directories[CALLEE]).insert(forged);
    let mut speak = |from| {
        let packets = pair.due(from);
        pair.deliver(from, packets).is_ok()
    };
    assert_eq!([CALLEE, DIALLER, CALLEE].map(&mut speak), [true, true, false]);
}

#[test]
fn steps_that_fit_nothing_are_passed_over() {
    let (rank, signature, hashes) = ((9, 9), String::new, || vec![7; 5]);
    let mut steps = vec![
        Update::Lacks { rank, bits: vec![255; 99].into() },
        Update::Finer { hashes: hashes() },
        Update::Blocks { packed: pack(b"short", &[]) },
        Update::Want { whole: false },
    ];
    for length in [0, 1, 100_000, u32::MAX] {
        steps.push(Update::Outline { rank, length, hashes: hashes(), signature: signature() });
    }
    let (mut pair, mut random) = (Pair::settled(cluster(5, 100)), fastrand::Rng::with_seed(1));
    for _ in 0..300 {
        let id = DocumentId { id: id(random.usize(..7)), kind: String::new() };
        let step = LinkPacket::Update(id, random.choice(&steps).unwrap().clone());
        pair.deliver(CALLEE, vec![step]).unwrap();
        pair.due(DIALLER);
    }
    assert!(texts(&pair.directories[DIALLER]) == texts(&pair.directories[CALLEE]));

    let directory = &pair.directories[CALLEE];
    let mut greeting = Greeting::new(id(HUB), 1, id(SHOP));
    greeting
        .receive(Greeting::new(id(SHOP), 1, id(HUB)).open(directory).remove(0), directory)
        .unwrap();
    let endless = Summary { digests: vec![0; 100_000], replacements: Vec::new() };
    assert!(greeting.receive(LinkPacket::Summary(endless), directory).is_err());
}

#[test]
fn a_record_is_not_passed_to_one_who_has_a_link_to_its_author_until_that_link_ends() {
    for (from, other_end) in [(HUB, SHOP), (SHOP, HUB)] {
        let directory = Arc::new(cluster(5, 0));
        let mut pair = Pair::between([other_end, from], [directory.clone(), directory]);
        pair.settle();
        publish(&mut pair.directories[CALLEE], SECOND_HUB, disconnect(OTHER));
        assert_eq!(pair.cost(), [0, 0]);
        let knows_first = if from == HUB { CALLEE } else { DIALLER };
        publish(&mut pair.directories[knows_first], HUB, disconnect(SECOND_HUB));
        pair.settle();
    }
}

#[test]
fn a_new_run_and_a_leap_are_passed_to_everyone() {
    let mut pair = Pair::settled(cluster(5, 0));
    publish(&mut pair.directories[CALLEE], SECOND_HUB, restart);
    pair.settle();
    publish(&mut pair.directories[CALLEE], SECOND_HUB, |record| record.version += 1 << 20);
    pair.settle();
}
