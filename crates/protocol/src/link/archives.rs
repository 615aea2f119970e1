//! The archived packets of link protocol 2.
//!
//! rkyv cannot evolve a type, so none of these may change. Each has a list of [`Field`]s instead,
//! for whatever is added later. They borrow their text, so encoding copies it only once, and box
//! what is bulky and optional, which then costs five bytes when absent.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use postroad_model::{Class, ComputerId, Result, TraceContext, internal::Failure, refuse};
use rkyv::{
    Archive, Archived, Serialize,
    with::{AsBox, InlineAsBox, Map},
};
use uuid::Uuid;

use super::{
    mark::Mark,
    transfer::{LaneHeader, Origin, ReturnTag, Series, Stamp, Transfer, TransferAnswer, Trip},
};
use crate::{
    Reason, ReasonCode,
    bounds::{at_most, clip},
    envelope,
    frame::{archive, malformed, put_archive},
};

/// Far above the hop limit, so that a message over that limit can still be read and become a dead
/// letter.
const MAX_PATH_COMPUTERS: usize = 255;

/// An addition that concerns one link only, and is not passed on. A reader skips one whose tag it
/// does not know, unless the tag is [`ESSENTIAL`].
#[derive(Archive, Serialize)]
struct Field<'a> {
    tag: u16,
    #[rkyv(with = InlineAsBox)]
    value: &'a [u8],
}

/// The bit of a tag which says that what holds the field would be misunderstood without it.
const ESSENTIAL: u16 = 0x8000;

/// Of a transfer: what is left of its delay, in microseconds.
const DELAY: u16 = ESSENTIAL | 1;
/// Of a transfer: its body is left out. There is no value.
const OMITS_BODY: u16 = ESSENTIAL | 2;

fn unknown_essential_tag(fields: &[ArchivedField<'_>], known: &[u16]) -> Option<u16> {
    let mut tags = fields.iter().map(|field| field.tag.to_native());
    tags.find(|tag| tag & ESSENTIAL != 0 && !known.contains(tag))
}

#[derive(Archive, Serialize, Default)]
struct StampV2 {
    epoch: u64,
    outgoing: u32,
    number: u64,
}

impl StampV2 {
    fn new(Stamp { series: Series { epoch, outgoing }, number }: Stamp) -> Self {
        Self { epoch, outgoing, number }
    }
}

impl ArchivedStampV2 {
    fn get(&self) -> Stamp {
        let series = Series { epoch: self.epoch.to_native(), outgoing: self.outgoing.to_native() };
        Stamp { series, number: self.number.to_native() }
    }
}

#[derive(Archive, Serialize)]
struct LaneHeaderV2 {
    stamp: StampV2,
    previous: Option<StampV2>,
    unconfirmed_from: u64,
    confirmed: u64,
    resend: bool,
    pass: u32,
}

impl LaneHeaderV2 {
    fn new(
        LaneHeader { stamp, previous, unconfirmed_from, confirmed, resend, pass }: LaneHeader,
    ) -> Self {
        let (stamp, previous) = (StampV2::new(stamp), previous.map(StampV2::new));
        Self { stamp, previous, unconfirmed_from, confirmed, resend, pass }
    }
}

impl ArchivedLaneHeaderV2 {
    fn get(&self) -> LaneHeader {
        LaneHeader {
            stamp: self.stamp.get(),
            previous: self.previous.as_ref().map(ArchivedStampV2::get),
            unconfirmed_from: self.unconfirmed_from.to_native(),
            confirmed: self.confirmed.to_native(),
            resend: self.resend,
            pass: self.pass.to_native(),
        }
    }
}

#[derive(Archive, Serialize)]
struct OriginV2 {
    computer: [u8; 16],
    stamp: StampV2,
    floor: u64,
}

#[derive(Archive, Serialize)]
struct FailureV2<'a> {
    class: u16,
    #[rkyv(with = InlineAsBox)]
    reason: &'a str,
    in_doubt: bool,
}

/// The envelope follows it, to the end of the frame.
#[derive(Archive, Serialize, Default)]
struct TransferV2<'a> {
    stamp: StampV2,
    floor: u64,
    round: u32,
    #[rkyv(with = Map<AsBox>)]
    time_to_reach_queue: Option<Duration>,
    #[rkyv(with = Map<AsBox>)]
    time_to_be_received: Option<Duration>,
    hops: u8,
    path: Vec<[u8; 16]>,
    diversions: u8,
    /// The trace id, the span id, and whether it is sampled.
    #[rkyv(with = Map<AsBox>)]
    trace: Option<(u128, u64, bool)>,
    #[rkyv(with = Map<AsBox>)]
    lane_header: Option<LaneHeaderV2>,
    #[rkyv(with = Map<AsBox>)]
    origin: Option<OriginV2>,
    #[rkyv(with = Map<AsBox>)]
    failure: Option<FailureV2<'a>>,
    message_tag: Option<u64>,
    #[rkyv(with = Map<AsBox>)]
    id_tag: Option<u64>,
    fields: Vec<Field<'a>>,
}

