//! An entry as the log keeps it, and as it is sent.
//!
//! | Bytes | Hold |
//! |---|---|
//! | 8, 8 | The term and the index |
//! | 1 | The kind |
//! | 4, 4 | The length and the CRC-32C of the payload |
//! | 4 | The CRC-32C of all the above, so that a damaged length cannot pass for the log's end |
//! | The rest | The payload: a commit as the store encodes it, or JSON |

use std::io;

use bytes::{Buf, BufMut, Bytes};
use crc32c::crc32c;
use openraft::EntryPayload;

use crate::{
    damage::invalid,
    engine::{Entry, Order},
    lineage::Lineage,
    roster::{Place, Roster, json},
};

pub(crate) const HEADER_BYTES: usize = 29;

const BLANK: u8 = 0;
const ROSTER: u8 = 1;
const BEGIN: u8 = 2;
const COMMIT: u8 = 3;
const INVITATIONS: u8 = 4;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub(crate) place: Place,
    kind: u8,
    pub(crate) length: u32,
    checksum: u32,
}

impl Header {
    pub(crate) fn encode(&self) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        let (fields, checksum) = bytes.split_at_mut(HEADER_BYTES - 4);
        let mut rest = &mut *fields;
        rest.put_u64_le(self.place.term);
        rest.put_u64_le(self.place.index);
        rest.put_u8(self.kind);
        rest.put_u32_le(self.length);
        rest.put_u32_le(self.checksum);
        checksum.copy_from_slice(&crc32c(fields).to_le_bytes());
        bytes
    }

    pub(crate) fn decode(bytes: &[u8; HEADER_BYTES]) -> io::Result<Self> {
        let mut rest = &bytes[..];
        let place = Place { term: rest.get_u64_le(), index: rest.get_u64_le() };
        let (kind, length, checksum) = (rest.get_u8(), rest.get_u32_le(), rest.get_u32_le());
        let header = Self { place, kind, length, checksum };
        (header.encode() == *bytes).then_some(header).ok_or_else(|| invalid("a header is altered"))
    }

    /// With the header itself.
    pub(crate) fn bytes(&self) -> u64 {
        HEADER_BYTES as u64 + u64::from(self.length)
    }

    /// What the entry adds to a lineage. It leaves out payloads that a later release may encode
    /// with more fields.
    pub(crate) fn lineage(&self) -> Lineage {
        let counted = match self.kind {
            BEGIN | COMMIT => *self,
            _ => Self { length: 0, checksum: 0, ..*self },
        };
        Lineage(crc32c(&counted.encode()[..HEADER_BYTES - 4]))
    }

    pub(crate) fn verify(&self, payload: &[u8]) -> io::Result<()> {
        let altered = || invalid(format!("entry {} is altered", self.place.index));
        (crc32c(payload) == self.checksum).then_some(()).ok_or_else(altered)
    }

    /// The payload must have been verified.
    pub(crate) fn entry(&self, payload: Bytes) -> io::Result<Entry> {
        let payload = match self.kind {
            BLANK => EntryPayload::Blank,
            ROSTER => EntryPayload::Membership(serde_json::from_slice::<Roster>(&payload)?.into()),
            BEGIN => EntryPayload::Normal(Order::Begin(serde_json::from_slice(&payload)?)),
            COMMIT => {
                EntryPayload::Normal(Order::Commit { encoded: payload, decided: <_>::default() })
            }
            INVITATIONS => {
                EntryPayload::Normal(Order::Invitations(serde_json::from_slice(&payload)?))
            }
            _ => {
                return Err(io::Error::other("an entry is from a later release; upgrade this one"));
            }
        };
        Ok(Entry { log_id: self.place.into(), payload })
    }
}

pub(crate) fn encode(entry: &Entry) -> (Header, Bytes) {
    let (kind, payload) = match &entry.payload {
        EntryPayload::Blank => (BLANK, Bytes::new()),
        EntryPayload::Membership(members) => (ROSTER, json(&Roster::from(members)).into()),
        EntryPayload::Normal(Order::Begin(epoch)) => (BEGIN, json(epoch).into()),
        EntryPayload::Normal(Order::Commit { encoded, .. }) => (COMMIT, encoded.clone()),
        EntryPayload::Normal(Order::Invitations(keys)) => (INVITATIONS, json(keys).into()),
    };
    let length = payload.len().try_into().expect("a commit is far smaller than 4 GiB");
    (Header { place: entry.log_id.into(), kind, length, checksum: crc32c(&payload) }, payload)
}
