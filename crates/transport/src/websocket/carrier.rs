//! The task that carries one endpoint's datagrams over one WebSocket, until either ends.

use std::{
    future::poll_fn,
    io,
    net::{SocketAddr, UdpSocket},
    pin::Pin,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt, future::BoxFuture};
use parking_lot::Mutex;
use quinn::{
    AsyncTimer, AsyncUdpSocket, Endpoint, EndpointConfig, Runtime, ServerConfig, TokioRuntime,
};
use socket2::SockRef;
use tokio::{net::TcpStream, sync::mpsc, task::JoinHandle, time::timeout};
use tokio_websockets::{Error, Limits, Message, WebSocketStream};

use super::{
    http::Stream,
    socket::{Queues, Socket},
};

/// More than any datagram that QUIC sends here.
const LARGEST_MESSAGE_BYTES: usize = 4096;
/// What the system may hold back unsent, where an urgent message cannot overtake it.
#[cfg(target_os = "linux")]
const UNSENT_BYTES: u32 = 16 << 10;
/// How long QUIC has to read the last datagrams of a WebSocket. They may say why it ended.
const LAST_WORDS: Duration = Duration::from_millis(250);
/// How long a WebSocket has to close in good order.
const CLOSING: Duration = Duration::from_secs(1);

type WebSocket = WebSocketStream<Stream>;

/// The two ends of a TCP connection.
#[derive(Clone, Copy, Debug)]
pub struct Ends {
    pub local: SocketAddr,
    pub peer: SocketAddr,
}

/// Makes a connection send each datagram at once, and queue few.
pub fn prepare(tcp: &TcpStream) -> io::Result<Ends> {
    let socket = SockRef::from(tcp);
    socket.set_tcp_nodelay(true)?;
    // Without it, urgent messages only take longer.
    #[cfg(target_os = "linux")]
    let _ = socket.set_tcp_notsent_lowat(UNSENT_BYTES);
    Ok(Ends { local: tcp.local_addr()?, peer: tcp.peer_addr()? })
}

/// Makes the endpoint of a stream that has been upgraded: with `server` at the answering end.
///
/// The task ends with the WebSocket, or once the endpoint is dropped and has no connection left.
pub(super) fn start(
    stream: Stream,
    Ends { local, peer }: Ends,
    server: Option<ServerConfig>,
) -> io::Result<(Endpoint, JoinHandle<()>)> {
    let limits = Limits::default().max_payload_len(Some(LARGEST_MESSAGE_BYTES));
    let websocket = match server {
        Some(_) => tokio_websockets::ServerBuilder::new().limits(limits).serve(stream),
        None => tokio_websockets::ClientBuilder::new().limits(limits).take_over(stream),
    };
    let ((socket, queues), runtime) = (Socket::new(local, peer), Arc::new(KeepsDriver::default()));
    let config = EndpointConfig::default();
    let endpoint =
        Endpoint::new_with_abstract_socket(config, server, Arc::new(socket), runtime.clone())?;
    let driver = runtime.take_driver().ok_or_else(|| io::Error::other("QUIC did not start"))?;
    Ok((endpoint, tokio::spawn(carry(websocket, queues, driver))))
}

async fn carry(websocket: WebSocket, mut queues: Queues, mut driver: BoxFuture<'static, ()>) {
    // Reading and writing take turns at it, and neither keeps it while it waits.
    let websocket = Mutex::new(websocket);
    let ended = tokio::select! {
        () = &mut driver => None,
        read = keep_reading(&websocket, &queues.incoming) => Some(read),
        written = keep_writing(&websocket, &mut queues.outgoing) => Some(written),
    };
    let mut websocket = websocket.into_inner();
    if let Some(result) = ended {
        if let Err(cause) = result {
            tracing::debug!("a WebSocket has failed: {cause}");
        }
        timeout(LAST_WORDS, &mut driver).await.ok();
    }
    drop(driver);
    let closing = async {
        while let Ok(batch) = queues.outgoing.try_recv() {
            queue(&mut websocket, batch)?;
        }
        websocket.send(Message::close(None, "")).await
    };
    timeout(CLOSING, closing).await.ok();
}

async fn keep_reading(
    websocket: &Mutex<WebSocket>,
    incoming: &mpsc::Sender<Bytes>,
) -> Result<(), Error> {
    while let Some(message) = poll_fn(|cx| websocket.lock().poll_next_unpin(cx)).await {
        // Messages that are already in the buffer would otherwise leave no turn to other tasks.
        tokio::task::consume_budget().await;
        let message = message?;
        if message.is_binary() {
            incoming.send(message.into_payload().into()).await.ok();
        } else if message.is_ping() {
            // Or the pongs would pile up for one who pings and never reads.
            flush(websocket).await?;
        } else if !message.is_pong() {
            break;
        }
    }
    Ok(())
}

async fn keep_writing(
    websocket: &Mutex<WebSocket>,
    outgoing: &mut mpsc::Receiver<Vec<Bytes>>,
) -> Result<(), Error> {
    let mut batches = Vec::new();
    while outgoing.recv_many(&mut batches, outgoing.max_capacity()).await > 0 {
        batches.drain(..).try_for_each(|batch| queue(&mut websocket.lock(), batch))?;
        flush(websocket).await?;
    }
    Ok(())
}

fn queue(websocket: &mut WebSocket, batch: Vec<Bytes>) -> Result<(), Error> {
    batch.into_iter().try_for_each(|datagram| websocket.start_send_unpin(Message::binary(datagram)))
}

async fn flush(websocket: &Mutex<WebSocket>) -> Result<(), Error> {
    poll_fn(|cx| websocket.lock().poll_flush_unpin(cx)).await
}

/// Tokio, except that the first task is kept rather than spawned. That task drives the endpoint,
/// and dropping it is the one way to fail a connection from below without quinn logging an error.
#[derive(Default)]
struct KeepsDriver(Mutex<Driver>);

#[derive(Default)]
enum Driver {
    #[default]
    Awaited,
    Kept(BoxFuture<'static, ()>),
    Taken,
}

impl KeepsDriver {
    fn take_driver(&self) -> Option<BoxFuture<'static, ()>> {
        match std::mem::replace(&mut *self.0.lock(), Driver::Taken) {
            Driver::Kept(driver) => Some(driver),
            Driver::Awaited | Driver::Taken => None,
        }
    }
}

impl Runtime for KeepsDriver {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        match &mut *self.0.lock() {
            driver @ Driver::Awaited => *driver = Driver::Kept(task),
            Driver::Kept(_) | Driver::Taken => TokioRuntime.spawn(task),
        }
    }

    fn new_timer(&self, at: Instant) -> Pin<Box<dyn AsyncTimer>> {
        TokioRuntime.new_timer(at)
    }

    fn wrap_udp_socket(&self, socket: UdpSocket) -> io::Result<Arc<dyn AsyncUdpSocket>> {
        TokioRuntime.wrap_udp_socket(socket)
    }

    fn now(&self) -> Instant {
        TokioRuntime.now()
    }
}

impl std::fmt::Debug for KeepsDriver {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("KeepsDriver").finish_non_exhaustive()
    }
}