impl<'a> TransferV2<'a> {
    fn new(transfer: &'a Transfer) -> Self {
        let Trip { hops, path, diversions, trace, lane_header, origin, failure, return_tag } =
            &transfer.trip;
        Self {
            stamp: StampV2::new(transfer.stamp),
            floor: transfer.floor,
            round: transfer.round,
            time_to_reach_queue: transfer.time_to_reach_queue,
            time_to_be_received: transfer.time_to_be_received,
            hops: *hops,
            path: path.iter().map(|computer| computer.0.into_bytes()).collect(),
            diversions: *diversions,
            trace: trace.map(|trace| (trace.trace_id, trace.span_id, trace.sampled)),
            lane_header: lane_header.map(LaneHeaderV2::new),
            origin: origin.map(|Origin { computer, stamp, floor }| OriginV2 {
                computer: computer.0.into_bytes(),
                stamp: StampV2::new(stamp),
                floor,
            }),
            failure: failure.as_ref().map(|Failure { class, reason, in_doubt }| FailureV2 {
                class: class.0,
                reason: clip(reason),
                in_doubt: *in_doubt,
            }),
            message_tag: return_tag.map(|tag| tag.message),
            id_tag: return_tag.and_then(|tag| tag.id),
            fields: Vec::new(),
        }
    }
}

impl ArchivedTransferV2<'_> {
    fn get(&self, envelope: Bytes) -> Result<Transfer> {
        if let Some(tag) = unknown_essential_tag(&self.fields, &[DELAY, OMITS_BODY]) {
            refuse!(
                UnsupportedVersion,
                "the transfer depends on field {tag:#06x}, which Postroad {} does not know; upgrade it",
                env!("CARGO_PKG_VERSION")
            );
        }
        at_most("computers in a path", self.path.len(), MAX_PATH_COMPUTERS)?;
        let computer = |guid| ComputerId(Uuid::from_bytes(guid));
        let field = |tag: u16| self.fields.iter().find(|it| it.tag == tag).map(|it| it.value.get());
        let delay = field(DELAY).map(|value| value.try_into().map(u64::from_le_bytes));
        Ok(Transfer {
            delay: delay.transpose().map_err(malformed)?.map(Duration::from_micros),
            omits_body: field(OMITS_BODY).is_some(),
            stamp: self.stamp.get(),
            floor: self.floor.to_native(),
            round: self.round.to_native(),
            time_to_reach_queue: self.time_to_reach_queue.as_deref().map(|time| (*time).into()),
            time_to_be_received: self.time_to_be_received.as_deref().map(|time| (*time).into()),
            trip: Trip {
                hops: self.hops,
                path: self.path.iter().copied().map(computer).collect(),
                diversions: self.diversions,
                trace: self.trace.as_deref().map(|trace| TraceContext {
                    trace_id: trace.0.to_native(),
                    span_id: trace.1.to_native(),
                    sampled: trace.2,
                }),
                lane_header: self.lane_header.as_deref().map(ArchivedLaneHeaderV2::get),
                origin: self.origin.as_deref().map(|origin| Origin {
                    computer: computer(origin.computer),
                    stamp: origin.stamp.get(),
                    floor: origin.floor.to_native(),
                }),
                failure: self.failure.as_deref().map(|failure| Failure {
                    class: Class(failure.class.to_native()),
                    reason: clip(failure.reason.get()).to_owned(),
                    in_doubt: failure.in_doubt,
                }),
                return_tag: self.message_tag.as_ref().map(|message| ReturnTag {
                    message: message.to_native(),
                    id: self.id_tag.as_deref().map(|id| id.to_native()),
                }),
            },
            envelope: Arc::new(envelope::read(envelope)?),
        })
    }
}

/// Returns the place in `out` from which on it has only what its sender wrote.
pub(super) fn put_transfer(out: &mut Vec<u8>, transfer: &Transfer) -> usize {
    let micros = |delay: Duration| u64::try_from(delay.as_micros()).unwrap_or(u64::MAX);
    let delay = transfer.delay.map(|delay| micros(delay).to_le_bytes());
    let fields = (delay.iter().map(|value| Field { tag: DELAY, value }))
        .chain(transfer.omits_body.then_some(Field { tag: OMITS_BODY, value: &[] }));
    put_archive(out, &TransferV2 { fields: fields.collect(), ..TransferV2::new(transfer) });
    envelope::put(out, &transfer.envelope)
}

pub(super) fn put_stamp_alone(out: &mut Vec<u8>, stamp: Stamp) {
    put_archive(out, &TransferV2 { stamp: StampV2::new(stamp), ..TransferV2::default() });
}

/// Fails only if not even the stamp can be read. With the stamp, the receiver can refuse that one
/// transfer and keep the link.
pub(super) fn transfer(payload: &Bytes) -> Result<(Stamp, Result<Transfer>)> {
    let (transfer, envelope) = archive::<ArchivedTransferV2<'_>>(payload)?;
    Ok((transfer.stamp.get(), transfer.get(envelope)))
}

