//! Noticing that a replica has stopped answering, long before QUIC would.

use std::time::Duration;

use bytes::Bytes;
use quinn::Connection;
use tokio::time::sleep;

/// A tick is so many round trips, so that a long line, which may be metered, is seldom probed.
const ROUND_TRIPS_PER_TICK: u32 = 20;
const SHORTEST_TICK: Duration = Duration::from_millis(100);
/// That of QUIC's keep-alive, which then does the probing.
const LONGEST_TICK: Duration = Duration::from_secs(2);
/// How long a probe has, besides three round trips. Too little costs only a needless greeting.
const PROBE_PATIENCE: Duration = Duration::from_millis(150);
const HEARING_PAUSE: Duration = Duration::from_millis(50);

/// A time in which nothing has come on a connection.
pub(super) struct Silence<'a> {
    connection: &'a Connection,
    received: u64,
}

impl<'a> Silence<'a> {
    /// Waits until even a probe goes unanswered.
    pub(super) async fn begun(connection: &'a Connection) -> Self {
        // The least, since a busy line seems longer than it is.
        let mut round_trip = connection.rtt();
        loop {
            let silence = Self { connection, received: received(connection) };
            round_trip = round_trip.min(connection.rtt());
            sleep(tick(round_trip)).await;
            if silence.lasts() {
                // Nobody reads it, but QUIC acknowledges it.
                connection.send_datagram(Bytes::new()).ok();
                sleep(PROBE_PATIENCE + 3 * connection.rtt()).await;
                if silence.lasts() {
                    return silence;
                }
            }
        }
    }

    pub(super) fn lasts(&self) -> bool {
        received(self.connection) == self.received
    }

    pub(super) async fn ended(&self) {
        while self.lasts() {
            sleep(HEARING_PAUSE).await;
        }
    }
}

fn received(connection: &Connection) -> u64 {
    connection.stats().udp_rx.datagrams
}

fn tick(round_trip: Duration) -> Duration {
    (round_trip * ROUND_TRIPS_PER_TICK).clamp(SHORTEST_TICK, LONGEST_TICK)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_is_probed_no_more_often_than_it_is_kept_alive() {
        let ticks = [1, 20, 100, 10_000].map(|trip| tick(Duration::from_millis(trip)).as_millis());
        assert_eq!(ticks, [100, 400, 2000, 2000]);
    }
}
