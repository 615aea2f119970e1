//! Which outgoing queue a message waits in.

use std::collections::{BTreeMap, BTreeSet};

use postroad_model::{LookupId, QueueName, Result, internal::Part, refuse};

use super::{
    Decider, Ledger,
    messages::{Parcel, Usage},
};
use crate::{
    Entry, Event, QueueId,
    records::{OutgoingRecord, Record, SentWatermark},
    state::{
        commit::{BANDS, band_of, band_range},
        runs::Runs,
    },
};

/// The most destinations that a computer holds messages for at once.
const OUTGOING_QUEUES: usize = 50_000;

#[derive(Debug)]
struct Outbox {
    record: OutgoingRecord,
    /// The destination's computer, as spelt.
    host: String,
    /// For each band, the last lookup id given. They run without holes, which keeps the next
    /// hop's duplicate filter small.
    last: [u64; BANDS],
    messages: u64,
}

#[derive(Debug, Default)]
pub(super) struct Outboxes {
    by_number: BTreeMap<u32, Outbox>,
    /// By the key of the outgoing name. Rebuilt when the directory may have changed those.
    by_name: Option<BTreeMap<String, u32>>,
    by_host: BTreeMap<String, Usage>,
    /// The messages that are on their way back to their sources.
    returned: Usage,
    /// Whether a queue may be idle. Without it, each refusal at the limit would search them all.
    may_have_idle: bool,
    last_number: u32,
}

impl Outboxes {
    pub(super) fn insert(&mut self, record: OutgoingRecord) {
        // New messages are numbered above all that the record says may have left.
        let mut last: [u64; BANDS] = std::array::from_fn(|band| band_range(band).start);
        if record.sent != SentWatermark::Open {
            for run in record.sent.runs().iter() {
                let last = &mut last[band_of(*run.end())];
                *last = *run.end().max(last);
            }
        }
        self.last_number = self.last_number.max(record.number);
        self.by_number.insert(
            record.number,
            Outbox { host: host_of(&record.destination), record, last, messages: 0 },
        );
        self.may_have_idle = true;
    }

    /// Notes a stored message. False if its queue does not exist.
    pub(super) fn recover(&mut self, number: u32, LookupId(lookup): LookupId) -> bool {
        let Some(outbox) = self.by_number.get_mut(&number) else { return false };
        let last = &mut outbox.last[band_of(lookup)];
        *last = lookup.max(*last);
        true
    }

    pub(super) fn names_changed(&mut self) {
        self.by_name = None;
    }

    pub(super) fn destination(&self, number: u32) -> Option<&QueueName> {
        self.by_number.get(&number).map(|outbox| &outbox.record.destination)
    }

    /// Which of a queue's messages may have left, and the last lookup id of each band.
    pub(super) fn sent(&self, number: u32) -> (&SentWatermark, [u64; BANDS]) {
        let outbox = &self.by_number[&number];
        (&outbox.record.sent, outbox.last)
    }

    pub(super) fn next_number(&mut self, number: u32, band: usize) -> u64 {
        let outbox =
            self.by_number.get_mut(&number).expect("messages enter only queues that exist");
        outbox.last[band] += 1;
        outbox.last[band]
    }

    pub(super) fn count(&mut self, number: u32, entry: &Entry, added: bool) {
        let Some(Outbox { record, host, messages, .. }) = self.by_number.get_mut(&number) else {
            return;
        };
        *messages = if added { *messages + 1 } else { *messages - 1 };
        self.may_have_idle |= *messages == 0;
        if *record.destination.part() == Part::DeadLetter {
            self.returned.count(entry, added);
        }
        match self.by_host.get_mut(host) {
            Some(usage) => usage.count(entry, added),
            None => self.by_host.entry(host.clone()).or_default().count(entry, added),
        }
    }

    pub(super) fn returned_bytes(&self) -> u64 {
        self.returned.bytes
    }

    /// The size of all that waits for the computer of a queue.
    pub(super) fn bytes_for_host_of(&self, destination: &QueueName) -> u64 {
        self.by_host.get(&host_of(destination)).map_or(0, |usage| usage.bytes)
    }
}

fn host_of(destination: &QueueName) -> String {
    destination.locator().host().map(|host| host.to_string()).unwrap_or_default()
}

impl Ledger {
    pub(crate) fn outgoing_records(&self) -> impl Iterator<Item = &OutgoingRecord> {
        self.outboxes.by_number.values().map(|outbox| &outbox.record)
    }

