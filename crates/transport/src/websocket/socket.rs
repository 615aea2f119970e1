//! What quinn takes for a UDP socket: two short queues, to and from a WebSocket.

use std::{
    fmt,
    io::{self, IoSliceMut},
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use quinn::{
    AsyncUdpSocket, UdpPoller,
    udp::{RecvMeta, Transmit},
};
use tokio::sync::mpsc::{self, error::TrySendError};

/// An urgent message cannot overtake what is queued here, so these are small.
const DATAGRAMS_PER_BATCH: usize = 4;
const OUTGOING_BATCHES: usize = 4;
const INCOMING_DATAGRAMS: usize = 64;

#[derive(Debug)]
pub(super) struct Socket {
    local: SocketAddr,
    peer: SocketAddr,
    incoming: Mutex<mpsc::Receiver<Bytes>>,
    outgoing: mpsc::Sender<Vec<Bytes>>,
}

/// The other ends of a socket's queues.
pub(super) struct Queues {
    pub(super) incoming: mpsc::Sender<Bytes>,
    pub(super) outgoing: mpsc::Receiver<Vec<Bytes>>,
}

impl Socket {
    pub(super) fn new(local: SocketAddr, peer: SocketAddr) -> (Self, Queues) {
        let (arrived, incoming) = mpsc::channel(INCOMING_DATAGRAMS);
        let (outgoing, leaving) = mpsc::channel(OUTGOING_BATCHES);
        let socket = Self { local, peer, incoming: Mutex::new(incoming), outgoing };
        (socket, Queues { incoming: arrived, outgoing: leaving })
    }
}

impl AsyncUdpSocket for Socket {
    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Box::pin(Room { queue: self.outgoing.clone(), waiting: None })
    }

    fn try_send(&self, transmit: &Transmit) -> io::Result<()> {
        let all = Bytes::copy_from_slice(transmit.contents);
        let datagrams = all.chunks(transmit.segment_size.unwrap_or(usize::MAX));
        match self.outgoing.try_send(datagrams.map(|it| all.slice_ref(it)).collect()) {
            Err(TrySendError::Full(_)) => Err(io::ErrorKind::WouldBlock.into()),
            // After any other error, quinn would abandon the connection without telling its users.
            Ok(()) | Err(TrySendError::Closed(_)) => Ok(()),
        }
    }

    fn poll_recv(
        &self,
        cx: &mut Context,
        buffers: &mut [IoSliceMut<'_>],
        meta: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        let Some(datagram) = ready!(self.incoming.lock().poll_recv(cx)) else {
            return Poll::Pending;
        };
        // What does not fit is cut off, as by a UDP socket.
        let len = datagram.len().min(buffers[0].len());
        buffers[0][..len].copy_from_slice(&datagram[..len]);
        meta[0] = RecvMeta { addr: self.peer, len, stride: len, ..RecvMeta::default() };
        Poll::Ready(Ok(1))
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.local)
    }

    fn max_transmit_segments(&self) -> usize {
        DATAGRAMS_PER_BATCH
    }
}

/// Makes quinn wait for room in the queue, so that no packet is dropped and sent again.
struct Room {
    queue: mpsc::Sender<Vec<Bytes>>,
    /// The mutex is only there to make this `Sync`.
    waiting: Option<Mutex<BoxFuture<'static, ()>>>,
}

impl UdpPoller for Room {
    fn poll_writable(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let Self { queue, waiting } = self.get_mut();
        if waiting.is_some() || queue.capacity() == 0 {
            let wait = || Mutex::new(queue.clone().reserve_owned().map(drop).boxed());
            ready!(waiting.get_or_insert_with(wait).get_mut().poll_unpin(cx));
            *waiting = None;
        }
        Poll::Ready(Ok(()))
    }
}

impl fmt::Debug for Room {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Room").finish_non_exhaustive()
    }
}
