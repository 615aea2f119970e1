//! The packets of a link, and which frame carries each.
//!
//! The dialler opens the control stream, on which each side begins with a hello. Every other
//! stream begins with a frame that says what it is for, and one of an unknown kind is left unread.

use postroad_model::{ComputerId, Result};
use serde::{Deserialize, Serialize};

use super::{
    archives,
    bundle::Bundle,
    directory::{DocumentId, DocumentPart, KnownPage, Rank, Summary, Update},
    directory_bytes::{self, Wire},
    features::Features,
    mark::Mark,
    offer::{Offer, Piece},
    tenure::Tenure,
    terms::LinkTerms,
    transfer::{Epoch, Stamp, Transfer, TransferAnswer},
};
use crate::{
    Reason,
    frame::{Frame, LINK, Packet, json, kind, put_json},
    opening::{self, opening_packets},
};

/// The first thing that each side of a link says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkHello {
    pub epoch: Epoch,
    #[serde(default)]
    pub features: Features,
    #[serde(default, skip_serializing_if = "LinkTerms::ask_nothing")]
    pub terms: LinkTerms,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenure: Option<Tenure>,
}

#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "nearly every packet is a transfer")]
pub enum LinkPacket {
    Hello(LinkHello),
    Summary(Summary),
    Known(KnownPage),
    Transfer(Transfer),
    /// A transfer of which only the stamp could be understood, and why.
    UnreadableTransfer(Stamp, Reason),
    Bundle(Bundle),
    Offer(Offer),
    Piece(Piece),
    Mark(Mark),
    /// The set-up that the sender had when it wrote the transfers that follow.
    Setup(Rank),
    Answers(Vec<TransferAnswer>),
    /// Begins the stream that the directory has to itself.
    DirectoryStream,
    Document(DocumentPart),
    Update(DocumentId, Update),
    /// Asks for a `Pong`, to tell a restarted peer from its clone.
    Ping,
    Pong,
    /// A frame of a kind that only a newer release knows. It is passed over.
    Unknown(u8),
}

impl Packet for LinkPacket {
    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Hello(hello) => opening::encode(out, LINK, kind::HELLO, hello),
            Self::Summary(summary) => LINK.put_frame(out, kind::SUMMARY, |out| summary.put(out)),
            Self::Known(page) => LINK.put_frame(out, kind::KNOWN, |out| page.put(out)),
            Self::Transfer(transfer) => {
                LINK.put_frame(out, kind::TRANSFER, |out| {
                    _ = archives::put_transfer(out, transfer)
                });
            }
            Self::UnreadableTransfer(stamp, _) => {
                LINK.put_frame(out, kind::TRANSFER, |out| archives::put_stamp_alone(out, *stamp));
            }
            Self::Bundle(bundle) => {
                LINK.put_frame(out, kind::BUNDLE, |out| out.extend_from_slice(&bundle.0));
            }
            Self::Offer(offer) => LINK.put_frame(out, kind::OFFER, |out| offer.put(out)),
            Self::Piece(piece) => LINK.put_frame(out, kind::PIECE, |out| piece.put(out)),
            Self::Mark(mark) => LINK.put_frame(out, kind::MARK, |out| mark.put(out)),
            Self::Setup(rank) => LINK.put_frame(out, kind::SETUP, |out| put_json(out, rank)),
            Self::Answers(answers) => {
                LINK.put_frame(out, kind::ANSWERS, |out| archives::put_answers(out, answers));
            }
            Self::DirectoryStream => LINK.put_frame(out, kind::DIRECTORY_STREAM, |_| ()),
            Self::Document(part) => LINK.put_frame(out, kind::DOCUMENT, |out| part.put(out)),
            Self::Update(id, update) => {
                LINK.put_frame(out, kind::UPDATE, |out| {
                    directory_bytes::put_update(out, id, update)
                });
            }
            Self::Ping => LINK.put_frame(out, kind::PING, |_| ()),
            Self::Pong => LINK.put_frame(out, kind::PONG, |_| ()),
            Self::Unknown(kind) => LINK.put_frame(out, *kind, |_| ()),
        }
    }

    fn decode(mut frame: Frame) -> Result<Self> {
        if frame.kind == kind::HELLO {
            return opening::decode(&frame, LINK, kind::HELLO).map(Self::Hello);
        }
        if !frame.is_of_known_kind() {
            return Ok(Self::Unknown(frame.kind));
        }
        frame.check_version(LINK)?;
        match frame.kind {
            kind::SUMMARY => Wire::read(&mut frame.payload).map(Self::Summary),
            kind::KNOWN => Wire::read(&mut frame.payload).map(Self::Known),
            kind::TRANSFER => Ok(match archives::transfer(&frame.payload)? {
                (_, Ok(transfer)) => Self::Transfer(transfer),
                (stamp, Err(error)) => Self::UnreadableTransfer(stamp, error.into()),
            }),
            kind::BUNDLE => Ok(Self::Bundle(Bundle(frame.payload))),
            kind::OFFER => Ok(match Offer::read(frame.payload)? {
                (_, Ok(offer)) => Self::Offer(offer),
                (stamp, Err(error)) => Self::UnreadableTransfer(stamp, error.into()),
            }),
            kind::PIECE => Piece::read(frame.payload).map(Self::Piece),
            kind::MARK => Mark::read(frame.payload).map(Self::Mark),
            kind::SETUP => json(&frame.payload).map(Self::Setup),
            kind::ANSWERS => archives::answers(&frame.payload).map(Self::Answers),
            kind::DIRECTORY_STREAM => Ok(Self::DirectoryStream),
            kind::DOCUMENT => Wire::read(&mut frame.payload).map(Self::Document),
            kind::UPDATE => Ok(match directory_bytes::update(&mut frame.payload)? {
                Some((id, update)) => Self::Update(id, update),
                None => Self::Unknown(frame.kind),
            }),
            kind::PING => Ok(Self::Ping),
            kind::PONG => Ok(Self::Pong),
            _ => Err(frame.unexpected()),
        }
    }
}

/// Begins a one-way stream that carries the transfers of one urgency: a message's priority plus its
/// queue's base priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PriorityStream;

impl Packet for PriorityStream {
    fn encode(&self, out: &mut Vec<u8>) {
        LINK.put_frame(out, kind::PRIORITY_STREAM, |_| ());
    }

    fn decode(frame: Frame) -> Result<Self> {
        if frame.kind != kind::PRIORITY_STREAM {
            return Err(frame.unexpected());
        }
        frame.check_version(LINK).map(|()| Self)
    }
}

/// Begins a two-way stream that routers relay to another computer. It is answered with the names
/// along the whole route, or an error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TunnelRequest {
    pub target: ComputerId,
    /// The names of the computers passed so far.
    pub route: Vec<String>,
}

opening_packets! {
    LINK;
    TunnelRequest => kind::TUNNEL,
    Result<Vec<String>> => kind::ROUTE,
}
