//! The ledger's account of each outgoing queue: its record, its numbering and how much it holds.

use std::{collections::BTreeMap, sync::OnceLock};

use postroad_model::{LookupId, QueueName, internal::Part};

use super::{batch::OpenBatch, catalog::CatalogEditor, quotas::Usage};
use crate::{
    Event, QueueId, Summary, View,
    records::{OutgoingRecord, Record, SentWatermark},
    state::{
        commit::{BANDS, band_of, band_range},
        ranges::Ranges,
    },
};

/// The most destinations that a computer holds messages for at once.
pub(crate) const OUTGOING_QUEUES: usize = 50_000;

#[derive(Debug)]
struct Outbox {
    record: OutgoingRecord,
    /// The destination's computer, as spelt.
    host: String,
    /// For each band, the last number given to a message. The numbers have no holes, which keeps
    /// the next hop's duplicate filter small.
    last: [u64; BANDS],
    usage: Usage,
}

impl Outbox {
    /// One that is not in use can be dropped, and made again when it is needed.
    fn is_in_use(&self) -> bool {
        self.record.paused || !self.usage.is_empty()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Outboxes {
    by_number: BTreeMap<u32, Outbox>,
    /// By the key of the outgoing name. Built on first use after the directory has changed.
    by_name: OnceLock<BTreeMap<String, u32>>,
    by_host: BTreeMap<String, Usage>,
    /// The messages that are on their way back to their sources.
    returned: Usage,
    in_use: usize,
    last_number: u32,
}

impl Outboxes {
    /// Adds an outgoing queue whose record is stored.
    pub(crate) fn insert(&mut self, record: OutgoingRecord) {
        // New messages are numbered above all that the record says may have left.
        let mut last: [u64; BANDS] = std::array::from_fn(|band| band_range(band).start);
        if record.sent != SentWatermark::Open {
            for range in record.sent.ranges().iter() {
                let last = &mut last[band_of(*range.end())];
                *last = *range.end().max(last);
            }
        }
        let (number, host) = (record.number, host_of(&record.destination));
        let outbox = Outbox { host, record, last, usage: Usage::default() };
        self.in_use += usize::from(outbox.is_in_use());
        self.last_number = self.last_number.max(number);
        let earlier = self.by_number.insert(number, outbox);
        assert!(earlier.is_none(), "no two outgoing queues have one number");
    }

    /// Counts stored messages. False if their queue does not exist.
    pub(crate) fn recover_messages(&mut self, number: u32, summary: &Summary) -> bool {
        let Some(outbox) = self.by_number.get_mut(&number) else { return false };
        let last = &mut outbox.last[band_of(summary.last)];
        *last = summary.last.max(*last);
        self.count(number, |usage| usage.recover(summary));
        true
    }

    /// For each band, the last number that a message was given.
    pub(crate) fn last_numbers(&self, number: u32) -> Option<[u64; BANDS]> {
        self.by_number.get(&number).map(|outbox| outbox.last)
    }

    /// Has new messages numbered above these.
    pub(crate) fn number_above(&mut self, number: u32, numbers: [u64; BANDS]) {
        if let Some(outbox) = self.by_number.get_mut(&number) {
            outbox.last = std::array::from_fn(|band| outbox.last[band].max(numbers[band]));
        }
    }

    pub(crate) fn records(&self) -> impl Iterator<Item = &OutgoingRecord> {
        self.by_number.values().map(|outbox| &outbox.record)
    }

    pub(crate) fn destination(&self, number: u32) -> Option<&QueueName> {
        self.by_number.get(&number).map(|outbox| &outbox.record.destination)
    }

    /// How many outgoing queues hold messages or are paused.
    pub(crate) fn in_use(&self) -> usize {
        self.in_use
    }

    /// Whether to admit nothing that needs a new outgoing queue. Half of the outgoing queue numbers
    /// are kept back for notices and returned messages, which cannot be refused.
    pub(crate) fn is_out_of_numbers(&self) -> bool {
        self.last_number >= u32::MAX / 2
    }

    /// `name` is spelt as [`View::outgoing_name`] gives it, here and below.
    pub(crate) fn is_in_use(&self, view: &View, name: &QueueName) -> bool {
        self.find(view, name).is_some_and(Outbox::is_in_use)
    }

    pub(crate) fn bytes_for(&self, view: &View, name: &QueueName) -> u64 {
        self.find(view, name).map_or(0, |outbox| outbox.usage.bytes())
    }

    /// The size of all that waits for the computer of a queue.
    pub(crate) fn bytes_for_host_of(&self, name: &QueueName) -> u64 {
        self.by_host.get(&host_of(name)).map_or(0, |usage| usage.bytes())
    }

    pub(crate) fn returned_bytes(&self) -> u64 {
        self.returned.bytes()
    }

    /// The number of the outgoing queue with this name, which is made if need be.
    pub(crate) fn find_or_create(
        &mut self,
        batch: &mut OpenBatch,
        catalog: &mut CatalogEditor,
        name: QueueName,
    ) -> u32 {
        if let Some(outbox) = self.find(catalog.view(), &name) {
            return outbox.record.number;
        }
        if self.by_number.len() >= OUTGOING_QUEUES {
            self.drop_unused(batch, catalog);
        }
        let number = self.last_number.checked_add(1).expect("outgoing queue numbers only rise");
        if let Some(by_name) = self.by_name.get_mut() {
            by_name.insert(name.key(), number);
        }
        catalog.show_outgoing(number, name.clone());
        let sent = SentWatermark::Ranges(Ranges::default());
        self.insert(OutgoingRecord { number, destination: name, paused: false, sent });
        self.change(batch, number, |_| ());
        number
    }

    /// Drops the outgoing queues that are empty and not paused. This is not done as each empties,
    /// since a new one begins a new series, which the next hop's duplicate filter must store.
    pub(crate) fn drop_unused(&mut self, batch: &mut OpenBatch, catalog: &mut CatalogEditor) {
        if self.in_use == self.by_number.len() {
            return;
        }
        for (number, outbox) in self.by_number.extract_if(.., |_, outbox| !outbox.is_in_use()) {
            catalog.hide_outgoing(number);
            batch.tell(QueueId::Outgoing(number), Event::Gone);
            batch.unstore(Record::Outgoing(outbox.record).key());
        }
        self.by_host.retain(|_, usage| !usage.is_empty());
        self.forget_names();
    }

    /// Call it when the directory has changed, and with it perhaps the spelling of a destination.
    pub(crate) fn forget_names(&mut self) {
        self.by_name.take();
    }

    pub(crate) fn set_paused(&mut self, batch: &mut OpenBatch, number: u32, paused: bool) {
        self.change(batch, number, |record| record.paused = paused);
    }

    pub(crate) fn set_sent(&mut self, batch: &mut OpenBatch, number: u32, sent: SentWatermark) {
        self.change(batch, number, |record| record.sent = sent);
    }

    pub(crate) fn may_have_left(&self, number: u32, LookupId(lookup): LookupId) -> bool {
        self.by_number[&number].record.sent.ranges().contains(lookup)
    }

    /// If the record says that any message may have left, limits that to those numbered so far.
    pub(crate) fn close_sent(&mut self, batch: &mut OpenBatch, number: u32) {
        let Outbox { record, last, .. } = &self.by_number[&number];
        if record.sent == SentWatermark::Open {
            self.set_sent(batch, number, SentWatermark::through(*last));
        }
    }

    /// Counts a new message, and gives it a lookup id above all that its band has had.
    pub(crate) fn add_message(&mut self, number: u32, band: usize, size: u32) -> LookupId {
        let last = &mut self.count(number, |usage| usage.add(size)).last[band];
        *last += 1;
        assert!(band_range(band).contains(last), "lookup ids stay within their priority");
        LookupId(*last)
    }

    pub(crate) fn remove_message(&mut self, number: u32, size: u32) {
        self.count(number, |usage| usage.subtract(size));
    }

    /// Makes one change to every count that includes an outgoing queue.
    fn count(&mut self, number: u32, change: impl Fn(&mut Usage)) -> &mut Outbox {
        let outbox = self.by_number.get_mut(&number).expect("messages are in queues that exist");
        self.in_use -= usize::from(outbox.is_in_use());
        change(&mut outbox.usage);
        self.in_use += usize::from(outbox.is_in_use());
        if *outbox.record.destination.part() == Part::DeadLetter {
            change(&mut self.returned);
        }
        match self.by_host.get_mut(&outbox.host) {
            Some(usage) => change(usage),
            None => change(self.by_host.entry(outbox.host.clone()).or_default()),
        }
        outbox
    }

    /// Does nothing if the queue was dropped while its machine's proposal was on the way.
    fn change(
        &mut self,
        batch: &mut OpenBatch,
        number: u32,
        edit: impl FnOnce(&mut OutgoingRecord),
    ) {
        let Some(outbox) = self.by_number.get_mut(&number) else { return };
        self.in_use -= usize::from(outbox.is_in_use());
        edit(&mut outbox.record);
        self.in_use += usize::from(outbox.is_in_use());
        batch.tell(QueueId::Outgoing(number), Event::OutgoingConfigured(outbox.record.clone()));
        batch.store(&Record::Outgoing(outbox.record.clone()));
    }

    fn find(&self, view: &View, name: &QueueName) -> Option<&Outbox> {
        let by_name = self.by_name.get_or_init(|| {
            let mut by_name = BTreeMap::new();
            for (number, outbox) in &self.by_number {
                // Two names may turn out to mean one queue. New messages go behind those that wait.
                let key = view.outgoing_name(&outbox.record.destination).key();
                let chosen = by_name.entry(key).or_insert(*number);
                if self.by_number[chosen].usage.is_empty() {
                    *chosen = *number;
                }
            }
            by_name
        });
        by_name.get(&name.key()).map(|number| &self.by_number[number])
    }

    /// Checks the counts against the queue, key and entry of every waiting message.
    #[cfg(test)]
    pub(crate) fn check_invariants<'a>(
        &self,
        view: &View,
        stored: impl Iterator<Item = (u32, crate::Key, &'a crate::Entry)>,
    ) {
        let mut recounted = Self::default();
        self.records().for_each(|record| recounted.insert(record.clone()));
        for (number, key, entry) in stored {
            let (lookup, mut summary) = (key.lookup, Summary::default());
            summary.add(key, entry);
            assert!(recounted.recover_messages(number, &summary), "{number} does not exist");
            assert!(lookup.0 <= self.by_number[&number].last[band_of(lookup.0)]);
        }
        let usage = |outbox: &Outbox| outbox.usage;
        assert!(self.by_number.values().map(usage).eq(recounted.by_number.values().map(usage)));
        assert!(self.by_host.iter().filter(|(_, usage)| !usage.is_empty()).eq(&recounted.by_host));
        assert_eq!((self.returned, self.in_use), (recounted.returned, recounted.in_use));
        let listed = self.records().map(|record| (&record.number, &record.destination));
        assert!(listed.eq(view.catalog.outgoing.iter()), "the view shows every outgoing queue");
    }
}

pub(crate) fn host_of(destination: &QueueName) -> String {
    destination.locator().host().map(|host| host.to_string()).unwrap_or_default()
}
