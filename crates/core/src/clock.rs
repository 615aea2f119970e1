//! A computer's steady time, on which all its timers run.
//!
//! Steady time begins equal to the wall clock at a computer's first start. From then on it follows
//! the machine's uptime, whatever is done to the wall clock, and it never goes back. Every `now`
//! that the machines are given is steady time, and so are the times in an [`Entry`](crate::Entry).
//! It means nothing to people or to other computers: [`Clock::wall_at`] converts it for them.
//! A *step* is a jump of the wall clock, as when someone sets it.

use std::time::Duration;

use bytes::Bytes;
use postroad_model::{Result, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Change, Table, records};

/// What the keys of the clock's two records in the history table begin with.
pub const PREFIX: &str = "clock/";
const MARK: &str = "clock/mark";
const STEPS: &str = "clock/steps";

/// The two clocks are not read at the same instant, so a difference this small is not a step.
const JITTER: Duration = Duration::from_millis(20);
/// A wall clock that is corrected by no more than this counts as having been right.
const DRIFT: Duration = Duration::from_secs(10);
/// A time service checks the wall clock more often than this.
const SYNC_INTERVAL: Duration = Duration::from_secs(60 * 60);
/// The longest time switched off that is believed on the word of the machine's battery clock alone.
/// It covers a long weekend.
const LONGEST_UNCHECKED: Duration = Duration::from_secs(4 * 24 * 60 * 60);
/// Years' worth, for a computer that is switched off each night and set right each morning.
const REMEMBERED_STEPS: usize = 2048;

/// The machine's two clocks at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    /// The time since the machine booted, including any that it slept.
    pub uptime: Duration,
    pub wall: Timestamp,
}

/// The latest that is known of the clocks. It is part of the store's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Mark {
    steady: Timestamp,
    reading: Reading,
    /// Names the boot that the uptime counts from.
    boot: Option<String>,
    /// When a time service last checked the wall clock.
    last_sync: Option<Timestamp>,
    /// Whether the wall clock has run undisturbed since such a check.
    synchronized: bool,
    /// Whether the wall clock still has the time that it booted with. If it is synchronized too,
    /// its battery clock was right.
    as_booted: bool,
}

#[derive(Clone, Debug)]
pub struct Clock {
    mark: Mark,
    /// A steady time and the wall time that went with it, in microseconds, for each moment at which
    /// the two moved apart. They keep a stored time showing as it did when it was written.
    steps: Vec<(u64, u64)>,
    steps_changed: bool,
}

impl Clock {
    /// Goes on from what `history` holds. The time since then counts only as far as it is certain,
    /// so that timers end late rather than early.
    pub fn recover(
        history: impl Fn(&str) -> Result<Option<Bytes>>,
        boot: Option<String>,
        reading: Reading,
        last_sync: Option<Timestamp>,
    ) -> Result<Self> {
        let earlier = history(MARK)?.map(|mark| records::decode::<Mark>(MARK, &mark));
        let steps = history(STEPS)?.map(|steps| records::decode(STEPS, &steps));
        let mut mark = Mark {
            steady: reading.wall,
            reading,
            boot,
            last_sync: None,
            synchronized: false,
            as_booted: last_sync.is_none(),
        };
        mark.note_sync(last_sync);
        if let Some(earlier) = earlier.transpose()? {
            mark = if earlier.is_same_boot(&mark) {
                earlier.after_restart(mark)
            } else {
                Mark { steady: earlier.steady + earlier.time_switched_off(&mark), ..mark }
            };
            // Start after the last run's final moment, so that a step noted below does not change
            // how that run's times are shown.
            mark.steady = mark.steady.max(earlier.steady + Duration::from_micros(1));
        }
        let steps = steps.transpose()?.unwrap_or_default();
        let mut clock = Self { mark, steps, steps_changed: false };
        if clock.wall_at(clock.mark.steady) != reading.wall {
            clock.note_step();
        }
        Ok(clock)
    }

    /// The record of a clock that stood still at a steady time, for a store that has none. Timers
    /// go on from there, whatever the wall clock says by then.
    pub fn stopped_at(steady: Timestamp) -> Change {
        let mark = Mark {
            steady,
            reading: Reading { uptime: Duration::ZERO, wall: steady },
            boot: None,
            last_sync: None,
            synchronized: false,
            as_booted: false,
        };
        Change::PutRecord(Table::History, MARK.into(), records::encode(&mark))
    }

    /// Whether a record of the history table that begins with [`PREFIX`] can be read.
    pub fn is_sound(key: &str, value: &[u8]) -> bool {
        match key {
            MARK => records::decode::<Mark>(key, value).is_ok(),
            _ => records::decode::<Vec<(u64, u64)>>(key, value).is_ok(),
        }
    }

