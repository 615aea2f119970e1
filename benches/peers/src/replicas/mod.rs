//! Three replicas of each system: their speed, and what a client sees when the leader is lost.

mod caller;
mod comparison;
mod gaps;
mod group;
mod load;
mod nats;
mod postroad;
mod rabbitmq;
mod tables;

use anyhow::{Context, Result, ensure};

use self::{
    comparison::{Column, Plan},
    tables::{gaps_table, rates_table},
};
use crate::choice;

#[derive(Clone, Copy, PartialEq)]
enum Measure {
    Rate,
    Gaps,
    Snapshot,
    Elections,
}

#[derive(Clone, Copy, PartialEq)]
enum System {
    Postroad,
    RabbitMq,
    Nats { sync: bool },
}

const MEASURES: [(&str, Measure); 4] = [
    ("rate", Measure::Rate),
    ("gaps", Measure::Gaps),
    ("snapshot", Measure::Snapshot),
    ("elections", Measure::Elections),
];
const SYSTEMS: [(&str, System); 4] = [
    ("postroad", System::Postroad),
    ("rabbitmq", System::RabbitMq),
    ("nats-sync", System::Nats { sync: true }),
    ("nats", System::Nats { sync: false }),
];

/// The share of the usual counts, sizes and times that is run.
#[derive(Clone, Copy)]
struct Scale(f64);

impl Scale {
    fn from_variable() -> Result<Self> {
        let Ok(text) = std::env::var("REPLICAS_SCALE") else { return Ok(Self(1.0)) };
        let share = text.parse().ok().filter(|share| *share > 0.0 && *share <= 1.0);
        share.map(Self).context("REPLICAS_SCALE must be above 0 and at most 1, such as 0.01")
    }

    fn of(self, usual: u64) -> u64 {
        (usual as f64 * self.0).ceil() as u64
    }
}

/// Prints the tables. `REPLICAS` may name the measures and the systems to run.
pub async fn all() -> Result<()> {
    let (measures, systems) = choice::of("REPLICAS", &MEASURES, &SYSTEMS)?;
    let wants = |measure| measures.iter().any(|it| it.1 == measure);
    let scale = Scale::from_variable()?;
    let plan = Plan { rate: wants(Measure::Rate), gaps: wants(Measure::Gaps), scale };
    // A run is long, so one failure does not cost the other figures.
    let mut failed = Vec::new();
    let mut note = |name: &'static str, outcome: Result<()>| {
        if let Err(cause) = outcome {
            eprintln!("{name} failed: {cause:#}");
            failed.push(name);
        }
    };

    let mut columns = Vec::new();
    for &(name, system) in systems.iter().filter(|_| plan.rate || plan.gaps) {
        let mut column = Column::new(system);
        note(name, column.measure(plan).await);
        columns.push(column);
    }
    if plan.rate {
        rates_table(&columns);
    }
    if plan.gaps {
        gaps_table(&columns, plan.backlogs());
    }
    let has_postroad = systems.iter().any(|it| it.1 == System::Postroad);
    if has_postroad && wants(Measure::Snapshot) {
        note("snapshot", load::snapshot(scale).await);
    }
    if has_postroad && wants(Measure::Elections) {
        note("elections", load::elections(scale).await);
    }
    ensure!(failed.is_empty(), "these failed: {}", failed.join(", "));
    Ok(())
}
