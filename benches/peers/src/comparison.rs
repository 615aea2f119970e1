//! The same work on each system.

use anyhow::{Context, Result};

use crate::{
    disk, median, medians,
    nats::Nats,
    postroad::Computer,
    rabbitmq::Broker,
    target, work,
    workload::{Figures, Work},
};

const WORKS: [&str; 3] = ["one computer", "forwarded", "one at a time"];
/// How long each run of the latency measurement lasts.
const LATENCY_SECONDS: f64 = 4.0;

fn one_at_a_time(count: u64) -> Work {
    Work { window: 1, ..work(count) }
}

/// Each system runs alone, with counts that keep it busy for a few seconds.
pub async fn throughput() -> Result<()> {
    let (ours, bare) = postroad().await?;
    println!("{:<24}{:>22}{:>22}{:>22}", "Messages a second", WORKS[0], WORKS[1], WORKS[2]);
    let print = |name: &str, theirs: [Figures; 3]| {
        let cell = |index: usize| {
            let (ours, theirs) =
                (ours[index].messages_per_second, theirs[index].messages_per_second);
            format!("{theirs:.0} ({:.1}x)", ours / theirs)
        };
        println!("{name:<24}{:>22}{:>22}{:>22}", cell(0), cell(1), cell(2));
    };
    print("Postroad", ours);
    print("RabbitMQ, quorum queue", rabbitmq().await?);
    print("NATS, sync always", nats(true).await?);
    let unsynced = nats(false).await?;
    print("NATS, no fsync", unsynced);
    println!("{:<68}{:>22.0}", "Bare synced writes", bare.messages_per_second);
    println!("In brackets: Postroad's rate over that one. NATS was {}.", Nats::version()?);
    let over = |index: usize, theirs: Figures| {
        ours[index].messages_per_second / theirs.messages_per_second
    };
    target::at_least("one computer, over NATS without fsync", over(0, unsynced[0]), 2.25);
    target::at_least("forwarded, over NATS without fsync", over(1, unsynced[1]), 1.4);
    target::at_least("one at a time, over bare synced writes", over(2, bare), 0.8);
    Ok(())
}

/// Also gives the rate of bare synced writes.
async fn postroad() -> Result<([Figures; 3], Figures)> {
    let a = Computer::found("a", "").await?;
    a.run("queue create q").await?;
    let local = median(work(400_000), async |work| a.bench("q", &a, work).await).await?;
    let [single, bare] = medians([one_at_a_time(8_000); 2], async |index, work| match index {
        0 => a.bench("q", &a, work).await,
        _ => disk::synced_writes(work),
    })
    .await?;
    let b = a.invite("b", "").await?;
    b.run("queue create q").await?;
    let forwarded = median(work(200_000), async |work| a.bench("q@b", &b, work).await).await?;
    Ok(([local, forwarded, single], bare))
}

async fn rabbitmq() -> Result<[Figures; 3]> {
    let a = Broker::start().await?;
    let local = median(work(80_000), async |work| a.bench(&a, work).await).await?;
    let single = median(one_at_a_time(3_000), async |work| a.bench(&a, work).await).await?;
    let b = Broker::start().await?;
    a.shovel_to(&b).await?;
    Ok([local, median(work(30_000), async |work| a.bench(&b, work).await).await?, single])
}

async fn nats(sync: bool) -> Result<[Figures; 3]> {
    let (many, few) = if sync { (4_000, 3_000) } else { (100_000, 10_000) };
    let alone = Nats::alone(sync).await?;
    let local = median(work(many), async |work| alone.bench(&alone, work).await).await?;
    let single = median(one_at_a_time(few), async |work| alone.bench(&alone, work).await).await?;
    drop(alone);
    let (leaf, hub) = Nats::leaf_and_hub(sync).await?;
    Ok([local, median(work(many), async |work| leaf.bench(&hub, work).await).await?, single])
}

/// On one computer, at half of RabbitMQ's peak rate and at half of Postroad's.
pub async fn latency() -> Result<()> {
    let half_of = |peak: Figures| {
        let rate = (peak.messages_per_second / 2.0).round();
        Work { rate: Some(rate), ..work((rate * LATENCY_SECONDS) as u64) }
    };
    let print = |name: &str, work: Work, figures: Figures| {
        let [rate, p50, p99, p999] =
            [work.rate, figures.latency_p50_ms, figures.latency_p99_ms, figures.latency_p999_ms]
                .map(Option::unwrap_or_default);
        println!("{name:<24}{rate:>10.0}{p50:>10.2}{p99:>10.2}{p999:>10.2}");
    };
    println!("{:<24}{:>10}{:>10}{:>10}{:>10}", "Latency in ms", "a second", "p50", "p99", "p99.9");
    let broker = Broker::start().await?;
    let theirs =
        half_of(median(work(50_000), async |work| broker.bench(&broker, work).await).await?);
    print(
        "RabbitMQ, quorum queue",
        theirs,
        median(theirs, async |work| broker.bench(&broker, work).await).await?,
    );
    drop(broker);

    let a = Computer::found("a", "").await?;
    a.run("queue create q").await?;
    let ours = half_of(median(work(200_000), async |work| a.bench("q", &a, work).await).await?);
    let run = async |work| a.bench("q", &a, work).await;
    print("Postroad", theirs, median(theirs, run).await?);
    let figures = median(ours, run).await?;
    print("Postroad", ours, figures);
    let p99 = figures.latency_p99_ms.context("no latency was measured")?;
    target::at_most("p99 at half of Postroad's peak, in ms", p99, 10.0);
    Ok(())
}
