//! Bundles, offers and pieces.

use std::sync::Arc;

use postroad_model::{Destinations, ErrorKind, Result, limits};

use super::{
    links::sample_transfer,
    packets::{decode, survives},
    samples::bytes,
};
use crate::*;

fn with_body(body: Vec<u8>) -> Transfer {
    let mut transfer = sample_transfer();
    Arc::make_mut(&mut transfer.envelope).draft.body = body.into();
    transfer
}

pub(super) fn bundle_of(transfers: &[Transfer], may_compress: bool) -> Bundle {
    let mut writer = BundleWriter::default();
    transfers.iter().for_each(|transfer| _ = writer.add(transfer, may_compress));
    writer.finish().unwrap()
}

fn read(bundle: &Bundle) -> Result<Vec<Transfer>> {
    let mut transfers = Vec::new();
    bundle.read(|_, transfer| transfers.extend(transfer))?;
    Ok(transfers)
}

/// Transfers whose heads differ in their lengths and in their bytes.
pub(super) fn varied() -> Vec<Transfer> {
    let vary = |number: u64| {
        let mut transfer = with_body(b"<a>text</a>".repeat(number as usize * 7));
        transfer.stamp.number = number * 100;
        transfer.trip.path.truncate(number as usize % 2);
        if number != 2 {
            (transfer.trip.failure, Arc::make_mut(&mut transfer.envelope).reason) = (None, None);
        }
        transfer
    };
    [0, 2, 4, 6, 1].map(vary).into()
}

#[test]
fn a_bundle_gives_back_its_transfers_compressed_or_not() {
    let [plain, compressed] = [false, true].map(|it| bundle_of(&varied(), it));
    assert_eq!((read(&plain), read(&compressed)), (Ok(varied()), Ok(varied())));
    assert!(
        survives(LinkPacket::Bundle(compressed)).len() < survives(LinkPacket::Bundle(plain)).len()
    );
}

#[test]
fn no_damage_to_a_bundle_panics_its_reader() {
    let (mut random, mut refused) = (fastrand::Rng::with_seed(1), 0);
    let original = bytes(&LinkPacket::Bundle(bundle_of(&varied(), true)));
    for _ in 0..5000 {
        let mut frame = original.clone();
        frame[random.usize(HEADER_BYTES..original.len())] = random.u8(..);
        let Ok(LinkPacket::Bundle(bundle)) = decode(&frame) else { panic!() };
        refused += u32::from(read(&bundle).is_err());
    }
    assert!(refused > 500, "{refused}");
}

#[test]
fn a_compressed_frame_cannot_expand_past_the_limit() {
    let bomb = bundle_of(&vec![with_body(vec![0; 2 << 20]); 3], true);
    assert!(bytes(&LinkPacket::Bundle(bomb.clone())).len() < 4000);
    assert!(read(&bomb).unwrap_err().message().contains("bytes in an expanded frame"));

    let (_, encoded) = Offer::new(1, false, &with_body(vec![0; 2 << 20]));
    let mut piece = encoded.piece(1, 0, 1 << 20, true);
    piece.length = 100_000;
    let mut expanded = Vec::new();
    assert_eq!(piece.expand(&mut expanded).unwrap_err().kind(), ErrorKind::Protocol);
    assert!(expanded.len() <= 100_000);
    piece.length = MAX_FRAME_BYTES as u32 + 1;
    assert!(decode::<LinkPacket>(&bytes(&LinkPacket::Piece(piece))).is_err());
}

#[test]
fn pieces_of_any_size_make_up_the_transfer_that_was_offered() {
    let transfer = with_body(b"<a>text</a>".repeat(100));
    let (offer, encoded) = Offer::new(1, true, &transfer);
    assert!(offer.transfer.envelope.draft.body.is_empty());
    for size in [1, 7, 200, 5000] {
        let mut whole = Vec::new();
        while whole.len() < offer.length as usize {
            encoded.piece(1, whole.len() as u32, size, true).expand(&mut whole).unwrap();
        }
        assert!(offer.matches(&whole));
        assert_eq!(offer.complete(whole.into()), Ok(transfer.clone()));
    }
}

#[test]
fn an_offer_of_more_than_the_largest_message_is_refused_alone() {
    let (offer, _) = Offer::new(1, true, &sample_transfer());
    for offer in [Offer { size: u32::MAX, ..offer.clone() }, Offer { length: u32::MAX, ..offer }] {
        let read = decode(&bytes(&LinkPacket::Offer(offer)));
        assert!(matches!(read, Ok(LinkPacket::UnreadableTransfer(..))), "{read:?}");
    }
}

fn with_lists(name: &str, body: Vec<u8>) -> Transfer {
    let mut transfer = with_body(body);
    let list: Destinations = vec![name; limits::DESTINATIONS].join(",").parse().unwrap();
    let envelope = Arc::make_mut(&mut transfer.envelope);
    (envelope.destination_list, envelope.draft.response_queue) = (Some(list.clone()), Some(list));
    transfer
}

#[test]
fn the_largest_message_with_the_longest_names_can_be_offered_and_the_offer_has_its_whole_size() {
    let longest = format!("{}@{}", "郵".repeat(124), "h".repeat(256));
    let room = limits::MESSAGE_BYTES - with_body(Vec::new()).envelope.draft.size();
    let transfer = with_lists(&longest, vec![0; room]);
    let (offer, _) = Offer::new(1, true, &transfer);
    assert_eq!(offer.size as usize, transfer.envelope.size());
    assert!(offer.size as usize > limits::MESSAGE_BYTES + 128 * longest.len());
    let packet = LinkPacket::Offer(offer);
    assert_eq!(decode(&bytes(&packet)), Ok(packet));
}

#[test]
fn the_parsed_names_of_a_bundle_count_as_memory_and_cannot_pass_a_limit() {
    let memory = |count| {
        bundle_of(&vec![with_lists(r"a\b", Vec::new()); count], false)
            .read(|_, it| drop(it.unwrap()))
    };
    assert!(memory(100).unwrap() > 100 * 128 * 150);
    assert!(memory(2000).unwrap_err().message().contains("bytes of parsed names"));
}
