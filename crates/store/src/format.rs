//! The stored bytes of keys, entries and contents.
//!
//! Each value begins with the version of its layout. rkyv cannot evolve a type, so a released one
//! never changes: a later layout is a new type beside it.

use bytes::Bytes;
use postroad_core::{Entry, Key, QueueId, Stage};
use postroad_model::{
    Class, ComputerId, CorrelationId, LookupId, MessageId, Result, Timestamp, TraceContext,
    internal::{Envelope, Failure},
};
use postroad_protocol::{Origin, Sequence, Series, Stamp, Trip};
use rkyv::{
    Archive, Deserialize, Serialize,
    api::high::to_bytes_in,
    rancor::{self, Panic},
};
use uuid::Uuid;

use crate::damaged;

const VERSION: u8 = 1;

/// The kind of queue, its number and the lookup id, big-endian so that keys sort in queue order.
pub(crate) fn encode_key(Key { queue, lookup }: Key) -> [u8; 13] {
    let (kind, number) = match queue {
        QueueId::Application(number) => (b'a', number),
        QueueId::Journal(number) => (b'j', number),
        QueueId::Outgoing(number) => (b'o', number),
        QueueId::ComputerJournal => (b's', 1),
        QueueId::DeadLetter => (b's', 2),
        QueueId::DeadXact => (b's', 3),
    };
    let mut key = [kind; 13];
    key[1..5].copy_from_slice(&number.to_be_bytes());
    key[5..].copy_from_slice(&lookup.0.to_be_bytes());
    key
}

pub(crate) fn decode_key(key: &[u8]) -> Result<Key> {
    let unknown = || damaged("a message has a key of no known form");
    let [kind, a, b, c, d, lookup @ ..]: [u8; 13] = key.try_into().map_err(|_| unknown())?;
    let queue = match (kind, u32::from_be_bytes([a, b, c, d])) {
        (b'a', number) => QueueId::Application(number),
        (b'j', number) => QueueId::Journal(number),
        (b'o', number) => QueueId::Outgoing(number),
        (b's', 1) => QueueId::ComputerJournal,
        (b's', 2) => QueueId::DeadLetter,
        (b's', 3) => QueueId::DeadXact,
        _ => return Err(unknown()),
    };
    Ok(Key { queue, lookup: LookupId(u64::from_be_bytes(lookup)) })
}

#[derive(Archive, Serialize, Deserialize)]
struct EntryV1 {
    id: [u8; 20],
    size: u32,
    arrived_at: u64,
    expires_at: u64,
    receive_by: u64,
    epoch: u64,
    flags: u8,
    rare: Option<Box<RareV1>>,
}

/// What most entries lack.
#[derive(Archive, Serialize, Deserialize, Default, PartialEq)]
struct RareV1 {
    correlation_id: Option<[u8; 20]>,
    subqueue: Option<String>,
    not_before: u64,
    abort_count: u32,
    move_count: u32,
}

pub(crate) fn encode_entry(entry: &Entry, out: &mut Vec<u8>) {
    let rare = RareV1 {
        correlation_id: entry.correlation_id.map(|id| id.0),
        subqueue: entry.subqueue.as_deref().map(str::to_owned),
        not_before: entry.not_before.as_micros(),
        abort_count: entry.abort_count,
        move_count: entry.move_count,
    };
    let flags = [
        entry.express,
        entry.transactional,
        entry.authenticated,
        entry.traced,
        entry.notify_on_receive,
        entry.sent_from_here,
        entry.stage == Stage::Departed,
        entry.stage == Stage::AwaitingReceipt,
    ];
    let stored = EntryV1 {
        id: entry.id.to_bytes(),
        size: entry.size,
        arrived_at: entry.arrived_at.as_micros(),
        expires_at: entry.expires_at.as_micros(),
        receive_by: entry.receive_by.as_micros(),
        epoch: entry.epoch,
        flags: flags.iter().rev().fold(0, |bits, flag| bits << 1 | u8::from(*flag)),
        rare: (rare != RareV1::default()).then(|| Box::new(rare)),
    };
    out.push(VERSION);
    let Ok(_) = to_bytes_in::<_, Panic>(&stored, out);
}

