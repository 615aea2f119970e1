//! Keeping this computer's directory record current, with a higher version than any that its other
//! runs have published.

use std::{collections::BTreeMap, time::Duration};

use postroad_model::{Timestamp, Warning, text};
use postroad_protocol::{Epoch, Features, MAX_DOCUMENT_BYTES, Tenure};

use crate::{
    View, records,
    state::{
        catalog::Catalog,
        directory::{ListedQueue, MemberRecord},
        indexed::Indexed,
        revision::Revision,
    },
};

/// Each new record goes to every member, so a burst of changes is published as one.
const PUBLISH_SPACING_PER_LINK: Duration = Duration::from_millis(5);
const PUBLISH_SPACING_PER_100_QUEUES: Duration = Duration::from_millis(2);
const PUBLISH_SPACING: Duration = Duration::from_millis(20);
/// A run that a restore or a wipe has undone may have published later versions than the one that
/// has come back to this computer. A leap this large passes them all.
pub(super) const VERSION_LEAP: u64 = 1 << 20;
/// How many earlier epochs the record lists. A peer that misses more starts than this keeps a few
/// duplicate filters that it could drop.
const EARLIER_EPOCHS: usize = 8;
/// How much of a record its queues may fill.
const LISTING_BYTES: usize = MAX_DOCUMENT_BYTES / 4 * 3;
/// More than any one queue's listing, so a record with few queues need not be measured.
const LARGEST_LISTED_BYTES: usize = 4096;

/// Where a computer stands in the network, from its configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    pub site: String,
    pub addresses: Vec<String>,
    pub via: Vec<String>,
    /// For a router, the cost of the link to each router that it names in another site.
    pub link_costs: BTreeMap<String, u32>,
}

/// What a record of this computer from another run has shown.
pub(super) enum OtherRun {
    /// This run goes on, and publishes a higher version.
    Outranked(Warning),
    /// The other run is a clone that started earlier, so this run is shut out.
    Prevails(Warning),
}

#[derive(Debug)]
pub(super) struct OwnRecord {
    /// With the version that was last published.
    record: MemberRecord,
    /// Of the listing in the record. Making that takes long, so it waits until the record is due.
    listed: Revision,
    is_stale: bool,
    publish_not_before: Timestamp,
    /// The last other run that this one has outranked, and the version that its next record must
    /// pass to show that it is still running.
    rival: Option<(Epoch, u64)>,
    /// When each of the record's retired keys stops counting.
    retired_until: Vec<Timestamp>,
}

impl OwnRecord {
    /// `record` holds the computer's identity, epoch and keys; the rest is filled in here.
    pub(super) fn new(mut record: MemberRecord, location: Location, view: &View) -> Self {
        Location {
            site: record.site,
            addresses: record.addresses,
            via: record.via,
            link_costs: record.link_costs,
        } = location;
        record.features = Features::of_this_release();
        let earlier = view.directory.get(record.id);
        record.version = earlier.map_or(0, |earlier| earlier.version).max(view.me.first_version());
        record.revoked_keys = earlier.map_or_else(Vec::new, |earlier| earlier.revoked_keys.clone());
        let retired = view.keys_before(&record.signing_key).into_iter();
        let retired_until;
        (record.retired_keys, retired_until) =
            retired.filter(|(key, _)| !record.revoked_keys.contains(key)).unzip();
        if let Some(earlier) = earlier.filter(|earlier| earlier.has_run()) {
            let epochs = [&earlier.epoch].into_iter().chain(&earlier.earlier_epochs);
            record.earlier_epochs = epochs.copied().take(EARLIER_EPOCHS).collect();
        }
        Self {
            record,
            listed: Revision::default(),
            is_stale: true,
            publish_not_before: Timestamp::default(),
            rival: None,
            retired_until,
        }
    }

    pub(super) fn get(&self) -> &MemberRecord {
        &self.record
    }

    pub(super) fn follow_catalog(&mut self, view: &View) {
        self.is_stale |= !self.listed.is(&view.catalog.listing);
        let report_queue = view.catalog.computer.properties.report_queue.clone();
        let declared = || view.declared_report_queue(&view.me.name, view.tags());
        let report_queue = report_queue.filter(|it| declared().as_ref() != Some(it));
        self.amend(|record| &mut record.report_queue, report_queue);
        self.amend(|record| &mut record.next_queue, view.catalog.next_queue);
    }

    pub(super) fn set_connected(&mut self, mut names: Vec<String>) {
        names.sort();
        self.amend(|record| &mut record.connected, names);
    }

    pub(super) fn set_replicas(&mut self, tenure: Option<Tenure>, addresses: Vec<String>) {
        self.amend(|record| &mut record.tenure, tenure);
        self.amend(|record| &mut record.addresses, addresses);
    }

