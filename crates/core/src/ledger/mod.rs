//! The one authority over a computer's stored state.
//!
//! The ledger decides proposals one after another, each against the effects of all before it, and
//! gathers what they cause into one commit. So room, order and duplicates need no reservations,
//! and an event is on disk together with its copies, reports and acknowledgments or not at all.

mod addressing;
mod admission;
mod arrival;
mod attempts;
mod departure;
mod duplicate_filter;
mod failure;
mod history;
mod idempotency;
mod lanes;
mod management;
mod messages;
mod outbox;
mod probe;
mod proposal;
mod reidentify;
mod reports;
mod send;
mod system_messages;
mod work;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use postroad_model::{ComputerId, MessageId, Result, Timestamp, User, Warning};
use postroad_protocol::{Committed, Epoch};

use self::{duplicate_filter::DuplicateFilter, lanes::Lanes, messages::Usages, outbox::Outboxes};
pub use self::{
    proposal::*,
    reidentify::{FormerIdentity, Handover},
};
use crate::{
    Catalog, Change, Disk, Entry, Event, Key, QueueId, Table, View,
    policy::{Keys, Policy},
    records::{self, ATTACHMENT_PREFIX, Counters, Record},
    state::{
        access,
        directory::{Directory, Document, Peer, Verified},
        overlay::Overlay,
    },
};

/// Counters are reserved this far ahead, so that most commits need not write them.
const MESSAGE_BLOCK: u64 = 1 << 12;
const LOOKUP_BLOCK: u64 = 1 << 16;
/// How far a computer that lost its state skips, so that its message ids do not repeat at once.
const MESSAGE_LEAP: u64 = 1 << 24;

/// What the ledger needs from outside to decide.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// Steady time, for timers.
    pub now: Timestamp,
    /// The same moment by the wall clock, for times that are shown or sent.
    pub wall: Timestamp,
    pub disk: &'a dyn Disk,
    pub keys: &'a dyn Keys,
    pub policy: &'a dyn Policy,
}

pub struct Ledger {
    view: View,
    epoch: Epoch,
    live_epochs: BTreeSet<Epoch>,
    /// The sender of reports, acknowledgments and notices.
    system: User,
    random: fastrand::Rng,
    next: Counters,
    reserved: Counters,
    /// Message ids to pass over before the first is given out, so that an idle run costs none.
    skip: u64,
    usages: Usages,
    outboxes: Outboxes,
    duplicates: DuplicateFilter,
    lanes: Lanes,
    /// For each peer's outgoing queue, the round that was deferred and why.
    deferred: BTreeMap<(ComputerId, u32), (u32, String)>,
    deleting: BTreeSet<u32>,
    full_journals: BTreeSet<QueueId>,
    disk_problem: Option<String>,
    /// The week in which old idempotency keys were last dropped.
    key_week: u64,

    batch: Batch,
    batch_bytes: u64,
    view_changed: bool,
    overlay: Overlay,
}

/// The ledger, in the middle of deciding.
struct Decider<'a> {
    ledger: &'a mut Ledger,
    now: Timestamp,
    wall: Timestamp,
    disk: &'a dyn Disk,
    keys: &'a dyn Keys,
    policy: &'a dyn Policy,
}

impl std::ops::Deref for Decider<'_> {
    type Target = Ledger;

    fn deref(&self) -> &Ledger {
        self.ledger
    }
}

impl std::ops::DerefMut for Decider<'_> {
    fn deref_mut(&mut self) -> &mut Ledger {
        self.ledger
    }
}