    pub fn steady_at(&self, uptime: Duration) -> Timestamp {
        // Round both uptimes to microseconds before subtracting. Rounding their difference would
        // lose a little time at every reading.
        let [then, now] =
            [self.mark.reading.uptime, uptime].map(|uptime| Timestamp::default() + uptime);
        self.mark.steady + now.since(then)
    }

    /// What the wall clock showed at a steady time, or will show if it is left alone.
    pub fn wall_at(&self, steady: Timestamp) -> Timestamp {
        let passed = self.steps.partition_point(|(at, _)| *at <= steady.as_micros());
        let Some(&(at, wall)) = self.steps[..passed].last() else { return steady };
        Timestamp::from_micros(wall) + steady.since(Timestamp::from_micros(at))
    }

    /// Whether this reading shows a step. It must be later than every reading given so far.
    pub fn is_stepped(&self, reading: Reading) -> bool {
        self.step_size(reading) > JITTER
    }

    /// Moves on to a reading, and returns its steady time.
    pub fn handle_reading(&mut self, reading: Reading) -> Timestamp {
        let step = self.step_size(reading);
        (self.mark.steady, self.mark.reading) = (self.steady_at(reading.uptime), reading);
        self.mark.note_correction(step);
        if step > JITTER {
            self.note_step();
        }
        self.mark.steady
    }

    /// Notes when a time service last checked the wall clock, if one has since the boot.
    pub fn handle_sync(&mut self, last_sync: Option<Timestamp>) {
        self.mark.note_sync(last_sync);
    }

    /// What to write with each commit, so that no stored time is ahead of the stored clock.
    pub fn changes(&mut self) -> impl Iterator<Item = Change> + use<> {
        let put = |key: &str, value| Change::PutRecord(Table::History, key.into(), value);
        let steps = std::mem::take(&mut self.steps_changed).then(|| records::encode(&self.steps));
        steps
            .map(|steps| put(STEPS, steps))
            .into_iter()
            .chain([put(MARK, records::encode(&self.mark))])
    }

    fn step_size(&self, reading: Reading) -> Duration {
        distance(self.wall_at(self.steady_at(reading.uptime)), reading.wall)
    }

    fn note_step(&mut self) {
        self.steps.push((self.mark.steady.as_micros(), self.mark.reading.wall.as_micros()));
        self.steps_changed = true;
        if self.steps.len() > REMEMBERED_STEPS {
            let offset = |n: usize| i128::from(self.steps[n].1) - i128::from(self.steps[n].0);
            let size = |n: &usize| offset(*n).abs_diff(offset(n - 1));
            let smallest = (1..REMEMBERED_STEPS).min_by_key(size);
            self.steps.remove(smallest.expect("the range is not empty"));
        }
    }
}

impl Mark {
    fn is_same_boot(&self, later: &Self) -> bool {
        self.boot.is_some() && self.boot == later.boot
    }

    /// The machine kept running, so its uptime tells how long the computer was stopped.
    fn after_restart(&self, later: Self) -> Self {
        let Reading { uptime, wall } = later.reading;
        let stopped = uptime.saturating_sub(self.reading.uptime);
        let step = distance(self.reading.wall + stopped, wall);
        // Where the two agree, the wall clock is the more exact.
        let stopped = if step <= JITTER { wall.since(self.reading.wall) } else { stopped };
        let mut mark =
            Self { steady: self.steady + stopped, reading: later.reading, ..self.clone() };
        mark.note_correction(step);
        mark.note_sync(later.last_sync);
        mark
    }

    /// How long the machine was off, which only the wall clock can tell. That gives too much if it
    /// was behind before the boot or is ahead now, so this is zero unless it can be trusted at both
    /// ends.
    fn time_switched_off(&self, later: &Self) -> Duration {
        let claimed = later.reading.wall.since(self.reading.wall);
        match (self.synchronized, later.synchronized) {
            (true, true) => claimed,
            (true, false) if self.as_booted && claimed <= LONGEST_UNCHECKED => {
                claimed.saturating_sub(DRIFT)
            }
            _ => Duration::ZERO,
        }
    }

    fn note_correction(&mut self, step: Duration) {
        if step > DRIFT {
            (self.synchronized, self.as_booted) = (false, false);
        }
    }

    /// Only a new check by the time service counts, as the wall clock may have been set since the
    /// last.
    fn note_sync(&mut self, last_sync: Option<Timestamp>) {
        if let Some(at) = last_sync.filter(|_| last_sync != self.last_sync) {
            let wall = self.reading.wall;
            self.last_sync = last_sync;
            self.synchronized = at <= wall + DRIFT && wall <= at + SYNC_INTERVAL;
        }
    }
}

fn distance(one: Timestamp, other: Timestamp) -> Duration {
    one.since(other).max(other.since(one))
}
