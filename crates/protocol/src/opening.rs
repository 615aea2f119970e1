//! The packets that open a conversation, and the agreement on a version.
//!
//! Their header and their outer JSON never change, so any two releases can tell each other that
//! they have no version in common. Both sides use the highest version that they share.

use postroad_model::{Identity, Result, refuse, text};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};

use crate::{
    Greeting, TunnelRequest,
    frame::{Frame, Packet, VERSION, json, kind, put_frame, put_json},
};

const OLDEST_VERSION: u32 = 1;
const NEWEST_VERSION: u32 = VERSION as u32;
const RELEASE: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
struct Opening<T> {
    oldest: u32,
    newest: u32,
    release: String,
    content: T,
}

pub(crate) fn encode(out: &mut Vec<u8>, kind: u8, content: &impl Serialize) {
    let (oldest, newest) = (OLDEST_VERSION, NEWEST_VERSION);
    let opening = Opening { oldest, newest, release: RELEASE.to_owned(), content };
    put_frame(out, kind, |out| put_json(out, &opening));
}

pub(crate) fn decode<T: DeserializeOwned>(frame: &Frame, kind: u8) -> Result<T> {
    if frame.kind != kind {
        return Err(frame.unexpected());
    }
    // The content of a version that we do not speak may have any shape.
    let Opening::<IgnoredAny> { oldest, newest, release, .. } = json(&frame.payload)?;
    if oldest > NEWEST_VERSION || newest < OLDEST_VERSION {
        let release: String = release.chars().take(32).collect();
        refuse!(
            UnsupportedVersion,
            "Postroad {} speaks protocol {} and Postroad {RELEASE} speaks {}; upgrade the older one",
            text::escape_control(&release),
            versions(oldest, newest),
            versions(OLDEST_VERSION, NEWEST_VERSION)
        );
    }
    json::<Opening<T>>(&frame.payload).map(|opening| opening.content)
}

fn versions(oldest: u32, newest: u32) -> String {
    if oldest == newest {
        format!("version {oldest}")
    } else {
        format!("versions {oldest} to {newest}")
    }
}

macro_rules! opening_packets {
    ($($packet:ty => $kind:expr,)*) => {$(
        impl Packet for $packet {
            fn encode(&self, out: &mut Vec<u8>) {
                encode(out, $kind, self);
            }

            fn decode(frame: Frame) -> Result<Self> {
                decode(&frame, $kind)
            }
        }
    )*};
}

opening_packets! {
    Greeting => kind::GREETING,
    Result<Identity> => kind::WELCOME,
    TunnelRequest => kind::TUNNEL,
    Result<Vec<String>> => kind::ROUTE,
}
