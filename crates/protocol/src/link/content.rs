//! Bytes of one message, compressed if that pays.
//!
//! Nothing is shared between two calls, so the size of one message says nothing of another's text.

use std::cell::RefCell;

use postroad_model::Result;
use zstd::bulk::{Compressor, Decompressor};

use crate::frame::malformed;

const LEVEL: i32 = 3;
/// Below this, zstd's own header eats the gain.
const SMALLEST_BYTES: usize = 96;

thread_local! {
    // Kept, since making one takes longer than a small message does.
    static COMPRESSOR: RefCell<Compressor<'static>> =
        RefCell::new(Compressor::new(LEVEL).expect("the level is valid"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// The compressed form, if it saves at least a sixteenth.
pub(super) fn compress(plain: &[u8]) -> Option<Vec<u8>> {
    if plain.len() < SMALLEST_BYTES {
        return None;
    }
    let compressed = COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(plain)).ok()?;
    (compressed.len() <= plain.len() - plain.len() / 16).then_some(compressed)
}

/// Appends exactly `length` bytes, which the caller has held to a limit.
pub(super) fn expand(compressed: &[u8], length: usize, out: &mut Vec<u8>) -> Result<()> {
    let start = out.len();
    out.resize(start + length, 0);
    let written = DECOMPRESSOR.with_borrow_mut(|decompressor| {
        decompressor.decompress_to_buffer(compressed, &mut out[start..])
    });
    match written {
        Ok(written) if written == length => Ok(()),
        _ => Err(malformed("its compressed bytes are damaged, or are more than it says")),
    }
}
