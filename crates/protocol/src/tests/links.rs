//! Link protocol 2. The golden bytes are made from the samples, so add to them but change none.

use std::{sync::Arc, time::Duration};

use postroad_model::{Class, ErrorKind, Result, TraceContext, error, internal::Failure};

use super::{
    bundles,
    packets::{decode, hex, survives},
    samples::{self, HQ, bytes},
};
use crate::*;

pub(crate) fn sample_transfer() -> Transfer {
    let stamp = |number: u64| Stamp { series: Series { epoch: 1, outgoing: 2 }, number };
    let (stamp, previous, first) = (stamp(3), Some(stamp(4)), stamp(5));
    let lane_header =
        LaneHeader { stamp, previous, unconfirmed_from: 6, confirmed: 7, resend: true, pass: 14 };
    Transfer {
        stamp: first,
        floor: 8,
        round: 9,
        time_to_reach_queue: Some(Duration::from_secs(10)),
        delay: None,
        omits_body: false,
        time_to_be_received: Some(Duration::from_secs(11)),
        trip: Trip {
            hops: 12,
            path: vec![HQ],
            diversions: 13,
            trace: Some(TraceContext { trace_id: 0xA1, span_id: 0xB2, sampled: true }),
            lane_header: Some(lane_header),
            origin: Some(Origin { computer: HQ, stamp, floor: 15 }),
            failure: Some(Failure { in_doubt: true, ..Failure::new(Class::NACK_PURGED, "purged") }),
            return_tag: Some(ReturnTag { message: 16, id: Some(17) }),
        },
        envelope: Arc::new(samples::envelope()),
    }
}

pub(crate) fn sample_answers() -> Vec<TransferAnswer> {
    let (full, newer) =
        (Reason::new(ReasonCode::DISK_FULL, "full"), Reason::new(ReasonCode(9999), "newer"));
    vec![
        TransferAnswer::Accepted { outgoing: 1, numbers: 2..=3 },
        TransferAnswer::Deferred { outgoing: 4, round: 5, reason: full, watched: None },
        TransferAnswer::Refused { outgoing: 6, number: 7, reason: newer },
    ]
}

/// Every frame but those that name the release.
pub(super) fn every_frame() -> Vec<Vec<u8>> {
    let id = |kind: &str| DocumentId { id: HQ, kind: kind.into() };
    let update = |update| LinkPacket::Update(id(""), update);
    let documents = vec![(id(""), (1, u64::MAX)), (id("tags"), (2, 3))];
    let packets = [
        LinkPacket::Known(KnownPage { groups: vec![4], documents, more: true }),
        LinkPacket::Transfer(sample_transfer()),
        LinkPacket::Answers(sample_answers()),
        LinkPacket::Document(DocumentPart { packed: "{".into(), signature: None }),
        LinkPacket::Document(DocumentPart { packed: "}".into(), signature: Some("c2ln".into()) }),
        LinkPacket::Ping,
        LinkPacket::Pong,
        LinkPacket::Summary(Summary { digests: vec![1], replacements: vec![(2, 3)] }),
        LinkPacket::DirectoryStream,
        update(Update::Change {
            base: (1, 2),
            rank: (300, 4),
            packed: "z".into(),
            signature: "s".into(),
        }),
        update(Update::Want { whole: true }),
        update(Update::Outline { rank: (1, 2), length: 3, hashes: vec![4], signature: "s".into() }),
        update(Update::Lacks { rank: (1, 2), bits: vec![5].into() }),
        update(Update::Finer { hashes: vec![4] }),
        update(Update::Blocks { packed: "z".into() }),
    ];
    let (offer, encoded) = Offer::new(1, true, &sample_transfer());
    let (mark, reason) = (Mark { urgency: 2, position: 3 }, Reason::new(ReasonCode::LIMIT, "no"));
    let of_large_and_small_messages = [
        LinkPacket::Bundle(bundles::bundle_of(&bundles::varied()[..3], false)),
        LinkPacket::Offer(offer),
        LinkPacket::Piece(encoded.piece(1, 2, 3, false)),
        LinkPacket::Mark(mark),
        LinkPacket::Answers(vec![
            TransferAnswer::Deferred { outgoing: 1, round: 2, reason, watched: Some(0) },
            TransferAnswer::Room { outgoing: 3, round: 4 },
            TransferAnswer::Wanted { offer: 5, from: 6 },
            TransferAnswer::Read(mark),
        ]),
    ];
    let frames = packets.into_iter().map(survives).chain([survives(PriorityStream)]);
    frames.chain(of_large_and_small_messages.map(survives)).collect()
}

