//! Metrics in Prometheus's text format: the page that a scrape fills, and the writer's counters.

use std::time::Duration;

use parking_lot::Mutex;
use postroad_core::{Event, QueueId, ledger::Batch};
use prometheus::{
    CounterVec, GaugeVec, Histogram, HistogramOpts, IntCounterVec, Opts, Registry, TextEncoder,
    core::Collector,
    exponential_buckets,
    proto::{Gauge, LabelPair, Metric, MetricFamily, MetricType},
};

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

    pub(super) fn describe(&self, page: &Page) {
        page.add(self.commit_seconds.clone());
        page.add(self.commit_changes.clone());
        page.add(self.added.clone());
        page.add(self.removed.clone());
    }
}

/// The answer to one scrape.
#[derive(Default)]
pub(crate) struct Page {
    registry: Registry,
    /// The metrics that are text already.
    written: Mutex<String>,
}

impl Page {
    pub(crate) fn into_text(self) -> String {
        let mut text = self.written.into_inner();
        TextEncoder::new().encode_utf8(&self.registry.gather(), &mut text).expect(WELL_FORMED);
        text
    }

    /// Adds a gauge that may have very many series, each with other labels. The registry would keep
    /// and sort them all, which takes more than their number explains.
    pub(crate) fn long_gauge<'a, const N: usize>(
        &self,
        (name, help): (&str, &str),
        labels: [&str; N],
        series: impl Iterator<Item = ([&'a str; N], f64)>,
    ) {
        let label = |(name, value): (&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.into());
            pair.set_value(value.into());
            pair
        };
        let metrics = Vec::from_iter(series.map(|(values, value)| {
            let mut gauge = Gauge::default();
            gauge.set_value(value);
            let mut metric = Metric::from_gauge(gauge);
            metric.set_label(labels.into_iter().zip(values).map(label).collect());
            metric
        }));
        if metrics.is_empty() {
            return;
        }
        let mut family = MetricFamily::default();
        family.set_name(options(name, help).fq_name());
        family.set_help(help.into());
        family.set_field_type(MetricType::GAUGE);
        family.set_metric(metrics);
        TextEncoder::new().encode_utf8(&[family], &mut self.written.lock()).expect(WELL_FORMED);
    }

    pub(crate) fn gauge(&self, name: &str, help: &str, labels: &[&str]) -> GaugeVec {
        self.add(GaugeVec::new(options(name, help), labels).expect(WELL_FORMED))
    }

    pub(crate) fn counter(&self, name: &str, help: &str, labels: &[&str]) -> CounterVec {
        self.add(CounterVec::new(options(name, help), labels).expect(WELL_FORMED))
    }

    fn add<C: Collector + Clone + 'static>(&self, metric: C) -> C {
        self.registry.register(Box::new(metric.clone())).expect(WELL_FORMED);
        metric
    }
}

fn options(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("postroad")
}

/// The label `kind`.
pub(crate) fn kind(queue: QueueId) -> &'static str {
    match queue {
        QueueId::Application(_) => "application",
        QueueId::Journal(_) | QueueId::ComputerJournal => "journal",
        QueueId::DeadLetter | QueueId::DeadXact => "dead_letter",
        QueueId::Outgoing(_) => "outgoing",
    }
}
