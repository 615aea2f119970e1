use bytes::Bytes;
use postroad_model::{
    Class, ComputerId, Draft, ErrorKind, Timestamp,
    internal::{Envelope, SetBy, Tag},
    limits,
};

use super::{decode, encode, put, read, signed_bytes};
use crate::{MAX_SEAL_OVERHEAD_BYTES, tests::samples};

fn stored(message: &Envelope) -> Vec<u8> {
    // A record starts anywhere in a buffer.
    let mut stored = vec![0xEE];
    encode(message, &mut stored);
    stored.split_off(1)
}

fn plain() -> Envelope {
    Envelope {
        class: Class::NORMAL,
        draft: Draft::from("body"),
        destination_list: None,
        on_behalf_of: None,
        reason: None,
        transaction: None,
        report_queue: None,
        sealed: false,
        signature: None,
        ..samples::envelope()
    }
}

/// Nothing in it is the usual, so every field is written.
fn full() -> Envelope {
    let mut message = samples::envelope();
    let other = ComputerId(uuid::Uuid::from_bytes([9; 16]));
    (message.source, message.source_name) = (other, "other".into());
    message.transaction.as_mut().unwrap().id.computer = other;
    message.draft = message.draft.first_sent_at(Timestamp::from_micros(5));
    message.draft.property_list.set(Tag::new(700, SetBy::Sender, true), b"new");
    message
}

const ID_TIME_QUEUE_AND_SENDER: &[u8] = b"\x04\x03\x02\x01\0\0\0\0\0\0\0\0\0\0\x05\x06\x11\0\0\0\
    \xE8\x03\0\0\0\0\0\0\x12hq\\private$\\Orders\x09till@shop";

#[test]
fn format_2_keeps_its_bytes() {
    let plain_bytes: &[&[u8]] = &[b"\x02", b"\0\0\0\0", ID_TIME_QUEUE_AND_SENDER, b"body"];
    let transactional = Envelope { transaction: samples::envelope().transaction, ..plain() };
    let transactional_bytes: &[&[u8]] =
        &[b"\x02", b"\x80\0\0\0", ID_TIME_QUEUE_AND_SENDER, b"\x01\x11\0\0\0", b"body"];
    let full_bytes: &[&[u8]] = &[
        b"\x02",
        b"\xFF\xD7\xFF\x3F", // All 30 bits but `trace` and `authenticate`.
        ID_TIME_QUEUE_AND_SENDER,
        b"\x80\x80\x01", // The class.
        b"\x02\x12hq\\private$\\Orders\x11hq\\private$\\audit",
        &[9; 16],
        b"\x05other\x06app@hq\x03why",
        b"\x05", // The first of its transaction, whose id has a GUID of its own.
        &[9; 16],
        b"\x11\0\0\0",
        b"\x15shop\\private$\\reports\x09signature",
        b"\x05\x04\x09\x08\x09", // Priority, journal, acks, body type and app_specific.
        "\x0Aétiquette".as_bytes(),
        b"\x01\x02", // The two timers, in seconds and nanoseconds.
        b"\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x01\xFF\x93\xEB\xDC\x03",
        &[7; 20],
        b"\x02\x0Dhq\\private$\\a\x0Dhq\\private$\\b\x11Label:with, comma\x0F.\\private$\\dead",
        b"\xA1\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\xB2\0\0\0\0\0\0\0\x01\x03k=v",
        b"\x10\xF1\x15\x03new\x0A\x08\x05\0\0\0\0\0\0\0", // The open list.
        b"\x09extension",
        b"body",
    ];
    let cases =
        [(plain(), plain_bytes), (transactional, transactional_bytes), (full(), full_bytes)];
    for (message, golden) in cases {
        let golden = Bytes::from(golden.concat());
        assert_eq!(Bytes::from(stored(&message)), golden);
        assert_eq!(decode(golden.clone()).unwrap(), message);

        let mut on_a_link = Vec::new();
        put(&mut on_a_link, &message);
        assert_eq!(on_a_link, golden[1..]);
    }
}

