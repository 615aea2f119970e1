//! One measured run: a sender and a reader at once, on any messaging system.
//!
//! The comparison in `benches/peers` compiles this same file, so every system does the same work.

use std::{
    collections::VecDeque,
    time::{Duration, Instant, SystemTime},
};

use futures_util::FutureExt;
use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

/// A body begins with this, its number, and when it was due to be sent.
const MARK: [u8; 8] = *b"postroad";
pub(crate) const SMALLEST_BODY_BYTES: usize = 24;
/// Bodies are cut from this much random data, which is more than any compressor looks back over.
const NOISE_BYTES: usize = 16 << 20;
/// A reader that waits this long for the next message takes the rest for lost.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Work {
    pub(crate) count: u64,
    pub(crate) size: usize,
    /// The most sends that are unconfirmed at once.
    pub(crate) window: usize,
    /// Messages a second; without it, as fast as the window allows.
    pub(crate) rate: Option<f64>,
}

pub(crate) trait Sender {
    type Error;
    type Confirmation: Future<Output = Result<(), Self::Error>> + Unpin;

    async fn submit(&mut self, body: Vec<u8>) -> Result<Self::Confirmation, Self::Error>;
}

pub(crate) trait Receiver {
    type Error;

    /// Shows the next body to `accept`, and confirms it if that says so. False if none came in time.
    async fn next(&mut self, accept: impl FnOnce(&[u8]) -> bool) -> Result<bool, Self::Error>;

    /// Waits until the confirmations have been handed over.
    async fn finish(&mut self) -> Result<(), Self::Error>;
}

/// What a reader got.
pub(crate) struct Tally {
    seen: Vec<bool>,
    pub(crate) received: u64,
    pub(crate) duplicates: u64,
    /// Whether it met a message that no benchmark sent.
    pub(crate) foreign: bool,
    /// In microseconds, from when each message was due, so that a stalled sender hides nothing.
    latencies: Histogram<u64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Figures {
    pub(crate) messages: u64,
    pub(crate) seconds: f64,
    pub(crate) messages_per_second: f64,
    pub(crate) latency_p50_ms: Option<f64>,
    pub(crate) latency_p99_ms: Option<f64>,
    pub(crate) latency_p999_ms: Option<f64>,
}

impl Figures {
    pub(crate) fn new(messages: u64, elapsed: Duration, tally: Option<&Tally>) -> Self {
        let at =
            |quantile| tally.map(|tally| tally.latencies.value_at_quantile(quantile) as f64 / 1e3);
        Self {
            messages,
            seconds: elapsed.as_secs_f64(),
            messages_per_second: (messages as f64 / elapsed.as_secs_f64()).round(),
            latency_p50_ms: at(0.5),
            latency_p99_ms: at(0.99),
            latency_p999_ms: at(0.999),
        }
    }
}

/// Random bytes to cut bodies from. Make it before the clock starts.
pub(crate) fn noise() -> Vec<u8> {
    let mut noise = vec![0; NOISE_BYTES];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    noise
}

pub(crate) async fn send<S: Sender>(
    sender: &mut S,
    work: Work,
    noise: &[u8],
) -> Result<(), S::Error> {
    let (start, start_micros) = (Instant::now(), micros_now());
    let mut bodies = noise.chunks_exact(work.size).cycle();
    let mut unconfirmed = VecDeque::with_capacity(work.window);
    for number in 0..work.count {
        if unconfirmed.len() >= work.window
            && let Some(oldest) = unconfirmed.pop_front()
        {
            // Unconstrained, or the runtime would cut each burst of ready confirmations short.
            tokio::task::coop::unconstrained(oldest).await?;
        }
        let due = match work.rate {
            Some(rate) => {
                let offset = Duration::from_secs_f64(number as f64 / rate);
                if start.elapsed() < offset {
                    tokio::time::sleep_until((start + offset).into()).await;
                }
                start_micros + offset.as_micros() as u64
            }
            None => micros_now(),
        };
        let mut body = bodies.next().unwrap_or_default().to_vec();
        body[..SMALLEST_BODY_BYTES]
            .copy_from_slice([MARK, number.to_le_bytes(), due.to_le_bytes()].as_flattened());
        unconfirmed.push_back(sender.submit(body).await?);
    }
    futures_util::future::try_join_all(unconfirmed).map(|all| all.map(drop)).await
}

/// Reads until every message has come, one is foreign, or none comes in time.
pub(crate) async fn receive<R: Receiver>(receiver: &mut R, count: u64) -> Result<Tally, R::Error> {
    let latencies = Histogram::new(3).expect("three digits are within its range");
    let mut tally = Tally {
        seen: vec![false; count as usize],
        received: 0,
        duplicates: 0,
        foreign: false,
        latencies,
    };
    while tally.received < count && !tally.foreign && receiver.next(|body| tally.add(body)).await? {
    }
    receiver.finish().await?;
    Ok(tally)
}

impl Tally {
    fn add(&mut self, body: &[u8]) -> bool {
        let stamp = match body.as_chunks().0 {
            [MARK, number, due, ..] => {
                self.seen.get_mut(u64::from_le_bytes(*number) as usize).map(|seen| (seen, *due))
            }
            _ => None,
        };
        let Some((seen, due)) = stamp else {
            self.foreign = true;
            return false;
        };
        if std::mem::replace(seen, true) {
            self.duplicates += 1;
        } else {
            self.received += 1;
            self.latencies.record(micros_now().saturating_sub(u64::from_le_bytes(due))).ok();
        }
        true
    }
}

fn micros_now() -> u64 {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros() as u64
}
