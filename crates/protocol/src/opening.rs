//! The packets that open a conversation, and the agreement on a version.
//!
//! Their kinds and their outer JSON never change, and the version in their header is not read. So
//! any two releases can tell each other that they have no version in common. Both sides use the
//! highest version that they share.

use postroad_model::{Result, refuse, text};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};

use crate::frame::{Frame, Protocol, json, put_json};

const RELEASE: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
struct Opening<T> {
    oldest: u32,
    newest: u32,
    release: String,
    content: T,
}

pub(crate) fn encode(out: &mut Vec<u8>, protocol: Protocol, kind: u8, content: &impl Serialize) {
    let version = protocol.version.into();
    let opening = Opening { oldest: version, newest: version, release: RELEASE.into(), content };
    protocol.put_frame(out, kind, |out| put_json(out, &opening));
}

pub(crate) fn decode<T: DeserializeOwned>(
    frame: &Frame,
    Protocol { name, version }: Protocol,
    kind: u8,
) -> Result<T> {
    if frame.kind != kind {
        return Err(frame.unexpected());
    }
    // The content of a version that we do not speak may have any shape.
    let Opening::<IgnoredAny> { oldest, newest, release, .. } = json(&frame.payload)?;
    if !(oldest..=newest).contains(&version.into()) {
        let release: String = release.chars().take(32).collect();
        let theirs = match oldest == newest {
            true => format!("version {oldest}"),
            false => format!("versions {oldest} to {newest}"),
        };
        refuse!(
            UnsupportedVersion,
            "Postroad {} speaks {name} {theirs} and Postroad {RELEASE} speaks version {version}; upgrade the older one",
            text::escape_control(&release)
        );
    }
    json::<Opening<T>>(&frame.payload).map(|opening| opening.content)
}

/// Has types travel as the content of an opening packet.
macro_rules! opening_packets {
    ($protocol:expr; $($packet:ty => $kind:expr,)*) => {$(
        impl Packet for $packet {
            fn encode(&self, out: &mut Vec<u8>) {
                $crate::opening::encode(out, $protocol, $kind, self);
            }

            fn decode(frame: Frame) -> Result<Self> {
                $crate::opening::decode(&frame, $protocol, $kind)
            }
        }
    )*};
}

pub(crate) use opening_packets;
