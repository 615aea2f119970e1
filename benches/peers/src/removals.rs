//! Looking into a deep backlog, and getting rid of it, while another queue is in use.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use crate::{footprint::memory_mib, middle, postroad::Computer, target, work, workload::Work};

/// The other queue's traffic, which is measured five seconds at a time.
const OTHER: Work = Work { count: 5000, size: 1024, window: 256, rate: Some(1000.0) };
const LOOKUPS: u32 = 20;

pub async fn all(count: u64) -> Result<()> {
    let mut a = Computer::found("a", "").await?;
    for queue in ["other", "purged", "deleted", "expired"] {
        a.run(&format!("queue create {queue}")).await?;
    }
    a.bench("q@gone --only send", &a, work(count)).await?;
    let peak = memory_mib(&a, "VmHWM")?;
    a.restart().await?;
    a.run("outgoing list").await?;
    let (ready, memory) = (a.ready_after, memory_mib(&a, "VmRSS")?);
    println!(
        "An outgoing backlog of {count}: at most {peak:.0} MiB; restarted: ready in {ready:.2?}, {memory:.0} MiB"
    );
    beside_other(&a, "redirect", a.run("outgoing redirect q@gone purged")).await?;
    look_up(&a).await?;
    beside_other(&a, "purge", a.run("queue purge purged --yes")).await?;

    let start = Instant::now();
    a.send_lines("deleted --time-to-be-received 1d", count).await?;
    let lifetime = start.elapsed().mul_f64(1.5) + Duration::from_secs(2);
    a.run("queue delete deleted --yes").await?;
    beside_other(&a, "delete", until_empty(&a)).await?;

    // It is frozen until the last has expired, so that all are due at once.
    a.send_lines(&format!("expired --time-to-be-received {}s", lifetime.as_secs()), count).await?;
    let held = a.run("queue show expired").await?["messages"].as_u64();
    ensure!(held == Some(count), "some expired while they were sent");
    let server = a.server.as_ref().context("it is not running")?;
    server.signal(Signal::STOP);
    tokio::time::sleep(lifetime).await;
    server.signal(Signal::CONT);
    beside_other(&a, "expiry", until_empty(&a)).await?;
    println!("  with at most {:.0} MiB", memory_mib(&a, "VmHWM")?);
    Ok(())
}

/// Each time includes the start of the command, as that of the front shows.
async fn look_up(a: &Computer) -> Result<()> {
    a.run("send purged last --correlation-id far").await?;
    let last = a.run("peek purged --last").await?;
    let text = |field: &str| last[field].to_string().replace('"', "").replace(r"\\", r"\");
    let (id, lookup) = (text("id"), text("lookup_id"));
    let mut times = Vec::new();
    for select in ["--first", "--last", "--before", "--lookup", "--id", "--correlation-id"] {
        let value = match select {
            "--before" | "--lookup" => &lookup,
            "--id" => &id,
            "--correlation-id" => "far",
            _ => "",
        };
        let start = Instant::now();
        for _ in 0..LOOKUPS {
            let found = a.run(&format!("peek purged {select} {value} --count 1")).await?;
            ensure!(!found.is_null(), "peek {select} found nothing");
        }
        times.push(format!("{select} {:.1?}", start.elapsed() / LOOKUPS));
    }
    println!("  peek: {}", times.join(", "));
    Ok(())
}

async fn until_empty(a: &Computer) -> Result<()> {
    while a.run("computer show").await?["messages"].as_u64().context("no count")?
        > OTHER.window as u64
    {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    Ok(())
}

async fn beside_other<T>(
    a: &Computer,
    name: &str,
    removal: impl Future<Output = Result<T>>,
) -> Result<()> {
    let (start, took, mut p99s) = (Instant::now(), Cell::new(None), Vec::new());
    let remove = async { removal.await.map(|_| took.set(Some(start.elapsed()))) };
    let measure = async {
        while took.get().is_none() {
            p99s.extend(a.bench("other", a, OTHER).await?.latency_p99_ms);
        }
        Ok(())
    };
    tokio::try_join!(remove, measure)?;
    let (took, worst) = (took.get().unwrap_or_default(), p99s.iter().copied().fold(0.0, f64::max));
    let usual = middle(p99s).unwrap_or_default();
    println!(
        "  {name}: {took:.1?}; the other queue's p99 was {usual:.1} ms, and at worst {worst:.1} ms"
    );
    target::at_most(&format!("the other queue's p99 during the {name}, in ms"), worst, 50.0);
    Ok(())
}
