use std::{
    pin::pin,
    task::{Context, Poll, Waker},
};

use postroad_model::{Draft, ErrorKind};
use postroad_protocol::*;
use tokio::io::{AsyncWriteExt, duplex};

use crate::{FrameReader, read_one, write_one};
use postroad_protocol::MAX_FRAME_BYTES;

type Asked = (RequestId, Request);

fn bytes(packet: &Asked) -> Vec<u8> {
    let mut frame = Vec::new();
    packet.encode(&mut frame);
    frame
}

fn send(draft: Draft) -> Asked {
    (1, Request::Send { send: Send { to: "orders".parse().unwrap(), draft }, key: None })
}

fn requests() -> Vec<Asked> {
    vec![send(Draft::new("body")), (2, Request::Cancel), send(Draft::default())]
}

/// Polls once, and cancels what is not ready.
fn once<T>(future: impl Future<Output = T>) -> Option<T> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

#[test]
fn cancelling_a_read_after_every_byte_loses_nothing() {
    let stream: Vec<u8> = requests().iter().flat_map(bytes).collect();
    let (mut writer, reader) = duplex(1);
    let mut reader = FrameReader::new(reader, MAX_FRAME_BYTES);
    let mut read: Vec<Asked> = Vec::new();
    for byte in &stream {
        once(writer.write_all(&[*byte])).unwrap().unwrap();
        read.extend(once(reader.next()).map(|packet| packet.unwrap().unwrap()));
    }
    assert_eq!(read, requests());
    assert_eq!(reader.consumed_bytes(), stream.len() as u64);
    drop(writer);
    assert_eq!(once(reader.next::<Asked>()), Some(Ok(None)));
}

#[test]
fn memory_follows_the_bytes_that_arrived() {
    let frame = bytes(&send(Draft::new(vec![0; 4_000_000])));
    let (mut writer, reader) = duplex(MAX_FRAME_BYTES);
    let mut reader = FrameReader::new(reader, MAX_FRAME_BYTES);
    once(writer.write_all(&frame[..100])).unwrap().unwrap();
    assert_eq!(once(reader.next::<Asked>()), None);
    assert!(reader.held_bytes() <= 4096);
    once(writer.write_all(&frame[100..])).unwrap().unwrap();
    assert!(once(reader.next::<Asked>()).unwrap().unwrap().is_some());
    assert_eq!(once(reader.next::<Asked>()), None);
    assert_eq!(reader.held_bytes(), 0);
}

#[tokio::test]
async fn long_frames_and_short_streams_are_errors() {
    let frame = bytes(&send(Draft::default()));
    let mut reader = FrameReader::new(&frame[..6], frame.len() - 1);
    assert_eq!(reader.next::<Asked>().await.unwrap_err().kind(), ErrorKind::Protocol);
    reader.set_limit(frame.len());
    assert_eq!(reader.next::<Asked>().await.unwrap_err().kind(), ErrorKind::ServiceUnavailable);

    let long = read_one::<Asked>(&mut &[0xFF; 6][..], MAX_FRAME_BYTES).await;
    assert_eq!(long.unwrap_err().kind(), ErrorKind::Protocol);
    let short = read_one::<Asked>(&mut &frame[..9], MAX_FRAME_BYTES).await;
    assert_eq!(short.unwrap_err().kind(), ErrorKind::ServiceUnavailable);
}

#[tokio::test]
async fn one_packet_is_read_without_touching_what_follows() {
    let mut stream = Vec::new();
    write_one(&mut stream, &Greeting::default()).await.unwrap();
    stream.extend(b"rest");
    let mut stream = &stream[..];
    assert_eq!(read_one(&mut stream, MAX_FRAME_BYTES).await, Ok(Greeting::default()));
    assert_eq!(stream, b"rest");
}
