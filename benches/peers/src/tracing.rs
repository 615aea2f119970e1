//! What tracing costs, from one computer to another: off, at 1% and at 100%.
//!
//! A shared machine's speed drifts by more than 1% sampling costs. So the three take turns in many
//! short runs, and each run is compared with the untraced one of its own round.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
    time::Duration,
};

use anyhow::Result;

use crate::{middle, postroad::Computer, target, work};

const RATIOS: [Option<&str>; 3] = [None, Some("0.01"), Some("1")];
const ROUNDS: usize = 31;
const MESSAGES: u64 = 40_000;
/// So that no run pays for the flushes and exports of the one before.
const REST: Duration = Duration::from_millis(100);
/// Longer than a span waits for its batch to fill.
const LAST_EXPORT: Duration = Duration::from_millis(1500);

pub async fn cost() -> Result<()> {
    let collector = start_collector()?;
    let mut pairs = Vec::new();
    for ratio in RATIOS {
        let flags = ratio.map(|ratio| format!("--otlp-endpoint {collector} --trace-ratio {ratio}"));
        let flags = flags.unwrap_or_default();
        let source = Computer::found("a", &flags).await?;
        let target = source.invite("b", &flags).await?;
        target.run("queue create q").await?;
        pairs.push([source, target]);
    }
    let mut rates: [Vec<f64>; 3] = Default::default();
    for turn in (0..ROUNDS).flat_map(|round| (round..round + 3).map(|turn| turn % 3)) {
        let [source, target] = &pairs[turn];
        rates[turn].push(source.bench("q@b", target, work(MESSAGES)).await?.messages_per_second);
        tokio::time::sleep(REST).await;
    }
    tokio::time::sleep(LAST_EXPORT).await;

    println!("Sampled  a second  of off  95% interval  CPU us each     spans  dropped");
    for ((ratio, ours), pair) in RATIOS.iter().zip(&rates).zip(&pairs) {
        let sum = |of: &dyn Fn(&Computer) -> Result<f64>| pair.iter().map(of).sum::<Result<f64>>();
        let cpu = sum(&Computer::cpu_seconds)? * 1e6 / (ROUNDS as u64 * MESSAGES) as f64;
        let spans = sum(&|computer| computer.metric("postroad_spans_exported_total"))?;
        let dropped = sum(&|computer| computer.metric("postroad_spans_dropped_total"))?;
        let shares = ours.iter().zip(&rates[0]).map(|(ours, off)| 100.0 * ours / off);
        let [low, share, high] = median_with_interval(shares.collect());
        println!(
            "{:7}  {:8.0}  {share:5.1}%  {low:5.1}-{high:5.1}%  {cpu:11.1}  {spans:8}  {dropped:7}",
            ratio.unwrap_or("off"),
            middle(ours.clone()).unwrap_or_default(),
        );
        if *ratio == Some("1") {
            target::at_least("every message traced, over untraced", share / 100.0, 0.85);
        }
    }
    Ok(())
}

/// The true median lies, 19 times in 20, within √n places of the middle of n values.
fn median_with_interval(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    let (middle, places) = (values.len() / 2, (values.len() as f64).sqrt().ceil() as usize);
    [middle - places, middle, middle + places].map(|place| values[place])
}

/// Starts an HTTP server that takes any request, and returns its URL.
fn start_collector() -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", listener.local_addr()?);
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || discard_requests(&stream));
        }
    });
    Ok(url)
}

fn discard_requests(mut stream: &TcpStream) -> io::Result<()> {
    let (mut requests, mut line, mut length) = (BufReader::new(stream), String::new(), 0);
    while requests.read_line(&mut line)? > 0 {
        if let Some(value) = line.to_lowercase().strip_prefix("content-length:") {
            length = value.trim().parse().map_err(io::Error::other)?;
        } else if line == "\r\n" {
            io::copy(&mut requests.by_ref().take(length), &mut io::sink())?;
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")?;
        }
        line.clear();
    }
    Ok(())
}
