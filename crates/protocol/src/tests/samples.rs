//! One of every packet. The golden bytes are made from these, so add to them but change none.

use std::{sync::Arc, time::Duration};

use postroad_model::{
    Acks, Class, ComputerId, CorrelationId, Draft, Journal, LookupId, Message, MessageId, Select,
    Timestamp, TraceContext, TransactionPart, Warning, error, internal::*,
};

use crate::{Packet, *};

pub(super) const HQ: ComputerId = ComputerId(uuid::Uuid::from_u128(0x0102_0304 << 96 | 0x0506));
const ID: MessageId = MessageId { computer: HQ, counter: 17 };
const TRACE: TraceContext = TraceContext { trace_id: 0xA1, span_id: 0xB2, sampled: true };

pub(super) fn bytes(packet: &impl Packet) -> Vec<u8> {
    let mut bytes = Vec::new();
    packet.encode(&mut bytes);
    bytes
}

pub(super) fn send(draft: Draft) -> (RequestId, Request) {
    (1, Request::Stage(Send { to: "orders@hq".parse().unwrap(), draft }))
}

/// Every property is set, and neighbours differ, so that a swap shows.
pub(crate) fn envelope() -> Envelope {
    let draft = Draft::new("body")
        .body_type(8)
        .label("étiquette")
        .priority(5)
        .express(true)
        .journal(Journal::Both)
        .time_to_reach_queue(Duration::new(1, 2))
        .time_to_be_received(Duration::MAX)
        .correlation_id(CorrelationId([7; 20]))
        .app_specific(9)
        .extension("extension")
        .response_queue("a@hq,b@hq".parse().unwrap())
        .admin_queue("Label:with, comma".parse().unwrap())
        .acks(Acks::ARRIVAL | Acks::NO_RECEIPT)
        .dead_letter_queue("dead".parse().unwrap())
        .encrypt(true)
        .traceparent(TRACE)
        .tracestate("k=v");
    Envelope {
        id: ID,
        class: Class::ACK_RECEIVE,
        draft,
        destination: "Orders@hq".parse().unwrap(),
        destination_list: Some("Orders@hq,audit@hq".parse().unwrap()),
        source: HQ,
        source_name: "shop".into(),
        sender: "till@shop".parse().unwrap(),
        on_behalf_of: Some("app@hq".parse().unwrap()),
        reason: Some("why".into()),
        sent_at: Timestamp::from_micros(1_000),
        transaction: Some(TransactionPart { id: ID, first: true, last: false }),
        report_queue: Some("reports@shop".parse().unwrap()),
        sealed: true,
        signature: Some("signature".into()),
    }
}

fn failure() -> Failure {
    Failure { class: Class::NACK_PURGED, reason: "purged".into(), in_doubt: true }
}

pub(super) fn requests() -> Vec<(RequestId, Request)> {
    let send = Send { to: "a@hq,b".parse().unwrap(), draft: envelope().draft };
    let action = |lookup: u64, kind| Action { handle: 3, lookup: LookupId(lookup), kind };
    let actions = vec![
        action(1, ActionKind::Confirm),
        action(2, ActionKind::Confirm),
        action(3, ActionKind::Reject),
        action(4, ActionKind::Move(None)),
        action(5, ActionKind::Move(Some("poison".into()))),
    ];
    let mut requests = vec![
        Request::Send { send, key: Some("key".into()) },
        self::send(Draft::default().trace(true).authenticate(true)).1,
        Request::Settle { actions, transactional: true, key: None, unhurried: true },
        Request::Cancel,
        Request::Release { handle: 4, lookups: vec![LookupId(6)], aborted: true },
        Request::Call(call::RawCall(r#"{"call":"ping"}"#.into())),
    ];
    let selects = [
        Select::First,
        Select::Last,
        Select::Lookup(LookupId(1)),
        Select::After(LookupId(2)),
        Select::Before(LookupId(3)),
        Select::Id(ID),
        Select::Correlation(CorrelationId([8; 20])),
    ];
    let cursors = [Position::CursorCurrent(1), Position::CursorNext(2)];
    let positions = selects.map(Position::Select).into_iter().chain(cursors);
    let modes = [ReadMode::Peek, ReadMode::Receive, ReadMode::Transactional, ReadMode::Move];
    requests.extend(positions.zip(modes.into_iter().cycle()).map(|(position, mode)| {
        Request::Read(Read { handle: 5, position, mode, count: 6, wait: Duration::MAX })
    }));
    (1..).zip(requests).collect()
}

pub(super) fn replies() -> Vec<(RequestId, Reply)> {
    let placement = Placement {
        subqueue: None,
        lookup_id: LookupId(1),
        arrived_at: Timestamp::from_micros(2),
        time_remaining: Some(Duration::from_secs(3)),
        failure: Some(failure()),
        authenticated: true,
        abort_count: 4,
        move_count: 5,
        hops: 6,
        delay_ends_at: None,
        trace: Some(TRACE),
    };
    let warnings = vec![Warning::new("code", "words")];
    let replies = [
        Reply::Committed(Committed { ids: vec![ID], repeated: true, warnings }),
        Reply::Message(Message { envelope: Arc::new(envelope()), placement }),
        Reply::Done,
        Reply::Answer("null".into()),
        Reply::Failed(error!(QueueNotFound, "no such queue")),
    ];
    (1..).zip(replies).collect()
}