const ACCEPTED: u8 = 1;
const DEFERRED: u8 = 2;
const REFUSED: u8 = 3;
const WANTED: u8 = 4;
const ROOM: u8 = 5;
const READ: u8 = 6;

/// Not an enum, so that a reader can skip an answer of a later kind.
#[derive(Archive, Serialize, Default)]
struct AnswerV2<'a> {
    kind: u8,
    outgoing: u32,
    first: u64,
    last: u64,
    round: u32,
    code: u32,
    #[rkyv(with = InlineAsBox)]
    words: &'a str,
    fields: Vec<Field<'a>>,
}

impl<'a> AnswerV2<'a> {
    fn new(answer: &'a TransferAnswer) -> Self {
        let base = Self { outgoing: answer.outgoing().unwrap_or(0), ..Self::default() };
        match answer {
            TransferAnswer::Accepted { numbers, .. } => {
                Self { kind: ACCEPTED, first: *numbers.start(), last: *numbers.end(), ..base }
            }
            TransferAnswer::Deferred { round, reason: Reason { code, words }, watched, .. } => {
                let (first, last) = (watched.is_some().into(), watched.unwrap_or(0));
                Self { kind: DEFERRED, first, last, round: *round, code: code.0, words, ..base }
            }
            TransferAnswer::Wanted { offer, from, .. } => {
                Self { kind: WANTED, first: (*from).into(), round: *offer, ..base }
            }
            TransferAnswer::Room { round, .. } => Self { kind: ROOM, round: *round, ..base },
            TransferAnswer::Read(Mark { urgency, position }) => {
                Self { kind: READ, first: *position, round: (*urgency).into(), ..base }
            }
            TransferAnswer::Refused { number, reason: Reason { code, words }, .. } => {
                Self { kind: REFUSED, first: *number, code: code.0, words, ..base }
            }
        }
    }
}

pub(super) fn put_answers(out: &mut Vec<u8>, answers: &[TransferAnswer]) {
    put_archive(out, &answers.iter().map(AnswerV2::new).collect::<Vec<_>>());
}

/// Leaves out the answers that it does not understand.
pub(super) fn answers(payload: &Bytes) -> Result<Vec<TransferAnswer>> {
    let (archived, _) = archive::<Archived<Vec<AnswerV2<'_>>>>(payload)?;
    let mut answers = Vec::with_capacity(archived.len());
    for answer in archived.iter().filter(|it| unknown_essential_tag(&it.fields, &[]).is_none()) {
        let (outgoing, round) = (answer.outgoing.to_native(), answer.round.to_native());
        let (first, last) = (answer.first.to_native(), answer.last.to_native());
        let reason = || Reason::new(ReasonCode(answer.code.to_native()), answer.words.get());
        answers.push(match answer.kind {
            ACCEPTED if first > last => return Err(malformed("a range of numbers runs backwards")),
            ACCEPTED => TransferAnswer::Accepted { outgoing, numbers: first..=last },
            DEFERRED => TransferAnswer::Deferred {
                outgoing,
                round,
                reason: reason(),
                watched: (first != 0).then_some(last),
            },
            WANTED => TransferAnswer::Wanted { offer: round, from: first as u32 },
            ROOM => TransferAnswer::Room { outgoing, round },
            READ => TransferAnswer::Read(Mark { urgency: round as u8, position: first }),
            REFUSED => TransferAnswer::Refused { outgoing, number: first, reason: reason() },
            _ => continue,
        });
    }
    Ok(answers)
}

#[cfg(test)]
mod tests {
    use postroad_model::ErrorKind;

    use super::*;
    use crate::tests::links::{sample_answers, sample_transfer};

    fn field(tag: u16) -> Vec<Field<'static>> {
        vec![Field { tag, value: b"later" }]
    }

    #[test]
    fn a_later_field_of_a_transfer_is_skipped_or_if_essential_leaves_only_the_stamp() {
        let sample = sample_transfer();
        let read_with = |tag| {
            let mut bytes = Vec::new();
            put_archive(&mut bytes, &TransferV2 { fields: field(tag), ..TransferV2::new(&sample) });
            envelope::put(&mut bytes, &sample.envelope);
            transfer(&bytes.into()).unwrap()
        };
        assert_eq!(read_with(7), (sample.stamp, Ok(sample.clone())));
        let (stamp, refused) = read_with(ESSENTIAL | 7);
        assert_eq!(stamp, sample.stamp);
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::UnsupportedVersion);
    }

    #[test]
    fn later_answers_and_their_fields_are_skipped() {
        let sample = sample_answers();
        let newer = vec![
            AnswerV2 { kind: 99, ..AnswerV2::new(&sample[0]) },
            AnswerV2 { fields: field(ESSENTIAL | 7), ..AnswerV2::new(&sample[0]) },
            AnswerV2 { fields: field(7), ..AnswerV2::new(&sample[1]) },
        ];
        let mut bytes = Vec::new();
        put_archive(&mut bytes, &newer);
        assert_eq!(answers(&bytes.into()).unwrap(), sample[1..2]);
    }
}
