//! A slow line under a connection: a rate, a buffer, and a count of the bytes that have crossed.

use std::{collections::VecDeque, time::Duration};

use postroad_model::Timestamp;
use postroad_protocol::LinkPacket;

const DATAGRAM_BYTES: usize = 1200;
/// IP, UDP and QUIC.
const HEADER_BYTES: usize = 60;
const STREAMS: usize = 9;

/// The same in both directions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    /// In bytes a second.
    pub(crate) rate: u64,
    /// What the line takes in before it has carried it. Nothing overtakes that.
    pub(crate) buffer_bytes: u64,
    pub(crate) round_trip: Duration,
}

impl Shape {
    pub(crate) fn kbit(rate: u64, round_trip_ms: u64) -> Self {
        Self {
            rate: rate * 125,
            buffer_bytes: 2400,
            round_trip: Duration::from_millis(round_trip_ms),
        }
    }

    fn time_for(self, bytes: u64) -> Duration {
        Duration::from_micros(bytes * 1_000_000 / self.rate)
    }
}

/// One direction of a connection.
#[derive(Default)]
pub(super) struct Wire {
    /// For each stream, the packets that are written and not wholly sent, with the bytes left of each.
    unsent: [VecDeque<(LinkPacket, usize)>; STREAMS],
    /// When the line will have carried all that is in its buffer.
    free_at: Timestamp,
    pub(super) is_pumping: bool,
}

pub(super) struct Datagram {
    pub(super) bytes: u64,
    pub(super) arrives_at: Timestamp,
    /// The packets that it completes, each with its stream.
    pub(super) packets: Vec<(usize, LinkPacket)>,
}

impl Wire {
    pub(super) fn write(&mut self, stream: usize, packet: LinkPacket, bytes: usize) {
        self.unsent[stream].push_back((packet, bytes));
    }

    /// When the buffer has room for another datagram, if one waits.
    pub(super) fn next_room(&self, shape: Shape) -> Option<Timestamp> {
        let buffered = shape.time_for(shape.buffer_bytes).as_micros() as u64;
        let at = Timestamp::from_micros(self.free_at.as_micros().saturating_sub(buffered));
        self.unsent.iter().any(|stream| !stream.is_empty()).then_some(at)
    }

    /// Fills a datagram from the most urgent streams, and puts it in the buffer.
    pub(super) fn send(&mut self, shape: Shape, now: Timestamp) -> Datagram {
        let (mut room, mut packets) = (DATAGRAM_BYTES, Vec::new());
        for (stream, unsent) in self.unsent.iter_mut().enumerate().rev() {
            while let Some((_, left)) = unsent.front_mut().filter(|_| room > 0) {
                let taken = room.min(*left);
                (room, *left) = (room - taken, *left - taken);
                packets.extend(
                    unsent.pop_front_if(|(_, left)| *left == 0).map(|(it, _)| (stream, it)),
                );
            }
        }
        let bytes = (DATAGRAM_BYTES - room + HEADER_BYTES) as u64;
        self.free_at = self.free_at.max(now) + shape.time_for(bytes);
        Datagram { bytes, arrives_at: self.free_at + shape.round_trip / 2, packets }
    }
}