#[test]
fn each_flag_keeps_its_bit() {
    type Setter = fn(Draft, bool) -> Draft;
    let flags: [(Setter, u8); 4] = [
        (Draft::express, 0x04),
        (Draft::trace, 0x08),
        (Draft::encrypt, 0x10),
        (Draft::authenticate, 0x20),
    ];
    for (set, bit) in flags {
        let message = Envelope { draft: set(Draft::default(), true), ..plain() };
        assert_eq!(stored(&message)[1..5], [0, bit, 0, 0]);
        assert_eq!(decode(stored(&message).into()).unwrap(), message);
    }
}

#[test]
fn the_body_is_not_copied() {
    let stored = Bytes::from(stored(&full()));
    let body = decode(stored.clone()).unwrap().draft.body;
    assert_eq!(body.as_ptr_range().end, stored.as_ptr_range().end);
}

#[test]
fn the_open_list_is_signed_after_the_fields_and_only_if_there_is_one() {
    let listing = full();
    let mut without = listing.clone();
    without.draft.property_list = Default::default();
    let field = b"\x1D\x10\0\0\0\0\0\0\0\xF1\x15\x03new\x0A\x08\x05\0\0\0\0\0\0\0";
    assert_eq!(signed_bytes(&listing), [&signed_bytes(&without)[..], field].concat());
}

#[test]
fn a_signature_covers_every_stored_byte_but_its_own() {
    let message = Envelope { signature: None, ..full() };
    let signed = signed_bytes(&message);
    assert_eq!(signed_bytes(&full()), signed);
    let mut changes = 0;
    for at in 0..stored(&message).len() {
        let mut altered = stored(&message);
        altered[at] ^= 1;
        let Ok(altered) = decode(altered.into()) else { continue };
        if (Envelope { signature: None, ..altered.clone() }) != message {
            assert_ne!(signed_bytes(&altered), signed, "byte {at}");
            changes += 1;
        }
    }
    assert!(changes > 200, "{changes}");
}

#[test]
fn an_envelope_that_breaks_a_limit_is_refused() {
    let largest = limits::MESSAGE_BYTES + MAX_SEAL_OVERHEAD_BYTES - limits::FIXED_PROPERTY_BYTES;
    let with = |draft| Envelope { draft, ..plain() };
    let mut listing = Draft::new(vec![0; largest]);
    assert!(decode(stored(&with(listing.clone())).into()).is_ok());
    listing.property_list.set(Tag::new(7, SetBy::Sender, false), b"");
    for (message, words) in [
        (with(listing), "4204546 bytes in a message"),
        (with(Draft::default().label("x".repeat(250))), "250 characters in a label"),
        (with(Draft::default().priority(8)), "no priority 8"),
        (with(Draft::default().tracestate("x".repeat(513))), "513 bytes of tracestate"),
        (Envelope { signature: Some(vec![0; 8193].into()), ..plain() }, "bytes in a signature"),
        (Envelope { source_name: "no name".into(), ..plain() }, "will not do"),
    ] {
        let error = decode(stored(&message).into()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Storage);
        assert!(error.message().contains(words), "{error}");
    }

    let mut spare_bit = stored(&plain());
    spare_bit[4] |= 0x40;
    assert_eq!(read(spare_bit.split_off(1).into()).unwrap_err().kind(), ErrorKind::Protocol);
    for format in [1, 3] {
        let error = decode(vec![format, 0].into()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::UnsupportedVersion);
    }
}

#[test]
fn no_bytes_panic_the_decoder_and_what_it_reads_can_be_passed_on() {
    let mut random = fastrand::Rng::with_seed(2);
    let originals = [stored(&plain()), stored(&full())];
    let mut readable = 0;
    for _ in 0..30_000 {
        let mut bytes = originals[random.usize(..2)].clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            match random.u8(..6) {
                0 => bytes.truncate(at + 1),
                1 => bytes.insert(at, random.u8(..)),
                2 => bytes[at..].iter_mut().take(12).for_each(|byte| *byte = 0xFF),
                _ => bytes[at] ^= 1 << random.u8(..8),
            }
        }
        if let Ok(message) = decode(bytes.into()) {
            let passed_on = decode(stored(&message).into()).unwrap();
            assert_eq!(signed_bytes(&passed_on), signed_bytes(&message));
            readable += 1;
        }
    }
    assert!((1_000..29_000).contains(&readable), "{readable}");
}
