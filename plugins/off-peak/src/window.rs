//! A part of every day, and the zone that it is in.

use postroad_guest::{Timestamp, settings};
use serde::{Deserialize, Deserializer};

const MINUTE_MS: u64 = 60_000;
const DAY_MS: u64 = 24 * 60 * MINUTE_MS;

/// In milliseconds of local time. It may span midnight.
#[derive(Clone, Copy)]
pub struct Window {
    start: u64,
    length: u64,
}

/// The local time of day at midnight UTC.
#[derive(Clone, Copy, Default)]
pub struct Offset(u64);

impl Window {
    /// In milliseconds. Zero while it is open.
    pub fn opens_in(self, now: Timestamp, offset: Offset) -> u64 {
        let start_utc = time_between(offset.0, self.start);
        let open = time_between(start_utc, now) < self.length;
        if open { 0 } else { time_between(now, start_utc) }
    }
}

impl<'de> Deserialize<'de> for Window {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        settings::parsed(from, "two different times, like 22:00-06:00", |text| {
            let (start, end) = text.split_once('-')?;
            let start = parse_time(start)?;
            let length = time_between(start, parse_time(end)?);
            (length > 0).then_some(Self { start, length })
        })
    }
}

impl<'de> Deserialize<'de> for Offset {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        settings::parsed(from, "like +05:30 or -08:00", |text| match text.strip_prefix('-') {
            Some(behind) => Some(Self(DAY_MS - parse_time(behind)?)),
            None => parse_time(text.strip_prefix('+')?).map(Self),
        })
    }
}

/// How far the clock's hands move from one time of day to the next.
fn time_between(from: u64, to: u64) -> u64 {
    (to % DAY_MS + DAY_MS - from % DAY_MS) % DAY_MS
}

fn parse_time(text: &str) -> Option<u64> {
    let (hour, minute) = text.trim().split_once(':')?;
    let (hour, minute): (u8, u8) = (hour.parse().ok()?, minute.parse().ok()?);
    let time = (u64::from(hour) * 60 + u64::from(minute)) * MINUTE_MS;
    (minute < 60 && time <= DAY_MS).then_some(time)
}
