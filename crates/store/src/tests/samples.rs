//! What the tests store, and how they look at it.

use std::{collections::BTreeMap, sync::Arc};

use postroad_core::{Change, Entry, Key, QueueId, Stage, Stored};
use postroad_model::{
    Class, ComputerId, CorrelationId, Draft, LookupId, MessageId, Timestamp, TraceContext,
    internal::{Envelope, Failure},
};
use postroad_protocol::{LaneHeader, Origin, Series, Stamp, Trip};

use crate::{Finding, Inspection, Store, database::scan, options::Family};

pub(super) const HQ: ComputerId = ComputerId(uuid::Uuid::from_u128(0x0102_0304 << 96 | 0x0506));
pub(super) const ID: MessageId = MessageId { computer: HQ, counter: 17 };

pub(super) fn key(lookup: u64) -> Key {
    Key { queue: QueueId::Application(1), lookup: LookupId(lookup) }
}

/// A message with nothing optional. The golden bytes are made from it, so it must not change.
pub(super) fn plain(draft: Draft) -> Stored {
    let entry = Entry {
        id: ID,
        correlation_id: None,
        size: draft.size() as u32,
        arrived_at: Timestamp::from_micros(1),
        expires_at: Timestamp::from_micros(2),
        receive_by: Timestamp::NEVER,
        express: false,
        transactional: false,
        authenticated: false,
        traced: false,
        notify_on_receive: false,
        unlisted: false,
        subqueue: None,
        not_before: Timestamp::default(),
        due: None,
        group: None,
        listed_by_source: false,
        abort_count: 0,
        move_count: 0,
        moved: 0,
        epoch: 3,
        sent_from_here: false,
        stage: Stage::Waiting,
    };
    let envelope = Envelope {
        id: ID,
        class: Class::NORMAL,
        draft,
        destination: "orders@hq".parse().unwrap(),
        destination_list: None,
        source: HQ,
        source_name: "shop".into(),
        sender: "till@shop".parse().unwrap(),
        on_behalf_of: None,
        reason: None,
        sent_at: Timestamp::from_micros(4),
        transaction: None,
        report_queue: None,
        sealed: false,
        signature: None,
    };
    Stored { entry, trip: Trip::default(), envelope: Arc::new(envelope) }
}

/// Each flag by itself, and then every other field, all different so that a swap shows.
pub(super) fn entries() -> Vec<Entry> {
    let plain = || plain(Draft::default()).entry;
    vec![
        plain(),
        Entry { express: true, ..plain() },
        Entry { transactional: true, ..plain() },
        Entry { authenticated: true, ..plain() },
        Entry { traced: true, ..plain() },
        Entry { notify_on_receive: true, ..plain() },
        Entry { sent_from_here: true, ..plain() },
        Entry { stage: Stage::Departed, ..plain() },
        Entry { stage: Stage::AwaitingReceipt, ..plain() },
        Entry {
            correlation_id: Some(CorrelationId([7; 20])),
            subqueue: Some("a longer subqueue".into()),
            not_before: Timestamp::from_micros(8),
            abort_count: 9,
            move_count: 10,
            ..plain()
        },
    ]
}

pub(super) fn trips() -> [Trip; 2] {
    let stamp = |number: u64| Stamp { series: Series { epoch: 1, outgoing: 2 }, number };
    let (origin, previous, stamp) = (stamp(3), Some(stamp(4)), stamp(5));
    let whole = Trip {
        hops: 11,
        path: vec![HQ],
        diversions: 12,
        trace: Some(TraceContext { trace_id: 0xA1, span_id: 0xB2, sampled: true }),
        lane_header: Some(LaneHeader {
            stamp,
            previous,
            unconfirmed_from: 6,
            confirmed: 7,
            resend: true,
            pass: 8,
        }),
        origin: Some(Origin { computer: HQ, stamp: origin, floor: 9 }),
        failure: Some(Failure {
            class: Class::NACK_PURGED,
            reason: "purged".into(),
            in_doubt: true,
        }),
        return_tag: None,
    };
    [Trip::default(), whole]
}

pub(super) fn put(lookup: u64, bytes: usize) -> Change {
    Change::Put(key(lookup), Arc::new(plain(Draft::new(vec![1; bytes]))))
}

pub(super) fn delete(lookup: u64, bytes: usize) -> Change {
    Change::Delete(key(lookup), plain(Draft::new(vec![1; bytes])).entry)
}

/// What a survey of a stopped store finds wrong with its indexes.
pub(super) fn audit(path: &std::path::Path) -> Option<String> {
    let mut problem = None;
    let survey = Inspection::open(path).unwrap().survey(|finding| {
        if let Finding::BadIndexes(words) = finding {
            problem = Some(words);
        }
        Ok(())
    });
    survey.map(|()| problem).unwrap()
}

/// Every value of a store, by its family and key.
pub(super) fn dump(store: &Store) -> BTreeMap<(&'static str, Vec<u8>), Vec<u8>> {
    let mut all = BTreeMap::new();
    for family in Family::ALL {
        let scanned = scan(&store.database, family, |key, value| {
            all.insert((family.name(), key.to_vec()), value.to_vec());
            Ok(())
        });
        scanned.unwrap();
    }
    all
}

/// A line for each.
pub(super) fn hex(values: &[Vec<u8>]) -> String {
    let line = |bytes: &Vec<u8>| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    values.iter().map(|bytes| line(bytes) + "\n").collect()
}

pub(super) fn unhex(lines: &str) -> Vec<Vec<u8>> {
    let byte = |digits| u8::from_str_radix(str::from_utf8(digits).unwrap(), 16).unwrap();
    lines.lines().map(|line| line.as_bytes().chunks(2).map(byte).collect()).collect()
}
