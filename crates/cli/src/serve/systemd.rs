//! Tells systemd, or whatever else sets `NOTIFY_SOCKET`, how the computer is doing.

use std::{
    io,
    os::{
        linux::net::SocketAddrExt,
        unix::{
            ffi::OsStrExt,
            net::{SocketAddr, UnixDatagram},
        },
    },
    path::Path,
    time::Duration,
};

use tokio_util::task::AbortOnDropHandle;

use crate::context::path_variable;

/// How often a start that is still going on asks for more time.
const EXTEND_EVERY: Duration = Duration::from_secs(1);
const EXTEND_BY: Duration = Duration::from_secs(90);
/// How long to wait for a listener that does not read.
const SEND_PATIENCE: Duration = Duration::from_secs(10);

/// Puts off the start's timeout while it lives. Recovery takes longer the more is stored, so no
/// fixed timeout would do: each attempt would be killed at the same point.
pub(super) struct Starting(AbortOnDropHandle<()>);

impl Starting {
    pub(super) fn announce() -> Self {
        Self(AbortOnDropHandle::new(tokio::spawn(async {
            let extension = format!("EXTEND_TIMEOUT_USEC={}\n", EXTEND_BY.as_micros());
            loop {
                tokio::time::sleep(EXTEND_EVERY).await;
                // A socket that does not work is reported by `ready`.
                let _ = notify(&extension);
            }
        })))
    }

    pub(super) fn ready(self) {
        self.0.abort();
        if let Err(cause) = notify("READY=1\n") {
            tracing::warn!("cannot tell systemd that the computer is ready: {cause}");
        }
    }
}

fn notify(state: &str) -> io::Result<()> {
    let Some(path) = path_variable("NOTIFY_SOCKET") else { return Ok(()) };
    let socket = UnixDatagram::unbound()?;
    socket.set_write_timeout(Some(SEND_PATIENCE))?;
    socket.send_to_addr(state.as_bytes(), &address(&path)?).map(drop)
}

fn address(path: &Path) -> io::Result<SocketAddr> {
    match path.as_os_str().as_bytes() {
        [b'@', name @ ..] => SocketAddr::from_abstract_name(name),
        _ => SocketAddr::from_pathname(path),
    }
}
