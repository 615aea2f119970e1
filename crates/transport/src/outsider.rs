//! Dialling a computer without a certificate, as a client does, and a computer that enrols.

use std::{sync::Arc, time::Duration};

use postroad_model::{ComputerId, Result, Transport, error, internal::Address};
use postroad_protocol::Effort;
use quinn::Connection;
use rustls::ClientConfig;
use tokio::{sync::Notify, time::timeout};

use crate::{dialler::Dialler, tls, websocket};

pub(crate) const UDP_HEAD_START: Duration = Duration::from_millis(500);

/// A computer that has yet to enrol.
#[derive(Debug)]
pub struct Applicant {
    tls: Arc<ClientConfig>,
    dialler: Dialler,
}

impl Applicant {
    pub fn new(authority_der: &[u8]) -> Result<Self> {
        let tls = tls::anonymous(authority_der, tls::ENROLMENT_PROTOCOL)?;
        Ok(Self { tls, dialler: Dialler::default() })
    }

    /// Connects to one computer and no other. Cancelling it is safe.
    pub async fn dial(&self, addresses: &[String], expected: ComputerId) -> Result<Connection> {
        let addresses = addresses.iter().map(String::as_str).collect();
        let dialled = dial(&self.dialler, &self.tls, addresses, expected).await;
        dialled.map_err(|cause| error!(ComputerUnreachable, "{cause}"))
    }
}

pub(crate) fn is_udp(address: &impl AsRef<str>) -> bool {
    Address::transport_of(address.as_ref()) == Transport::Udp
}

/// Tries UDP first, and a WebSocket once that has failed or had its head start.
pub(crate) async fn dial(
    dialler: &Dialler,
    tls: &Arc<ClientConfig>,
    addresses: Vec<&str>,
    expected: ComputerId,
) -> Result<Connection, String> {
    let (hosts, urls): (Vec<_>, Vec<_>) = addresses.into_iter().partition(is_udp);
    let udp_failed = Notify::new();
    let udp = async {
        let dialled = dialler.dial(tls, &hosts, expected, Effort::FULL).await;
        dialled.inspect_err(|_| udp_failed.notify_one())
    };
    let websocket = async {
        if !hosts.is_empty() {
            timeout(UDP_HEAD_START, udp_failed.notified()).await.ok();
        }
        let dialled = websocket::dial(dialler, tls, &urls, expected, Effort::FULL).await;
        dialled.map_err(|failure| failure.cause)
    };
    match (hosts.is_empty(), urls.is_empty()) {
        (_, true) => udp.await,
        (true, false) => websocket.await,
        (false, false) => either(udp, websocket).await,
    }
}

/// The first success, or else both causes.
async fn either<T>(
    one: impl Future<Output = Result<T, String>>,
    other: impl Future<Output = Result<T, String>>,
) -> Result<T, String> {
    // `try_join` ends at the first error, so success and failure change places.
    let swap = |result: Result<T, String>| result.map_or_else(Ok, Err);
    match tokio::try_join!(async { swap(one.await) }, async { swap(other.await) }) {
        Ok((one, other)) => Err(format!("{one}; {other}")),
        Err(success) => Ok(success),
    }
}
