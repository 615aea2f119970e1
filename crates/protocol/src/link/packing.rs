//! Compressing the texts of the directory.

use bytes::Bytes;
use zstd::zstd_safe::{self, CCtx, CParameter, DCtx};

/// The smallest window that zstd takes, as a power of two.
const SMALLEST_WINDOW_LOG: u32 = 10;

/// Makes a zstd frame of `text`, which refers to `base` for all that the two have in common. What
/// does not shrink is left as it is inside the frame.
pub fn pack(text: &[u8], base: &[u8]) -> Bytes {
    let attempt = || {
        let mut context = CCtx::create();
        // It shows the reader if its base is not the writer's.
        context.set_parameter(CParameter::ChecksumFlag(true))?;
        if !base.is_empty() {
            let reach = (base.len() + text.len()).next_power_of_two().ilog2();
            context.set_parameter(CParameter::WindowLog(reach.max(SMALLEST_WINDOW_LOG)))?;
            context.set_parameter(CParameter::EnableLongDistanceMatching(true))?;
            context.ref_prefix(base)?;
        }
        let mut packed = Vec::with_capacity(zstd_safe::compress_bound(text.len()));
        context.compress2(&mut packed, text).map(|_| Bytes::copy_from_slice(&packed))
    };
    attempt().expect("zstd takes these settings, and has room for any result")
}

/// `None` if the frame is damaged, was made from another base, or holds more than `limit_bytes`.
pub fn unpack(packed: &[u8], base: &[u8], limit_bytes: usize) -> Option<Vec<u8>> {
    let length = usize::try_from(zstd_safe::get_frame_content_size(packed).ok()??).ok()?;
    // zstd writes no further than the capacity, whatever the frame goes on to say.
    let mut text = (length <= limit_bytes).then(|| Vec::with_capacity(length))?;
    let mut context = DCtx::create();
    context.ref_prefix(base).ok()?;
    context.decompress(&mut text, packed).ok()?;
    Some(text)
}
