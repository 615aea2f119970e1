//! The sending end of a link's priority streams.

use postroad_protocol::{LinkPacket, Transfer};

use crate::{policy::Keys, return_tag};

/// The packet for a transfer that an outgoing queue transmits.
///
/// A message gets its return tag here, and not when it is sent, to keep the work off the writer.
pub fn transfer_packet(mut transfer: Transfer, keys: &dyn Keys) -> LinkPacket {
    let Transfer { trip, envelope, .. } = &mut transfer;
    if trip.hops == 0 && trip.failure.is_none() {
        trip.return_tag = return_tag::issue(envelope, keys);
    }
    LinkPacket::Transfer(transfer)
}
