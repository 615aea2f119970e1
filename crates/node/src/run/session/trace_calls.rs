//! Calls that follow a route or look for a message. The client puts the answers together.

use std::{collections::BTreeSet, sync::Arc};

use futures_util::future::join_all;
use postroad_core::{
    LocalQueue, QueueId, Stage, Stored, View, cluster::Topology, ledger::Proposal, search,
};
use postroad_model::{MessageId, OutgoingInfo, OutgoingState, Result, Right, Sighting, User};
use postroad_protocol::{DryRun, Findings, Probe};

use crate::{
    clock::{Clock, wall_time},
    run::{
        handles::{Latest, Loader, Mailboxes, OutgoingMessage, QueueMessage, Writer, ask},
        policy::Policies,
    },
    tasks::stopping,
    telemetry::Telemetry,
};

const PAUSED: &str = "the outgoing queue is paused, until `postroad outgoing resume`";
/// The most sightings in one answer.
const SIGHTINGS: usize = 1024;

pub(crate) struct TraceCalls {
    pub(crate) clock: Arc<Clock>,
    pub(crate) telemetry: Arc<Telemetry>,
    pub(crate) views: Latest<View>,
    pub(crate) topologies: Latest<Arc<Topology>>,
    pub(crate) policies: Arc<Policies>,
    pub(crate) writer: Writer,
    pub(crate) mailboxes: Arc<Mailboxes>,
    pub(crate) loader: Arc<Loader>,
}

impl TraceCalls {
    pub(super) async fn probe(&self, user: &User, probe: Probe) -> Result<MessageId> {
        let sending = Proposal::Probe(user.clone(), Box::new(probe));
        self.writer.decide(sending).await?.ids.pop().ok_or_else(stopping)
    }

    pub(super) async fn dry_run(&self, user: &User, probe: &Probe, hops: u8) -> Result<DryRun> {
        let mut topology = (*self.topologies.get()).clone();
        topology.view = self.views.reading_the_computer(user)?;
        let mut dry_run = topology.dry_run(user, probe, hops, &*self.policies, wall_time())?;
        let numbers = topology.view.outgoing(&dry_run.destination);
        for actor in numbers.into_iter().filter_map(|number| self.mailboxes.outgoing(number)) {
            let info = ask(&actor, OutgoingMessage::Describe).await;
            if info.is_ok_and(|info| info.state == OutgoingState::Paused) {
                dry_run.problem = Some(PAUSED.into());
            }
        }
        Ok(dry_run)
    }

    /// Looks in memory and, if `stored` is set, in every queue.
    pub(super) async fn find(&self, user: &User, id: MessageId, stored: bool) -> Result<Findings> {
        let view = self.views.get();
        let mut search = Search { view, user, id, findings: Findings::default() };
        if stored {
            // In the order that messages move, so that none slips between two looks.
            self.search_outgoing(&mut search).await?;
            self.writer.catch_up().await;
            self.search_queues(&mut search).await?;
            self.writer.catch_up().await;
        }
        for span in self.telemetry.recent_spans.of(id) {
            let Some(sighting) = span.to_sighting(&search.view.me.name) else { continue };
            let reports = span.report_queue.as_ref().and_then(|name| search.view.computer_of(name));
            let leads = reports.into_iter().chain(span.previous_hop().map(ToString::to_string));
            search.note(sighting, Some(&span.sender), None, leads.collect());
        }
        let mut findings = search.findings;
        findings.leads = BTreeSet::from_iter(findings.leads).into_iter().collect();
        Ok(findings)
    }

