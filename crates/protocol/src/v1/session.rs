//! The archived forms of a session's requests and replies.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use postroad_model::{
    CorrelationId, Destinations, Hint, LookupId, Message, Result, Select, Timestamp, Warning,
    internal::Placement, limits, text,
};
use rkyv::{
    Archive, Serialize,
    with::{AsBox, Map},
};

use super::{
    ArchivedText, Blob, DELAY_ENDS_AT, Extra, FailureV1, SUBQUEUE, Text, TraceV1, WARNING_HINTS,
    WHOLE_QUEUE, at_most, check_extras, check_extras_beside, destinations, extra,
    message::{DraftV1, EnvelopeV1, put_raw},
    message_id,
};
use crate::{
    Action, ActionKind, Committed, Handle, Position, Read, ReadMode, Request, Send, bounds,
    frame::{archive, json, malformed, put_archive, put_json},
};

#[derive(Archive, Serialize)]
struct SendV1<'a> {
    to: Vec<Text<'a>>,
    key: Option<Text<'a>>,
    draft: DraftV1<'a>,
}

pub(crate) fn put_send(out: &mut Vec<u8>, Send { to, draft }: &Send, key: Option<&str>) {
    let to = Text::of_queues(Some(to));
    put_archive(out, &SendV1 { to, key: key.map(Text), draft: DraftV1::to_send(draft) });
    put_raw(out, draft);
}

pub(crate) fn send(payload: &Bytes) -> Result<(Send, Option<String>)> {
    let (send, raw) = archive::<ArchivedSendV1<'_>>(payload)?;
    let to = match &send.to[..] {
        [only] if only.as_str().contains(';') => {
            Destinations::subqueue(only.queue()?).map_err(malformed)?
        }
        list => destinations(list)?.ok_or_else(|| malformed("it names no queue"))?,
    };
    let draft = send.draft.get(raw)?;
    bounds::check_draft(&draft, limits::MESSAGE_BYTES)?;
    Ok((Send { to, draft }, send.key.as_ref().map(ArchivedText::string)))
}

#[derive(Archive, Serialize)]
struct SettleV1<'a> {
    runs: Vec<RunV1<'a>>,
    transactional: bool,
    key: Option<Text<'a>>,
    unhurried: bool,
    extras: Vec<Extra<'a>>,
}

/// Neighbouring actions that differ only in their message.
#[derive(Archive, Serialize)]
struct RunV1<'a> {
    handle: u64,
    kind: ActionV1<'a>,
    lookups: Vec<u64>,
}

#[derive(Archive, Serialize)]
enum ActionV1<'a> {
    Confirm,
    Reject,
    MoveBack,
    MoveTo(Text<'a>),
}

pub(crate) fn put_settle(
    out: &mut Vec<u8>,
    actions: &[Action],
    transactional: bool,
    key: Option<&str>,
    unhurried: bool,
) {
    let runs = actions.chunk_by(|a, b| a.handle == b.handle && a.kind == b.kind).map(|run| RunV1 {
        handle: run[0].handle,
        kind: match &run[0].kind {
            ActionKind::Confirm => ActionV1::Confirm,
            ActionKind::Reject => ActionV1::Reject,
            ActionKind::Move(None) => ActionV1::MoveBack,
            ActionKind::Move(Some(subqueue)) => ActionV1::MoveTo(Text(subqueue)),
        },
        lookups: run.iter().map(|action| action.lookup.0).collect(),
    });
    let (runs, key) = (runs.collect(), key.map(Text));
    put_archive(out, &SettleV1 { runs, transactional, key, unhurried, extras: Vec::new() });
}

pub(crate) fn settle(payload: &Bytes) -> Result<Request> {
    let (settle, _) = archive::<ArchivedSettleV1<'_>>(payload)?;
    check_extras(&settle.extras)?;
    let count = settle.runs.iter().map(|run| run.lookups.len()).sum();
    at_most("messages to settle", count, limits::LOCKS_PER_READER)?;
    let mut actions = Vec::with_capacity(count);
    for run in settle.runs.iter() {
        let kind = match &run.kind {
            ArchivedActionV1::Confirm => ActionKind::Confirm,
            ArchivedActionV1::Reject => ActionKind::Reject,
            ArchivedActionV1::MoveBack => ActionKind::Move(None),
            ArchivedActionV1::MoveTo(name) => {
                let length = text::characters(name.as_str());
                at_most("characters in a subqueue name", length, limits::SUBQUEUE_NAME_CHARACTERS)?;
                ActionKind::Move(Some(name.string()))
            }
        };
        actions.extend(run.lookups.iter().map(|lookup| Action {
            handle: run.handle.to_native(),
            lookup: LookupId(lookup.to_native()),
            kind: kind.clone(),
        }));
    }
    let key = settle.key.as_ref().map(ArchivedText::string);
    let (transactional, unhurried) = (settle.transactional, settle.unhurried);
    Ok(Request::Settle { actions, transactional, key, unhurried })
}

