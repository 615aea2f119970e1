//! Taking connections over WebSocket, up to their limits.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use postroad_model::{Result, Transport, error};
use postroad_protocol::Reason;
use postroad_transport::{Tls, websocket::Answered};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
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

/// The port of `--websocket`.
pub(super) struct Port {
    pub(super) listener: Listener,
    pub(super) tls: Tls,
    /// What those who are connected are told when the computer stops.
    pub(super) farewell: Reason,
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
        let opening = async {
            let (websocket, incoming) = Answered::new(tcp, &self.tls).await.ok()?;
            let is_taken =
                self.listener.answer(incoming, ALLOWANCE, stranger, Transport::Websocket).await;
            Some((websocket, is_taken))
        };
        let stopped = || self.listener.tasks.stopped();
        let opened = tokio::select! {
            opened = opening => opened,
            () = stopped() => None,
        };
        match opened {
            Some((websocket, true)) => websocket.last_until(stopped(), &self.farewell).await,
            Some((websocket, false)) => websocket.finish().await,
            None => {}
        }
    }
}
