//! Foreseeing a message's route, and telling where one is.

use postroad_model::{
    Class, Destinations, LookupId, MessageId, QueueName, Result, Right, Role, Sighting,
    SightingKind, Timestamp, User,
    inquiry::{Refusal, Routing, Subject, Verdict},
    internal::{Envelope, Failure},
    refuse,
};
use postroad_protocol::{DryRun, Probe};

use crate::{
    Access, LocalQueue, Place, QueueId, Stored, View,
    cluster::{Candidate, Topology},
    state::{access, view},
};

/// The plugins, as a dry run asks them. Nothing comes of their answers. It blocks.
pub trait Rehearsal {
    fn admit(&self, subject: Subject) -> Option<Box<Verdict>>;
    fn route(&self, subject: Subject, candidates: &[Candidate]) -> Routing;
}

impl Topology {
    /// Says what this computer would do with a user's probe that has crossed `hops` links. It fails
    /// where a send would.
    pub fn dry_run(
        &self,
        user: &User,
        probe: &Probe,
        hops: u8,
        plugins: &dyn Rehearsal,
        now: Timestamp,
    ) -> Result<DryRun> {
        let view = &self.view;
        let mut envelope = view.dry_run_envelope(user, probe, now)?;
        let mut decision = None;
        let verdict =
            (hops == 0).then(|| plugins.admit(Subject { id: None, ..Subject::of(&envelope, 0) }));
        if let Some(verdict) = verdict.flatten() {
            if let Some(refusal) = verdict.refusal {
                refuse!(PluginRefused, "{}", refusal.reason());
            }
            verdict.edits.iter().for_each(|edit| edit.apply(&mut envelope.draft, false));
            if let Some(to) = verdict.redirect {
                envelope.destination = view.resolve(&to)?.1;
                decision = Some(format!("redirect to {}", envelope.destination));
            }
        }
        let destination = envelope.destination.clone();
        Destinations::new([destination.clone()])?;
        let mut dry_run =
            DryRun { destination, onward: Vec::new(), decision, problem: None, hints: Vec::new() };
        let Place::Member(target) = view.known_place(&envelope.destination)? else {
            view.require(user, Right::Send, &view.local(&envelope.destination)?)?;
            return Ok(dry_run);
        };

        let route = self.route(target);
        let name = |id| Some(view.directory.get(id)?.name.clone());
        dry_run.onward = route.path.iter().copied().filter_map(name).collect();
        // As for a real message, plugins are asked only while the usual link is up.
        if route.next_hop().is_none_or(|hop| hop.link.is_none()) {
            dry_run.problem = route.problem;
            return Ok(dry_run);
        }
        match plugins.route(Subject::of(&envelope, hops), &route.candidates) {
            Routing::Default => {}
            Routing::Delay(delay) => {
                let until = now + delay;
                dry_run.problem = Some(format!("a plugin would delay it until {until}"));
            }
            Routing::Refused(Refusal::Stopped(reason) | Refusal::Late(reason)) => {
                dry_run.problem = Some(reason)
            }
            Routing::Refused(Refusal::Rejected(reason)) => {
                (dry_run.onward, dry_run.problem) = (Vec::new(), Some(reason))
            }
            Routing::Via(name) => {
                let hop = route.candidates.iter().find(|hop| hop.name.eq_ignore_ascii_case(&name));
                let Some(hop) = hop else {
                    refuse!(
                        PluginRefused,
                        "a plugin chose {name:?}, which is not a candidate next hop"
                    );
                };
                if !hop.default {
                    let earlier = dry_run.decision.map(|earlier| earlier + ", ");
                    dry_run.decision =
                        Some(format!("{}via {}", earlier.unwrap_or_default(), hop.name));
                    dry_run.onward = vec![hop.name.to_string()];
                }
                if hop.link.is_none() {
                    dry_run.problem =
                        Some(format!("a plugin chose {}, which is not connected", hop.name));
                }
            }
        }
        Ok(dry_run)
    }
}

impl View {
    /// Where a name leads, which must be to a member.
    pub(crate) fn known_place(&self, name: &QueueName) -> Result<Place> {
        match (self.resolve(name)?.0, name.locator().host()) {
            (Place::Unknown, Some(host)) => Err(view::unknown(&host)),
            (place, _) => Ok(place),
        }
    }

    /// Checks that a user may learn of a message from a record in `queue` or, without one, from an
    /// outgoing queue or the computer's memory. Its sender may, if the record names one, and so may
    /// the administrator of its source and whoever has a role; others need the right to look there.
    pub fn require_sight(
        &self,
        user: &User,
        id: MessageId,
        sender: Option<&User>,
        queue: Option<&LocalQueue>,
    ) -> Result<()> {
        let source = self.directory.get(id.computer);
        let administers_source = user.name() == User::ADMIN
            && source.is_some_and(|source| source.name == user.computer());
        let permissions = self.permissions(queue.map(|queue| queue.id));
        let denied = access::denies(permissions, user, Right::Peek);
        let views = self.acts_as(user, Role::Viewer) && self.allows(permissions, user, Right::Read);
        match queue {
            _ if (sender == Some(user) || administers_source || views) && !denied => Ok(()),
            Some(queue) => self.require_access(user, Access::Peek, queue),
            None => self.require_on_computer(user, Right::Manage),
        }
    }