impl Ledger {
    pub(crate) fn recover(me: Peer, epoch: Epoch, state: Vec<(String, Bytes)>) -> Result<Self> {
        let (mut catalog, mut directory) = (Catalog::default(), Directory::default());
        catalog.computer.permissions = access::of_new_computer(&me.name);
        let (mut counters, mut outboxes, mut duplicates) =
            (Counters::default(), Outboxes::default(), DuplicateFilter::default());
        for (key, value) in state {
            if let Some(name) = key.strip_prefix(ATTACHMENT_PREFIX) {
                catalog.attachments.insert(name.to_owned(), value);
                continue;
            }
            match records::decode(&key, &value)? {
                Record::Counters(stored) => counters = stored,
                Record::Computer(computer) => catalog.computer = *computer,
                Record::Queue(queue) => catalog.put_queue(queue),
                Record::Outgoing(record) => {
                    catalog.outgoing.insert(record.number, record.destination.clone());
                    outboxes.insert(record);
                }
                Record::User(user) => drop(catalog.users.insert(user.name.clone(), Arc::new(user))),
                Record::Directory { signed, .. } => {
                    directory
                        .insert(Verified { document: Document::parse(&signed.document)?, signed });
                }
                Record::Taken(run) => duplicates.recover(run),
            }
        }
        catalog.next_queue = counters.queue;
        Ok(Self {
            system: User::new(User::SYSTEM, &me.name)?,
            deleting: catalog.deleted_queues().collect(),
            view: View {
                me: Arc::new(me),
                catalog: Arc::new(catalog),
                directory: Arc::new(directory),
            },
            epoch,
            live_epochs: BTreeSet::from([epoch]),
            random: fastrand::Rng::with_seed(epoch.rotate_left(32)),
            next: counters,
            reserved: counters,
            skip: 0,
            usages: Usages::default(),
            outboxes,
            duplicates,
            lanes: Lanes::default(),
            deferred: BTreeMap::new(),
            full_journals: BTreeSet::new(),
            disk_problem: None,
            key_week: 0,
            batch: Batch::default(),
            batch_bytes: 0,
            view_changed: false,
            overlay: Overlay::new(epoch),
        })
    }

    /// Counts a stored message. False if its queue does not exist.
    pub(crate) fn recover_entry(&mut self, key: Key, entry: &Entry) -> bool {
        self.count(key.queue, entry, true);
        match key.queue {
            QueueId::Outgoing(number) => {
                self.live_epochs.insert(entry.epoch);
                self.outboxes.recover(number, key.lookup)
            }
            queue => self.view.catalog.properties(queue).is_some(),
        }
    }

    /// Starts at a random id, low enough to stay positive in .NET for a billion messages.
    pub(crate) fn randomize_message_ids(&mut self) {
        self.next.message = self.random.u64(1..1 << 30);
    }

    pub(crate) fn skip_ids(&mut self, messages: u64, lookups: u64) -> u64 {
        self.skip = messages;
        self.next.lookup += lookups;
        self.next.message + messages
    }

    /// The view, including what the open batch has changed.
    pub fn view(&self) -> &View {
        &self.view
    }

    /// For the computer's directory record.
    pub fn live_epochs(&self) -> Vec<Epoch> {
        self.live_epochs.iter().copied().collect()
    }

    /// How many messages all queues hold, and their size.
    pub fn total(&self) -> (u64, u64) {
        (self.usages.total.messages, self.usages.total.bytes)
    }

    /// The size of the messages that the open batch will write, or have their source write.
    pub fn batch_bytes(&self) -> u64 {
        self.batch_bytes
    }

    /// While there is a problem, nothing new is taken in, but what is there can leave.
    pub fn set_disk_problem(&mut self, problem: Option<String>) {
        self.disk_problem = problem;
    }

    /// Adds a proposal to the open batch.
    pub fn decide(&mut self, proposal: Proposal, context: Context<'_>) -> Outcome {
        let mut decider = self.decider(context);
        match proposal {
            Proposal::Work(work) => return Outcome::Done(decider.work(work)),
            Proposal::Probe(user, probe) => return Outcome::Done(decider.probe(&user, &probe)),
            Proposal::Manage(user, order) => {
                let warnings = decider.manage(&user, *order);
                return Outcome::Done(
                    warnings.map(|warnings| Committed { warnings, ..Committed::default() }),
                );
            }
            Proposal::Transfer(peer, transfer) => {
                return Outcome::Answer(decider.transfer(&peer, *transfer));
            }
            Proposal::Learn(verified) => {
                decider.notice_predecessor(&verified.document);
                decider.learn(*verified)
            }
            Proposal::Discard { queue, messages } => {
                messages
                    .into_iter()
                    .for_each(|(lookup, why)| decider.discard(Key { queue, lookup }, why));
            }
            Proposal::Abort { queue, messages, beside_others } => {
                let alone = messages.len() == 1 && !beside_others;
                messages.into_iter().for_each(|lookup| decider.abort(Key { queue, lookup }, alone));
            }
            Proposal::CloseReader { queue, reader, parting } => {
                decider.tell(queue, Event::ReaderClosed(reader, parting))
            }
            Proposal::Settle { outgoing, messages } => {
                let queue = QueueId::Outgoing(outgoing);
                messages
                    .into_iter()
                    .for_each(|(lookup, how)| decider.settle(Key { queue, lookup }, how));
            }
            Proposal::SentWatermark { outgoing, sent } => {
                decider.change_outgoing(outgoing, |record| record.sent = sent);
            }
            Proposal::Audit { outgoing, confirmed, has_hidden_copies } => {
                decider.audit(outgoing, confirmed, has_hidden_copies)
            }
        }
        Outcome::Done(Ok(Committed::default()))
    }

