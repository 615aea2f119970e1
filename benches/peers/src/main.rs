//! Measures Postroad, and RabbitMQ and NATS JetStream beside it, on loopback and on bad lines.
//!
//! Run it with `make bench`, or `make bench ONLY="peers latency"` for some parts.

mod choice;
mod comparison;
mod disk;
mod erlang;
mod fan_out;
mod footprint;
mod growth;
mod links;
mod nats;
mod network;
mod plugins;
mod pool;
mod postroad;
mod rabbitmq;
mod removals;
mod replicas;
mod server;
mod target;
mod tracing;
mod variations;
#[path = "../../../crates/cli/src/bench/workload.rs"]
mod workload;

use std::time::Instant;

use anyhow::{Error, Result, bail, ensure};
use tokio::signal::unix::{SignalKind, signal};

use crate::workload::{Figures, Receiver, Sender, Work};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const USUAL_PARTS: [&str; 6] = ["peers", "latency", "variations", "plugins", "idle", "backlog"];
/// Each figure is the median of this many runs.
const RUNS: usize = 3;

#[tokio::main]
async fn main() -> Result<()> {
    let mut terminated = signal(SignalKind::terminate())?;
    // Returning drops the servers, which stops them.
    tokio::select! {
        ended = run_parts() => ended,
        _ = tokio::signal::ctrl_c() => bail!("interrupted"),
        _ = terminated.recv() => bail!("terminated"),
    }
}

async fn run_parts() -> Result<()> {
    let mut parts: Vec<String> = std::env::args().skip(1).collect();
    if parts.is_empty() {
        parts = USUAL_PARTS.map(String::from).into();
    }
    if let [first, scenario, system] = &parts[..]
        && first == links::TRIAL
    {
        return links::trial(scenario, system).await;
    }
    for part in parts {
        match part.as_str() {
            "peers" => comparison::throughput().await?,
            "latency" => comparison::latency().await?,
            "variations" => variations::all().await?,
            "plugins" => plugins::all().await?,
            "pool" => pool::all().await?,
            "scheduled" => pool::scheduled().await?,
            "fan-out" => fan_out::all().await?,
            "idle" => footprint::idle().await?,
            "backlog" => footprint::backlog(1_000_000).await?,
            "deep-backlog" => footprint::backlog(10_000_000).await?,
            "removals" => removals::all(1_000_000).await?,
            "deep-removals" => removals::all(10_000_000).await?,
            "growth" => growth::table().await?,
            "links" => links::table().await?,
            "replicas" => replicas::all().await?,
            "tracing" => tracing::cost().await?,
            "steady" => footprint::steady().await?,
            _ => bail!(
                "there is no part {part:?}; use {}, pool, scheduled, fan-out, deep-backlog, removals, deep-removals, growth, links, replicas, tracing or steady",
                USUAL_PARTS.join(", ")
            ),
        }
        println!();
    }
    Ok(())
}

/// The usual work: 1 KiB bodies, up to 256 unconfirmed.
fn work(count: u64) -> Work {
    Work { count, size: 1024, window: 256, rate: None }
}

/// Runs the work once, and checks that every message came once.
async fn measure(
    mut sender: impl Sender<Error = Error>,
    mut receiver: impl Receiver<Error = Error>,
    work: Work,
) -> Result<Figures> {
    let noise = workload::noise();
    let start = Instant::now();
    let ((), tally) = tokio::try_join!(
        workload::send(&mut sender, work, &noise),
        workload::receive(&mut receiver, work.count)
    )?;
    let figures = Figures::new(work.count, start.elapsed(), Some(&tally));
    ensure!(tally.received == work.count, "{} of {} messages came", tally.received, work.count);
    ensure!(tally.duplicates == 0 && !tally.foreign, "a message came twice, or from another run");
    Ok(figures)
}

/// Warms up with a short run, then gives the median of each figure.
async fn median(work: Work, mut run: impl AsyncFnMut(Work) -> Result<Figures>) -> Result<Figures> {
    let [figures] = medians([work], async |_, work| run(work).await).await?;
    Ok(figures)
}

/// The same for works that are to be compared. They take turns, since the machine's speed drifts.
async fn medians<const N: usize>(
    works: [Work; N],
    mut run: impl AsyncFnMut(usize, Work) -> Result<Figures>,
) -> Result<[Figures; N]> {
    for (index, work) in works.into_iter().enumerate() {
        run(index, Work { count: work.count.div_ceil(10), ..work }).await?;
    }
    let mut runs = [const { Vec::new() }; N];
    for index in (0..RUNS).flat_map(|_| 0..N) {
        runs[index].push(run(index, works[index]).await?);
    }
    Ok(runs.map(|runs| middle_of_each(&runs)))
}

fn middle_of_each(runs: &[Figures]) -> Figures {
    let of = |figure: fn(&Figures) -> Option<f64>| middle(runs.iter().filter_map(figure).collect());
    Figures {
        messages_per_second: of(|run| Some(run.messages_per_second)).unwrap_or_default(),
        latency_p50_ms: of(|run| run.latency_p50_ms),
        latency_p99_ms: of(|run| run.latency_p99_ms),
        latency_p999_ms: of(|run| run.latency_p999_ms),
        ..runs[0]
    }
}

fn middle(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}
