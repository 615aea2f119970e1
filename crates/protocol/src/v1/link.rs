//! What computers say to each other.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use postroad_model::Result;
use rkyv::{
    Archive, Archived, Serialize,
    with::{AsBox, Map},
};

use super::{
    Extra, FailureV1, Text, TraceV1, at_most, check_extras, clip, computer,
    message::{EnvelopeV1, put_raw},
};
use crate::{
    Origin, Sequence, Series, Signed, Stamp, Transfer, TransferAnswer, Trip,
    frame::{archive, malformed, put_archive},
};

/// Far above the hop limit, which is a rule of routing and is answered with a dead letter.
const MAX_PATH_COMPUTERS: usize = 255;

#[derive(Archive, Serialize)]
struct StampV1 {
    epoch: u64,
    outgoing: u32,
    number: u64,
}

impl StampV1 {
    fn new(Stamp { series: Series { epoch, outgoing }, number }: Stamp) -> Self {
        Self { epoch, outgoing, number }
    }
}

impl ArchivedStampV1 {
    fn get(&self) -> Stamp {
        let series = Series { epoch: self.epoch.to_native(), outgoing: self.outgoing.to_native() };
        Stamp { series, number: self.number.to_native() }
    }
}

#[derive(Archive, Serialize)]
struct SequenceV1 {
    stamp: StampV1,
    previous: Option<StampV1>,
    settled_below: u64,
    confirmed: u64,
    resend: bool,
    pass: u32,
}

impl SequenceV1 {
    fn new(Sequence { stamp, previous, settled_below, confirmed, resend, pass }: Sequence) -> Self {
        let (stamp, previous) = (StampV1::new(stamp), previous.map(StampV1::new));
        Self { stamp, previous, settled_below, confirmed, resend, pass }
    }
}

impl ArchivedSequenceV1 {
    fn get(&self) -> Sequence {
        Sequence {
            stamp: self.stamp.get(),
            previous: self.previous.as_ref().map(ArchivedStampV1::get),
            settled_below: self.settled_below.to_native(),
            confirmed: self.confirmed.to_native(),
            resend: self.resend,
            pass: self.pass.to_native(),
        }
    }
}

#[derive(Archive, Serialize)]
struct OriginV1 {
    computer: [u8; 16],
    stamp: StampV1,
    floor: u64,
}

#[derive(Archive, Serialize)]
struct TransferV1<'a> {
    stamp: StampV1,
    floor: u64,
    round: u32,
    #[rkyv(with = Map<AsBox>)]
    time_to_reach_queue: Option<Duration>,
    #[rkyv(with = Map<AsBox>)]
    time_to_be_received: Option<Duration>,
    hops: u8,
    path: Vec<[u8; 16]>,
    diversions: u8,
    #[rkyv(with = Map<AsBox>)]
    trace: Option<TraceV1>,
    #[rkyv(with = Map<AsBox>)]
    sequence: Option<SequenceV1>,
    #[rkyv(with = Map<AsBox>)]
    origin: Option<OriginV1>,
    #[rkyv(with = Map<AsBox>)]
    failure: Option<FailureV1<'a>>,
    extras: Vec<Extra<'a>>,
    envelope: EnvelopeV1<'a>,
}

pub(crate) fn put_transfer(out: &mut Vec<u8>, transfer: &Transfer) {
    let Trip { hops, path, diversions, trace, sequence, origin, failure } = &transfer.trip;
    let mirror = TransferV1 {
        stamp: StampV1::new(transfer.stamp),
        floor: transfer.floor,
        round: transfer.round,
        time_to_reach_queue: transfer.time_to_reach_queue,
        time_to_be_received: transfer.time_to_be_received,
        hops: *hops,
        path: path.iter().map(|computer| computer.0.into_bytes()).collect(),
        diversions: *diversions,
        trace: trace.map(TraceV1::new),
        sequence: sequence.map(SequenceV1::new),
        origin: origin.map(|Origin { computer, stamp, floor }| OriginV1 {
            computer: computer.0.into_bytes(),
            stamp: StampV1::new(stamp),
            floor,
        }),
        failure: failure.as_ref().map(FailureV1::new),
        extras: Vec::new(),
        envelope: EnvelopeV1::new(&transfer.envelope),
    };
    put_archive(out, &mirror);
    put_raw(out, &transfer.envelope.draft);
}

