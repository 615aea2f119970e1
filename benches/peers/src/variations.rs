//! Postroad alone, on other kinds of work.

use std::{net::UdpSocket, time::Duration};

use anyhow::Result;

use crate::{
    median, network,
    postroad::Computer,
    work,
    workload::{Figures, Work},
};

const ROUND_TRIP: Duration = Duration::from_millis(100);

pub async fn all() -> Result<()> {
    println!("{:<52}{:>12}{:>10}", "Postroad", "a second", "MiB/s");
    local().await?;
    routed().await?;
    distant().await
}

async fn row(name: &str, work: Work, run: impl AsyncFnMut(Work) -> Result<Figures>) -> Result<()> {
    let rate = median(work, run).await?.messages_per_second;
    println!("{name:<52}{rate:>12.0}{:>10.1}", rate * work.size as f64 / f64::from(1 << 20));
    Ok(())
}

async fn local() -> Result<()> {
    let a = Computer::found("a", "").await?;
    a.run("queue create q").await?;
    a.run("queue create tx --transactional").await?;
    for (name, size, count) in [
        ("1 KiB", 1024, 300_000),
        ("64 B", 64, 400_000),
        ("64 KiB", 64 << 10, 8_000),
        ("4 MiB", 4 << 20, 120),
    ] {
        row(&format!("one computer, {name}"), Work { size, ..work(count) }, async |work| {
            a.bench("q", &a, work).await
        })
        .await?;
    }
    row("one computer, transactional", work(200_000), async |work| {
        a.bench("tx --transactional", &a, work).await
    })
    .await
}

async fn routed() -> Result<()> {
    let r = Computer::found("r", "").await?;
    let (a, b) = (r.invite("a", "--via r").await?, r.invite("b", "--via r").await?);
    b.run("queue create q").await?;
    b.run("queue create tx --transactional").await?;
    a.run("queue create reports").await?;
    a.run("computer set --report-queue reports").await?;
    for (name, flags, count) in [
        ("through a router", "q@b", 100_000),
        ("through a router, transactional", "tx@b --transactional", 100_000),
        (
            "through a router, journaled and with 4 reports each",
            "q@b --journal positive --trace",
            30_000,
        ),
    ] {
        row(name, work(count), async |work| a.bench(flags, &b, work).await).await?;
    }
    Ok(())
}

async fn distant() -> Result<()> {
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
