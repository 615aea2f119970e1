//! What a user learns of one message, from the copies and reports of it that a computer has.

use postroad_model::{
    Hint, LookupId, MessageId, OutgoingInfo, OutgoingState, QueueName, Right, Sighting, Timestamp,
    User,
};
use postroad_protocol::{Findings, call::Find};

use crate::{LocalQueue, Stage, Stored, View, queue::Subqueue, search};

/// The most sightings in one answer.
const SIGHTINGS: usize = 1024;

/// Why a message does not leave a paused outgoing queue, and the way out.
pub fn paused() -> (String, Vec<Hint>) {
    ("the outgoing queue is paused, until it is resumed".into(), vec![Hint::ResumeOutgoing])
}

/// A search for one message. It is given each copy and report that the computer finds, and keeps
/// those that its user may see.
#[derive(Debug)]
pub struct Search {
    pub view: View,
    pub call: Find,
    user: User,
    findings: Findings,
}

impl Search {
    pub(super) fn new(view: View, user: User, call: Find) -> Self {
        Self { view, call, user, findings: Findings::default() }
    }

    pub fn id(&self) -> MessageId {
        self.call.id
    }

    /// Takes a message from an outgoing queue. `arrived_at` is by the wall clock.
    pub fn add_waiting(&mut self, stored: &Stored, arrived_at: Timestamp, queue: &OutgoingInfo) {
        if stored.entry.id != self.id() {
            return;
        }
        let mut sighting = self.view.sighting(stored, None);
        sighting.at = arrived_at;
        sighting.next_hop.clone_from(&queue.next_hop);
        let (reason, hints) = why_waiting(stored, queue);
        (sighting.reason, sighting.hints) = (Some(reason), hints);
        self.add(sighting, Some(&search::owner(&stored.envelope)), None, self.view.leads(stored));
    }

    /// Takes a message from a queue: a copy of the one that is sought, or a report of it.
    pub fn add_queued(
        &mut self,
        stored: &Stored,
        arrived_at: Timestamp,
        whole: &LocalQueue,
        (subqueue, lookup): (Subqueue, LookupId),
    ) {
        let path = subqueue.as_ref().and_then(|name| whole.path.subqueue(name).ok());
        let path = path.unwrap_or_else(|| whole.path.clone());
        let queue = LocalQueue { id: whole.id, subqueue, path };
        if stored.entry.id == self.id() {
            let mut sighting = self.view.sighting(stored, Some((&queue, lookup)));
            sighting.at = arrived_at;
            let leads = self.view.leads(stored);
            self.add(sighting, Some(&search::owner(&stored.envelope)), Some(&queue), leads);
        } else if let Some(mut sighting) = search::read_report(&stored.envelope) {
            sighting.destination = self.view.absolute(&sighting.destination);
            self.add(sighting, None, Some(&queue), Vec::new());
        }
    }

    /// Takes what the computer remembers of a traced message that has passed through.
    pub fn add_remembered(
        &mut self,
        sighting: Sighting,
        sender: &User,
        report_queue: Option<&QueueName>,
        previous_hop: Option<String>,
    ) {
        let reports_to = report_queue.and_then(|name| self.view.computer_of(name));
        let leads = reports_to.into_iter().chain(previous_hop).collect();
        self.add(sighting, Some(sender), None, leads);
    }

    pub fn finish(mut self) -> Findings {
        self.findings.leads.sort();
        self.findings.leads.dedup();
        self.findings
    }

    fn add(
        &mut self,
        sighting: Sighting,
        sender: Option<&User>,
        queue: Option<&LocalQueue>,
        leads: Vec<String>,
    ) {
        let Self { view, user, call, findings } = self;
        let (withheld, hints) = match view.require_sight(user, call.id, sender, queue) {
            Ok(()) if findings.sightings.len() < SIGHTINGS => {
                findings.leads.extend(leads);
                findings.leads.extend(view.computer_of(&sighting.destination));
                findings.leads.extend(sighting.next_hop.clone());
                findings.leads.push(sighting.computer.clone());
                return findings.sightings.push(sighting);
            }
            Ok(()) => (format!("it has over {SIGHTINGS} records"), Vec::new()),
            // The refusal would name the queue, which this user may not know of.
            Err(_) if queue.is_some_and(|q| view.require(user, Right::Read, q).is_err()) => {
                (format!("{user} may not read a queue with a record of it"), Vec::new())
            }
            Err(error) => (error.to_string(), error.hints().to_vec()),
        };
        (findings.withheld, findings.hints) = (Some(withheld), hints);
    }
}

fn why_waiting(stored: &Stored, queue: &OutgoingInfo) -> (String, Vec<Hint>) {
    let plain = |why: &str| (why.to_owned(), Vec::new());
    let (why, hints) = match (stored.entry.stage, queue.state, &queue.last_error) {
        (Stage::AwaitingReceipt, ..) => {
            plain("it has arrived, and this copy is kept until it is received")
        }
        (_, OutgoingState::Paused, _) => paused(),
        (.., Some(error)) => (error.clone(), queue.hints.clone()),
        (Stage::Departed, ..) => {
            plain("it has left, and this copy is kept until its target confirms")
        }
        _ => plain("it is on its way, or waits its turn"),
    };
    match &stored.trip.failure {
        Some(failure) => {
            (format!("it is returning as a dead letter ({}): {why}", failure.reason), hints)
        }
        None => (why, hints),
    }
}
