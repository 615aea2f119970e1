//! A content of format 1: its trip, and then its envelope.

use postroad_model::{
    Class, ComputerId, Result, TraceContext,
    internal::{Envelope, Failure},
};
use postroad_protocol::{LaneHeader, Origin, Series, Stamp, Trip};
use rkyv::{Archive, Deserialize};
use uuid::Uuid;

use super::{archive, envelope};

/// Epoch, outgoing queue and number.
type StampV1 = (u64, u32, u64);

#[derive(Archive, Deserialize)]
struct TripV1 {
    hops: u8,
    path: Vec<[u8; 16]>,
    diversions: u8,
    /// Trace id, span id, and whether it is sampled.
    trace: Option<Box<(u128, u64, bool)>>,
    lane_header: Option<Box<LaneHeaderV1>>,
    /// Computer, stamp and floor.
    origin: Option<Box<([u8; 16], StampV1, u64)>>,
    /// Class, reason, and whether it is in doubt.
    failure: Option<Box<(u16, String, bool)>>,
}

#[derive(Archive, Deserialize)]
struct LaneHeaderV1 {
    stamp: StampV1,
    previous: Option<StampV1>,
    unconfirmed_from: u64,
    confirmed: u64,
    resend: bool,
    pass: u32,
}

/// None if it has been migrated.
pub(in crate::migration) fn decode_content(value: &[u8]) -> Result<Option<(Trip, Envelope)>> {
    let Some(bytes) = archive::if_old(value)? else { return Ok(None) };
    let (trip, envelope) = archive::split(bytes)?;
    let stored: TripV1 = archive::whole(trip)?;
    let stamp = |(epoch, outgoing, number)| Stamp { series: Series { epoch, outgoing }, number };
    let computer = |guid| ComputerId(Uuid::from_bytes(guid));
    let trip = Trip {
        hops: stored.hops,
        path: stored.path.into_iter().map(computer).collect(),
        diversions: stored.diversions,
        trace: stored.trace.map(|trace| TraceContext {
            trace_id: trace.0,
            span_id: trace.1,
            sampled: trace.2,
        }),
        lane_header: stored.lane_header.map(|lane_header| LaneHeader {
            stamp: stamp(lane_header.stamp),
            previous: lane_header.previous.map(stamp),
            unconfirmed_from: lane_header.unconfirmed_from,
            confirmed: lane_header.confirmed,
            resend: lane_header.resend,
            pass: lane_header.pass,
        }),
        origin: stored.origin.map(|origin| Origin {
            computer: computer(origin.0),
            stamp: stamp(origin.1),
            floor: origin.2,
        }),
        failure: stored.failure.map(|failure| Failure {
            class: Class(failure.0),
            reason: failure.1,
            in_doubt: failure.2,
        }),
        return_tag: None,
    };
    Ok(Some((trip, envelope::decode(envelope)?)))
}
