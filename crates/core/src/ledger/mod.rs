//! The one authority over a computer's stored state.
//!
//! The ledger decides proposals one after another, each against the effects of all before it, and
//! gathers what they cause into one commit. So room, order and duplicates need no reservations,
//! and an event is on disk together with its copies, reports and acknowledgments or not at all.
//!
//! Its state is in `parts`. The other files are its rules, as methods of `Decider`. A rule checks
//! first and changes afterwards, and every message enters its queue through `admission`.

mod addressing;
mod admission;
mod arrival;
mod attempts;
mod auditing;
mod decider;
mod deciding;
mod departure;
mod digest;
mod directory;
mod expected_acks;
mod failure;
mod follow_ups;
mod full_lanes;
mod import;
#[cfg(test)]
mod invariants;
mod lanes;
mod management;
mod messages;
mod notices;
mod offers;
mod parcel;
mod parts;
mod proposal;
mod publishing;
mod questions;
mod rebuilding;
mod redirect;
mod reidentify;
mod reports;
mod returns;
mod scheduling;
mod send;
mod setup;
mod shared_bodies;
mod signatures;
mod sweeps;
mod system_messages;
mod uptake;
mod verdicts;
mod work;

use std::{collections::BTreeSet, sync::Arc};

use bytes::Bytes;
use postroad_model::{
    Result, Timestamp, User,
    inquiry::{Interests, State},
};
use postroad_protocol::Epoch;

use self::{
    decider::Decider,
    parts::{
        batch::OpenBatch,
        bodies::{self, Bodies},
        catalog::CatalogEditor,
        confirmations::Confirmations,
        deferrals::Deferrals,
        duplicate_filter::DuplicateFilter,
        following::Following,
        full_lanes::FullLanes,
        idempotency::IdempotencyKeys,
        ids::Ids,
        lanes::Lanes,
        notices::Notices,
        outboxes::Outboxes,
        partials::Partials,
        plugin_states::PluginStates,
        quotas::Quotas,
        schedules::Schedules,
        trail::Trail,
    },
};
pub use self::{
    parts::batch::Batch,
    proposal::*,
    questions::ask_ahead,
    reidentify::{FormerIdentity, Handover},
};
use crate::{
    Catalog, Disk, Group, Key, QueueId, Summary, Sweep, View,
    inquiry::{Answers, Questions},
    policy::{Keys, Policy},
    records::{self, ATTACHMENT_PREFIX, Counters, OutgoingRecord, Record},
    state::{
        access,
        directory::{Directory, Document, Peer, Verified},
        overlay::Overlay,
    },
};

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
    batch: OpenBatch,
    catalog: CatalogEditor,
    ids: Ids,
    quotas: Quotas,
    outboxes: Outboxes,
    duplicates: DuplicateFilter,
    deferrals: Deferrals,
    partials: Partials,
    bodies: Bodies,
    schedules: Schedules,
    lanes: Lanes,
    full_lanes: FullLanes,
    following: Following,
    confirmations: Confirmations,
    notices: Notices,
    idempotency: IdempotencyKeys,
    plugin_states: PluginStates,
    trail: Trail,
    random: fastrand::Rng,

    epoch: Epoch,
    live_epochs: BTreeSet<Epoch>,
    system: User,
}

