//! The shared bodies that peers have brought lately, for the copies that come without them.

use std::time::Duration;

use bytes::Bytes;
use postroad_model::ComputerId;

use crate::{recent_bodies::RecentBodies, state::directory::Peer};

const LIFETIME: Duration = Duration::from_secs(10 * 60);

/// By the peer and the digest, so that knowing a digest gets nobody a body that another brought.
pub(crate) type Bodies = RecentBodies<(ComputerId, [u8; 32]), Bytes>;

/// Only a router gets more than a few copies of one message.
pub(crate) fn of(me: &Peer) -> Bodies {
    Bodies::new(if me.router { 64 << 20 } else { 8 << 20 }, LIFETIME)
}