#[derive(Archive, Serialize)]
struct ReadV1<'a> {
    handle: u64,
    position: PositionV1,
    mode: ModeV1,
    count: u32,
    wait: Duration,
    extras: Vec<Extra<'a>>,
}

#[derive(Archive, Serialize)]
enum PositionV1 {
    First,
    Last,
    Lookup(u64),
    After(u64),
    Before(u64),
    Id([u8; 20]),
    Correlation([u8; 20]),
    CursorCurrent(u32),
    CursorNext(u32),
}

#[derive(Archive, Serialize)]
enum ModeV1 {
    Peek,
    Receive,
    Transactional,
    Move,
}

pub(crate) fn put_read(out: &mut Vec<u8>, &Read { handle, position, mode, count, wait }: &Read) {
    let mut extras = Vec::new();
    let position = match position {
        Position::Whole(select) => {
            extras.push(Extra { tag: WHOLE_QUEUE, value: Blob(&[]) });
            Position::Select(select)
        }
        other => other,
    };
    let position = match position {
        Position::Select(Select::First) => PositionV1::First,
        Position::Select(Select::Last) => PositionV1::Last,
        Position::Select(Select::Lookup(lookup)) => PositionV1::Lookup(lookup.0),
        Position::Select(Select::After(lookup)) => PositionV1::After(lookup.0),
        Position::Select(Select::Before(lookup)) => PositionV1::Before(lookup.0),
        Position::Select(Select::Id(id)) => PositionV1::Id(id.to_bytes()),
        Position::Select(Select::Correlation(id)) => PositionV1::Correlation(id.0),
        Position::Select(other) | Position::Whole(other) => {
            unreachable!("{other:?} needs a form on the wire")
        }
        Position::CursorCurrent(cursor) => PositionV1::CursorCurrent(cursor),
        Position::CursorNext(cursor) => PositionV1::CursorNext(cursor),
    };
    let mode = match mode {
        ReadMode::Peek => ModeV1::Peek,
        ReadMode::Receive => ModeV1::Receive,
        ReadMode::Transactional => ModeV1::Transactional,
        ReadMode::Move => ModeV1::Move,
    };
    put_archive(out, &ReadV1 { handle, position, mode, count, wait, extras });
}

pub(crate) fn read(payload: &Bytes) -> Result<Read> {
    use ArchivedPositionV1 as At;
    let (read, _) = archive::<ArchivedReadV1<'_>>(payload)?;
    check_extras_beside(&[WHOLE_QUEUE], &read.extras)?;
    let position = match &read.position {
        At::First => Position::Select(Select::First),
        At::Last => Position::Select(Select::Last),
        At::Lookup(lookup) => Position::Select(Select::Lookup(LookupId(lookup.to_native()))),
        At::After(lookup) => Position::Select(Select::After(LookupId(lookup.to_native()))),
        At::Before(lookup) => Position::Select(Select::Before(LookupId(lookup.to_native()))),
        At::Id(id) => Position::Select(Select::Id(message_id(id))),
        At::Correlation(id) => Position::Select(Select::Correlation(CorrelationId(*id))),
        At::CursorCurrent(cursor) => Position::CursorCurrent(cursor.to_native()),
        At::CursorNext(cursor) => Position::CursorNext(cursor.to_native()),
    };
    let position = match (position, extra(&read.extras, WHOLE_QUEUE)) {
        (Position::Select(select), Some(_)) => Position::Whole(select),
        (_, Some(_)) => return Err(malformed("a cursor cannot read a whole queue")),
        (_, None) => position,
    };
    let mode = match read.mode {
        ArchivedModeV1::Peek => ReadMode::Peek,
        ArchivedModeV1::Receive => ReadMode::Receive,
        ArchivedModeV1::Transactional => ReadMode::Transactional,
        ArchivedModeV1::Move => ReadMode::Move,
    };
    let (handle, count) = (read.handle.to_native(), read.count.to_native());
    Ok(Read { handle, position, mode, count, wait: read.wait.into() })
}

#[derive(Archive, Serialize)]
struct ReleaseV1 {
    handle: u64,
    lookups: Vec<u64>,
    aborted: bool,
}

pub(crate) fn put_release(out: &mut Vec<u8>, handle: Handle, lookups: &[LookupId], aborted: bool) {
    let lookups = lookups.iter().map(|lookup| lookup.0).collect();
    put_archive(out, &ReleaseV1 { handle, lookups, aborted });
}

pub(crate) fn release(payload: &Bytes) -> Result<Request> {
    let (release, _) = archive::<ArchivedReleaseV1>(payload)?;
    at_most("messages to release", release.lookups.len(), limits::LOCKS_PER_READER)?;
    Ok(Request::Release {
        handle: release.handle.to_native(),
        lookups: release.lookups.iter().map(|lookup| LookupId(lookup.to_native())).collect(),
        aborted: release.aborted,
    })
}

#[derive(Archive, Serialize)]
struct CommittedV1<'a> {
    ids: Vec<[u8; 20]>,
    repeated: bool,
    warnings: Vec<WarningV1<'a>>,
    extras: Vec<Extra<'a>>,
}

