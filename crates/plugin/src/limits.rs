//! Everything that bounds a plugin.

use std::ops::RangeInclusive;
use std::time::Duration;

use postroad_model::PluginOptions;

const MIB: u64 = 1 << 20;

/// Leaves room for a component that carries an interpreter; Python's is about 18 MiB.
pub const COMPONENT_BYTES_MAX: usize = 32 << 20;
pub(crate) const NAME_BYTES_MAX: usize = 64;
pub(crate) const SETTINGS_BYTES_MAX: usize = 64 << 10;
pub(crate) const CASES_BYTES_MAX: u64 = 16 * MIB;

/// Added to a call's fuel, so that the largest body can be parsed while a loop on a small one
/// still ends quickly.
pub(crate) const FUEL_PER_BODY_BYTE: u64 = 250;
/// Starting an instance and configuring it gets the fuel and the time of this many calls.
pub(crate) const CALLS_TO_START: u32 = 10;

/// A call that takes longer than this is slow, and waits for a thread that is meant for such.
pub(crate) const BRIEF_CALL: Duration = Duration::from_millis(50);
/// After its calls have taken this long, a thread turns to the next caller.
pub(crate) const SLICE: Duration = Duration::from_millis(20);

/// Fuel does not count the host's work, so each call may have it copy only this much.
pub(crate) const HOST_BYTES_MAX: usize = 64 << 20;
/// What a call to the host counts for, beside the bytes it copies.
pub(crate) const HOST_BYTES_PER_CALL: usize = 1 << 10;
/// The most that a plugin may hand over at once. It can log a whole body without trapping.
pub(crate) const TRANSFER_BYTES_MAX: usize = 8 << 20;

/// Callers run on threads with 2 MiB of stack, and the plugin uses theirs.
pub(crate) const STACK_BYTES_MAX: usize = 512 << 10;
pub(crate) const TABLE_ELEMENTS_MAX: usize = 100_000;
pub(crate) const TABLES_MAX: usize = 16;
pub(crate) const MEMORIES_MAX: usize = 4;
pub(crate) const CORE_INSTANCES_MAX: usize = 256;
pub(crate) const HANDLES_MAX: usize = 1000;
pub(crate) const IDLE_INSTANCES_MAX: usize = 16;

pub(crate) const TEXT_BYTES_MAX: usize = 1000;
pub(crate) const LOG_LINES_PER_CALL_MAX: usize = 16;
pub(crate) const LOG_LINES_PER_SECOND_MAX: u32 = 100;

pub(crate) const MEASURES_MAX: usize = 64;
pub(crate) const STATE_KEYS_PER_CALL_MAX: usize = 64;
pub(crate) const REPORTS_MAX: usize = 8;
/// A delay is brought into this range. That is harmless, since the plugin is then asked again.
pub(crate) const DELAY: RangeInclusive<Duration> =
    Duration::from_millis(10)..=Duration::from_secs(24 * 60 * 60);

pub(crate) const FUEL: RangeInclusive<u64> = 1000..=2_000_000_000;
pub(crate) const MEMORY_BYTES: RangeInclusive<u64> = MIB..=1024 * MIB;
pub(crate) const DEADLINE_MILLISECONDS: RangeInclusive<u64> = 10..=60_000;
pub(crate) const STATE_BYTES: RangeInclusive<u64> = 1024..=256 * MIB;
const DEADLINE: Duration = Duration::from_secs(5);

/// The limits that an administrator may set for a plugin, with the defaults filled in.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) fuel: u64,
    pub(crate) memory_bytes: u64,
    pub(crate) deadline: Duration,
    pub(crate) state_bytes: u64,
}

impl Limits {
    pub(crate) fn of(options: &PluginOptions) -> Self {
        Self {
            fuel: options.fuel.unwrap_or(20_000_000),
            memory_bytes: options.memory_bytes.unwrap_or(64 * MIB),
            deadline: options.deadline.unwrap_or(DEADLINE),
            state_bytes: options.state_quota.unwrap_or(16 * MIB),
        }
    }

    /// A short deadline for calls must not keep a plugin from starting on a busy machine.
    pub(crate) fn start_deadline(self) -> Duration {
        self.deadline.max(DEADLINE) * CALLS_TO_START
    }
}
