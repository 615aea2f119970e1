//! When to send a keep-alive on a link, and when its peer is dead. No I/O, and no clock.
//!
//! A link is *under way* while it expects to hear something, and otherwise *idle*. On an idle link
//! only the dialler sends keep-alives, since it is the one that may be behind a NAT.

use std::time::Duration;

use postroad_model::Transport;
use tokio::time::Instant;

/// How often a link that is under way is looked at.
const TICK: Duration = Duration::from_millis(250);
const UDP_SILENCE: Duration = Duration::from_secs(8);
/// TCP's pauses after a few losses are longer than QUIC's.
const WEBSOCKET_SILENCE: Duration = Duration::from_secs(30);
const SILENT_ROUND_TRIPS: u32 = 4;

/// A keep-alive and its acknowledgment have 130 bytes on UDP. Most NATs keep a mapping for 30 s.
const KEEP_ALIVE: Duration = Duration::from_secs(20);
const METERED_KEEP_ALIVE: Duration = Duration::from_secs(75);
/// Proxies cut a connection that is silent for 60 s.
const METERED_WEBSOCKET_KEEP_ALIVE: Duration = Duration::from_secs(50);
/// How late the dialler's keep-alive may be before the other side sends its own.
const GRACE: Duration = Duration::from_secs(5);
/// So much at once is part of a message, of which more may be coming.
const STREAMING_BYTES: u64 = 1000;

/// What a connection has counted so far.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub(super) bytes_received: u64,
    /// The frames sent that the peer must acknowledge.
    pub(super) questions: u64,
    /// How often the peer has checked a new address of ours.
    pub(super) challenges: u64,
}

/// What holds for the link at the moment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Conditions {
    pub(super) round_trip: Duration,
    pub(super) is_metered: bool,
    /// Whether answers are awaited, or a tunnel is open.
    pub(super) is_in_use: bool,
    /// Whether there is word that the peer has started again.
    pub(super) is_doubted: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// Send a keep-alive, and look again a moment later.
    KeepAlive,
    /// Look again at this time.
    Watch(Instant),
    /// Look again at this time, or once a packet is sent or the conditions change.
    Doze(Instant),
    Dead,
}

#[derive(Debug)]
pub(super) struct Liveness {
    transport: Transport,
    dialled: bool,
    counts: Counts,
    heard: Instant,
    /// Since when something has been expected and nothing heard.
    expecting: Option<Instant>,
    asked: Instant,
    /// When a doubt was last acted on.
    doubted: Option<Instant>,
    /// Set from when a message is coming in until the peer is known to have outlived it.
    was_streaming: bool,
    /// How many times a NAT has given this end a new address after a long silence.
    lapses: u32,
    /// The silence before the last keep-alive.
    last_silence: Duration,
}

impl Liveness {
    pub(super) fn new(transport: Transport, dialled: bool, now: Instant) -> Self {
        Self {
            transport,
            dialled,
            counts: Counts::default(),
            heard: now,
            expecting: None,
            asked: now,
            doubted: None,
            was_streaming: false,
            lapses: 0,
            last_silence: Duration::ZERO,
        }
    }

    pub(super) fn step(&mut self, counts: Counts, link: Conditions, now: Instant) -> Step {
        let before = std::mem::replace(&mut self.counts, counts);
        let received = counts.bytes_received - before.bytes_received;
        // If the peer was heard too, it is unknown which came first. QUIC repeats a question that
        // is not answered, and the repeat counts.
        let has_asked = counts.questions > before.questions && received == 0;
        if received > 0 {
            (self.heard, self.expecting) = (now, None);
            self.was_streaming |= received >= STREAMING_BYTES;
        }
        if counts.challenges > before.challenges
            && std::mem::take(&mut self.last_silence) > KEEP_ALIVE
        {
            self.lapses += 1;
        }
        if has_asked || link.is_in_use || self.was_streaming {
            self.expecting.get_or_insert(now);
        }

        let silence = self.longest_silence(link.round_trip);
        let ask_at = match self.expecting {
            // Both the last packet heard and the end of the silence may be seen a tick late,
            // and closing the link takes a moment.
            Some(since) if now + TICK * 3 >= since + silence => return Step::Dead,
            Some(since) => since.max(self.asked) + silence / 4,
            None => self.heard + self.keep_alive(link),
        };
        // Anyone can raise a doubt, and must not run up the line's bill with that.
        let is_doubted =
            link.is_doubted && self.doubted.is_none_or(|at| at + self.keep_alive(link) <= now);
        if is_doubted {
            self.doubted = Some(now);
        }
        if now >= ask_at || is_doubted {
            self.expecting.get_or_insert(now);
            (self.asked, self.was_streaming, self.last_silence) = (now, false, now - self.heard);
            Step::KeepAlive
        } else if self.expecting.is_some() || received > 0 {
            Step::Watch(now + TICK)
        } else {
            Step::Doze(ask_at)
        }
    }

    fn longest_silence(&self, round_trip: Duration) -> Duration {
        let least = if self.transport == Transport::Udp { UDP_SILENCE } else { WEBSOCKET_SILENCE };
        least.max(round_trip * SILENT_ROUND_TRIPS)
    }

    fn keep_alive(&self, link: Conditions) -> Duration {
        let usual = match (link.is_metered, self.transport) {
            (false, _) => KEEP_ALIVE,
            (true, Transport::Udp) => METERED_KEEP_ALIVE,
            (true, _) => METERED_WEBSOCKET_KEEP_ALIVE,
        };
        match self.dialled {
            // Checking a new address costs as much as thirty keep-alives.
            true => (usual / (1 << self.lapses.min(2))).max(KEEP_ALIVE),
            false => usual + GRACE + link.round_trip * 2,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_doubts_costs_no_more_than_the_keep_alives_do() {
        let start = Instant::now();
        let mut liveness = Liveness::new(Transport::Udp, true, start);
        let round_trip = Duration::from_millis(10);
        let link = Conditions { round_trip, is_metered: false, is_in_use: false, is_doubted: true };
        let is_sent = |second: &u64| {
            let counts = Counts { bytes_received: 30 * second, ..Counts::default() };
            liveness.step(counts, link, start + Duration::from_secs(*second)) == Step::KeepAlive
        };
        assert_eq!((1..60).filter(is_sent).collect::<Vec<_>>(), [1, 21, 41]);
    }
}