impl Ledger {
    /// Also returns the sweeps that were under way.
    pub(crate) fn recover(
        me: Peer,
        epoch: Epoch,
        state: Vec<(String, Bytes)>,
    ) -> Result<(Self, Vec<Sweep>)> {
        let (mut catalog, mut directory) = (Catalog::default(), Directory::default());
        Arc::make_mut(&mut catalog.computer).permissions = access::of_new_computer(&me.name);
        let (mut counters, mut outboxes, mut duplicates) =
            (Counters::default(), Outboxes::default(), DuplicateFilter::default());
        let (mut partials, mut sweeps) = (Partials::default(), Vec::new());
        let mut plugin_states = PluginStates::default();
        for (key, value) in state {
            if let Some(name) = key.strip_prefix(ATTACHMENT_PREFIX) {
                catalog.attachments.insert_mut(name.to_owned(), value);
                continue;
            }
            match records::decode(&key, &value)? {
                Record::Counters(stored) => counters = stored,
                Record::Computer(computer) => catalog.computer = computer.into(),
                Record::Queue(queue) => catalog.put_queue(queue),
                Record::Subscriber(record) => catalog.put_subscriber(record),
                Record::Outgoing(record) => {
                    catalog.outgoing.insert(record.number, record.destination.clone());
                    outboxes.insert(record);
                }
                Record::User(user) => catalog.put_user(user),
                Record::Directory { signed, .. } | Record::Document { signed, .. } => {
                    directory
                        .insert(Verified { document: Document::parse(&signed.document)?, signed });
                }
                Record::Accepted(range) => duplicates.recover(range),
                Record::Partial(record) => partials.insert(record),
                Record::Sweep(sweep) => sweeps.push(sweep),
                Record::PluginKey(record) => plugin_states.recover(record),
            }
        }
        catalog.next_queue = counters.queue;
        let ledger = Self {
            system: User::new(User::SYSTEM, &me.name)?,
            batch: OpenBatch::new(epoch),
            ids: Ids::new(me.id, counters),
            bodies: bodies::of(&me),
            schedules: Schedules::default(),
            catalog: CatalogEditor::new(View {
                me: Arc::new(me),
                catalog: Arc::new(catalog),
                directory: Arc::new(directory),
            }),
            quotas: Quotas::default(),
            outboxes,
            duplicates,
            deferrals: Deferrals::default(),
            partials,
            lanes: Lanes::default(),
            full_lanes: FullLanes::default(),
            following: Following::default(),
            confirmations: Confirmations::default(),
            notices: Notices::default(),
            idempotency: IdempotencyKeys::default(),
            plugin_states,
            trail: Trail::new(epoch),
            random: fastrand::Rng::with_seed(epoch.rotate_left(32)),
            epoch,
            live_epochs: BTreeSet::from([epoch]),
        };
        Ok((ledger, sweeps))
    }

    /// Counts stored messages. False if their queue does not exist.
    pub(crate) fn recover_group(&mut self, group: &Group, summary: &Summary) -> bool {
        self.quotas.recover(group.queue, summary);
        if let QueueId::Outgoing(number) = group.queue {
            self.live_epochs.extend(summary.epochs.keys());
            return self.outboxes.recover_messages(number, summary);
        }
        self.schedules.recover(group, summary);
        self.ids.recover_lookup(summary.last.max(summary.last_moved));
        self.view().catalog.properties(group.queue).is_some()
    }

    /// Keeps new messages out of a sweep, or forgets it if its queue is empty. True if it goes on.
    pub(crate) fn recover_sweep(&mut self, sweep: &Sweep) -> bool {
        let goes_on = !self.quotas.of(sweep.queue).is_empty();
        match sweep.queue {
            _ if !goes_on => self.batch.unstore(Sweep::key(sweep.queue)),
            QueueId::Outgoing(number) => self.outboxes.number_above(number, sweep.through),
            _ => self.ids.recover_lookup(sweep.through[0]),
        }
        goes_on
    }

    pub(crate) fn outgoing_records(&self) -> impl Iterator<Item = &OutgoingRecord> {
        self.outboxes.records()
    }

    pub(crate) fn drop_idle_outgoing(&mut self) {
        self.outboxes.drop_unused(&mut self.batch, &mut self.catalog);
    }

    pub(crate) fn randomize_message_ids(&mut self) {
        self.ids.randomize_messages(&mut self.random);
    }

    pub(crate) fn skip_ids(&mut self, messages: u64, lookups: u64) -> u64 {
        self.ids.skip(messages, lookups)
    }

    /// The view, including what the open batch has changed.
    pub fn view(&self) -> &View {
        self.catalog.view()
    }

    /// This run's epoch, and those of the messages that waited at its start. The computer's
    /// directory record lists them, so that peers keep their duplicate filters for just these.
    pub fn live_epochs(&self) -> Vec<Epoch> {
        self.live_epochs.iter().copied().collect()
    }

    /// How many messages all queues hold, and their size.
    pub fn total(&self) -> (u64, u64) {
        (self.quotas.total().messages(), self.quotas.total().bytes())
    }

    /// The size of the messages that the open batch will write. It includes those that its final
    /// notices may make their source copy.
    pub fn batch_bytes(&self) -> u64 {
        self.batch.bytes()
    }

    /// While there is a problem, nothing new is admitted, but what is there can leave.
    pub fn set_disk_problem(&mut self, problem: Option<String>) {
        self.quotas.set_disk_problem(problem);
    }

    /// The state of plugins, including what the open batch has changed.
    pub fn plugin_state(&self) -> &State {
        self.plugin_states.state()
    }

