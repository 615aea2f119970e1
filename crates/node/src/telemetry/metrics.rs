//! Metrics in Prometheus's text format. Most are read from the actors at each scrape, so a deleted
//! queue leaves no series behind.

use std::{collections::BTreeMap, sync::atomic::Ordering::Relaxed, time::Duration};

use futures_util::future::join_all;
use postroad_core::{Event, LocalQueue, QueueId, cluster::Link, ledger::Batch};
use postroad_model::{Class, OutgoingState, Timestamp};
use prometheus::{
    CounterVec, GaugeVec, Histogram, HistogramOpts, IntCounterVec, Opts, Registry, TextEncoder,
    core::Collector, exponential_buckets,
};

use crate::{Node, shared::Shared};

/// The usual reasons for a discard that are not the class of a failure.
const DROPPED_COPIES: [&str; 3] = ["journal_full", "retention", "dead_letter_dropped"];
const WELL_FORMED: &str = "metrics have fixed, distinct names";

/// What the writer counts as it goes.
pub(crate) struct Meters {
    commit_seconds: Histogram,
    commit_changes: Histogram,
    added: IntCounterVec,
    removed: IntCounterVec,
}

impl Meters {
    pub(super) fn new() -> Self {
        let histogram = |name, help, first, factor, count| {
            let buckets = exponential_buckets(first, factor, count).expect(WELL_FORMED);
            Histogram::with_opts(HistogramOpts { common_opts: options(name, help), buckets })
                .expect(WELL_FORMED)
        };
        let counter = |name, help| {
            let counter = IntCounterVec::new(options(name, help), &["kind"]).expect(WELL_FORMED);
            for id in [QueueId::Application(0), QueueId::Outgoing(0)].iter().chain(&QueueId::SYSTEM)
            {
                counter.with_label_values(&[kind(*id)]);
            }
            counter
        };
        Self {
            commit_seconds: histogram(
                "commit_duration_seconds",
                "Time to write one commit, with its fsync.",
                0.000_125,
                2.0,
                16,
            ),
            commit_changes: histogram("commit_changes", "Changes in one commit.", 1.0, 4.0, 8),
            added: counter("messages_added_total", "Messages put in queues of this kind."),
            removed: counter("messages_removed_total", "Messages that left queues of this kind."),
        }
    }

    pub(crate) fn count(&self, batch: &Batch, changes: usize, written_in: Duration) {
        if changes == 0 {
            return;
        }
        self.commit_seconds.observe(written_in.as_secs_f64());
        self.commit_changes.observe(changes as f64);
        for (id, events) in &batch.events {
            let added = events.iter().filter(|event| matches!(event, Event::Added(..)));
            let removed = events.iter().filter(|event| matches!(event, Event::Removed(..)));
            self.added.with_label_values(&[kind(*id)]).inc_by(added.count() as u64);
            self.removed.with_label_values(&[kind(*id)]).inc_by(removed.count() as u64);
        }
    }
}

impl Node {
    /// Every metric, in version 0.0.4 of Prometheus's text format.
    pub async fn metrics(&self) -> String {
        let (shared, page) = (&*self.shared, Page(Registry::new()));
        let Meters { commit_seconds, commit_changes, added, removed } = &shared.telemetry.meters;
        page.add(commit_seconds.clone());
        page.add(commit_changes.clone());
        page.add(added.clone());
        page.add(removed.clone());
        page.computer(shared);
        page.queues(shared).await;
        page.outgoing(shared).await;
        page.links(shared);
        page.plugins(shared);
        page.spans(shared);
        TextEncoder::new().encode_to_string(&page.0.gather()).expect(WELL_FORMED)
    }
}

struct Page(Registry);

