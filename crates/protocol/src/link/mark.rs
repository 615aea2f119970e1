//! How a sender learns how much of a stream is still on the way.

use bytes::{Buf, BufMut, Bytes};
use postroad_model::Result;

use crate::frame::cut_short;

/// A place in a stream of transfers. The receiver sends it back as soon as it has read that far, so
/// the sender knows how much is still on the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub urgency: u8,
    /// How many bytes come before it.
    pub position: u64,
}

impl Mark {
    pub(super) fn put(self, out: &mut Vec<u8>) {
        out.put_u8(self.urgency);
        out.put_u64_le(self.position);
    }

    pub(super) fn read(mut payload: Bytes) -> Result<Self> {
        let urgency = payload.try_get_u8().map_err(|_| cut_short())?;
        Ok(Self { urgency, position: payload.try_get_u64_le().map_err(|_| cut_short())? })
    }
}
