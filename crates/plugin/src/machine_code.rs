//! Turns bytes into code that runs. This is the only unsafe code in Postroad.

use wasmtime::component::Component;

use crate::engine::ENGINE;

/// Call it only with what wasmtime compiled for this computer, unaltered. It has two callers:
/// `compiler` passes the whole output of its own child process, and `cache` passes bytes in
/// memory whose MAC it has just verified.
#[expect(unsafe_code)]
pub(crate) fn load_trusted(code: &[u8]) -> wasmtime::Result<Component> {
    // SAFETY: both callers pass wasmtime's own output, as above. It is copied, so no later change
    // to a file can reach it.
    unsafe { Component::deserialize(&ENGINE, code) }
}
