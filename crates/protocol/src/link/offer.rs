//! A transfer that is announced by an offer, and follows in pieces.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use postroad_model::{
    Draft, Result,
    internal::{Envelope, PropertyList},
    limits,
};

use super::{
    archives, content,
    transfer::{Stamp, Transfer},
};
use crate::{
    MAX_SEAL_OVERHEAD_BYTES,
    bounds::at_most,
    envelope,
    frame::{MAX_FRAME_BYTES, cut_short, malformed},
};

/// How many offers one stream may have open. An offer takes the place of the last one whose id left
/// the same remainder.
pub const OPEN_OFFERS: u32 = 64;
const MAX_OFFER_BYTES: usize = 64 << 10;
/// More than the names, the reason and the signature of any envelope.
const MAX_BESIDE_DRAFT_BYTES: usize = 128 << 10;

/// All of a transfer but what its sender wrote, so that the receiver can judge it before it crosses.
#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    /// Names it on its link: in its pieces, and in the answer that asks for them.
    pub id: u32,
    /// Whether the sender sends no piece until it is answered.
    pub waits: bool,
    /// What the whole envelope counts toward quotas.
    pub size: u32,
    /// Of the encoded envelope or the shared body, which the pieces are cut from.
    pub length: u32,
    pub checksum: u32,
    /// Its envelope is [`without_content`]. That of a topic's copy lacks only the body, so that the
    /// pieces of all copies are the same, and one copy can go on where another was cut off.
    pub transfer: Transfer,
}

/// As much of a message as decides whether there is room for it.
pub fn without_content(envelope: &Envelope) -> Envelope {
    let mut draft: Draft = envelope.draft.clone();
    (draft.body, draft.extension, draft.label, draft.tracestate) = Default::default();
    draft.property_list = PropertyList::default();
    // Two long lists would not fit an offer. Only an acknowledgment's one queue is judged.
    draft.response_queue.take_if(|list| list.queues().len() > 1);
    Envelope { draft, destination_list: None, reason: None, ..envelope.clone() }
}

/// An envelope as its pieces carry it. The body is not copied.
#[derive(Debug)]
pub struct EncodedEnvelope {
    before_body: Vec<u8>,
    body: Bytes,
}

impl Offer {
    pub fn new(id: u32, waits: bool, transfer: &Transfer) -> (Self, EncodedEnvelope) {
        let (mut before_body, body) = (Vec::new(), transfer.envelope.draft.body.clone());
        let announced = if transfer.shared_body().is_some() {
            transfer.clone().without_body()
        } else {
            envelope::put_before_body(&mut before_body, &transfer.envelope);
            Transfer { envelope: Arc::new(without_content(&transfer.envelope)), ..transfer.clone() }
        };
        let offer = Self {
            id,
            waits,
            size: transfer.envelope.size() as u32,
            length: (before_body.len() + body.len()) as u32,
            checksum: crc32c::crc32c_append(crc32c::crc32c(&before_body), &body),
            transfer: announced,
        };
        (offer, EncodedEnvelope { before_body, body })
    }

    /// What the message will count toward quotas once it is whole.
    pub fn whole_size(&self) -> u32 {
        self.size + self.transfer.trip.size() as u32
    }

    /// Whether these are the bytes that were offered.
    pub fn matches(&self, encoded: &[u8]) -> bool {
        encoded.len() == self.length as usize && crc32c::crc32c(encoded) == self.checksum
    }

    /// The transfer, given all of its pieces.
    pub fn complete(&self, encoded: Bytes) -> Result<Transfer> {
        if self.transfer.omits_body {
            return self.transfer.clone().with_body(encoded);
        }
        Ok(Transfer { envelope: Arc::new(envelope::read(encoded)?), ..self.transfer.clone() })
    }

    pub(super) fn put(&self, out: &mut Vec<u8>) {
        for number in [self.id, self.waits.into(), self.size, self.length, self.checksum] {
            out.put_u32_le(number);
        }
        archives::put_transfer(out, &self.transfer);
    }

    /// Fails only if not even the stamp can be read.
    pub(super) fn read(mut payload: Bytes) -> Result<(Stamp, Result<Self>)> {
        at_most("bytes in an offer", payload.len(), MAX_OFFER_BYTES)?;
        let [id, waits, size, length, checksum] = numbers(&mut payload)?;
        // Copied, since an offer may be kept for long, and would keep all that was read with it.
        let (stamp, transfer) = archives::transfer(&Bytes::copy_from_slice(&payload))?;
        let offer = transfer.and_then(|transfer| {
            let largest = limits::MESSAGE_BYTES + MAX_SEAL_OVERHEAD_BYTES + MAX_BESIDE_DRAFT_BYTES;
            at_most("bytes in a message", size as usize, largest)?;
            at_most("bytes in an envelope", length as usize, size as usize + 2 * MAX_OFFER_BYTES)?;
            Ok(Self { id, waits: waits != 0, size, length, checksum, transfer })
        });
        Ok((stamp, offer))
    }
}

/// Some bytes of an offered envelope, compressed by themselves if that pays.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub offer: u32,
    pub offset: u32,
    /// Before any compression.
    pub length: u32,
    /// Compressed if they are fewer than `length`.
    bytes: Bytes,
}

impl EncodedEnvelope {
    /// The piece at `offset`, of at most `length` bytes. There must be some left.
    pub fn piece(&self, offer: u32, offset: u32, length: usize, may_compress: bool) -> Piece {
        let (start, before) = (offset as usize, self.before_body.len());
        let end = (start + length).min(before + self.body.len());
        let of_body = self.body.slice(start.saturating_sub(before)..end.saturating_sub(before));
        let plain: Bytes = match self.before_body.get(start..end.min(before)) {
            None | Some([]) => of_body,
            Some(first) => [first, &of_body].concat().into(),
        };
        let compressed = may_compress.then(|| content::compress(&plain)).flatten();
        Piece {
            offer,
            offset,
            length: plain.len() as u32,
            bytes: compressed.map_or(plain, Bytes::from),
        }
    }
}

impl Piece {
    /// Its size on the link.
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Appends its `length` bytes.
    pub fn expand(&self, out: &mut Vec<u8>) -> Result<()> {
        if self.bytes.len() < self.length as usize {
            return content::expand(&self.bytes, self.length as usize, out);
        }
        out.extend_from_slice(&self.bytes);
        Ok(())
    }

    pub(super) fn put(&self, out: &mut Vec<u8>) {
        [self.offer, self.offset, self.length]
            .into_iter()
            .for_each(|number| out.put_u32_le(number));
        out.extend_from_slice(&self.bytes);
    }

    pub(super) fn read(mut payload: Bytes) -> Result<Self> {
        let [offer, offset, length] = numbers(&mut payload)?;
        at_most("bytes in an expanded frame", length as usize, MAX_FRAME_BYTES)?;
        if payload.len() > length as usize {
            return Err(malformed("a piece is longer than it says"));
        }
        Ok(Self { offer, offset, length, bytes: payload })
    }
}

fn numbers<const N: usize>(payload: &mut Bytes) -> Result<[u32; N]> {
    if payload.len() < 4 * N {
        return Err(cut_short());
    }
    Ok(std::array::from_fn(|_| payload.get_u32_le()))
}
