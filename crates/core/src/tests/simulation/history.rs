//! What the disks ever held, sorted by message.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use postroad_model::{
    Class, CorrelationId, QueueName, Timestamp,
    internal::{Envelope, Failure, listed},
};

use super::workload::Sent;
use crate::{
    Key, QueueId, Stored,
    tests::rig::{HostId, World},
};

/// All that was ever stored of one message, or about it.
#[derive(Debug, Default)]
pub(super) struct History {
    /// Only these include what became of it after a requeue.
    pub(super) puts: Vec<Put>,
    /// The same for the copies that plugins made of it, which the other fields leave out.
    pub(super) copies: Vec<Put>,
    /// Each time it entered a queue on its source by a send or a redirect, its place among those.
    pub(super) commits: Vec<usize>,
    /// The computer, and its place among the arrivals there.
    pub(super) arrivals: Vec<(HostId, usize)>,
    /// Each time a router took it, other than as an end-to-end resend.
    pub(super) relays: Vec<HostId>,
    pub(super) source_journal: u32,
    pub(super) dead_letters: Vec<(HostId, QueueId, Failure)>,
    pub(super) acknowledgments: Vec<Class>,
    /// The labels of its reports, with the computer that wrote each.
    pub(super) reports: Vec<(String, String)>,
    /// Its destination when it arrived.
    pub(super) destination: String,
    pub(super) has_report_queue: Option<String>,
}

/// One time that a message was stored.
pub(super) struct Put {
    pub(super) host: HostId,
    /// Among all that its computer stored.
    pub(super) place: usize,
    pub(super) queue: QueueId,
    pub(super) stored: Arc<Stored>,
    /// For an arrival, the place and the steady time at which it came within readers' reach.
    pub(super) released: Option<(usize, Timestamp)>,
}

impl Put {
    pub(super) fn is_arrival(&self) -> bool {
        matches!(self.queue, QueueId::Application(_)) && self.stored.trip.failure.is_none()
    }

    pub(super) fn is_dead_letter(&self) -> bool {
        matches!(self.queue, QueueId::DeadLetter | QueueId::DeadXact)
    }

    pub(super) fn is_requeued(&self) -> bool {
        self.stored.envelope.draft.property_list.first_id().is_some()
    }
}

impl fmt::Debug for Put {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, place, queue, stored, released } = self;
        let Envelope { draft, destination, .. } = &*stored.envelope;
        write!(f, "#{} at {host}/{place} in {queue:?} for ", draft.app_specific)?;
        route_of(&stored.envelope).iter().try_for_each(|topic| write!(f, "{topic} > "))?;
        write!(f, "{destination}")?;
        released.iter().try_for_each(|(place, _)| write!(f, " released at {place}"))?;
        f.write_str(if self.is_requeued() { " requeued" } else { "" })
    }
}

/// The topics that a copy has passed.
pub(super) fn route_of(envelope: &Envelope) -> Vec<QueueName> {
    let list = &envelope.draft.property_list;
    list.read(listed::EARLIER_TOPICS).into_iter().flatten().chain(list.topic()).collect()
}

impl History {
    /// Whether the other fields count it. A message that becomes due is stored again, but has not
    /// arrived again.
    fn add(&mut self, mut put: Put) -> bool {
        if put.stored.envelope.draft.property_list.copy_of().is_some() {
            self.copies.push(put);
            return false;
        }
        if put.is_arrival() && !put.stored.entry.is_scheduled() {
            put.released = Some((put.place, put.stored.entry.arrived_at));
            let waiting = self.puts.iter_mut().find(|it| {
                it.is_arrival()
                    && it.released.is_none()
                    && Arc::ptr_eq(&it.stored.envelope, &put.stored.envelope)
            });
            if let Some(waiting) = waiting {
                waiting.released = put.released;
                return false;
            }
        }
        let is_first_life = !put.is_requeued();
        self.puts.push(put);
        is_first_life
    }
}

pub(super) fn histories(world: &World, sent: &[Sent]) -> Vec<History> {
    let mut histories: Vec<History> = sent.iter().map(|_| History::default()).collect();
    let mut numbers: BTreeMap<CorrelationId, Vec<usize>> = BTreeMap::new();
    let mut reports = Vec::new();
    // Like any recoverable message, a report or an acknowledgment that took two routes may arrive
    // twice. It counts once. A restored computer repeats ids, so the id alone does not name it.
    let mut arrived = BTreeSet::new();
    let mut is_second_copy = |it: &Envelope| {
        world.seen.forked_ids.contains(&it.id)
            && !arrived.insert((it.id, it.sent_at, it.draft.correlation_id))
    };
    for (host, stored) in world.hosts.iter().map(|host| &host.disk.ever_stored).enumerate() {
        for (place, (Key { queue, .. }, stored)) in stored.iter().enumerate() {
            let Stored { envelope, trip, .. } = &**stored;
            let number = envelope.draft.app_specific as usize;
            match (envelope.class, queue) {
                (Class::NORMAL, _) => {}
                (_, QueueId::Application(_)) if is_second_copy(envelope) => continue,
                (Class::REPORT, QueueId::Application(_)) => {
                    reports.push(envelope);
                    continue;
                }
                (class, QueueId::Application(_)) => {
                    histories[number].acknowledgments.push(class);
                    continue;
                }
                _ => continue,
            }
            let history = &mut histories[number];
            let put = Put { host, place, queue: *queue, stored: stored.clone(), released: None };
            if !history.add(put) {
                continue;
            }
            let is_live = matches!(queue, QueueId::Application(_) | QueueId::Outgoing(_));
            if is_live && trip.failure.is_none() && trip.hops == 0 {
                history.commits.push(place);
                numbers.entry(envelope.id.into()).or_default().push(number);
            }
            match (queue, &trip.failure) {
                (QueueId::Outgoing(_), Some(_)) | (QueueId::Journal(_), _) => {}
                (_, Some(failure)) => history.dead_letters.push((host, *queue, failure.clone())),
                (QueueId::Application(_), None) => {
                    history.arrivals.push((host, place));
                    history.destination = envelope.destination.to_string();
                    history.has_report_queue = envelope.report_queue.as_ref().map(|it| it.key());
                }
                (QueueId::Outgoing(_), None) => {
                    let resend = trip.lane_header.is_some_and(|header| header.resend);
                    history.relays.extend((trip.hops > 0 && !resend).then_some(host));
                }
                _ => history.source_journal += u32::from(host == sent[number].flow.source),
            }
        }
    }
    for report in reports {
        let told_of = numbers.get(&report.draft.correlation_id.unwrap());
        match told_of.map(Vec::as_slice) {
            Some([number, rest @ ..]) if rest.iter().all(|other| other == number) => {
                let report = (report.source_name.clone(), report.draft.label.clone());
                histories[*number].reports.push(report);
            }
            // A restored computer repeats ids until it learns that it was restored.
            _ => {
                told_of.into_iter().flatten().for_each(|it| histories[*it].has_report_queue = None)
            }
        }
    }
    histories
}
