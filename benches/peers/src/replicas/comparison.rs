//! The same work and the same faults on each system, one system at a time.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{
    Scale, System,
    gaps::{self, Event},
    group::Group,
    nats::Servers,
    postroad::Replicas,
    rabbitmq::Brokers,
};
use crate::{median, work, workload::Work};

const BACKLOG: u64 = 1_000_000;
/// Filling is not measured, so it may have more unconfirmed than usual.
const FILL_WINDOW: usize = 1024;

#[derive(Clone, Copy)]
pub struct Plan {
    pub rate: bool,
    pub gaps: bool,
    pub scale: Scale,
}

impl Plan {
    pub fn backlogs(self) -> [u64; 2] {
        [0, self.scale.of(BACKLOG)]
    }
}

pub struct Gap {
    pub event: Event,
    pub backlog: u64,
    pub length: Duration,
}

/// One system's figures, as far as it got.
pub struct Column {
    pub system: System,
    pub version: String,
    pub rate: Option<f64>,
    pub gaps: Vec<Gap>,
}

impl System {
    pub fn heading(self) -> &'static str {
        match self {
            Self::Postroad => "Postroad",
            Self::RabbitMq => "RabbitMQ",
            Self::Nats { sync: true } => "NATS, sync always",
            Self::Nats { sync: false } => "NATS, no fsync",
        }
    }

    pub fn events(self) -> &'static [Event] {
        if self == Self::Postroad { &Event::ALL } else { &Event::SIGNALS }
    }

    /// The peers take many seconds to elect a leader or to restart.
    pub fn trials(self) -> usize {
        if self == Self::Postroad { 3 } else { 1 }
    }

    /// Enough messages to keep it busy for a few seconds.
    pub fn count(self) -> u64 {
        match self {
            Self::Postroad => 150_000,
            Self::RabbitMq => 40_000,
            Self::Nats { sync: true } => 6_000,
            Self::Nats { sync: false } => 70_000,
        }
    }
}

impl Column {
    pub fn new(system: System) -> Self {
        Self { system, version: "unknown".into(), rate: None, gaps: Vec::new() }
    }

    pub async fn measure(&mut self, plan: Plan) -> Result<()> {
        match self.system {
            System::Postroad => self.measure_on(Replicas::start().await?, plan).await,
            System::RabbitMq => self.measure_on(Brokers::start().await?, plan).await,
            System::Nats { sync } => self.measure_on(Servers::start(sync).await?, plan).await,
        }
    }

    async fn measure_on(&mut self, mut group: impl Group, plan: Plan) -> Result<()> {
        let (system, start) = (self.system, Instant::now());
        let tell = |news: String| {
            eprintln!("{}, after {} s: {news}", system.heading(), start.elapsed().as_secs());
        };
        self.version = group.version().await?;
        if plan.rate {
            let run = async |work| {
                let leader = group.mend().await?;
                group.bench(leader, work).await
            };
            let rate = median(work(plan.scale.of(system.count())), run).await?.messages_per_second;
            tell(format!("{rate:.0} messages a second"));
            self.rate = Some(rate);
        }
        for backlog in plan.backlogs().into_iter().filter(|_| plan.gaps) {
            if backlog > 0 {
                group.fill(Work { window: FILL_WINDOW, ..work(backlog) }).await?;
                tell(format!("stored {backlog} messages"));
            }
            for &event in system.events() {
                let mut lengths = Vec::new();
                for _ in 0..system.trials() {
                    lengths.push(gaps::trial(&mut group, event, backlog).await?);
                }
                tell(format!("{}: {lengths:.1?}", event.name()));
                self.gaps.extend(lengths.into_iter().map(|length| Gap { event, backlog, length }));
            }
        }
        Ok(())
    }

    /// The worst of the trials that count.
    pub fn longest(&self, counts: impl Fn(&Gap) -> bool) -> Option<Duration> {
        self.gaps.iter().filter(|gap| counts(gap)).map(|gap| gap.length).max()
    }
}
