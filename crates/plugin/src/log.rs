//! A plugin's words: bounded, and safe to show in a terminal or a log.

use std::fmt;
use std::time::{Duration, Instant};

use postroad_model::text::escape_control;

pub use crate::bindings::wit::Level;
use crate::limits::{LOG_LINES_PER_CALL_MAX, LOG_LINES_PER_SECOND_MAX, TEXT_BYTES_MAX};

/// What a plugin logged during one call.
#[derive(Debug, Default)]
pub struct Log {
    pub lines: Vec<Line>,
    /// How many more it wrote than a call may.
    pub dropped: u64,
}

#[derive(Debug)]
pub struct Line {
    pub level: Level,
    pub text: String,
}

impl Log {
    pub(crate) fn push(&mut self, level: Level, text: &str) {
        if self.lines.len() < LOG_LINES_PER_CALL_MAX {
            self.lines.push(Line { level, text: tidy(text) });
        } else {
            self.dropped += 1;
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Debug => "debug",
            Self::Info => "info",
            Self::Warn => "warn",
            Self::Error => "error",
        })
    }
}

/// Makes one short, printable line of any text.
pub(crate) fn tidy(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(TEXT_BYTES_MAX)];
    let mut line = escape_control(&kept.trim().replace('\n', " ")).into_owned();
    if kept.len() < text.len() || line.len() > TEXT_BYTES_MAX {
        line.truncate(line.floor_char_boundary(TEXT_BYTES_MAX - "...".len()));
        line.push_str("...");
    }
    line
}

/// Bounds what one plugin writes to the computer's log, over all its calls.
#[derive(Debug)]
pub(crate) struct Throttle {
    second_began: Instant,
    written: u32,
    dropped: u64,
}

impl Throttle {
    pub(crate) fn new(now: Instant) -> Self {
        Self { second_began: now, written: 0, dropped: 0 }
    }

    pub(crate) fn count_dropped(&mut self, lines: u64) {
        self.dropped += lines;
    }

    /// If another line may be written, says how many were dropped since the last.
    pub(crate) fn permit(&mut self, now: Instant) -> Option<u64> {
        if now.duration_since(self.second_began) >= Duration::from_secs(1) {
            (self.second_began, self.written) = (now, 0);
        }
        if self.written == LOG_LINES_PER_SECOND_MAX {
            self.dropped += 1;
            return None;
        }
        self.written += 1;
        Some(std::mem::take(&mut self.dropped))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_off_until_the_next_second_and_then_counted() {
        let start = Instant::now();
        let mut throttle = Throttle::new(start);
        assert_eq!((0..250).filter_map(|_| throttle.permit(start)).count(), 100);
        assert_eq!(throttle.permit(start + Duration::from_millis(999)), None);
        throttle.count_dropped(9);
        assert_eq!(throttle.permit(start + Duration::from_secs(1)), Some(160));
        assert_eq!(throttle.permit(start + Duration::from_secs(1)), Some(0));
    }

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(tidy(&"é".repeat(500)), "é".repeat(500));
        assert_eq!(tidy(&"é".repeat(501)), "é".repeat(498) + "...");
    }
}
