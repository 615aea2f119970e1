//! The one wasmtime engine, which compiles and runs every plugin.

use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use ring::digest::{Context, Digest, SHA256};
use wasmtime::{Config, Engine};

use crate::limits::STACK_BYTES_MAX;

/// The address space that a memory starts with: enough that one within the default limit never
/// moves. wasmtime's own 4 GiB would save the bounds checks, but not fit under `ulimit -v`.
const RESERVED_BYTES: u64 = 64 << 20;
/// What a memory gets to grow into when it moves. It is copied each time.
const GROWTH_BYTES: u64 = 256 << 20;
/// Accesses at smaller offsets from one pointer share a bounds check.
const GUARD_BYTES: u64 = 1 << 20;

pub(crate) static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    let mut config = Config::new();
    config.consume_fuel(true).epoch_interruption(true).max_wasm_stack(STACK_BYTES_MAX);
    // Only backtraces would use the map.
    config.wasm_backtrace_max_frames(None).generate_address_map(false);
    config
        .memory_reservation(RESERVED_BYTES)
        .memory_reservation_for_growth(GROWTH_BYTES)
        .memory_guard_size(GUARD_BYTES)
        .memory_may_move(true);
    Engine::new(&config).expect("the configuration is fixed and valid")
});

/// Stands for all that compiled code depends on: wasmtime's version, the configuration, and the
/// processor's features.
pub(crate) fn fingerprint(engine: &Engine) -> Digest {
    let mut hasher = Sha256(Context::new(&SHA256));
    engine.precompile_compatibility_hash().hash(&mut hasher);
    hasher.0.finish()
}

struct Sha256(Context);

impl Hasher for Sha256 {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        let digest = self.0.clone().finish();
        u64::from_le_bytes(*digest.as_ref().first_chunk().expect("it has 32 bytes"))
    }
}