pub(crate) fn decode_entry(value: &[u8]) -> Result<Entry> {
    let stored: EntryV1 = rkyv::from_bytes::<_, rancor::Failure>(versioned(value)?)
        .map_err(|_| damaged("an entry is malformed"))?;
    let [
        express,
        transactional,
        authenticated,
        traced,
        notify_on_receive,
        sent_from_here,
        departed,
        awaiting_receipt,
    ] = std::array::from_fn(|bit| stored.flags >> bit & 1 == 1);
    let rare = stored.rare.map(|rare| *rare).unwrap_or_default();
    Ok(Entry {
        id: MessageId::from_bytes(stored.id),
        correlation_id: rare.correlation_id.map(CorrelationId),
        size: stored.size,
        arrived_at: Timestamp::from_micros(stored.arrived_at),
        expires_at: Timestamp::from_micros(stored.expires_at),
        receive_by: Timestamp::from_micros(stored.receive_by),
        express,
        transactional,
        authenticated,
        traced,
        notify_on_receive,
        subqueue: rare.subqueue.map(Into::into),
        not_before: Timestamp::from_micros(rare.not_before),
        abort_count: rare.abort_count,
        move_count: rare.move_count,
        epoch: stored.epoch,
        sent_from_here,
        stage: match (departed, awaiting_receipt) {
            (_, true) => Stage::AwaitingReceipt,
            (true, _) => Stage::Departed,
            _ => Stage::Waiting,
        },
    })
}

/// Epoch, outgoing queue and number.
type StampV1 = (u64, u32, u64);

#[derive(Archive, Serialize, Deserialize)]
struct TripV1 {
    hops: u8,
    path: Vec<[u8; 16]>,
    diversions: u8,
    /// Trace id, span id, and whether it is sampled.
    trace: Option<Box<(u128, u64, bool)>>,
    sequence: Option<Box<SequenceV1>>,
    /// Computer, stamp and floor.
    origin: Option<Box<([u8; 16], StampV1, u64)>>,
    /// Class, reason, and whether it is in doubt.
    failure: Option<Box<(u16, String, bool)>>,
}

#[derive(Archive, Serialize, Deserialize)]
struct SequenceV1 {
    stamp: StampV1,
    previous: Option<StampV1>,
    settled_below: u64,
    confirmed: u64,
    resend: bool,
    pass: u32,
}

/// The length of the trip, the trip, and the envelope in the form that the wire crate keeps.
pub(crate) fn encode_content(trip: &Trip, envelope: &Envelope, out: &mut Vec<u8>) {
    let stamp = |Stamp { series, number }| (series.epoch, series.outgoing, number);
    let stored = TripV1 {
        hops: trip.hops,
        path: trip.path.iter().map(|router| router.0.into_bytes()).collect(),
        diversions: trip.diversions,
        trace: trip.trace.map(|trace| Box::new((trace.trace_id, trace.span_id, trace.sampled))),
        sequence: trip.sequence.map(|sequence| {
            Box::new(SequenceV1 {
                stamp: stamp(sequence.stamp),
                previous: sequence.previous.map(stamp),
                settled_below: sequence.settled_below,
                confirmed: sequence.confirmed,
                resend: sequence.resend,
                pass: sequence.pass,
            })
        }),
        origin: trip.origin.map(|origin| {
            Box::new((origin.computer.0.into_bytes(), stamp(origin.stamp), origin.floor))
        }),
        failure: trip
            .failure
            .clone()
            .map(|failure| Box::new((failure.class.0, failure.reason, failure.in_doubt))),
    };
    out.extend([VERSION, 0, 0, 0, 0]);
    let start = out.len();
    let Ok(_) = to_bytes_in::<_, Panic>(&stored, &mut *out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_le_bytes());
    postroad_protocol::envelope::encode(envelope, out);
}

pub(crate) fn decode_content(value: Bytes) -> Result<(Trip, Envelope)> {
    let malformed = || damaged("a message's content is malformed");
    let (length, rest) = versioned(&value)?.split_first_chunk().ok_or_else(malformed)?;
    let (trip, envelope) =
        rest.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or_else(malformed)?;
    let stored: TripV1 = rkyv::from_bytes::<_, rancor::Failure>(trip).map_err(|_| malformed())?;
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
        sequence: stored.sequence.map(|sequence| Sequence {
            stamp: stamp(sequence.stamp),
            previous: sequence.previous.map(stamp),
            settled_below: sequence.settled_below,
            confirmed: sequence.confirmed,
            resend: sequence.resend,
            pass: sequence.pass,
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
    };
    Ok((trip, postroad_protocol::envelope::decode(value.slice_ref(envelope)).map_err(damaged)?))
}

fn versioned(value: &[u8]) -> Result<&[u8]> {
    value
        .strip_prefix(&[VERSION])
        .ok_or_else(|| damaged("a record has a layout of no known version"))
}
