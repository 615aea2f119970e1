//! The metrics of a run. They are read from the actors at each scrape, so a deleted queue leaves no
//! time series behind.

use std::{collections::BTreeMap, sync::Arc};

use postroad_core::{
    LocalQueue, View,
    cluster::{LinkState, Topology, neighbours},
    queue::Depth,
};
use postroad_model::{Class, OutgoingState};

use super::{
    handles::{Latest, Mailboxes, gather},
    link::Links,
};
use crate::{
    clock::Clock,
    plugins::Asker,
    status::Status,
    telemetry::{Page, kind},
};

/// The usual reasons for a discard that are not the class of a failure.
const DROPPED_COPIES: [&str; 3] = ["journal_full", "retention", "dead_letter_dropped"];

pub(crate) struct Metrics {
    pub(crate) clock: Arc<Clock>,
    pub(crate) status: Arc<Status>,
    pub(crate) views: Latest<View>,
    pub(crate) topologies: Latest<Arc<Topology>>,
    pub(crate) asker: Arc<Asker>,
    pub(crate) mailboxes: Arc<Mailboxes>,
    pub(crate) links: Arc<Links>,
}

impl Metrics {
    pub(crate) async fn describe(&self, page: &Page) {
        self.computer(page);
        self.queues(page).await;
        self.outgoing(page).await;
        self.links(page);
        self.plugins(page);
    }

    fn computer(&self, page: &Page) {
        let (status, view) = (self.status.describe(), self.views.get());
        let properties = &view.catalog.computer.properties;
        for (name, help, value) in [
            ("stored_messages", "Messages in all queues, of every kind.", Some(status.messages)),
            ("stored_bytes", "The size of the messages in all queues.", Some(status.bytes)),
            ("quota_bytes", "The computer's quota.", properties.quota),
            ("dead_letter_quota_bytes", "The dead letters' budget.", properties.dead_letter_quota),
        ] {
            if let Some(value) = value {
                page.gauge(name, help, &[]).with_label_values(&[""; 0]).set(value as f64);
            }
        }
        // The usual reasons start at zero, since Prometheus sees no increase in a counter's first
        // sample.
        let failures = Class::ALL.iter().filter(|class| class.is_negative());
        let reasons = failures.map(|class| class.name()).chain(DROPPED_COPIES);
        let mut counts: BTreeMap<String, u64> = reasons.map(|name| (name.into(), 0)).collect();
        counts.extend(status.discards);
        let help = "Messages that failed here, and copies that were dropped.";
        let discards = page.counter("discards_total", help, &["reason"]);
        for (reason, count) in counts {
            discards.with_label_values(&[reason]).inc_by(count as f64);
        }
    }

    async fn queues(&self, page: &Page) {
        let view = self.views.get();
        let queues = self.depths(&view).await;
        let now = self.clock.now();
        let gauge = |about, value: &dyn Fn(&LocalQueue, &Depth) -> Option<f64>| {
            let series = queues.iter().filter_map(|(queue, depth)| {
                let kind = if queue.subqueue.is_some() { "subqueue" } else { kind(queue.id) };
                Some(([kind, queue.path.as_str()], value(queue, depth)?))
            });
            page.long_gauge(about, ["kind", "queue"], series);
        };
        let count = |about, of: fn(&Depth) -> u64| gauge(about, &|_, depth| Some(of(depth) as f64));
        count(("queue_messages", "Messages in the queue."), |it| it.messages);
        count(("queue_bytes", "The size of the messages in the queue."), |it| it.bytes);
        let help = "Messages that readers hold and have yet to confirm.";
        count(("queue_locked_messages", help), |it| it.locked);
        count(("queue_readers", "Readers that have the queue open."), |it| it.readers);
        let help = "How long the oldest message has been there, or 0.";
        gauge(("queue_oldest_age_seconds", help), &|_, depth| {
            Some(depth.oldest_arrival.map_or(0.0, |at| now.since(at).as_secs_f64()))
        });
        gauge(("queue_quota_bytes", "The quota of the queue or journal."), &|queue, _| {
            let quota = view.describe(queue).properties.quota;
            quota.filter(|_| queue.subqueue.is_none()).map(|quota| quota as f64)
        });
    }

    /// The queues first, and then the subqueues that they turn out to have.
    async fn depths(&self, view: &View) -> Vec<(LocalQueue, Depth)> {
        let (mut queues, mut all) = (view.local_queues(true), Vec::new());
        while !queues.is_empty() {
            let asking =
                queues.iter().map(|queue| self.mailboxes.depth(queue.id, queue.subqueue.clone()));
            let depths = gather(asking.collect()).await;
            for (queue, depth) in std::mem::take(&mut queues).into_iter().zip(depths) {
                queues.extend(depth.subqueues.iter().filter_map(|subqueue| {
                    let path = queue.path.subqueue(&subqueue.name).ok()?;
                    let subqueue = Some(subqueue.name.as_str().into());
                    Some(LocalQueue { id: queue.id, subqueue, path })
                }));
                all.push((queue, depth));
            }
        }
        all
    }

