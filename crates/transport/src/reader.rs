//! Frames on a byte stream.

use std::{
    future::poll_fn,
    io,
    pin::pin,
    task::{Context, Poll},
};

use bytes::{Buf, BytesMut};
use postroad_model::{Error, Result};
use postroad_protocol::{Frame, HEADER_BYTES, Packet};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::closing::lost;

const MIN_READ_BYTES: usize = 2 * 1024;
const MAX_READ_BYTES: usize = 128 * 1024;

/// Reads packets from a stream, many at a time when they come fast.
///
/// Its memory follows the bytes that have arrived, not the length that a header claims, and it
/// holds none while the stream is idle. A broken stream is a `ServiceUnavailable` error. After any
/// error the stream is of no more use.
#[derive(Debug)]
pub struct FrameReader<R> {
    stream: R,
    buffer: BytesMut,
    limit_bytes: usize,
    read_bytes: usize,
    consumed_bytes: u64,
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    /// A reader that refuses frames longer than `max_frame_bytes`.
    pub fn new(stream: R, max_frame_bytes: usize) -> Self {
        Self {
            stream,
            buffer: BytesMut::new(),
            limit_bytes: max_frame_bytes,
            read_bytes: MIN_READ_BYTES,
            consumed_bytes: 0,
        }
    }

    /// Changes the limit, from the next packet on.
    pub fn set_limit(&mut self, max_frame_bytes: usize) {
        self.limit_bytes = max_frame_bytes;
    }

    /// The size of all the packets returned so far.
    pub fn consumed_bytes(&self) -> u64 {
        self.consumed_bytes
    }

    /// How much has been read from the stream and not yet returned.
    pub fn buffered_bytes(&self) -> usize {
        self.buffer.len()
    }

    /// The size of the next packet, or 0 if the stream ends first. Cancelling it loses nothing.
    pub async fn next_bytes(&mut self) -> Result<usize> {
        loop {
            if let Some(&header) = self.buffer.first_chunk() {
                return Frame::length(header, self.limit_bytes);
            }
            if poll_fn(|context| self.poll_fill(context)).await.map_err(lost)? == 0 {
                return Ok(0);
            }
        }
    }

    /// The next packet, or `None` if the stream ends between two. Cancelling it loses nothing.
    pub async fn next<P: Packet>(&mut self) -> Result<Option<P>> {
        loop {
            if let Some(packet) = self.buffered()? {
                return Ok(Some(packet));
            }
            if poll_fn(|context| self.poll_fill(context)).await.map_err(lost)? == 0 {
                return if self.buffer.is_empty() { Ok(None) } else { Err(ended_early()) };
            }
        }
    }

    /// The next packet, if all of it has already been read from the stream.
    pub fn buffered<P: Packet>(&mut self) -> Result<Option<P>> {
        let Some(&header) = self.buffer.first_chunk() else { return Ok(None) };
        let length = Frame::length(header, self.limit_bytes)?;
        if self.buffer.len() < length {
            return Ok(None);
        }
        self.consumed_bytes += length as u64;
        self.buffer.advance(HEADER_BYTES);
        let payload = self.buffer.split_to(length - HEADER_BYTES).freeze();
        if length > MAX_READ_BYTES && self.buffer.len() < length / 4 {
            // Else the start of the next frame would keep all of this one's memory.
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        P::decode(Frame::new(header, payload)).map(Some)
    }

    fn poll_fill(&mut self, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        if self.buffer.capacity() - self.buffer.len() < MIN_READ_BYTES / 2 {
            self.buffer.reserve(self.read_bytes);
        }
        let room = self.buffer.capacity() - self.buffer.len();
        let read = pin!(self.stream.read_buf(&mut self.buffer)).poll(context);
        match read {
            Poll::Ready(Ok(count)) if count == room => {
                self.read_bytes = MAX_READ_BYTES.min(self.read_bytes * 2);
            }
            Poll::Ready(Ok(count)) if count < self.read_bytes / 4 => {
                self.read_bytes = MIN_READ_BYTES.max(self.read_bytes / 2);
            }
            Poll::Pending if self.buffer.is_empty() => self.buffer = BytesMut::new(),
            _ => {}
        }
        read
    }

    #[cfg(test)]
    pub(crate) fn held_bytes(&self) -> usize {
        self.buffer.capacity()
    }
}

/// Reads one packet and not a byte more, so that the stream can then be handed on.
///
/// Cancelling it leaves the stream in the middle of a frame.
pub async fn read_one<P: Packet>(
    stream: &mut (impl AsyncRead + Unpin + ?Sized),
    max_frame_bytes: usize,
) -> Result<P> {
    let mut header = [0; HEADER_BYTES];
    stream.read_exact(&mut header).await.map_err(lost)?;
    let length = Frame::length(header, max_frame_bytes)? - HEADER_BYTES;
    let mut payload = Vec::new();
    stream.take(length as u64).read_to_end(&mut payload).await.map_err(lost)?;
    if payload.len() < length {
        return Err(ended_early());
    }
    P::decode(Frame::new(header, payload.into()))
}

/// Writes one packet and flushes it. Cancelling it leaves the stream in the middle of a frame.
pub async fn write_one<P: Packet>(
    stream: &mut (impl AsyncWrite + Unpin + ?Sized),
    packet: &P,
) -> Result<()> {
    let mut frame = Vec::new();
    packet.encode(&mut frame);
    stream.write_all(&frame).await.map_err(lost)?;
    stream.flush().await.map_err(lost)
}

fn ended_early() -> Error {
    lost(io::ErrorKind::UnexpectedEof)
}