impl Page {
    fn computer(&self, shared: &Shared) {
        let (status, view) = (shared.status.describe(), shared.view());
        self.gauge("info", "The computer's name and version.", &["computer", "version"])
            .with_label_values(&[shared.name(), env!("CARGO_PKG_VERSION")])
            .set(1.0);
        let started = shared.started_at.since(Timestamp::default()).as_secs();
        let properties = &view.catalog.computer.properties;
        for (name, help, value) in [
            ("start_time_seconds", "When the process started, in Unix time.", Some(started)),
            ("stored_messages", "Messages in all queues, of every kind.", Some(status.messages)),
            ("stored_bytes", "The size of the messages in all queues.", Some(status.bytes)),
            ("quota_bytes", "The computer's quota.", properties.quota),
            ("dead_letter_quota_bytes", "The dead letters' budget.", properties.dead_letter_quota),
            ("disk_free_bytes", "Free space on the store's disk.", shared.store.free_bytes().ok()),
            (
                "disk_floor_bytes",
                "The free space below which new messages are refused.",
                Some(shared.telemetry.disk_floor),
            ),
        ] {
            if let Some(value) = value {
                self.gauge(name, help, &[]).with_label_values(&[""; 0]).set(value as f64);
            }
        }
        // A series that begins at zero shows its first increase.
        let failures = Class::ALL.iter().filter(|class| class.is_negative());
        let reasons = failures.map(|class| class.name()).chain(DROPPED_COPIES);
        let mut counts: BTreeMap<String, u64> = reasons.map(|name| (name.into(), 0)).collect();
        counts.extend(status.discards);
        let help = "Messages that failed here, and copies that were dropped.";
        let discards = self.counter("discards_total", help, &["reason"]);
        for (reason, count) in counts {
            discards.with_label_values(&[reason]).inc_by(count as f64);
        }
    }

    async fn queues(&self, shared: &Shared) {
        let gauges = [
            ("queue_messages", "Messages in the queue."),
            ("queue_bytes", "The size of the messages in the queue."),
            ("queue_oldest_age_seconds", "How long the oldest message has been there, or 0."),
            ("queue_locked_messages", "Messages that readers hold and have yet to confirm."),
            ("queue_readers", "Readers that have the queue open."),
        ]
        .map(|(name, help)| self.gauge(name, help, &["queue", "kind"]));
        let help = "The quota of the queue or journal.";
        let quotas = self.gauge("queue_quota_bytes", help, &["queue", "kind"]);
        let view = shared.view();
        // The queues first, and then the subqueues that they turn out to have.
        let mut queues = view.local_queues(true);
        while !queues.is_empty() {
            let asking =
                queues.iter().map(|queue| shared.actors.depth(queue.id, queue.subqueue.clone()));
            let depths = join_all(asking).await;
            for (queue, depth) in std::mem::take(&mut queues).into_iter().zip(depths) {
                let kind = if queue.subqueue.is_some() { "subqueue" } else { kind(queue.id) };
                let labels = [queue.path.as_str(), kind];
                let age = depth
                    .oldest_arrival
                    .map_or(0.0, |at| shared.clock.now().since(at).as_secs_f64());
                let [messages, bytes, locked, readers] =
                    [depth.messages, depth.bytes, depth.locked, depth.readers].map(|n| n as f64);
                for (gauge, value) in gauges.iter().zip([messages, bytes, age, locked, readers]) {
                    gauge.with_label_values(&labels).set(value);
                }
                let quota = view.describe(&queue).properties.quota;
                if let Some(quota) = quota.filter(|_| queue.subqueue.is_none()) {
                    quotas.with_label_values(&labels).set(quota as f64);
                }
                queues.extend(depth.subqueues.iter().filter_map(|subqueue| {
                    let path = queue.path.subqueue(&subqueue.name).ok()?;
                    Some(LocalQueue {
                        path,
                        subqueue: Some(subqueue.name.as_str().into()),
                        ..queue
                    })
                }));
            }
        }
    }