    async fn outgoing(&self, page: &Page) {
        let help = "Messages in the outgoing queue, by how far they have got.";
        let messages = page.gauge("outgoing_messages", help, &["destination", "stage"]);
        let help = "The size of the messages in the outgoing queue.";
        let bytes = page.gauge("outgoing_bytes", help, &["destination"]);
        let help = "How long the oldest message has been in the outgoing queue, or 0.";
        let ages = page.gauge("outgoing_oldest_age_seconds", help, &["destination"]);
        let help = "1 for the state that the outgoing queue is in.";
        let states = page.gauge("outgoing_state", help, &["destination", "state"]);
        // Two outgoing queues can have the same destination, so their values are combined.
        for queue in self.mailboxes.describe_outgoing().await {
            let name = queue.destination.as_str();
            for (stage, count) in [
                ("unsent", queue.unsent),
                ("unacknowledged", queue.unacknowledged),
                ("awaiting_receipt", queue.awaiting_receipt),
            ] {
                messages.with_label_values(&[name, stage]).add(count as f64);
            }
            bytes.with_label_values(&[name]).add(queue.bytes as f64);
            let age = ages.with_label_values(&[name]);
            age.set(age.get().max(queue.oldest_age.unwrap_or_default().as_secs_f64()));
            for (label, state) in [
                ("connected", OutgoingState::Connected),
                ("waiting", OutgoingState::Waiting),
                ("paused", OutgoingState::Paused),
                ("inactive", OutgoingState::Inactive),
            ] {
                let gauge = states.with_label_values(&[name, label]);
                gauge.set(gauge.get().max((queue.state == state).into()));
            }
        }
    }

    fn links(&self, page: &Page) {
        let up = page.gauge("link_up", "Whether the link to the peer is up.", &["peer"]);
        let topology = self.topologies.get();
        for (id, link) in &topology.links {
            if let Some(peer) = topology.view.directory.get(*id) {
                up.with_label_values(&[&peer.name]).set(matches!(link, LinkState::Up(_)).into());
            }
        }
        let help = "The time of a round trip on the link.";
        let round_trips = page.gauge("link_round_trip_seconds", help, &["peer"]);
        for link in self.links.up() {
            let seconds = link.connection.rtt().as_secs_f64();
            round_trips.with_label_values(&[&link.peer.name]).set(seconds);
        }
        let [sent, received] = [
            ("link_sent_bytes_total", "Bytes sent to the peer, with their IP headers."),
            ("link_received_bytes_total", "Bytes received from the peer, with their IP headers."),
        ]
        .map(|(name, help)| page.counter(name, help, &["peer"]));
        for link in neighbours(&topology, &self.links.usage()) {
            sent.with_label_values(&[&link.peer]).inc_by(link.bytes_sent as f64);
            received.with_label_values(&[&link.peer]).inc_by(link.bytes_received as f64);
        }
    }

    fn plugins(&self, page: &Page) {
        let counters = [
            ("plugin_calls_total", "Calls of the plugin."),
            ("plugin_faults_total", "Calls that trapped, met a limit or gave an invalid answer."),
            ("plugin_seconds_total", "Time spent in the plugin."),
            ("plugin_late_total", "Calls that missed their deadline."),
        ]
        .map(|(name, help)| page.counter(name, help, &["plugin"]));
        let up = page.gauge("plugin_up", "Whether the plugin started.", &["plugin"]);
        let help = "Answers that were carried out or, for a shadow, would have been.";
        let decisions = page.counter("plugin_decisions_total", help, &["plugin", "decision"]);
        let own = ["plugin", "name"];
        let counts = page.counter("plugin_counter_total", "A counter of the plugin's own.", &own);
        let gauges = page.gauge("plugin_gauge", "A gauge of the plugin's own.", &own);
        let sizes =
            page.gauge("plugin_state_bytes", "The size of the plugin's state.", &["plugin"]);
        for (name, _, bytes) in self.asker.state().stores() {
            sizes.with_label_values(&[name]).set(bytes as f64);
        }
        for plugin in self.asker.plugins.describe() {
            for (counter, values) in [(&decisions, &plugin.decisions), (&counts, &plugin.counters)]
            {
                for (name, value) in values {
                    counter.with_label_values(&[&plugin.name, name]).inc_by(*value as f64);
                }
            }
            for (name, value) in &plugin.gauges {
                gauges
                    .with_label_values(&[&plugin.name, name])
                    .set(value.as_f64().unwrap_or_default());
            }
            // Added, since a stored plugin that is replaced shares its name with one that runs.
            up.with_label_values(&[&plugin.name]).add(f64::from(plugin.error.is_none()));
            let seconds = plugin.time.unwrap_or_default().as_secs_f64();
            let values = [plugin.calls as f64, plugin.faults as f64, seconds, plugin.late as f64];
            for (counter, value) in counters.iter().zip(values) {
                counter.with_label_values(&[&plugin.name]).inc_by(value);
            }
        }
    }
}
