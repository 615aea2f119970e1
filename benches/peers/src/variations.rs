//! Postroad alone, on other kinds of work.

use std::{net::UdpSocket, time::Duration};

use anyhow::Result;

use crate::{
    fan_out, median, medians, network, pool,
    postroad::Computer,
    target, work,
    workload::{Figures, Work},
};

const ROUND_TRIP: Duration = Duration::from_millis(100);

pub async fn all() -> Result<()> {
    println!("{:<52}{:>12}{:>10}", "Postroad", "a second", "MiB/s");
    let (small, reported) = (local().await?, routed().await?);
    distant().await?;
    target::at_least("64 B, over 1 KiB", small, 2.0);
    target::at_least("journaled and with 4 reports, over plain", reported, 0.4);
    pool::all().await?;
    pool::scheduled().await?;
    fan_out::all().await
}

/// Prints the rate, and returns it.
fn print(name: &str, work: Work, figures: Figures) -> f64 {
    let rate = figures.messages_per_second;
    println!("{name:<52}{rate:>12.0}{:>10.1}", rate * work.size as f64 / f64::from(1 << 20));
    rate
}

async fn row(name: &str, work: Work, run: impl AsyncFnMut(Work) -> Result<Figures>) -> Result<f64> {
    Ok(print(name, work, median(work, run).await?))
}

/// Returns the rate of small messages over the usual one.
async fn local() -> Result<f64> {
    let a = Computer::found("a", "").await?;
    a.run("queue create q").await?;
    a.run("queue create tx --transactional").await?;
    let works = [work(300_000), Work { size: 64, ..work(400_000) }];
    let [usual, small] = medians(works, async |_, work| a.bench("q", &a, work).await).await?;
    let usual = print("one computer, 1 KiB", works[0], usual);
    let small = print("one computer, 64 B", works[1], small);
    for (name, size, count) in [("64 KiB", 64 << 10, 8_000), ("4 MiB", 4 << 20, 120)] {
        row(&format!("one computer, {name}"), Work { size, ..work(count) }, async |work| {
            a.bench("q", &a, work).await
        })
        .await?;
    }
    row("one computer, transactional", work(200_000), async |work| {
        a.bench("tx --transactional", &a, work).await
    })
    .await?;
    Ok(small / usual)
}

/// Returns the rate with a journal and reports over the plain one.
async fn routed() -> Result<f64> {
    let r = Computer::found("r", "").await?;
    let (a, b) = (r.invite("a", "--via r").await?, r.invite("b", "--via r").await?);
    b.run("queue create q").await?;
    b.run("queue create tx --transactional").await?;
    a.run("queue create reports").await?;
    a.run("computer set --report-queue reports").await?;
    let routed = async |name, flags, count| {
        row(name, work(count), async |work| a.bench(flags, &b, work).await).await
    };
    routed("through a router, transactional", "tx@b --transactional", 100_000).await?;
    let plain = routed("through a router", "q@b", 100_000).await?;
    let name = "through a router, journaled and with 4 reports each";
    Ok(routed(name, "q@b --journal positive --trace", 30_000).await? / plain)
}

async fn distant() -> Result<f64> {
    let listen = UdpSocket::bind("127.0.0.1:0")?.local_addr()?;
    let link = network::long_link(listen, ROUND_TRIP / 2).await?;
    let a =
        Computer::found("a", &format!("--listen {listen} --advertise {}", link.address)).await?;
    let b = a.invite("b", "--via a").await?;
    b.run("queue create q").await?;
    row("forwarded over a 100 ms round trip", work(60_000), async |work| {
        a.bench("q@b", &b, work).await
    })
    .await
}
