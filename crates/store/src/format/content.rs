//! A message's content: a field for each part of its trip that it has, and one for its envelope.

use bytes::{Buf, BufMut, Bytes};
use postroad_model::{
    Class, ComputerId, ErrorKind, Result, TraceContext,
    internal::{Envelope, Failure},
};
use postroad_protocol::{LaneHeader, Origin, ReturnTag, Series, Stamp, Trip, envelope};
use uuid::Uuid;

use super::{
    fields::{self, ESSENTIAL, Flaw, array},
    key::BodyKey,
};

const LAYOUT: u8 = 2;

const ENVELOPE: u8 = 1;
/// The hops and the diversions.
const COUNTS: u8 = 2;
const PATH: u8 = 3;
const TRACE: u8 = 4;
const LANE_HEADER: u8 = 5;
const ORIGIN: u8 = 6;
const FAILURE: u8 = 7;
const RETURN_TAG: u8 = 8;
const BODY: u8 = ESSENTIAL | 9;

pub(crate) struct Content {
    pub(crate) trip: Trip,
    pub(crate) envelope: Envelope,
    /// Where its body is, if the envelope was stored without it.
    pub(crate) body: Option<BodyKey>,
}

/// For a message whose body is stored under a key of its own.
pub(crate) fn encode_content_apart(
    trip: &Trip,
    envelope: &Envelope,
    body: BodyKey,
    out: &mut Vec<u8>,
) {
    let mut envelope = envelope.clone();
    envelope.draft.body.clear();
    encode_content(trip, &envelope, out);
    fields::put(out, BODY, |out| out.put_slice(&body));
}

pub(crate) fn encode_content(trip: &Trip, envelope: &Envelope, out: &mut Vec<u8>) {
    // Taken apart, so that a new field cannot be forgotten here.
    let Trip { hops, path, diversions, trace, lane_header, origin, failure, return_tag } = trip;
    out.push(LAYOUT);
    if [*hops, *diversions] != [0, 0] {
        fields::put(out, COUNTS, |out| out.put_slice(&[*hops, *diversions]));
    }
    if !path.is_empty() {
        fields::put(out, PATH, |out| path.iter().for_each(|id| out.put_slice(id.0.as_bytes())));
    }
    if let Some(TraceContext { trace_id, span_id, sampled }) = *trace {
        fields::put(out, TRACE, |out| {
            out.put_u128_le(trace_id);
            out.put_u64_le(span_id);
            out.put_u8(sampled.into());
        });
    }
    if let Some(lane_header) = lane_header {
        fields::put(out, LANE_HEADER, |out| put_lane_header(out, lane_header));
    }
    if let Some(Origin { computer, stamp, floor }) = *origin {
        fields::put(out, ORIGIN, |out| {
            out.put_slice(computer.0.as_bytes());
            put_stamp(out, stamp);
            out.put_u64_le(floor);
        });
    }
    if let Some(Failure { class, reason, in_doubt }) = failure {
        fields::put(out, FAILURE, |out| {
            out.put_u16_le(class.0);
            out.put_u8(u8::from(*in_doubt));
            out.put_slice(reason.as_bytes());
        });
    }
    if let Some(ReturnTag { message, id }) = *return_tag {
        fields::put(out, RETURN_TAG, |out| {
            out.put_u64_le(message);
            id.into_iter().for_each(|id| out.put_u64_le(id));
        });
    }
    fields::put_long(out, ENVELOPE, |out| envelope::encode(envelope, out));
}

/// The body shares the memory of `value`.
pub(crate) fn decode_content(value: Bytes) -> Result<Content> {
    read(&value).map_err(|flaw| flaw.in_store("a message's content"))
}

pub(super) fn read(content: &Bytes) -> Result<Content, Flaw> {
    let (mut bytes, mut trip, mut stored) = (&content[..], Trip::default(), None);
    let mut body = None;
    fields::require_layout(&mut bytes, LAYOUT)?;
    while let Some((tag, mut value)) = fields::next(&mut bytes)? {
        let value = &mut value;
        match tag {
            ENVELOPE => stored = Some(content.slice_ref(value)),
            BODY => body = Some(array(value)?),
            COUNTS => [trip.hops, trip.diversions] = array(value)?,
            PATH => {
                while !value.is_empty() {
                    trip.path.push(computer(value)?);
                }
            }
            TRACE => {
                trip.trace = Some(TraceContext {
                    trace_id: value.try_get_u128_le()?,
                    span_id: value.try_get_u64_le()?,
                    sampled: flag(value)?,
                });
            }
            LANE_HEADER => trip.lane_header = Some(lane_header(value)?),
            ORIGIN => {
                trip.origin = Some(Origin {
                    computer: computer(value)?,
                    stamp: stamp(value)?,
                    floor: value.try_get_u64_le()?,
                });
            }
            FAILURE => {
                trip.failure = Some(Failure {
                    class: Class(value.try_get_u16_le()?),
                    in_doubt: flag(value)?,
                    reason: str::from_utf8(value)?.to_owned(),
                });
            }
            RETURN_TAG => {
                let message = value.try_get_u64_le()?;
                let id = (!value.is_empty()).then(|| value.try_get_u64_le()).transpose()?;
                trip.return_tag = Some(ReturnTag { message, id });
            }
            _ => fields::pass_over(tag)?,
        }
    }
    match envelope::decode(stored.ok_or(Flaw::Malformed)?) {
        Ok(envelope) => Ok(Content { trip, envelope, body }),
        Err(cause) if cause.kind() == ErrorKind::UnsupportedVersion => Err(Flaw::Later),
        Err(cause) => Err(Flaw::Envelope(cause)),
    }
}

fn put_lane_header(out: &mut Vec<u8>, lane_header: &LaneHeader) {
    let LaneHeader { stamp, previous, unconfirmed_from, confirmed, resend, pass } = *lane_header;
    put_stamp(out, stamp);
    out.put_u64_le(unconfirmed_from);
    out.put_u64_le(confirmed);
    out.put_u32_le(pass);
    out.put_slice(&[resend, previous.is_some()].map(u8::from));
    if let Some(previous) = previous {
        put_stamp(out, previous);
    }
}

fn lane_header(value: &mut &[u8]) -> Result<LaneHeader, Flaw> {
    Ok(LaneHeader {
        stamp: stamp(value)?,
        unconfirmed_from: value.try_get_u64_le()?,
        confirmed: value.try_get_u64_le()?,
        pass: value.try_get_u32_le()?,
        resend: flag(value)?,
        previous: flag(value)?.then(|| stamp(value)).transpose()?,
    })
}

fn put_stamp(out: &mut Vec<u8>, Stamp { series, number }: Stamp) {
    out.put_u64_le(series.epoch);
    out.put_u32_le(series.outgoing);
    out.put_u64_le(number);
}

fn stamp(value: &mut &[u8]) -> Result<Stamp, Flaw> {
    let series = Series { epoch: value.try_get_u64_le()?, outgoing: value.try_get_u32_le()? };
    Ok(Stamp { series, number: value.try_get_u64_le()? })
}

fn computer(value: &mut &[u8]) -> Result<ComputerId, Flaw> {
    Ok(ComputerId(Uuid::from_bytes(array(value)?)))
}

fn flag(value: &mut &[u8]) -> Result<bool, Flaw> {
    Ok(value.try_get_u8()? != 0)
}
