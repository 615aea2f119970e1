//! Memory, disk and time when idle, with a backlog, and over a long run.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{median, middle, postroad::Computer, target, work};

pub const MIB: f64 = (1 << 20) as f64;
const IDLE: Duration = Duration::from_secs(10);
const EMPTY_QUEUES: usize = 10_000;
/// How long space is given to come back, and what counts as back.
const RECLAIM_TIMEOUT: Duration = Duration::from_secs(60);
const RECLAIMED_MIB: f64 = 64.0;
const STEADY_MINUTES: u32 = 10;

pub async fn idle() -> Result<()> {
    let mut a = Computer::found("a", "").await?;
    let (first_start, before) = (a.ready_after, a.cpu_seconds()?);
    tokio::time::sleep(IDLE).await;
    let (memory, cpu) = (memory_mib(&a, "VmRSS")?, a.cpu_seconds()? - before);
    println!("Idle: ready in {first_start:.2?}, {memory:.0} MiB, {cpu:.2} s of CPU in {IDLE:?}");

    let creations = stream::iter(0..EMPTY_QUEUES)
        .map(async |number| a.run(&format!("queue create q{number}")).await.map(drop));
    creations.buffer_unordered(8).try_collect::<()>().await?;
    let added = memory_mib(&a, "VmRSS")? - memory;
    a.restart().await?;
    a.run("queue list").await?;
    let again = memory_mib(&a, "VmRSS")? - memory;
    println!(
        "{EMPTY_QUEUES} empty queues: {added:.0} MiB more; after a restart {again:.0} MiB more, ready in {:.2?}",
        a.ready_after
    );
    target::at_most("idle, in MiB", memory, 30.0);
    target::at_most("empty queues, in MiB more", added.max(again), 40.0);
    Ok(())
}

pub async fn backlog(count: u64) -> Result<()> {
    let mut a = Computer::found("a", "").await?;
    a.run("queue create q").await?;
    let shallow =
        median(work(200_000), async |work| a.bench("q", &a, work).await).await?.messages_per_second;
    a.restart().await?;

    let filled = a.bench("q --only send", &a, work(count)).await?.messages_per_second;
    let (peak, disk) = (memory_mib(&a, "VmHWM")?, disk_mib(&a.data())?);
    println!(
        "A backlog of {count}: filled at {filled:.0} a second, with at most {peak:.0} MiB; {disk:.0} MiB on disk"
    );
    a.restart().await?;
    let restarted = memory_mib(&a, "VmRSS")?;
    println!("  restarted: ready in {:.2?}, {restarted:.0} MiB", a.ready_after);
    target::at_most("filling and after a restart, in MiB", peak.max(restarted), 150.0);
    target::at_most("ready after a restart, in seconds", a.ready_after.as_secs_f64(), 0.5);
    let drained = a.bench("q --only receive", &a, work(count)).await?.messages_per_second;
    let (share, peak) = (drained / shallow * 100.0, memory_mib(&a, "VmHWM")?);
    println!(
        "  drained at {drained:.0} a second, {share:.0}% of the shallow rate of {shallow:.0}, with at most {peak:.0} MiB"
    );

    let start = Instant::now();
    while disk_mib(&a.data())? > RECLAIMED_MIB && start.elapsed() < RECLAIM_TIMEOUT {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    println!("  {:.0} MiB on disk {:.0?} later", disk_mib(&a.data())?, start.elapsed());
    Ok(())
}

pub async fn steady() -> Result<()> {
    let a = Computer::found("a", "").await?;
    a.run("queue create q").await?;
    println!("Steady traffic  a second  of a new computer's  MiB  MiB on disk");
    for minute in 1..=STEADY_MINUTES {
        // The machine's own speed drifts, so a new computer takes every third turn.
        let (start, mut rates, mut controls) = (Instant::now(), Vec::new(), Vec::new());
        while start.elapsed() < Duration::from_secs(60) {
            let new = Computer::found("new", "").await?;
            new.run("queue create q").await?;
            controls.push(new.bench("q", &new, work(200_000)).await?.messages_per_second);
            drop(new);
            for _ in 0..2 {
                rates.push(a.bench("q", &a, work(400_000)).await?.messages_per_second);
            }
        }
        let [rate, control] = [rates, controls].map(|rates| middle(rates).unwrap_or_default());
        let (share, memory, disk) =
            (100.0 * rate / control, memory_mib(&a, "VmRSS")?, disk_mib(&a.data())?);
        println!("minute {minute:<7}  {rate:8.0}  {share:18.0}%  {memory:3.0}  {disk:11.0}");
    }
    Ok(())
}

pub fn memory_mib(computer: &Computer, field: &str) -> Result<f64> {
    let status = computer.proc("status")?;
    let kib = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1));
    Ok(kib.context("no such field")?.parse::<f64>()? / 1024.0)
}

pub fn disk_mib(path: &Path) -> Result<f64> {
    use std::os::unix::fs::MetadataExt;

    let mut total = 0.0;
    for entry in std::fs::read_dir(path)? {
        // Files come and go under a running store.
        let Ok((path, metadata)) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))
        else {
            continue;
        };
        total += if metadata.is_dir() {
            disk_mib(&path)?
        } else {
            metadata.blocks() as f64 * 512.0 / MIB
        };
    }
    Ok(total)
}