    /// The record to publish, if one is due, and a warning if it cannot list every queue.
    pub(super) fn publish(
        &mut self,
        catalog: &Catalog,
        links: usize,
        now: Timestamp,
    ) -> Option<(MemberRecord, Option<Warning>)> {
        while self.retired_until.first().is_some_and(|end| *end <= now) {
            self.retired_until.remove(0);
            self.record.revoked_keys.push(self.record.retired_keys.remove(0));
            self.is_stale = true;
        }
        self.next_deadline().filter(|due| *due <= now)?;
        self.is_stale = false;
        let mut warning = None;
        if !self.listed.is(&catalog.listing) {
            self.listed = catalog.listing.clone();
            let mut queues = catalog.listings().collect();
            warning = cut_listing(&mut queues, LISTING_BYTES);
            self.record.queues = Indexed::from(queues);
        }
        self.publish_not_before = now
            + PUBLISH_SPACING
            + PUBLISH_SPACING_PER_LINK * links as u32
            + PUBLISH_SPACING_PER_100_QUEUES * (self.record.queues.len() / 100) as u32;
        self.record.version += 1;
        Some((self.record.clone(), warning))
    }

    pub(super) fn next_deadline(&self) -> Option<Timestamp> {
        let due = self.is_stale.then_some(self.publish_not_before);
        due.or(self.retired_until.first().copied())
    }

    /// Looks at the directory's record of this computer. If that is from another run and outranks
    /// this run's, this run leaps to a higher version. If the other then leaps past that, it is a
    /// running clone.
    pub(super) fn meet(&mut self, known: &MemberRecord) -> Option<OtherRun> {
        let ours = (self.record.version, self.record.epoch);
        let first_record_is_due = self.publish_not_before == Timestamp::default();
        if first_record_is_due
            || (known.version, known.epoch) <= ours
            || known.epoch == self.record.epoch
        {
            return None;
        }
        let name = &self.record.name;
        let is_running = self
            .rival
            .is_some_and(|(epoch, version)| epoch == known.epoch && version < known.version);
        let problem = if is_running {
            let message = format!(
                "another computer is running as {name}, from a copy of the same data directory; stop one, or run `postroad computer reidentify` on it"
            );
            let start = |of: &MemberRecord, other| (of.follows(other), of.started_at, of.epoch);
            if start(known, &self.record) < start(&self.record, known) {
                return Some(OtherRun::Prevails(Warning::new("clone", message)));
            }
            Warning::new("clone", message)
        } else {
            let message = format!(
                "the cluster knew a later state of {name} than its data directory held, so it was wiped, restored or copied; what it handled in between may be lost or repeated"
            );
            Warning::new("rolled_back", message)
        };
        self.record.version = known.version.saturating_add(VERSION_LEAP);
        // A run that has ended may have leapt once before it did, which would bring it about level
        // with this one. Only a version two leaps up shows that it has seen this run's new record,
        // and so is still running.
        self.rival = Some((known.epoch, self.record.version.saturating_add(VERSION_LEAP)));
        self.is_stale = true;
        Some(OtherRun::Outranked(problem))
    }

    fn amend<T: PartialEq>(&mut self, field: fn(&mut MemberRecord) -> &mut T, value: T) {
        let field = field(&mut self.record);
        self.is_stale |= *field != value;
        *field = value;
    }
}

/// Leaves out the queues that do not fit. Those are public ones, since the private ones come first.
fn cut_listing(queues: &mut Vec<ListedQueue>, limit_bytes: usize) -> Option<Warning> {
    if queues.len() * LARGEST_LISTED_BYTES <= limit_bytes {
        return None;
    }
    let mut bytes = 0;
    let first_too_many = queues.iter().position(|queue| {
        bytes += records::encode(queue).len() + 1;
        bytes > limit_bytes
    })?;
    queues.truncate(first_too_many);
    let message = format!(
        "the directory lists at most {} of one computer's queues, so others cannot find some of this one's by label or GUID; delete some public queues, or send to them by path",
        text::size(limit_bytes as u64)
    );
    Some(Warning::new("too_many_queues", message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_past_its_limit_is_cut_to_fit_with_a_warning() {
        let queue = |number| ListedQueue {
            number,
            topic: None,
            name: format!("orders-{number}"),
            guid: None,
            label: "x".repeat(100),
            service_type: None,
            transactional: true,
            base_priority: 0,
        };
        let all: Vec<ListedQueue> = (10..99).map(queue).collect();
        let mut listed = all.clone();
        assert_eq!(cut_listing(&mut listed, records::encode(&all).len()), None);
        assert_eq!(listed, all);
        let warning = cut_listing(&mut listed, records::encode(&&all[..50]).len());
        assert_eq!((&listed[..], warning.unwrap().code.as_str()), (&all[..50], "too_many_queues"));
    }
}