    async fn search_outgoing(&self, search: &mut Search<'_>) -> Result<()> {
        let (id, catalog) = (search.id, search.view.catalog.clone());
        let asking = catalog.outgoing.keys().map(async |&number| {
            let actor = self.mailboxes.outgoing(number)?;
            let found = ask(&actor, |reply| OutgoingMessage::Find(id, reply)).await.ok()?;
            found.map(|(lookups, info)| (number, lookups, info))
        });
        for (number, lookups, info) in join_all(asking).await.into_iter().flatten() {
            for (_, stored) in self.loader.load(QueueId::Outgoing(number), lookups).await? {
                let Some(stored) = stored.filter(|stored| stored.entry.id == id) else { continue };
                let mut sighting = search.view.sighting(&stored, None);
                sighting.at = self.clock.wall_at(sighting.at);
                sighting.next_hop.clone_from(&info.next_hop);
                sighting.reason = Some(why_waiting(&stored, &info));
                let leads = search.view.leads(&stored);
                search.note(sighting, Some(&stored.envelope.sender), None, leads);
            }
        }
        Ok(())
    }

    async fn search_queues(&self, search: &mut Search<'_>) -> Result<()> {
        let id = search.id;
        let asking = search.view.local_queues(true).into_iter().map(async |queue| {
            let actor = self.mailboxes.running(queue.id)?;
            Some((queue, ask(&actor, |reply| QueueMessage::Find(id, reply)).await.ok()?))
        });
        for (whole, found) in join_all(asking).await.into_iter().flatten() {
            for (subqueue, lookup) in found {
                let loaded = self.loader.load(whole.id, vec![lookup]).await?.pop();
                let Some((_, Some(stored))) = loaded else { continue };
                let path = subqueue.as_ref().and_then(|name| whole.path.subqueue(name).ok());
                let path = path.unwrap_or_else(|| whole.path.clone());
                let queue = LocalQueue { id: whole.id, subqueue, path };
                if stored.entry.id == id {
                    let mut sighting = search.view.sighting(&stored, Some((&queue, lookup)));
                    sighting.at = self.clock.wall_at(sighting.at);
                    let leads = search.view.leads(&stored);
                    search.note(sighting, Some(&stored.envelope.sender), Some(&queue), leads);
                } else if let Some(mut sighting) = search::read_report(&stored.envelope) {
                    sighting.destination = search.view.absolute(&sighting.destination);
                    search.note(sighting, None, Some(&queue), Vec::new());
                }
            }
        }
        Ok(())
    }
}

struct Search<'a> {
    view: View,
    user: &'a User,
    id: MessageId,
    findings: Findings,
}

impl Search<'_> {
    fn note(
        &mut self,
        sighting: Sighting,
        sender: Option<&User>,
        queue: Option<&LocalQueue>,
        leads: Vec<String>,
    ) {
        let Self { view, user, id, findings } = self;
        match view.require_sight(user, *id, sender, queue) {
            Ok(()) if findings.sightings.len() < SIGHTINGS => {
                findings.leads.extend(leads);
                findings.leads.extend(view.computer_of(&sighting.destination));
                findings.leads.extend(sighting.next_hop.clone());
                findings.leads.push(sighting.computer.clone());
                findings.sightings.push(sighting);
            }
            Ok(()) => findings.withheld = Some(format!("it has over {SIGHTINGS} records")),
            // The refusal names the queue, which is itself a property of it.
            Err(_) if queue.is_some_and(|q| view.require(user, Right::Read, q).is_err()) => {
                findings.withheld = Some(format!("{user} may not read a queue with a record of it"))
            }
            Err(error) => findings.withheld = Some(error.to_string()),
        }
    }
}

fn why_waiting(stored: &Stored, queue: &OutgoingInfo) -> String {
    let why = match (stored.entry.stage, queue.state, &queue.last_error) {
        (Stage::AwaitingReceipt, ..) => {
            "it has arrived, and this copy is kept until it is received"
        }
        (_, OutgoingState::Paused, _) => PAUSED,
        (.., Some(error)) => error,
        (Stage::Departed, ..) => "it has left, and this copy is kept until its target confirms",
        _ => "it is on its way, or waits its turn",
    };
    match &stored.trip.failure {
        Some(failure) => format!("it is returning as a dead letter ({}): {why}", failure.reason),
        None => why.to_owned(),
    }
}
