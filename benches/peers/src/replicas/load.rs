//! Whether Postroad's replicas keep their leader at full load: for long, and while one is replaced.

use std::{cell::Cell, time::Duration};

use anyhow::{Context, Result};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Scale, System,
    group::{Group, MEMBERS},
    postroad::{QUEUE, Replicas, voter},
};
use crate::{
    footprint::{MIB, disk_mib, memory_mib},
    postroad::Computer,
    server::retry,
    target, work,
    workload::Work,
};

/// Every election begins a term, whether or not it is won.
const TERM: &str = "postroad_replica_term";
const LOG_BYTES: &str = "postroad_replica_log_bytes";
const LOAD_SECONDS: u64 = 600;
const POLL: Duration = Duration::from_millis(250);
const STORED_BYTES: u64 = 2 << 30;
/// Larger than the usual body, so that the store is soon full.
const STORED_BODY_BYTES: usize = 16 << 10;
const SNAPSHOT_LIMIT: Duration = Duration::from_secs(300);

pub async fn elections(scale: Scale) -> Result<()> {
    let mut replicas = Replicas::start().await?;
    let (leader, seconds) = (replicas.mend().await?, scale.of(LOAD_SECONDS));
    let (first_term, end) =
        (replicas.highest(TERM)?, Instant::now() + Duration::from_secs(seconds));
    let watch = async {
        let mut largest = 0.0;
        while Instant::now() < end {
            largest = replicas.highest(LOG_BYTES)?.max(largest);
            sleep(POLL).await;
        }
        Ok(largest)
    };
    let (largest_log, load) = under_load(&replicas.0[leader], scale, watch).await?;
    let elections = replicas.highest(TERM)? - first_term;
    let peaks = replicas.0.iter().map(|it| Ok(format!("{:.0}", memory_mib(it, "VmHWM")?)));
    let peaks = peaks.collect::<Result<Vec<_>>>()?;

    println!("\n| Full load for {seconds} s | Postroad |\n|---|---|");
    load.print(elections);
    println!("| The largest log | {:.0} MiB |", largest_log / MIB);
    println!("| Each replica's most memory | {} MiB |\n", peaks.join(", "));
    target::at_most(&format!("elections in {seconds} s at full load"), elections, 0.0);
    Ok(())
}

pub async fn snapshot(scale: Scale) -> Result<()> {
    let mut replicas = Replicas::start().await?;
    let count = scale.of(STORED_BYTES / STORED_BODY_BYTES as u64);
    let first = &replicas.0[0];
    first.run("queue create stored").await?;
    first
        .bench("stored --only send", first, Work { size: STORED_BODY_BYTES, ..work(count) })
        .await?;
    let leader = replicas.mend().await?;
    let first_term = replicas.highest(TERM)?;

    // The first replica has no invite to come back with.
    let wiped = (1..MEMBERS).find(|member| *member != leader).context("there is no follower")?;
    let [leader, follower] = replicas.0.get_disjoint_mut([leader, wiped])?;
    let stored = disk_mib(&leader.data().join("store"))?;
    let (took, load) = under_load(leader, scale, replace(follower)).await?;
    let elections = leader.metric(TERM)? - first_term;

    println!("\n| A wiped follower, at full load | Postroad |\n|---|---|");
    println!("| The leader's store | {stored:.0} MiB |");
    let over = format!("over {} s", SNAPSHOT_LIMIT.as_secs());
    let took = took.map_or(over, |took| format!("{:.1} s", took.as_secs_f64()));
    println!("| It votes without lag after | {took} |");
    load.print(elections);
    println!();
    target::at_most("elections during the snapshot", elections, 0.0);
    Ok(())
}

/// Wipes a replica, and gives the time from its start until it votes without lag.
async fn replace(follower: &mut Computer) -> Result<Option<Duration>> {
    // The load is under way by then.
    sleep(POLL).await;
    follower.server = None;
    tokio::fs::remove_dir_all(follower.data()).await?;
    let start = Instant::now();
    let rejoin = async {
        follower.restart().await?;
        while voter(follower).await.is_err() {
            sleep(POLL).await;
        }
        Ok(start.elapsed())
    };
    timeout(SNAPSHOT_LIMIT, rejoin).await.ok().transpose()
}

#[derive(Default)]
struct Load {
    messages_per_second: f64,
    /// A change of leader ends the run that is under way, and its messages are not counted.
    failed_runs: u32,
}

impl Load {
    fn print(&self, elections: f64) {
        println!("| Messages of 1 KiB a second | {:.0} |", self.messages_per_second);
        println!("| Runs of the load that failed | {} |", self.failed_runs);
        println!("| Elections | {elections:.0} |");
    }
}

/// Does one run of the usual work after another, until the task has ended.
async fn under_load<T>(
    leader: &Computer,
    scale: Scale,
    task: impl Future<Output = Result<T>>,
) -> Result<(T, Load)> {
    let (run, has_ended) = (work(scale.of(System::Postroad.count())), Cell::new(false));
    let load = async {
        let (start, mut messages, mut load) = (Instant::now(), 0, Load::default());
        while !has_ended.get() {
            match leader.bench(QUEUE, leader, run).await {
                Ok(figures) => messages += figures.messages,
                Err(cause) => {
                    eprintln!("after {} s of load: {cause:#}", start.elapsed().as_secs());
                    load.failed_runs += 1;
                    retry(async || leader.run(&format!("queue purge {QUEUE} --yes")).await).await?;
                }
            }
        }
        load.messages_per_second = messages as f64 / start.elapsed().as_secs_f64();
        Ok(load)
    };
    tokio::try_join!(async { task.await.inspect(|_| has_ended.set(true)) }, load)
}