    async fn outgoing(&self, shared: &Shared) {
        let help = "Messages in the outgoing queue, by how far they have got.";
        let messages = self.gauge("outgoing_messages", help, &["destination", "stage"]);
        let help = "The size of the messages in the outgoing queue.";
        let bytes = self.gauge("outgoing_bytes", help, &["destination"]);
        let help = "How long the oldest message has been in the outgoing queue, or 0.";
        let ages = self.gauge("outgoing_oldest_age_seconds", help, &["destination"]);
        let help = "1 for the state that the outgoing queue is in.";
        let states = self.gauge("outgoing_state", help, &["destination", "state"]);
        // Two can have one name, so their values are combined.
        for queue in shared.actors.describe_outgoing().await {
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

    fn links(&self, shared: &Shared) {
        let up = self.gauge("link_up", "Whether the link to the peer is up.", &["peer"]);
        let topology = shared.topology();
        for (id, link) in &topology.links {
            if let Some(peer) = topology.view.directory.get(*id) {
                up.with_label_values(&[&peer.name]).set(matches!(link, Link::Up(_)).into());
            }
        }
        let help = "The time of a round trip on the link.";
        let round_trips = self.gauge("link_round_trip_seconds", help, &["peer"]);
        for link in shared.links.all() {
            let seconds = link.connection.rtt().as_secs_f64();
            round_trips.with_label_values(&[&link.peer.name]).set(seconds);
        }
    }

    fn plugins(&self, shared: &Shared) {
        let counters = [
            ("plugin_calls_total", "Calls of the plugin."),
            ("plugin_faults_total", "Calls that trapped, met a limit or gave an invalid answer."),
            ("plugin_seconds_total", "Time spent in the plugin."),
        ]
        .map(|(name, help)| self.counter(name, help, &["plugin"]));
        let up = self.gauge("plugin_up", "Whether the plugin started.", &["plugin"]);
        for plugin in shared.policies.plugins.describe() {
            // Added, since a stored plugin that is replaced shares its name with one that runs.
            up.with_label_values(&[&plugin.name]).add(f64::from(plugin.error.is_none()));
            let seconds = plugin.time.unwrap_or_default().as_secs_f64();
            let values = [plugin.calls as f64, plugin.faults as f64, seconds];
            for (counter, value) in counters.iter().zip(values) {
                counter.with_label_values(&[&plugin.name]).inc_by(value);
            }
        }
    }

    fn spans(&self, shared: &Shared) {
        let Some(export) = &shared.telemetry.export else { return };
        self.counter("spans_exported_total", "Spans that the collector took.", &[])
            .with_label_values(&[""; 0])
            .inc_by(export.state.exported.load(Relaxed) as f64);
        let dropped = self.counter("spans_dropped_total", "Spans that were lost.", &["reason"]);
        for (reason, count) in [
            ("queue_full", &export.state.overflowed),
            ("export_failed", &export.state.failed),
            ("rejected", &export.state.rejected),
        ] {
            dropped.with_label_values(&[reason]).inc_by(count.load(Relaxed) as f64);
        }
    }

    fn gauge(&self, name: &str, help: &str, labels: &[&str]) -> GaugeVec {
        self.add(GaugeVec::new(options(name, help), labels).expect(WELL_FORMED))
    }

    fn counter(&self, name: &str, help: &str, labels: &[&str]) -> CounterVec {
        self.add(CounterVec::new(options(name, help), labels).expect(WELL_FORMED))
    }

    fn add<C: Collector + Clone + 'static>(&self, metric: C) -> C {
        self.0.register(Box::new(metric.clone())).expect(WELL_FORMED);
        metric
    }
}

fn options(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("postroad")
}

fn kind(queue: QueueId) -> &'static str {
    match queue {
        QueueId::Application(_) => "application",
        QueueId::Journal(_) | QueueId::ComputerJournal => "journal",
        QueueId::DeadLetter | QueueId::DeadXact => "dead_letter",
        QueueId::Outgoing(_) => "outgoing",
    }
}
