//! The little HTTP that comes before a WebSocket.
//!
//! The WebSocket library has a handshake of its own, but reads a head of any length, and does not
//! tell a caller why it is refused.

use std::io;

use base64::{Engine, prelude::BASE64_STANDARD};
use httparse::{EMPTY_HEADER, Header, Status};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

const LARGEST_HEAD_BYTES: usize = 16 << 10;
const MOST_HEADERS: usize = 100;
/// From RFC 6455.
const KEY_SUFFIX: &str = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// TCP, or TLS over another stream. The buffer keeps what follows a head.
pub(super) type Stream = BufReader<Box<dyn Duplex>>;

pub(super) fn stream(inner: impl Duplex + 'static) -> Stream {
    BufReader::with_capacity(1024, Box::new(inner))
}

/// The head of a request or of a response.
pub(super) struct Head<T> {
    /// The method of a request, or the status of a response.
    pub(super) start: T,
    headers: Vec<(String, String)>,
}

impl<T> Head<T> {
    fn new(start: T, headers: &[Header<'_>]) -> Self {
        let own = |it: &Header<'_>| (it.name.into(), String::from_utf8_lossy(it.value).into());
        Self { start, headers: headers.iter().map(own).collect() }
    }

    /// The items of every header of this name.
    pub(super) fn values(&self, name: &'static str) -> impl Iterator<Item = &str> {
        let named = self.headers.iter().filter(move |header| header.0.eq_ignore_ascii_case(name));
        named.flat_map(|(_, value)| value.split(',')).map(str::trim)
    }

    pub(super) fn has(&self, name: &'static str, value: &str) -> bool {
        self.values(name).any(|it| it.eq_ignore_ascii_case(value))
    }
}

/// Fails with `InvalidData` at the first sign that what comes is not HTTP.
pub(super) async fn read_request(stream: &mut Stream) -> io::Result<Head<String>> {
    read_head(stream, |bytes| {
        let mut headers = [EMPTY_HEADER; MOST_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let Status::Complete(length) = request.parse(bytes)? else { return Ok(None) };
        Ok(Some((length, Head::new(request.method.unwrap_or_default().into(), request.headers))))
    })
    .await
}

/// Sends a request, and reads the head of its response.
pub(super) async fn ask(stream: &mut Stream, request: &str) -> io::Result<Head<u16>> {
    write(stream, request).await?;
    read_head(stream, |bytes| {
        let mut headers = [EMPTY_HEADER; MOST_HEADERS];
        let mut response = httparse::Response::new(&mut headers);
        let Status::Complete(length) = response.parse(bytes)? else { return Ok(None) };
        Ok(Some((length, Head::new(response.code.unwrap_or_default(), response.headers))))
    })
    .await
}

pub(super) async fn write(stream: &mut Stream, text: &str) -> io::Result<()> {
    stream.write_all(text.as_bytes()).await?;
    stream.flush().await
}

async fn read_head<T>(
    stream: &mut Stream,
    parse: impl Fn(&[u8]) -> Result<Option<(usize, T)>, httparse::Error>,
) -> io::Result<T> {
    let not_http = || io::Error::new(io::ErrorKind::InvalidData, "what answers there is not HTTP");
    let mut head = Vec::new();
    while head.len() < LARGEST_HEAD_BYTES {
        let (earlier, more) = (head.len(), stream.fill_buf().await?);
        if more.is_empty() {
            let closed = "the connection was closed without an answer";
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, closed));
        }
        head.extend_from_slice(more);
        let parsed = parse(&head).map_err(|_| not_http())?;
        stream.consume(parsed.as_ref().map_or(head.len(), |(length, _)| *length) - earlier);
        if let Some((_, parsed)) = parsed {
            return Ok(parsed);
        }
    }
    Err(not_http())
}

/// A status with its standard name, since the words that came with it could be anything.
pub(super) fn describe(status: u16) -> String {
    let name = http::StatusCode::from_u16(status).ok().and_then(|it| it.canonical_reason());
    name.map_or_else(|| status.to_string(), |name| format!("{status} {name}"))
}

/// The `Sec-WebSocket-Accept` that answers a `Sec-WebSocket-Key`.
pub(super) fn accept_key(key: &str) -> String {
    BASE64_STANDARD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, [key, KEY_SUFFIX].concat().as_bytes()))
}
