//! Reads the machine's clocks for the computer's steady time, whose rules are in core.

use std::{
    fs::{self, File},
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant, SystemTime},
};

use parking_lot::RwLock;
use postroad_core::{
    Change,
    clock::{self, Reading},
};
use postroad_model::{Result, Timestamp};
use postroad_store::Store;

const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
const UPTIME: &str = "/proc/uptime";
/// systemd-timesyncd touches it each time that it has checked the wall clock.
const SYNCHRONIZED: &str = "/run/systemd/timesync/synchronized";

/// Two clocks that were read further apart than this were not read at one moment.
const ONE_MOMENT: Duration = Duration::from_millis(1);
const READ_ATTEMPTS: usize = 8;

pub(crate) struct Clock {
    state: RwLock<State>,
    stepped: AtomicBool,
}

struct State {
    machine: clock::Clock,
    /// An instant, and the uptime then. Instants are cheap to read, but do not count the time that
    /// the machine is suspended.
    origin: (Instant, Duration),
}

impl State {
    fn recover(store: &Store) -> Result<Self> {
        let (uptime, last_sync) = (uptime(), last_sync());
        let boot = uptime.and(fs::read_to_string(BOOT_ID).ok()).map(|id| id.trim().to_owned());
        let origin = (Instant::now(), uptime.unwrap_or_default());
        let history = |key: &str| store.history(key);
        let machine = clock::Clock::recover(history, boot, read(origin), last_sync)?;
        Ok(Self { machine, origin })
    }
}

impl Clock {
    pub(crate) fn recover(store: &Store) -> Result<Self> {
        Ok(Self { state: RwLock::new(State::recover(store)?), stepped: AtomicBool::new(false) })
    }

    /// Resets the clock to what the store holds, for a new run. The last run may have been dropped
    /// before it could store a jump of the wall clock.
    pub(crate) fn reload(&self, store: &Store) -> Result<()> {
        *self.state.write() = State::recover(store)?;
        Ok(())
    }

    /// The steady time, for timers.
    pub(crate) fn now(&self) -> Timestamp {
        let State { machine, origin: (instant, uptime) } = &*self.state.read();
        machine.steady_at(*uptime + instant.elapsed())
    }

    /// A steady time as it is shown.
    pub(crate) fn wall_at(&self, steady: Timestamp) -> Timestamp {
        self.state.read().machine.wall_at(steady)
    }

    /// The steady time and the wall time, for what is about to be stored.
    pub(crate) fn stamp(&self) -> (Timestamp, Timestamp) {
        let State { machine, origin } = &mut *self.state.write();
        let mut reading = read(*origin);
        if machine.is_stepped(reading) {
            // A suspend also looks like a jump. The kernel's uptime counts the time suspended, so
            // reading it again tells the two apart.
            if let Some(uptime) = uptime() {
                let instant = Instant::now();
                *origin = (instant, uptime.max(origin.1 + (instant - origin.0)));
            }
            reading = read(*origin);
            self.stepped.store(true, Ordering::Relaxed);
        }
        let now = machine.handle_reading(reading);
        (now, machine.wall_at(now))
    }

    /// Whether a reading has found that the wall clock jumped, since this was last asked.
    pub(crate) fn take_step(&self) -> bool {
        self.stepped.swap(false, Ordering::Relaxed)
    }

    /// Reads the clocks, and notes when a time service last checked the wall clock.
    pub(crate) fn check(&self) {
        let last_sync = last_sync();
        self.stamp();
        self.state.write().machine.handle_sync(last_sync);
    }

    /// The changes that store the time of the last reading.
    pub(crate) fn changes(&self) -> impl Iterator<Item = Change> + use<> {
        self.state.write().machine.changes()
    }
}

/// The wall clock, for times that are only shown. No timer may depend on it.
pub(crate) fn wall_time() -> Timestamp {
    SystemTime::now().into()
}

fn read((instant, uptime): (Instant, Duration)) -> Reading {
    let attempt = || Reading { uptime: uptime + instant.elapsed(), wall: wall_time() };
    // A thread that is held up between the two clocks would see a false jump.
    let is_prompt = |reading: &Reading| uptime + instant.elapsed() < reading.uptime + ONE_MOMENT;
    std::iter::repeat_with(attempt).take(READ_ATTEMPTS).find(is_prompt).unwrap_or_else(attempt)
}

fn uptime() -> Option<Duration> {
    let seconds = fs::read_to_string(UPTIME).ok()?.split(' ').next()?.parse().ok()?;
    Duration::try_from_secs_f64(seconds).ok()
}

fn last_sync() -> Option<Timestamp> {
    Some(File::open(SYNCHRONIZED).ok()?.metadata().ok()?.modified().ok()?.into())
}
