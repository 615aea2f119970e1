//! What compiling one file may take.

use crate::limits::COMPONENT_BYTES_MAX;

const MIB: u64 = 1 << 20;
/// An unoptimized compiler is this much slower.
const SLOWNESS: u64 = if cfg!(debug_assertions) { 20 } else { 1 };

/// It grows with the file, so that an interpreter fits and a few bytes cannot take much.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Allowance {
    pub(crate) memory_bytes: u64,
    /// Of a processor, so that a busy machine uses up no more of them.
    pub(crate) cpu_seconds: u64,
    /// By the clock, after which the machine is taken to be too busy.
    pub(crate) wall_seconds: u64,
    pub(crate) code_bytes: u64,
}

impl Allowance {
    pub(crate) const LARGEST: Self = Self::of(COMPONENT_BYTES_MAX);

    pub(crate) const fn of(file_bytes: usize) -> Self {
        let size = file_bytes as u64;
        let cpu_seconds = (10 + 10 * size / MIB) * SLOWNESS;
        Self {
            memory_bytes: 96 * MIB + 64 * size,
            cpu_seconds,
            wall_seconds: 60 + 4 * cpu_seconds,
            // wasmtime may lay out a few bytes of data as an image of 16 MiB.
            code_bytes: 32 * MIB + 16 * size,
        }
    }
}
