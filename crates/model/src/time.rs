use std::{
    fmt,
    ops::Add,
    str::FromStr,
    time::{Duration, SystemTime},
};

use crate::{Error, error};

/// A moment, in microseconds since 1970. Its text is RFC 3339, in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(u64);

impl Timestamp {
    /// Later than any deadline.
    pub const NEVER: Self = Self(u64::MAX);

    /// The moment this many microseconds after 1970 began.
    pub const fn from_micros(micros: u64) -> Self {
        Self(micros)
    }

    /// Microseconds since 1970 began.
    pub const fn as_micros(self) -> u64 {
        self.0
    }

    /// How long after `earlier` this is; zero if it is not after it.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }

    /// The end of a timer that starts at this moment; [`NEVER`](Self::NEVER) without a timer.
    pub fn deadline(self, timer: Option<Duration>) -> Self {
        timer.map_or(Self::NEVER, |timer| self + timer)
    }

    /// What is left of a timer that ends at this moment.
    pub fn remaining(self, now: Self) -> Option<Duration> {
        (self != Self::NEVER).then(|| self.since(now))
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_micros().try_into().unwrap_or(u64::MAX)))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(0) + time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        Self::UNIX_EPOCH + Duration::from_micros(time.0)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time =
            i64::try_from(self.0).ok().and_then(|t| jiff::Timestamp::from_microsecond(t).ok());
        write!(f, "{:.6}", time.unwrap_or(jiff::Timestamp::MAX))
    }
}

impl FromStr for Timestamp {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let time = text.trim().parse::<jiff::Timestamp>().ok();
        time.and_then(|time| time.as_microsecond().try_into().ok()).map(Self).ok_or_else(|| {
            error!(
                InvalidArgument,
                "{text:?} is not a time; write it with Z or an offset, like 2030-01-31T08:00:00Z"
            )
        })
    }
}

/// Serializes an optional duration as a number of seconds.
pub(crate) mod seconds {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    use super::Duration;

    pub(crate) fn serialize<S: Serializer>(
        of: &Option<Duration>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        of.map(|duration| duration.as_secs_f64()).serialize(to)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Duration>, D::Error> {
        let seconds = Option::<f64>::deserialize(from)?;
        seconds.map(Duration::try_from_secs_f64).transpose().map_err(D::Error::custom)
    }
}
