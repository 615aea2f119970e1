//! Calls that follow a route or look for a message. The client puts the answers together.

use std::sync::Arc;

use postroad_core::{
    QueueId, View,
    calls::{self, Search},
    cluster::Topology,
};
use postroad_model::{OutgoingState, Result, User};
use postroad_plugin::Patience;
use postroad_protocol::{DryRun, Findings, call::DryRunProbe};

use crate::{
    clock::Clock,
    run::{
        handles::{Latest, Loader, Mailboxes, OutgoingMessage, QueueMessage, Writer, ask, gather},
        routing::{Departures, Rehearsing},
    },
    telemetry::Telemetry,
};

pub(crate) struct TraceCalls {
    pub(crate) clock: Arc<Clock>,
    pub(crate) telemetry: Arc<Telemetry>,
    pub(crate) views: Latest<View>,
    pub(crate) topologies: Latest<Arc<Topology>>,
    pub(crate) departures: Arc<Departures>,
    pub(crate) writer: Writer,
    pub(crate) mailboxes: Arc<Mailboxes>,
    pub(crate) loader: Arc<Loader>,
}

impl TraceCalls {
    pub(super) async fn dry_run(&self, user: &User, call: DryRunProbe) -> Result<DryRun> {
        let (view, departures) = (self.views.get(), self.departures.clone());
        let topology = Topology { view: view.clone(), ..(*self.topologies.get()).clone() };
        let (DryRunProbe { probe, hops }, user) = (call, user.clone());
        let rehearsal = self.departures.asker.once(Patience::Full, move |sitting| {
            topology.dry_run(&user, &probe, hops, &Rehearsing(&departures, sitting), sitting.wall)
        });
        let mut dry_run = rehearsal.await??;
        let numbers = view.outgoing(&dry_run.destination);
        for actor in numbers.into_iter().filter_map(|number| self.mailboxes.outgoing(number)) {
            let info = ask(&actor, OutgoingMessage::Describe).await;
            if info.is_ok_and(|info| info.state == OutgoingState::Paused) {
                let (problem, hints) = calls::paused();
                (dry_run.problem, dry_run.hints) = (Some(problem), hints);
            }
        }
        Ok(dry_run)
    }

    pub(super) async fn find(&self, mut search: Search) -> Result<Findings> {
        if search.call.stored {
            // Outgoing queues are searched before local ones, which is the way that a message moves
            // here. Waiting for the writer in between keeps one that is moving from being missed.
            self.search_outgoing(&mut search).await?;
            self.writer.catch_up().await;
            self.search_queues(&mut search).await?;
            self.writer.catch_up().await;
        }
        for span in self.telemetry.recent_spans.of(search.id()) {
            let Some(sighting) = span.to_sighting(&search.view.me.name) else { continue };
            let previous_hop = span.previous_hop().map(ToString::to_string);
            search.add_remembered(sighting, &span.sender, span.report_queue.as_ref(), previous_hop);
        }
        Ok(search.finish())
    }

    async fn search_outgoing(&self, search: &mut Search) -> Result<()> {
        let (id, catalog) = (search.id(), search.view.catalog.clone());
        let asking = catalog.outgoing.keys().map(async |&number| {
            let actor = self.mailboxes.outgoing(number)?;
            let found = ask(&actor, |reply| OutgoingMessage::Find(id, reply)).await.ok()?;
            found.map(|(lookups, info)| (number, lookups, info))
        });
        for (number, lookups, info) in gather(asking.collect()).await.into_iter().flatten() {
            let loaded = self.loader.load(QueueId::Outgoing(number), lookups).await?;
            for stored in loaded.into_iter().filter_map(|(_, stored)| stored) {
                search.add_waiting(&stored, self.clock.wall_at(stored.entry.arrived_at), &info);
            }
        }
        Ok(())
    }

    async fn search_queues(&self, search: &mut Search) -> Result<()> {
        let id = search.id();
        let asking = search.view.local_queues(true).into_iter().map(async |queue| {
            let actor = self.mailboxes.running(queue.id)?;
            Some((queue, ask(&actor, |reply| QueueMessage::Find(id, reply)).await.ok()?))
        });
        for (queue, found) in gather(asking.collect()).await.into_iter().flatten() {
            for (subqueue, lookup) in found {
                let loaded = self.loader.load(queue.id, vec![lookup]).await?.pop();
                let Some((_, Some(stored))) = loaded else { continue };
                let arrived_at = self.clock.wall_at(stored.entry.arrived_at);
                search.add_queued(&stored, arrived_at, &queue, (subqueue, lookup));
            }
        }
        Ok(())
    }
}
