//! A pool of readers on one queue: plain, ordered by group, and beside a long backlog.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use postroad_client::{Client, Delivery, Draft, Select};

use crate::{RUNS, footprint::memory_mib, middle, postroad::Computer, target, work, workload};

const READERS: usize = 8;
const GROUPS: u32 = 1000;
/// What a reader asks for at once.
const BATCH: usize = 32;
const COUNT: u32 = 200_000;
const BACKLOG: u32 = 1_000_000;
const PATIENCE: Duration = Duration::from_secs(120);

pub async fn all() -> Result<()> {
    let a = Computer::found("a", "").await?;
    a.run("queue create plain").await?;
    for queue in ["ordered", "stuck"] {
        a.run(&format!("queue create {queue} --ordered-by group")).await?;
    }
    let client = Client::local(a.data()).await?;
    send_all(&client, "stuck", BACKLOG, |_| Draft::new("x").group("stuck")).await?;
    let stuck = client.open("stuck").await?;
    let _held = stuck.receive(Select::First, PATIENCE).await?.context("the queue is empty")?;

    let mut rates = [const { Vec::new() }; 3];
    // They take turns, since the machine's speed drifts. The first turn warms up.
    for _ in 0..=RUNS {
        for (queue, rates) in ["plain", "ordered", "stuck"].into_iter().zip(&mut rates) {
            rates.push(run(&a, queue).await?);
        }
    }
    let [plain, ordered, stuck] =
        rates.map(|rates| middle(rates[1..].to_vec()).unwrap_or_default());
    println!("\n{:<52}{:>12}", format!("A pool of {READERS} readers"), "a second");
    println!("{:<52}{plain:>12.0}", "a plain queue");
    println!("{:<52}{ordered:>12.0}", format!("ordered, over {GROUPS} groups"));
    println!("{:<52}{stuck:>12.0}", "the same, behind a million of a group that is held");
    target::at_least("ordered groups, over a plain queue", ordered / plain, 0.7);
    target::at_least("behind a long group, over without one", stuck / ordered, 0.9);
    Ok(())
}

/// What a million scheduled messages cost while they wait, and how fast they come once due.
pub async fn scheduled() -> Result<()> {
    const DELAY: Duration = Duration::from_secs(45);
    let mut a = Computer::found("a", "").await?;
    a.run("queue create q").await?;
    let (client, due) = (Client::local(a.data()).await?, std::time::SystemTime::now() + DELAY);
    let numbered = |number| Draft::new("x").app_specific(number).deliver_at(due);
    send_all(&client, "q", BACKLOG, numbered).await?;
    a.restart().await?;
    let client = Client::local(a.data()).await?;
    let reader = client.open("q").await?;
    let waiting = client.queue("q").await?.scheduled;
    ensure!(waiting == u64::from(BACKLOG), "only {waiting} messages are still scheduled");
    let memory = memory_mib(&a, "VmRSS")?;
    let mut next = 0;
    while next < BACKLOG {
        let batch = reader.receive_many(Select::First, 1000, PATIENCE).await?;
        ensure!(!batch.is_empty() && due.elapsed().is_ok(), "message {next} is missing or early");
        for delivery in &batch {
            ensure!(
                delivery.message().properties().app_specific == next,
                "message {next} is out of order"
            );
            next += 1;
        }
        Delivery::confirm_all(batch).await?;
    }
    println!(
        "\nA million scheduled messages: {memory:.0} MiB after a restart, and all received {:.1} s after their time",
        due.elapsed()?.as_secs_f64()
    );
    Ok(())
}

/// Sends and receives at once, and returns the messages a second.
async fn run(computer: &Computer, queue: &str) -> Result<f64> {
    let (is_ordered, noise, size) = (queue != "plain", workload::noise(), work(0).size);
    let mut bodies = noise.chunks_exact(size).cycle();
    let draft = |number| {
        let draft = Draft::new(bodies.next().unwrap_or_default().to_vec()).app_specific(number);
        if is_ordered { draft.group((number % GROUPS).to_string()) } else { draft }
    };
    let (next, left) = (RefCell::new(Vec::from_iter(0..GROUPS)), Cell::new(COUNT));
    let done = tokio::sync::Notify::new();
    let read = async |_| -> Result<()> {
        let reader = Client::local(computer.data()).await?.open(queue).await?;
        loop {
            let batch = reader.receive_many(Select::First, BATCH, PATIENCE).await?;
            ensure!(!batch.is_empty(), "{} messages did not come", left.get());
            for number in batch.iter().map(|it| it.message().properties().app_specific) {
                let next = &mut next.borrow_mut()[(number % GROUPS) as usize];
                ensure!(!is_ordered || number == *next, "message {number} is out of order");
                *next += GROUPS;
            }
            let count = batch.len() as u32;
            Delivery::confirm_all(batch).await?;
            left.set(left.get() - count);
            if left.get() == 0 {
                done.notify_one();
            }
        }
    };
    let receiving = async {
        tokio::select! {
            failed = try_join_all((0..READERS).map(read)) => failed.map(drop),
            () = done.notified() => Ok(()),
        }
    };
    let (client, start) = (Client::local(computer.data()).await?, Instant::now());
    tokio::try_join!(send_all(&client, queue, COUNT, draft), receiving)?;
    Ok(f64::from(COUNT) / start.elapsed().as_secs_f64())
}

pub async fn send_all(
    client: &Client,
    to: &str,
    count: u32,
    mut draft: impl FnMut(u32) -> Draft,
) -> Result<()> {
    let mut unconfirmed = VecDeque::new();
    for number in 0..count {
        unconfirmed.push_back(client.submit(to, draft(number)).await?);
        if unconfirmed.len() >= work(0).window
            && let Some(oldest) = unconfirmed.pop_front()
        {
            tokio::task::unconstrained(oldest).await?;
        }
    }
    for send in unconfirmed {
        send.await?;
    }
    Ok(())
}
