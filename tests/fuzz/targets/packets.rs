//! A packet that is accepted can be passed on, and is then accepted again.

#![no_main]

use std::{
    pin::pin,
    task::{Context, Poll, Waker},
};

use postroad_model::{Identity, Result};
use postroad_protocol::{
    Greeting, LinkPacket, MAX_FRAME_BYTES, Packet, Reply, Request, RequestId, TunnelRequest,
};
use postroad_transport::read_one;

fn decode<P: Packet>(mut frame: &[u8]) -> Result<P> {
    match pin!(read_one(&mut frame, MAX_FRAME_BYTES)).poll(&mut Context::from_waker(Waker::noop()))
    {
        Poll::Ready(packet) => packet,
        Poll::Pending => unreachable!("a slice never waits"),
    }
}

fn encode(packet: &impl Packet) -> Vec<u8> {
    let mut frame = Vec::new();
    packet.encode(&mut frame);
    frame
}

fn check<P: Packet>(frame: &[u8]) {
    if let Ok(packet) = decode::<P>(frame) {
        let again = encode(&packet);
        assert_eq!(encode(&decode::<P>(&again).unwrap()), again);
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // The length is put right, so that the effort goes into the payload.
    let Some(payload) = input.get(6..) else { return };
    let frame = [&(payload.len() as u32).to_le_bytes(), &input[4..]].concat();
    check::<(RequestId, Request)>(&frame);
    check::<(RequestId, Reply)>(&frame);
    check::<LinkPacket>(&frame);
    match decode(&frame) {
        Ok(LinkPacket::Bundle(bundle)) => {
            assert!(bundle.read(|_, _| ()).unwrap_or(0) <= MAX_FRAME_BYTES);
        }
        Ok(LinkPacket::Piece(piece)) => {
            let mut expanded = Vec::new();
            piece.expand(&mut expanded).ok();
            assert!(expanded.len() <= MAX_FRAME_BYTES);
        }
        _ => {}
    }
    check::<Greeting>(&frame);
    check::<Result<Identity>>(&frame);
    check::<TunnelRequest>(&frame);
    check::<Result<Vec<String>>>(&frame);
});
