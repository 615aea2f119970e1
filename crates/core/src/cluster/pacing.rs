//! How much a stream of transfers writes at a time, and how far ahead of its reader.
//!
//! What is written cannot be overtaken by another queue of its urgency. So a stream writes only about
//! a second of the line's time beyond what the network holds, and marks tell it what has been read.

use std::time::Duration;

use postroad_model::Timestamp;

use super::line::LineEstimate;

const FRAME_BYTES: std::ops::RangeInclusive<u64> = 4 << 10..=128 << 10;
/// A piece is a quarter of that, since one that is cut off by the end of its link is lost.
const PIECE_BYTES: std::ops::RangeInclusive<u64> = 1 << 10..=256 << 10;
const LARGEST_WINDOW_BYTES: u64 = 16 << 20;
/// How much of its estimate a line is believed without proof. An idle one may have become slow.
const UNPROVEN_BYTES: u64 = 64 << 10;
const PERIOD: Duration = Duration::from_millis(500);

const FAST_RATE: u64 = 8 << 20;
/// On a fast line, only this many bytes are compressed in a second. That takes under 1% of a core.
const COMPRESSED_RATE: u64 = 1 << 20;
const COMPRESSED_BURST_BYTES: u64 = 8 << 20;
/// A call of the compressor costs as much as this many bytes.
const CALL_BYTES: u64 = 4 << 10;

#[derive(Debug, Default)]
pub(super) struct Pacing {
    written: u64,
    marked: u64,
    read: u64,
    /// What was read in this period and in the one before.
    lately_read: [u64; 2],
    period_ends: Timestamp,
    /// When the compressor will have earned back all that it has spent.
    compressor_rested_at: Timestamp,
}

impl Pacing {
    pub(super) fn handle_read(&mut self, position: u64, now: Timestamp) {
        self.begin_period(now);
        let position = position.clamp(self.read, self.written);
        self.lately_read[0] += position - std::mem::replace(&mut self.read, position);
    }

    pub(super) fn begin_period(&mut self, now: Timestamp) {
        if self.period_ends <= now {
            let is_next = now < self.period_ends + PERIOD;
            self.lately_read = [0, if is_next { self.lately_read[0] } else { 0 }];
            self.period_ends = now + PERIOD;
        }
    }

    pub(super) fn may_write(&self, line: LineEstimate) -> bool {
        self.written - self.read < self.window(line)
    }

    pub(super) fn wrote(&mut self, bytes: usize) {
        self.written += bytes as u64;
    }

    /// The position for a mark, if one is due. One always is before the window closes for good.
    pub(super) fn mark(&mut self, line: LineEstimate) -> Option<u64> {
        let is_due = self.written - self.marked >= self.window(line) / 2;
        is_due.then(|| {
            self.marked = self.written;
            self.marked
        })
    }

    /// The size of a bundle, and of the largest message that is not cut into pieces.
    pub(super) fn frame_bytes(&self, line: LineEstimate) -> usize {
        self.second(line).clamp(*FRAME_BYTES.start(), *FRAME_BYTES.end()) as usize
    }

    pub(super) fn piece_bytes(&self, line: LineEstimate) -> usize {
        (self.second(line) / 4).clamp(*PIECE_BYTES.start(), *PIECE_BYTES.end()) as usize
    }

    /// Whether the processor's time is worth more than the line's bytes.
    pub(super) fn is_fast(&self, line: LineEstimate) -> bool {
        !line.metered && line.rate.max(self.lately_read.iter().sum()) >= FAST_RATE
    }

    pub(super) fn may_compress(
        &mut self,
        bytes: usize,
        line: LineEstimate,
        now: Timestamp,
    ) -> bool {
        if !self.is_fast(line) {
            return true;
        }
        let time = |bytes: u64| Duration::from_micros(bytes * 1_000_000 / COMPRESSED_RATE);
        let may = self.compressor_rested_at.since(now) < time(COMPRESSED_BURST_BYTES);
        if may {
            self.compressor_rested_at =
                self.compressor_rested_at.max(now) + time(bytes as u64 + CALL_BYTES);
        }
        may
    }

    fn window(&self, line: LineEstimate) -> u64 {
        let ahead = self.second(line).max(*FRAME_BYTES.start());
        (line.bytes_in(2 * line.round_trip) + ahead).min(LARGEST_WINDOW_BYTES)
    }

    /// What the line carries in a second.
    fn second(&self, line: LineEstimate) -> u64 {
        line.rate.min(UNPROVEN_BYTES + 2 * self.lately_read.iter().sum::<u64>())
    }
}