    /// Describes a copy in `queue` or, without one, in an outgoing queue.
    pub fn sighting(&self, stored: &Stored, queue: Option<(&LocalQueue, LookupId)>) -> Sighting {
        let Stored { entry, trip, envelope } = stored;
        let kind = match queue.map(|(queue, _)| queue.id) {
            None => SightingKind::InOutgoingQueue,
            Some(QueueId::Journal(_) | QueueId::ComputerJournal) => SightingKind::InJournal,
            Some(_) if trip.failure.is_some() => SightingKind::InDeadLetterQueue,
            Some(_) => SightingKind::InQueue,
        };
        let destination = envelope.destination.clone();
        let mut sighting =
            Sighting::new(kind, &self.me.name, entry.arrived_at, trip.hops, destination);
        sighting.topic = envelope.draft.property_list.topic();
        sighting.queue = queue.map(|(queue, _)| queue.path.clone());
        sighting.lookup_id = queue.map(|(_, lookup)| lookup);
        with_failure(sighting, trip.failure.as_ref())
    }

    /// The other computers that a stored message names, any of which may know more of it.
    pub fn leads(&self, Stored { trip, envelope, .. }: &Stored) -> Vec<String> {
        let list = envelope.destination_list.iter().flat_map(Destinations::queues);
        let queues = list.chain([&envelope.destination]).chain(&envelope.report_queue);
        let routers = trip.path.iter().filter_map(|id| self.directory.get(*id));
        (queues.filter_map(|queue| self.computer_of(queue)))
            .chain(routers.map(|router| router.name.clone()))
            .collect()
    }

    /// The name of the member that has a queue, unless that is this computer.
    pub fn computer_of(&self, queue: &QueueName) -> Option<String> {
        let Place::Member(id) = self.resolve(queue).ok()?.0 else { return None };
        Some(self.directory.get(id)?.name.clone())
    }

    /// The probe that a user's computer would make.
    fn dry_run_envelope(&self, user: &User, probe: &Probe, now: Timestamp) -> Result<Envelope> {
        let (source, draft) = (self.member(user.computer())?, probe.draft());
        draft.check()?;
        Ok(Envelope {
            id: MessageId { computer: source.id, counter: 0 },
            class: Class::PROBE,
            draft,
            destination: self.resolve(&probe.destination)?.1,
            destination_list: None,
            source: source.id,
            source_name: source.name.clone(),
            sender: user.clone(),
            on_behalf_of: None,
            reason: None,
            sent_at: now,
            transaction: None,
            report_queue: None,
            sealed: false,
            signature: None,
        })
    }
}

/// The user whose message it is, also in a copy that a topic's computer has sent on.
pub fn owner(envelope: &Envelope) -> User {
    envelope.draft.property_list.publisher().unwrap_or_else(|| envelope.sender.clone())
}

/// Adds to a sighting why the message failed, if it did.
pub fn with_failure(mut sighting: Sighting, failure: Option<&Failure>) -> Sighting {
    if let Some(Failure { class, reason, in_doubt }) = failure {
        (sighting.class, sighting.reason) = (Some(class.name().into()), Some(reason.clone()));
        sighting.in_doubt = *in_doubt;
    }
    sighting
}

/// The step that a route report tells of. Anything else, a conflict report too, gives none.
pub fn read_report(report: &Envelope) -> Option<Sighting> {
    if report.class != Class::REPORT {
        return None;
    }
    let hops = report.draft.label.split(' ').next()?.split(':').nth(2)?;
    let units = report.draft.body.as_chunks().0.iter().map(|unit| u16::from_le_bytes(*unit));
    let text = String::from_utf16(&units.collect::<Vec<_>>()).ok()?;
    let element = |name: &str| {
        let (_, rest) = text.split_once(&format!("<{name}>"))?;
        Some(rest.split_once(&format!("</{name}>\r\n"))?.0)
    };
    let next_hop = element("NEXT HOP");
    let mut sighting = Sighting::new(
        if next_hop.is_some() { SightingKind::Departed } else { SightingKind::Arrived },
        &report.source_name,
        report.sent_at,
        u8::from_str_radix(hops, 16).ok()?,
        element("TARGET QUEUE")?.parse().ok()?,
    );
    sighting.next_hop = next_hop.map(str::to_owned);
    Some(sighting)
}
