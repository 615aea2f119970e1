//! A stream gives the same packets however its bytes are cut up.

#![no_main]

use std::{
    io,
    pin::{Pin, pin},
    task::{Context, Poll, Waker},
};

use postroad_model::Result;
use postroad_protocol::{LinkPacket, MAX_FRAME_BYTES, Packet, Request, RequestId};
use postroad_transport::FrameReader;
use tokio::io::{AsyncRead, ReadBuf};

struct Trickle<'a> {
    rest: &'a [u8],
    step: usize,
}

impl AsyncRead for Trickle<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (now, later) =
            self.rest.split_at(self.rest.len().min(self.step).min(buffer.remaining()));
        buffer.put_slice(now);
        self.rest = later;
        Poll::Ready(Ok(()))
    }
}

fn read_all<P: Packet>(stream: &[u8], step: usize) -> (Vec<P>, Result<()>) {
    let mut frames = FrameReader::new(Trickle { rest: stream, step }, MAX_FRAME_BYTES);
    let mut packets = Vec::new();
    loop {
        match pin!(frames.next()).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Ok(Some(packet))) => packets.push(packet),
            Poll::Ready(ending) => return (packets, ending.map(drop)),
            Poll::Pending => unreachable!("the stream never waits"),
        }
    }
}

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    let step = 1 + stream.len() % 61;
    assert_eq!(read_all::<LinkPacket>(stream, step), read_all(stream, usize::MAX));
    assert_eq!(read_all::<(RequestId, Request)>(stream, step), read_all(stream, usize::MAX));
});