#[derive(Archive, Serialize)]
struct WarningV1<'a> {
    code: Text<'a>,
    message: Text<'a>,
}

pub(crate) fn put_committed(out: &mut Vec<u8>, Committed { ids, repeated, warnings }: &Committed) {
    /// The rest are left out, so that the answer to the largest transaction fits a frame.
    const MAX_WARNINGS: usize = 256;
    let warnings = warnings.iter().take(MAX_WARNINGS);
    let mut hints = Vec::new();
    if warnings.clone().any(|warning| !warning.hints.is_empty()) {
        put_json(&mut hints, &Vec::from_iter(warnings.clone().map(|warning| &warning.hints)));
    }
    let hints = (!hints.is_empty()).then(|| Extra { tag: WARNING_HINTS, value: Blob(&hints) });
    let mirror = CommittedV1 {
        ids: ids.iter().map(|id| id.to_bytes()).collect(),
        repeated: *repeated,
        warnings: warnings
            .map(|warning| WarningV1 { code: Text(&warning.code), message: Text(&warning.message) })
            .collect(),
        extras: Vec::from_iter(hints),
    };
    put_archive(out, &mirror);
}

pub(crate) fn committed(payload: &Bytes) -> Result<Committed> {
    let (committed, _) = archive::<ArchivedCommittedV1<'_>>(payload)?;
    check_extras(&committed.extras)?;
    let hints = extra(&committed.extras, WARNING_HINTS).map(json::<Vec<Vec<Hint>>>).transpose()?;
    let mut hints = hints.into_iter().flatten();
    let warnings = committed.warnings.iter().map(|warning| {
        Warning::new(warning.code.as_str(), warning.message.as_str())
            .with_hints(hints.next().unwrap_or_default())
    });
    Ok(Committed {
        ids: committed.ids.iter().map(message_id).collect(),
        repeated: committed.repeated,
        warnings: warnings.collect(),
    })
}

#[derive(Archive, Serialize)]
struct MessageV1<'a> {
    lookup_id: u64,
    arrived_at: u64,
    #[rkyv(with = Map<AsBox>)]
    time_remaining: Option<Duration>,
    #[rkyv(with = Map<AsBox>)]
    failure: Option<FailureV1<'a>>,
    authenticated: bool,
    abort_count: u32,
    move_count: u32,
    hops: u8,
    #[rkyv(with = Map<AsBox>)]
    trace: Option<TraceV1>,
    extras: Vec<Extra<'a>>,
    envelope: EnvelopeV1<'a>,
}

pub(crate) fn put_message(out: &mut Vec<u8>, Message { envelope, placement }: &Message) {
    let subqueue = placement.subqueue.as_deref();
    let subqueue = subqueue.map(|name| Extra { tag: SUBQUEUE, value: Blob(name.as_bytes()) });
    let delay_end = placement.delay_ends_at.map(|time| time.as_micros().to_le_bytes());
    let delay_end = delay_end.as_ref().map(|time| Extra { tag: DELAY_ENDS_AT, value: Blob(time) });
    let mirror = MessageV1 {
        lookup_id: placement.lookup_id.0,
        arrived_at: placement.arrived_at.as_micros(),
        time_remaining: placement.time_remaining,
        failure: placement.failure.as_ref().map(FailureV1::new),
        authenticated: placement.authenticated,
        abort_count: placement.abort_count,
        move_count: placement.move_count,
        hops: placement.hops,
        trace: placement.trace.map(TraceV1::new),
        extras: subqueue.into_iter().chain(delay_end).collect(),
        envelope: EnvelopeV1::new(envelope),
    };
    put_archive(out, &mirror);
    put_raw(out, &envelope.draft);
}

pub(crate) fn message(payload: &Bytes) -> Result<Message> {
    let (message, raw) = archive::<ArchivedMessageV1<'_>>(payload)?;
    check_extras(&message.extras)?;
    let subqueue = extra(&message.extras, SUBQUEUE).map(str::from_utf8).transpose();
    let delay_end = extra(&message.extras, DELAY_ENDS_AT).map(TryInto::try_into).transpose();
    let placement = Placement {
        delay_ends_at: delay_end
            .map_err(malformed)?
            .map(u64::from_le_bytes)
            .map(Timestamp::from_micros),
        subqueue: subqueue.map_err(malformed)?.map(Arc::from),
        lookup_id: LookupId(message.lookup_id.to_native()),
        arrived_at: Timestamp::from_micros(message.arrived_at.to_native()),
        time_remaining: message.time_remaining.as_deref().map(|time| (*time).into()),
        failure: message.failure.as_deref().map(|failure| failure.get()).transpose()?,
        authenticated: message.authenticated,
        abort_count: message.abort_count.to_native(),
        move_count: message.move_count.to_native(),
        hops: message.hops,
        trace: message.trace.as_deref().map(|trace| trace.get()),
    };
    Ok(Message { envelope: Arc::new(message.envelope.get(raw)?), placement })
}