    /// Closes the batch, whose changes are then the open commit of the overlay.
    pub fn finish(&mut self, context: Context<'_>) -> Batch {
        self.decider(context).send_notices();
        self.finish_deletions();
        for change in self.duplicates.changes() {
            // They need to last only as long as the messages that they filter.
            self.overlay.push(change);
        }
        self.reserve_counters();
        self.batch_bytes = 0;
        self.batch.view = std::mem::take(&mut self.view_changed).then(|| self.view.clone());
        std::mem::take(&mut self.batch)
    }

    /// The changes that have been decided and that the store does not show yet.
    pub fn overlay(&mut self) -> &mut Overlay {
        &mut self.overlay
    }

    fn decider<'a>(&'a mut self, context: Context<'a>) -> Decider<'a> {
        let Context { now, wall, disk, keys, policy } = context;
        Decider { ledger: self, now, wall, disk, keys, policy }
    }

    fn learn(&mut self, verified: Verified) {
        if !self.view.directory.is_news(&verified.document) {
            return;
        }
        let id = verified.document.subject();
        let known = self.view.directory.get(id);
        let mut dead_epochs = known.map(|known| known.live_epochs.clone()).unwrap_or_default();
        if let Document::Member(record) = &verified.document {
            // After a restore, a record of the life that was undone can outrank the present one's.
            let is_later =
                known.is_some_and(|known| known.epoch == record.epoch || record.follows(known));
            dead_epochs.retain(|epoch| is_later && !record.live_epochs.contains(epoch));
            if id == self.view.me.id && record.epoch != self.epoch {
                self.next.message += MESSAGE_LEAP;
                self.next.queue = self.next.queue.max(record.next_queue);
                self.catalog().next_queue = self.next.queue;
            }
        }
        self.duplicates.forget(id, &dead_epochs);
        self.outboxes.names_changed();
        self.store(Record::Directory { id, signed: verified.signed.clone() });
        Arc::make_mut(&mut self.view.directory).insert(verified);
        self.view_changed = true;
    }

    fn reserve_counters(&mut self) {
        let (next, reserved) = (self.next, self.reserved);
        if next.message > reserved.message
            || next.lookup > reserved.lookup
            || next.queue > reserved.queue
        {
            self.reserved = Counters {
                message: next.message + MESSAGE_BLOCK,
                lookup: next.lookup + LOOKUP_BLOCK,
                ..next
            };
            self.store(Record::Counters(self.reserved));
        }
    }

    fn new_id(&mut self) -> MessageId {
        self.next.message += std::mem::take(&mut self.skip) + 1;
        MessageId { computer: self.view.me.id, counter: (self.next.message - 1) as u32 }
    }

    fn catalog(&mut self) -> &mut Catalog {
        self.view_changed = true;
        Arc::make_mut(&mut self.view.catalog)
    }

    fn change(&mut self, change: Change) {
        self.overlay.require_sync();
        self.overlay.push(change);
    }

    fn store(&mut self, record: Record) {
        self.change(Change::PutRecord(Table::State, record.key(), records::encode(&record)));
    }

    fn unstore(&mut self, record: &Record) {
        self.change(Change::DeleteRecord(Table::State, record.key()));
    }

    fn tell(&mut self, queue: QueueId, event: Event) {
        self.batch.events.entry(queue).or_default().push(event);
    }

    fn count_discard(&mut self, reason: &'static str) {
        *self.batch.discards.entry(reason).or_default() += 1;
    }

    fn report_problem(&mut self, code: &str, message: String) {
        self.batch.problems.push(Warning::new(code, message));
    }
}