    /// Empty outgoing queues are otherwise kept, since each new one costs its target a record.
    pub(crate) fn drop_idle_outgoing(&mut self) {
        if !std::mem::take(&mut self.outboxes.may_have_idle) {
            return;
        }
        let is_idle = |record: &&OutgoingRecord| {
            !record.paused && self.usages.of(QueueId::Outgoing(record.number)).messages == 0
        };
        for record in self.outgoing_records().filter(is_idle).cloned().collect::<Vec<_>>() {
            self.outboxes.by_number.remove(&record.number);
            self.catalog().outgoing.remove(&record.number);
            self.tell(QueueId::Outgoing(record.number), Event::Gone);
            self.unstore(&Record::Outgoing(record));
        }
        self.outboxes.by_host.retain(|_, usage| usage.messages > 0);
        self.outboxes.names_changed();
    }

    /// Checks that a message would not need one outgoing queue too many.
    pub(super) fn require_outgoing(&mut self, destination: &QueueName) -> Result<()> {
        self.claim_outgoing(destination, &mut BTreeSet::new())
    }

    /// The same for one of several messages. `claimed` gathers the queues that they will add.
    pub(super) fn claim_outgoing(
        &mut self,
        destination: &QueueName,
        claimed: &mut BTreeSet<String>,
    ) -> Result<()> {
        let name = self.view.outgoing_name(destination);
        if self.find_outgoing(&name).is_some() || !claimed.insert(name.key()) {
            return Ok(());
        }
        let fits =
            |ledger: &Self| ledger.outboxes.by_number.len() + claimed.len() <= OUTGOING_QUEUES;
        if !fits(self) {
            self.drop_idle_outgoing();
        }
        if !fits(self) {
            refuse!(
                LimitExceeded,
                "{} can have messages waiting for {OUTGOING_QUEUES} destinations, which is the limit; purge or redirect some",
                self.view.me.name
            );
        }
        Ok(())
    }

    pub(super) fn bytes_waiting_for(&mut self, destination: &QueueName) -> u64 {
        let number = self.find_outgoing(&self.view.outgoing_name(destination));
        number.map_or(0, |number| self.usages.of(QueueId::Outgoing(number)).bytes)
    }

    /// The outgoing queue for a destination, made if need be.
    pub(super) fn outgoing_for(&mut self, destination: &QueueName) -> u32 {
        let destination = self.view.outgoing_name(destination);
        if let Some(number) = self.find_outgoing(&destination) {
            return number;
        }
        let number = self.outboxes.last_number + 1;
        self.outboxes.by_name.get_or_insert_default().insert(destination.key(), number);
        self.catalog().outgoing.insert(number, destination.clone());
        let sent = SentWatermark::Runs(Runs::default());
        self.outboxes.insert(OutgoingRecord { number, destination, paused: false, sent });
        self.change_outgoing(number, |_| ());
        number
    }

    pub(super) fn change_outgoing(
        &mut self,
        number: u32,
        change: impl FnOnce(&mut OutgoingRecord),
    ) {
        let Some(outbox) = self.outboxes.by_number.get_mut(&number) else { return };
        change(&mut outbox.record);
        self.outboxes.may_have_idle |= outbox.messages == 0;
        let record = outbox.record.clone();
        self.tell(QueueId::Outgoing(number), Event::OutgoingConfigured(record.clone()));
        self.store(Record::Outgoing(record));
    }

    fn find_outgoing(&mut self, name: &QueueName) -> Option<u32> {
        let by_name = self.outboxes.by_name.get_or_insert_with(|| {
            let mut by_name = BTreeMap::new();
            for (number, outbox) in &self.outboxes.by_number {
                // Of two that turn out to be one, new messages go behind those that wait.
                let chosen = by_name
                    .entry(self.view.outgoing_name(&outbox.record.destination).key())
                    .or_insert(*number);
                if self.usages.of(QueueId::Outgoing(*chosen)).messages == 0 {
                    *chosen = *number;
                }
            }
            by_name
        });
        by_name.get(&name.key()).copied()
    }
}

impl Decider<'_> {
    /// Has a message wait for its turn to travel toward `destination`.
    pub(super) fn dispatch(&mut self, destination: &QueueName, parcel: Parcel) {
        self.expect_acks(&parcel);
        let number = self.outgoing_for(destination);
        self.put(QueueId::Outgoing(number), parcel);
    }
}
