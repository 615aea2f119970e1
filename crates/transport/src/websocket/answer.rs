//! The answering end of a WebSocket.

use std::{io, time::Duration};

use quinn::{Endpoint, Incoming};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    task::JoinHandle,
    time::timeout,
};

use super::{
    carrier::{self, Ends},
    http::{self, Head, Stream},
    settings,
};
use crate::Tls;

/// How long a caller has for its request, and again for its first datagram. Either may take a round
/// trip of the slowest line.
const STEP_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a caller has to read the last that it is told.
const FAREWELL: Duration = Duration::from_secs(1);
/// How much more one who is refused may send meanwhile.
const REFUSAL_READ_BYTES: u64 = 64 << 10;

const EXPLANATION: &str = "This port takes Postroad's links and clients over WebSocket. \
    Give its ws:// address to `postroad serve --advertise`, or to a client with a profile.\n\
    A proxy in front must speak HTTP/1.1 without TLS to it, and pass on the Upgrade and Connection headers.\n\
    The HTTP API, the console and /healthz are at the address of `postroad serve --http`.\n";

/// A WebSocket that has been taken. Dropping it cuts it.
#[derive(Debug)]
pub struct Answered {
    endpoint: Option<Endpoint>,
    carrier: JoinHandle<()>,
}

impl Answered {
    /// Upgrades a TCP connection, and waits for the QUIC connection inside. A caller that wants
    /// something else is told what this port is for.
    ///
    /// `ends` are those of the TCP connection, which `tcp` may only relay.
    pub async fn new(
        tcp: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        ends: Ends,
        tls: &Tls,
    ) -> io::Result<(Self, Incoming)> {
        let mut stream = http::stream(tcp);
        timeout(STEP_TIMEOUT, upgrade(&mut stream)).await??;
        let server = settings::server(tls.listener.clone())?;
        let (endpoint, carrier) = carrier::start(stream, ends, Some(server))?;
        let answered = Self { endpoint: Some(endpoint.clone()), carrier };
        let incoming = timeout(STEP_TIMEOUT, endpoint.accept()).await?;
        Ok((answered, incoming.ok_or(io::ErrorKind::UnexpectedEof)?))
    }

    /// Closing it closes the connection. The WebSocket cannot end in good order while it is held.
    pub fn endpoint(&self) -> Option<Endpoint> {
        self.endpoint.clone()
    }

    /// Waits until the connection, which has been accepted, or the WebSocket has ended.
    pub async fn ended(&mut self) {
        let Some(endpoint) = &self.endpoint else { return };
        endpoint.set_server_config(None);
        tokio::select! {
            _ = &mut self.carrier => {}
            () = endpoint.wait_idle() => {}
        }
    }

    /// Ends the WebSocket, once the other side has had a moment to hear why its connection ended.
    pub async fn finish(mut self) {
        self.endpoint = None;
        if !self.carrier.is_finished() {
            timeout(FAREWELL, &mut self.carrier).await.ok();
        }
    }
}

impl Drop for Answered {
    fn drop(&mut self) {
        self.carrier.abort();
    }
}

async fn upgrade(stream: &mut Stream) -> io::Result<()> {
    let request = match http::read_request(stream).await {
        Err(cause) if cause.kind() == io::ErrorKind::InvalidData => {
            return refuse(stream, 400, EXPLANATION).await;
        }
        read => read?,
    };
    let Some(key) = websocket_key(&request) else {
        return refuse(stream, 426, if request.start == "HEAD" { "" } else { EXPLANATION }).await;
    };
    let response = format!(
        "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
        Sec-WebSocket-Accept: {}\r\n\r\n",
        http::accept_key(key)
    );
    http::write(stream, &response).await
}

/// Any path will do, so that a proxy in front need not rewrite it.
fn websocket_key(request: &Head<String>) -> Option<&str> {
    let is_upgrade = request.start == "GET"
        && request.has("upgrade", "websocket")
        && request.has("connection", "upgrade")
        && request.has("sec-websocket-version", "13");
    request.values("sec-websocket-key").next().filter(|_| is_upgrade)
}

async fn refuse(stream: &mut Stream, status: u16, body: &str) -> io::Result<()> {
    let response = format!(
        "HTTP/1.1 {}\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nConnection: close\r\n\
        Content-Type: text/plain\r\nContent-Length: {}\r\n\r\n{body}",
        http::describe(status),
        EXPLANATION.len()
    );
    http::write(stream, &response).await?;
    stream.shutdown().await?;
    // Closing with something unread would reset the connection, and the answer could be lost.
    let (mut rest, mut nowhere) = (stream.take(REFUSAL_READ_BYTES), tokio::io::sink());
    timeout(FAREWELL, tokio::io::copy(&mut rest, &mut nowhere)).await.ok();
    Err(io::Error::other("it did not ask for a WebSocket"))
}
