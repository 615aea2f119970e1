//! Taking connections over WebSocket, up to their limits.

use std::{collections::HashMap, io, net::SocketAddr, sync::Arc, time::Duration};

use parking_lot::Mutex;
use postroad_model::{Result, Transport, error};
use postroad_protocol::Reason;
use postroad_transport::{Tls, websocket::Answered};
use quinn::Endpoint;
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    task,
};

use super::listen::Listener;

/// The most callers that have yet to prove who they are. They have a limit of their own, so that
/// they cannot keep anyone from coming over UDP.
const STRANGERS: usize = 256;
/// Further callers wait in the system's queue, at no cost to this process.
const WAITING: u32 = 1024;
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

/// The port of `--websocket`.
pub(super) struct Port {
    pub(super) listener: Listener,
    pub(super) tls: Tls,
    pub(super) open: Arc<Open>,
}

impl Port {
    /// Takes computers, and clients with a profile. Each has one of `files`.
    pub(super) async fn serve(self, socket: TcpListener, strangers: usize, files: usize) {
        let port = Arc::new(self);
        let [strangers, files] =
            [strangers.min(STRANGERS), files].map(Semaphore::new).map(Arc::new);
        while let Ok(file) = files.clone().acquire_owned().await
            && let Ok(stranger) = strangers.clone().acquire_owned().await
        {
            match socket.accept().await {
                Ok((tcp, _)) => {
                    let answering = port.clone().answer(tcp, stranger);
                    // It is not cancelled by a stop, which it has to pass on.
                    tokio::spawn(port.listener.tasks.track(async move {
                        answering.await;
                        drop(file);
                    }));
                }
                Err(cause) if cause.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(cause) => {
                    tracing::warn!("cannot take a WebSocket: {cause}");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    async fn answer(self: Arc<Self>, tcp: TcpStream, stranger: OwnedSemaphorePermit) {
        let (listener, stopped) = (&self.listener, || self.listener.tasks.stopped());
        let answered = tokio::select! {
            answered = Answered::new(tcp, &self.tls) => answered.ok(),
            () = stopped() => None,
        };
        let Some((mut websocket, incoming)) = answered else { return };
        self.open.0.lock().extend(websocket.endpoint().map(|endpoint| (task::id(), endpoint)));
        let lasting = async {
            if listener.answer(incoming, ALLOWANCE, stranger, Transport::Websocket).await {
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