fn frame(kind: u8, version: u8, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_le_bytes()[..], &[kind, version], payload].concat()
}

#[test]
fn the_frames_of_the_set_up_keep_their_bytes() {
    use crate::{ComponentRange, OneWayStream::*};
    let range = ComponentRange { sha256: "ab".into(), offset: 3 };
    let json = br#"{"sha256":"ab","offset":3}"#;
    assert_eq!(survives(LinkPacket::Setup((1, 2))), frame(104, 2, b"[1,2]"));
    assert_eq!(survives(WantComponent(range.clone())), frame(105, 2, json));
    assert_eq!(survives(Component(range)), frame(106, 2, json));
    assert_eq!(survives(Transfers), survives(PriorityStream));
}

#[test]
fn version_2_keeps_its_bytes() {
    let written: Vec<String> = every_frame().iter().map(|frame| hex(frame)).collect();
    assert_eq!(written, include_str!("link_2.hex").lines().collect::<Vec<_>>());

    let release = env!("CARGO_PKG_VERSION");
    let opening = |kind, content: &str| {
        let json =
            format!(r#"{{"oldest":2,"newest":2,"release":"{release}","content":{content}}}"#);
        frame(kind, 2, json.as_bytes())
    };
    let hello = LinkPacket::Hello(LinkHello {
        tenure: None,
        epoch: 7,
        features: Features::from_iter(["a"]),
        terms: Default::default(),
    });
    assert_eq!(survives(hello), opening(3, r#"{"epoch":7,"features":["a"]}"#));
    let tunnel = survives(TunnelRequest { target: HQ, route: vec!["shop".into()] });
    assert_eq!(tunnel, opening(4, &format!(r#"{{"target":"{HQ}","route":["shop"]}}"#)));
    let route = survives::<Result<Vec<String>>>(Ok(vec!["hq".into()]));
    assert_eq!(route, opening(5, r#"{"Ok":["hq"]}"#));
}

#[test]
fn version_1_is_refused_with_both_versions_named() {
    let hello = br#"{"oldest":1,"newest":1,"release":"0.0.9","content":{"epoch":7,"known":[]}}"#;
    let tunnel = br#"{"oldest":1,"newest":1,"release":"0.0.9","content":{"target":0,"route":[]}}"#;
    for error in [
        decode::<LinkPacket>(&frame(3, 1, hello)).unwrap_err(),
        decode::<TunnelRequest>(&frame(4, 1, tunnel)).unwrap_err(),
    ] {
        assert!(error.message().contains("0.0.9 speaks link protocol version 1 and"), "{error}");
        assert!(error.message().contains("speaks version 2;"), "{error}");
        assert_eq!(Reason::from(error).code, ReasonCode::UNSUPPORTED_VERSION);
    }
    let ping = decode::<LinkPacket>(&frame(83, 1, b""));
    assert_eq!(ping.unwrap_err().kind(), ErrorKind::UnsupportedVersion);
}

#[test]
fn a_newer_hello_is_read_for_what_is_known_of_it() {
    let json = br#"{"oldest":2,"newest":5,"release":"5.0.0","content":{"epoch":7,"features":["b","c"],"new":1}}"#;
    let Ok(LinkPacket::Hello(theirs)) = decode(&frame(3, 5, json)) else { panic!() };
    let ours = Features::from_iter(["a", "b"]);
    assert_eq!(ours.shared_with(&theirs.features), Features::from_iter(["b"]));
    assert_eq!(theirs.features.shared_with(&ours), Features::from_iter(["b"]));
}

#[test]
fn a_frame_of_an_unknown_kind_is_no_error_but_begins_no_priority_stream() {
    assert_eq!(decode(&frame(200, 2, b"anything")), Ok(LinkPacket::Unknown(200)));
    assert!(decode::<PriorityStream>(&frame(200, 2, b"")).is_err());
}

#[test]
fn a_transfer_with_a_damaged_envelope_keeps_its_stamp() {
    let transfer = sample_transfer();
    let mut frame = bytes(&LinkPacket::Transfer(transfer.clone()));
    let name = frame.windows(6).position(|bytes| bytes == b"Orders").unwrap();
    frame[name] = b'+';
    let Ok(LinkPacket::UnreadableTransfer(stamp, reason)) = decode(&frame) else { panic!() };
    assert_eq!((stamp, reason.code), (transfer.stamp, ReasonCode::MALFORMED));
    assert!(reason.words.contains("is not a queue name"), "{reason}");
}

#[test]
fn a_document_crosses_in_parts_and_one_past_the_limit_is_dropped_alone() {
    let signed = |document: String| Signed { document, signature: "c2ln".into() };
    let mut random = fastrand::Rng::with_seed(1);
    let large = signed((0..PART_BYTES * 2).map(|_| random.alphanumeric()).collect());
    let (too_large, empty) = (signed("x".repeat(MAX_DOCUMENT_BYTES + 1)), signed(String::new()));
    assert_eq!(
        large.parts().iter().map(|it| it.packed.len() <= PART_BYTES).collect::<Vec<_>>(),
        [true; 2]
    );
    let mut partial = PartialDocument::default();
    let parts = [&large, &too_large, &empty].into_iter().flat_map(Signed::parts);
    assert!(parts.filter_map(|part| partial.add(part)).eq([large.clone(), empty.clone()]));
}

#[test]
fn a_later_step_of_an_update_is_passed_over() {
    let mut later = bytes(&LinkPacket::Update(
        DocumentId { id: HQ, kind: String::new() },
        Update::Want { whole: true },
    ));
    later[HEADER_BYTES + 17] = 200;
    assert_eq!(decode(&later), Ok(LinkPacket::Unknown(97)));
}

#[test]
fn a_packed_text_needs_its_own_base_and_stays_within_its_limit() {
    let base = "the quick brown fox jumps over the lazy dog, ".repeat(3);
    let text = format!("{base} and again");
    let packed = pack(text.as_bytes(), base.as_bytes());
    assert_eq!(unpack(&packed, base.as_bytes(), text.len()).unwrap(), text.as_bytes());
    assert_eq!(unpack(&packed, base.as_bytes(), text.len() - 1), None);
    assert_eq!(unpack(&packed, base.to_uppercase().as_bytes(), text.len()), None);
    let with_a_second_frame = [pack(b"x", &[]), pack(&[0; 100_000], &[])].concat();
    assert_eq!(unpack(&with_a_second_frame, &[], 1000), None);
}

#[test]
fn a_reason_keeps_its_words_with_an_unknown_code_or_none() {
    let read = |json| serde_json::from_str::<Reason>(json).unwrap();
    assert_eq!(read(r#"{"reason":"full"}"#), Reason::new(ReasonCode::OTHER, "full"));
    assert_eq!(read(r#"{"code":9999,"reason":"newer"}"#).to_string(), "newer");
    assert_eq!(Reason::from(error!(DiskFull, "full")), Reason::new(ReasonCode(33), "full"));
}
