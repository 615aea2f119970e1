//! Timeouts that follow a connection's round trip and its progress.

use std::{pin::pin, time::Duration};

use quinn::Connection;
use tokio::time::{Instant, timeout};

const ROUND_TRIPS: u32 = 4;
/// Bounds what a peer can gain by answering slowly.
const LONGEST_ROUND_TRIP: Duration = Duration::from_secs(20);
/// Bounds what a peer can gain by sending slowly.
const LONGEST_PROGRESS: Duration = Duration::from_secs(600);

/// How long to wait for an answer that is given `usual` on a fast line.
pub fn patience(connection: &Connection, usual: Duration) -> Duration {
    usual + connection.rtt().min(LONGEST_ROUND_TRIP) * ROUND_TRIPS
}

/// Gives up on `work` once the connection's streams have moved nothing for its [`patience`].
pub async fn while_moving<T>(
    connection: &Connection,
    usual: Duration,
    work: impl Future<Output = T>,
) -> Option<T> {
    let moved = || {
        let stats = connection.stats();
        stats.frame_rx.stream + stats.frame_tx.stream
    };
    let (began, mut work) = (Instant::now(), pin!(work));
    let (mut seen, mut seen_at) = (moved(), began);
    loop {
        if let Ok(done) = timeout(usual / 10, &mut work).await {
            return Some(done);
        }
        if moved() != seen {
            (seen, seen_at) = (moved(), Instant::now());
        }
        if seen_at.elapsed() >= patience(connection, usual) || began.elapsed() >= LONGEST_PROGRESS {
            return None;
        }
    }
}
