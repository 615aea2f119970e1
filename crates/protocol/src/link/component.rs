//! The one-way streams of a link, among them those on which the set-up's plugins travel.

use postroad_model::Result;
use serde::{Deserialize, Serialize};

use super::packet::PriorityStream;
use crate::frame::{Frame, LINK, Packet, json, kind, put_json};

/// The bytes of a plugin's file from an offset to its end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ComponentRange {
    pub sha256: String,
    pub offset: u64,
}

/// The frame that begins a one-way stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OneWayStream {
    Transfers,
    /// Asks for a `Component` stream, which the peer opens once it has the file. Nothing follows.
    WantComponent(ComponentRange),
    /// The bytes follow as they are.
    Component(ComponentRange),
}

impl Packet for OneWayStream {
    fn encode(&self, out: &mut Vec<u8>) {
        let (kind, range) = match self {
            Self::Transfers => return PriorityStream.encode(out),
            Self::WantComponent(range) => (kind::WANT_COMPONENT, range),
            Self::Component(range) => (kind::COMPONENT, range),
        };
        LINK.put_frame(out, kind, |out| put_json(out, range));
    }

    fn decode(frame: Frame) -> Result<Self> {
        frame.check_version(LINK)?;
        match frame.kind {
            kind::WANT_COMPONENT => json(&frame.payload).map(Self::WantComponent),
            kind::COMPONENT => json(&frame.payload).map(Self::Component),
            _ => PriorityStream::decode(frame).map(|PriorityStream| Self::Transfers),
        }
    }
}
