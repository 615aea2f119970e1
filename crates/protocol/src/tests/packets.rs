use std::fmt::Debug;

use postroad_model::{Draft, ErrorKind, Identity, Result, error, internal::*, limits};

use super::{
    links,
    samples::{self, HQ, bytes},
};
use crate::{MAX_FRAME_BYTES, Packet, envelope, frame, *};

pub(super) fn decode<P: Packet>(bytes: &[u8]) -> Result<P> {
    let (header, payload) = bytes.split_first_chunk().ok_or_else(frame::cut_short)?;
    P::decode(frame::Frame::new(*header, payload.to_vec().into()))
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(super) fn survives<P: Packet + PartialEq + Debug>(packet: P) -> Vec<u8> {
    // Frames start anywhere in a buffer.
    let mut written = vec![0];
    packet.encode(&mut written);
    assert_eq!(decode::<P>(&written[1..]).unwrap(), packet);
    written.split_off(1)
}

fn every_frame() -> Vec<Vec<u8>> {
    let mut frames: Vec<_> = samples::requests().into_iter().map(survives).collect();
    frames.extend(samples::replies().into_iter().map(survives));
    frames
}

fn stored(message: &Envelope) -> Vec<u8> {
    let mut stored = Vec::new();
    envelope::encode(message, &mut stored);
    stored
}

#[test]
fn version_1_keeps_its_bytes() {
    let message = samples::envelope();
    let mut written = vec![envelope::signed_bytes(&message)];
    written.extend(every_frame());
    let golden: Vec<&str> = include_str!("version_1.hex").lines().collect();
    assert_eq!(written.len(), golden.len());
    for (line, (written, golden)) in (1..).zip(written.iter().zip(golden)) {
        assert_eq!(hex(written), golden, "line {line}");
    }
}

#[test]
fn opening_packets_survive() {
    let secret = Some(Secret("s".into()));
    survives(Greeting {
        user: Some("app".into()),
        secret,
        computer: Some("hq".into()),
        this_replica: true,
        origin: Some(Default::default()),
        user_since: Some(postroad_model::Timestamp::from_micros(1_000_000)),
    });
    survives::<Result<_>>(Ok(Identity::new("a@hq".parse().unwrap(), "hq".into(), HQ, vec![])));
    survives::<Result<Identity>>(Err(error!(InvalidCredentials, "no")));
}

#[test]
fn versions_are_agreed_or_both_named() {
    let greeting =
        |json: &str| decode::<Greeting>(&[b"\0\0\0\0\x01\x01", json.as_bytes()].concat());
    let overlapping = r#"{"oldest":1,"newest":3,"release":"3.0.0","content":{"new":1},"more":2}"#;
    assert_eq!(greeting(overlapping).unwrap(), Greeting::default());

    let error = greeting(r#"{"oldest":2,"newest":3,"release":"9.0.0","content":7}"#).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnsupportedVersion);
    assert!(error.message().contains("9.0.0 speaks protocol versions 2 to 3"), "{error}");
    assert!(error.message().contains("speaks version 1;"), "{error}");

    let mut done = bytes(&(1, Reply::Done));
    done[5] = 2;
    let error = decode::<(RequestId, Reply)>(&done).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnsupportedVersion);
}

#[test]
fn packets_that_break_the_rules_are_refused() {
    let largest = limits::MESSAGE_BYTES - limits::FIXED_PROPERTY_BYTES;
    let refusal = |frame: &[u8]| decode::<(RequestId, Request)>(frame).unwrap_err().to_string();
    for (draft, words) in [
        (Draft::new(vec![0; largest + 1]), "4194305 bytes in a message"),
        (Draft::default().label("x".repeat(250)), "250 characters in a label"),
        (Draft::default().priority(8), "no priority 8"),
        (Draft::default().tracestate("x".repeat(513)), "513 bytes of tracestate"),
    ] {
        assert!(refusal(&bytes(&samples::send(draft))).contains(words), "{words}");
    }
    let mut frame = bytes(&samples::send(Draft::default()));
    let name = frame.windows(6).position(|bytes| bytes == b"orders").unwrap();
    frame[name] = b'+';
    assert!(refusal(&frame).contains("is not a queue name"));
    assert!(refusal(&bytes(&(1, Reply::Done))).contains("has no place here"));
}

#[test]
fn the_largest_packets_fit_a_frame() {
    let largest = limits::MESSAGE_BYTES - limits::FIXED_PROPERTY_BYTES;
    let mut transfer = links::sample_transfer();
    let mut message = samples::envelope();
    message.draft = Draft::new(vec![1; largest + crate::MAX_SEAL_OVERHEAD_BYTES]);
    message.reason = Some("é".repeat(MAX_FRAME_BYTES));
    let signed = envelope::signed_bytes(&message);
    transfer.envelope = message.into();
    let frame = bytes(&LinkPacket::Transfer(transfer));
    assert!(frame.len() <= MAX_FRAME_BYTES);
    let Ok(LinkPacket::Transfer(read)) = decode(&frame) else { panic!() };
    assert!(envelope::signed_bytes(&read.envelope) == signed);

    let kind = ActionKind::Move(Some("é".repeat(limits::SUBQUEUE_NAME_CHARACTERS)));
    let action = Action { handle: 1, lookup: Default::default(), kind };
    let actions = vec![action; limits::TRANSACTION_OPERATIONS];
    let settle = Request::Settle { actions, transactional: true, key: None, unhurried: false };
    assert!(survives((1, settle)).len() < MAX_FRAME_BYTES);
}

#[test]
fn no_bytes_panic_a_decoder() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut originals = every_frame();
    originals.extend(links::every_frame());
    originals.extend([stored(&samples::envelope()), bytes(&Greeting::default())]);
    let (mut taken, mut refused) = (0, 0);
    for _ in 0..30_000 {
        let mut bytes = originals[random.usize(..originals.len())].clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            match random.u8(..8) {
                0 => bytes.truncate(at + 1),
                1 => bytes.insert(at, random.u8(..)),
                2 => random.fill(&mut bytes[at..]),
                3 => bytes[at] = 0xFF,
                _ => bytes[at] ^= 1 << random.u8(..8),
            }
        }
        let outcomes = [
            decode::<(RequestId, Request)>(&bytes).is_ok(),
            decode::<(RequestId, Reply)>(&bytes).is_ok(),
            decode::<LinkPacket>(&bytes).is_ok(),
            decode::<Greeting>(&bytes).is_ok(),
            envelope::decode(bytes.into()).is_ok(),
        ];
        *(if outcomes.contains(&true) { &mut taken } else { &mut refused }) += 1;
    }
    assert!(taken > 1_000 && refused > 1_000, "{taken} taken, {refused} refused");
}
