//! Each system on slow, metered, flapping and firewalled lines.
//!
//! A trial is one scenario on one system. It is this program again, in namespaces of its own, whose
//! end takes every server and interface with it. Trials mostly wait, so they run side by side.

mod cells;
mod line;
mod nats;
mod pair;
mod postroad;
mod rabbitmq;
mod scenarios;

use std::{process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
    sync::Semaphore,
    time::{Instant, timeout_at},
};

use self::scenarios::{SCENARIOS, WAITING, window};
use crate::{
    choice,
    server::{SCRATCH, scratch},
};

/// The first argument of a trial.
pub const TRIAL: &str = "links-trial";
/// Each system's name and heading.
const SYSTEMS: [(&str, &str); 4] = [
    ("postroad", "Postroad"),
    ("metered", "With `--metered`"),
    ("nats", "NATS leaf node"),
    ("rabbitmq", "RabbitMQ shovel"),
];
/// For a trial that hangs, beyond its window.
const PATIENCE: Duration = Duration::from_secs(900);

/// Why a scenario is not run on a system.
fn exemption(scenario: &str, system: &str) -> Option<&'static str> {
    match (scenario, system) {
        ("idle-tcp", "nats" | "rabbitmq") => Some("The same: it uses TCP"),
        ("neighbour", "rabbitmq") => Some("Does not apply: no directory"),
        _ => None,
    }
}

/// Prints the table. `LINKS` may name the scenarios and the systems to run.
pub async fn table() -> Result<()> {
    let (scenarios, systems) = choice::of("LINKS", &SCENARIOS, &SYSTEMS)?;
    let window = window()?;

    let cores = Semaphore::new(std::thread::available_parallelism()?.get());
    let trials = scenarios.iter().flat_map(|&(scenario, rows)| {
        let cores = &cores;
        systems.iter().map(move |&(system, _)| cells_of(scenario, system, rows.len(), cores))
    });
    let results = try_join_all(trials).await?;

    let headings: Vec<&str> = systems.iter().map(|&(_, heading)| heading).collect();
    println!("| Situation | {} |\n|---|{}", headings.join(" | "), "---|".repeat(systems.len()));
    for ((_, rows), columns) in scenarios.iter().zip(results.chunks(systems.len())) {
        for (index, row) in rows.iter().enumerate() {
            let cells: Vec<&str> = columns.iter().map(|column| column[index].as_str()).collect();
            println!("| {row} | {} |", cells.join(" | "));
        }
    }
    let control = std::fs::read_to_string("/proc/sys/net/ipv4/tcp_congestion_control")?;
    println!(
        "\nA day and a month are extrapolated from {} s. TCP's congestion control was `{}`, and NATS was {}.",
        window.as_secs(),
        control.trim(),
        crate::nats::Nats::version()?
    );
    Ok(())
}

/// Runs a trial, which has one of the cores to itself until it only waits.
async fn cells_of(
    scenario: &str,
    system: &str,
    rows: usize,
    cores: &Semaphore,
) -> Result<Vec<String>> {
    if let Some(reason) = exemption(scenario, system) {
        return Ok(vec![reason.into(); rows]);
    }
    let mut core = Some(cores.acquire().await?);
    let (directory, deadline) = (scratch()?, Instant::now() + PATIENCE + 2 * window()?);
    let mut trial = Command::new("unshare")
        .args("--map-root-user --net --pid --mount-proc --kill-child".split(' '))
        .arg(std::env::current_exe()?)
        .args([TRIAL, scenario, system])
        .env(SCRATCH, directory.path())
        // Dozens of brokers share the cores, so none may spin while it waits.
        .env("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "+sbwt none +sbwtdcpu none +sbwtdio none")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .context("cannot start unshare, which comes with util-linux")?;
    let mut lines = BufReader::new(trial.stdout.take().context("no pipe")?).lines();
    let mut cells = Vec::new();
    let ending = loop {
        match timeout_at(deadline, lines.next_line()).await {
            Ok(line) => match line? {
                Some(line) if line == WAITING => drop(core.take()),
                Some(cell) => cells.push(cell),
                None => break "Failed",
            },
            Err(_) => break "Ran out of time",
        }
    };
    trial.kill().await?;
    cells.resize(rows, ending.into());
    eprintln!("{scenario}, {system}: {}", cells.join(" | "));
    Ok(cells)
}

/// Runs in a trial's namespaces.
pub async fn trial(scenario: &str, system: &str) -> Result<()> {
    ensure!(std::process::id() == 1, "a trial needs namespaces of its own; use the part `links`");
    let outcome = match system {
        "nats" => scenarios::run::<nats::LeafAndHub>(scenario, false).await,
        "rabbitmq" => scenarios::run::<rabbitmq::Brokers>(scenario, false).await,
        _ => scenarios::run::<postroad::Computers>(scenario, system == "metered").await,
    };
    if let Err(cause) = outcome {
        println!("Failed: {}", format!("{cause:#}").lines().next().unwrap_or_default());
    }
    Ok(())
}