    /// Adds a proposal to the open batch, while no plugin runs.
    pub fn decide(&mut self, proposal: Proposal, context: Context<'_>) -> Outcome {
        self.decider(context).decide(proposal)
    }

    /// Adds a proposal to the open batch, if it has the answers that it needs of plugins. If not,
    /// this gives the proposals to ask about and to decide in its place.
    pub(crate) fn try_decide(
        &mut self,
        proposal: Proposal,
        answers: &Answers,
        context: Context<'_>,
    ) -> std::result::Result<Outcome, Vec<Proposal>> {
        let interests = context.policy.interests();
        if !interests.precede_commits() {
            return Ok(self.decide(proposal, context));
        }
        let answers = if answers.are_by(interests) { answers } else { Answers::NONE };
        let mut decider = Decider { interests, answers, ..self.decider(context) };
        let proposal = decider.require_answers(proposal)?;
        let peer = proposal.peer().cloned();
        let outcome = decider.decide(proposal);
        match peer.zip(decider.unanswered) {
            Some((peer, transfer)) => Err(vec![Proposal::Transfer(peer, transfer)]),
            None => Ok(outcome),
        }
    }

    /// `None` if only an attempt to decide the proposal can tell.
    pub(crate) fn questions(
        &mut self,
        proposal: &Proposal,
        interests: Interests,
        context: Context<'_>,
    ) -> Option<Questions> {
        Decider { interests, ..self.decider(context) }.questions(proposal)
    }

    /// Closes the batch, whose changes are then the open commit of the overlay.
    pub fn finish(&mut self, context: Context<'_>) -> Batch {
        let Self { batch, catalog, outboxes, .. } = self;
        self.confirmations.store(batch, context.disk, catalog.view(), outboxes);
        self.lanes.store(batch, context.disk, &mut self.notices);
        self.partials.expire(batch, context.now);
        self.bodies.trim(context.now);
        let mut decider = self.decider(context);
        decider.review_setup();
        decider.recheck_full_lanes();
        decider.send_notices();
        let Self { batch, catalog, quotas, .. } = self;
        catalog.finish_deletions(batch, |queue| quotas.of(queue).is_empty());
        self.duplicates.store(batch);
        self.plugin_states.store(batch, context.now);
        self.trail.tend(batch, &catalog.view().catalog.computer.properties, context.now);
        // Last, since sending notices uses ids.
        self.ids.reserve(batch);
        batch.close(catalog.changed_view())
    }

    /// The changes that have been decided and that the store does not show yet.
    pub fn overlay(&mut self) -> &mut Overlay {
        self.batch.overlay()
    }

    /// Renames the computer wherever its catalog names it. Recover the ledger afresh once this
    /// and [`reidentify_message`](Self::reidentify_message) are committed.
    pub fn reidentify_catalog(&mut self, identity: &FormerIdentity) {
        reidentify::catalog(self.catalog.view(), identity, &mut self.batch, &mut self.random);
    }

    /// Makes a message in an outgoing queue the new identity's. Call it in queue order.
    pub fn reidentify_message(
        &mut self,
        key: Key,
        identity: &FormerIdentity,
        context: Context<'_>,
    ) -> Handover {
        self.decider(context).reidentify(key, identity)
    }

    fn decider<'a>(&'a mut self, context: Context<'a>) -> Decider<'a> {
        let Context { now, wall, disk, keys, policy } = context;
        Decider {
            batch: &mut self.batch,
            catalog: &mut self.catalog,
            ids: &mut self.ids,
            quotas: &mut self.quotas,
            outboxes: &mut self.outboxes,
            duplicates: &mut self.duplicates,
            deferrals: &mut self.deferrals,
            partials: &mut self.partials,
            bodies: &mut self.bodies,
            schedules: &mut self.schedules,
            lanes: &mut self.lanes,
            full_lanes: &mut self.full_lanes,
            following: &mut self.following,
            confirmations: &mut self.confirmations,
            notices: &mut self.notices,
            idempotency: &mut self.idempotency,
            plugin_states: &mut self.plugin_states,
            trail: &mut self.trail,
            random: &mut self.random,
            interests: Interests::default(),
            answers: Answers::NONE,
            unanswered: None,
            epoch: self.epoch,
            system: &self.system,
            now,
            wall,
            disk,
            keys,
            policy,
        }
    }
}
