//! Taking connections over WebSocket, up to their limits.

use std::{collections::HashMap, io, net::SocketAddr, sync::Arc, time::Duration};

use parking_lot::Mutex;
use postroad_model::{Result, Transport, error};
use postroad_protocol::Reason;
use postroad_replica::RelayedStream;
use postroad_transport::websocket::{Answered, Ends, prepare};
use quinn::Endpoint;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    task,
};

use super::{listen::Listener, purpose::Purpose, reception::splice};
use crate::Keyring;

/// The most callers that have yet to prove who they are. They have a limit of their own, so that
/// they cannot keep anyone from coming over UDP.
const STRANGERS: usize = 256;
/// Further callers wait in the system's queue, at no cost to this process.
const WAITING: u32 = 1024;
/// Those that a follower has passed on do cost something, so they wait only this long.
const RELAYED_WAIT: Duration = Duration::from_secs(2);
/// What the slowest line needs for a handshake, beyond the usual time.
const ALLOWANCE: Duration = Duration::from_secs(15);

pub(super) fn bind(address: SocketAddr) -> Result<(TcpListener, SocketAddr)> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let bound = socket.local_addr()?;
        Ok((socket.listen(WAITING)?, bound))
    };
    listen().map_err(|cause: io::Error| match cause.kind() {
        io::ErrorKind::AddrInUse => error!(
            Io,
            "TCP port {address} is already in use; stop what uses it, or choose another with --websocket"
        ),
        _ => error!(Io, "cannot listen on TCP {address}: {cause}; choose another --websocket"),
    })
}

/// The endpoint of each WebSocket that has been taken.
#[derive(Default)]
pub(super) struct Open(Mutex<HashMap<task::Id, Endpoint>>);

impl Open {
    pub(super) fn close(&self, Reason { code, words }: &Reason) {
        self.0.lock().values().for_each(|it| it.close(code.0.into(), words.as_bytes()));
    }
}

/// Takes computers, and clients with a profile, at the port of `--websocket` or from a follower's.
pub(super) struct Port {
    listener: Listener,
    keyring: watch::Receiver<Arc<Keyring>>,
    open: Arc<Open>,
    strangers: Arc<Semaphore>,
    /// Each connection has one.
    files: Arc<Semaphore>,
}

impl Port {
    pub(super) fn new(
        listener: Listener,
        keyring: watch::Receiver<Arc<Keyring>>,
        open: Arc<Open>,
        (strangers, files): (usize, usize),
    ) -> Arc<Self> {
        let [strangers, files] =
            [strangers.min(STRANGERS), files].map(Semaphore::new).map(Arc::new);
        Arc::new(Self { listener, keyring, open, strangers, files })
    }

    pub(super) async fn serve(self: Arc<Self>, socket: TcpListener) {
        while let Ok(file) = self.files.clone().acquire_owned().await
            && let Ok(stranger) = self.strangers.clone().acquire_owned().await
        {
            match socket.accept().await {
                Ok((tcp, _)) => {
                    let taking = self.clone().take(tcp, stranger);
                    self.spawn(async move {
                        taking.await;
                        drop(file);
                    });
                }
                Err(cause) if cause.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(cause) => {
                    tracing::warn!("cannot take a WebSocket: {cause}");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    pub(super) fn take_relayed(self: Arc<Self>, stream: RelayedStream, ends: Ends) {
        self.clone().spawn(async move {
            let room = tokio::time::timeout(RELAYED_WAIT, self.strangers.clone().acquire_owned());
            if let Ok(Ok(stranger)) = room.await {
                self.answer(stream, ends, stranger).await;
            }
        });
    }

    /// The task is not cancelled by a stop, which it has to pass on.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.listener.tasks.track(task));
    }

    /// A follower passes the bytes on to its leader, since a proxy in front picks any replica.
    async fn take(self: Arc<Self>, tcp: TcpStream, stranger: OwnedSemaphorePermit) {
        let Ok(ends) = prepare(&tcp) else { return };
        let Some(replica) = self.listener.reception.replication.replica() else {
            return self.answer(tcp, ends, stranger).await;
        };
        let (purpose, tasks) =
            (Purpose::Websocket { local: ends.local, peer: ends.peer }, &self.listener.tasks);
        let routed = tokio::select! {
            routed = purpose.route(&replica) => routed,
            () = tasks.stopped() => return,
        };
        match routed {
            Ok(Some(leader)) => {
                drop(stranger);
                tokio::select! {
                    () = splice(tcp, leader) => {}
                    () = tasks.stopped() => {}
                }
            }
            Ok(None) => self.answer(tcp, ends, stranger).await,
            Err(error) => tracing::debug!("a WebSocket was not taken: {error}"),
        }
    }

    async fn answer(
        &self,
        tcp: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        ends: Ends,
        stranger: OwnedSemaphorePermit,
    ) {
        let (listener, stopped) = (&self.listener, || self.listener.tasks.stopped());
        let keyring = self.keyring.borrow().clone();
        let answered = tokio::select! {
            answered = Answered::new(tcp, ends, keyring.tls()) => answered.ok(),
            () = stopped() => None,
        };
        let Some((mut websocket, incoming)) = answered else { return };
        self.open.0.lock().extend(websocket.endpoint().map(|endpoint| (task::id(), endpoint)));
        let lasting = async {
            let shown = keyring.member().generation;
            if listener.answer(incoming, ALLOWANCE, stranger, Transport::Websocket, shown).await {
                websocket.ended().await;
            }
        };
        tokio::select! {
            () = lasting => {}
            () = stopped() => {}
        }
        self.open.0.lock().remove(&task::id());
        websocket.finish().await;
    }
}