pub(crate) fn transfer(payload: &Bytes) -> Result<Transfer> {
    let (transfer, raw) = archive::<ArchivedTransferV1<'_>>(payload)?;
    check_extras(&transfer.extras)?;
    at_most("computers in a path", transfer.path.len(), MAX_PATH_COMPUTERS)?;
    Ok(Transfer {
        stamp: transfer.stamp.get(),
        floor: transfer.floor.to_native(),
        round: transfer.round.to_native(),
        time_to_reach_queue: transfer.time_to_reach_queue.as_deref().map(|time| (*time).into()),
        time_to_be_received: transfer.time_to_be_received.as_deref().map(|time| (*time).into()),
        trip: Trip {
            hops: transfer.hops,
            path: transfer.path.iter().copied().map(computer).collect(),
            diversions: transfer.diversions,
            trace: transfer.trace.as_deref().map(|trace| trace.get()),
            sequence: transfer.sequence.as_deref().map(ArchivedSequenceV1::get),
            origin: transfer.origin.as_deref().map(|origin| Origin {
                computer: computer(origin.computer),
                stamp: origin.stamp.get(),
                floor: origin.floor.to_native(),
            }),
            failure: transfer.failure.as_deref().map(|failure| failure.get()).transpose()?,
        },
        envelope: Arc::new(transfer.envelope.get(raw)?),
    })
}

#[derive(Archive, Serialize)]
enum AnswerV1<'a> {
    Taken { outgoing: u32, first: u64, last: u64 },
    Deferred { outgoing: u32, round: u32, reason: Text<'a> },
}

pub(crate) fn put_answers(out: &mut Vec<u8>, answers: &[TransferAnswer]) {
    let mirrors = answers.iter().map(|answer| match answer {
        TransferAnswer::Accepted { outgoing, numbers } => {
            AnswerV1::Taken { outgoing: *outgoing, first: *numbers.start(), last: *numbers.end() }
        }
        TransferAnswer::Deferred { outgoing, round, reason } => {
            AnswerV1::Deferred { outgoing: *outgoing, round: *round, reason: Text(clip(reason)) }
        }
    });
    put_archive(out, &mirrors.collect::<Vec<_>>());
}

pub(crate) fn answers(payload: &Bytes) -> Result<Vec<TransferAnswer>> {
    let (answers, _) = archive::<Archived<Vec<AnswerV1<'_>>>>(payload)?;
    let answers = answers.iter().map(|answer| match answer {
        ArchivedAnswerV1::Taken { first, last, .. } if first > last => {
            Err(malformed("a range of numbers runs backwards"))
        }
        ArchivedAnswerV1::Taken { outgoing, first, last } => Ok(TransferAnswer::Accepted {
            outgoing: outgoing.to_native(),
            numbers: first.to_native()..=last.to_native(),
        }),
        ArchivedAnswerV1::Deferred { outgoing, round, reason } => Ok(TransferAnswer::Deferred {
            outgoing: outgoing.to_native(),
            round: round.to_native(),
            reason: reason.reason()?,
        }),
    });
    answers.collect()
}

#[derive(Archive, Serialize)]
struct SignedV1<'a> {
    document: Text<'a>,
    signature: Text<'a>,
}

pub(crate) fn put_signed(out: &mut Vec<u8>, Signed { document, signature }: &Signed) {
    put_archive(out, &SignedV1 { document: Text(document), signature: Text(signature) });
}

pub(crate) fn signed(payload: &Bytes) -> Result<Signed> {
    let (signed, _) = archive::<ArchivedSignedV1<'_>>(payload)?;
    Ok(Signed { document: signed.document.string(), signature: signed.signature.string() })
}
