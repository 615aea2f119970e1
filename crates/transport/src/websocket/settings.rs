//! How QUIC is set up inside a WebSocket.

use std::{io, sync::Arc, time::Duration};

use quinn::{
    ClientConfig, ServerConfig, TransportConfig, VarInt,
    crypto::rustls::{QuicClientConfig, QuicServerConfig},
};

use crate::{
    line::Estimate,
    tuning::{self, Role},
};

/// TCP loses nothing, so a handshake that is repeated early would only clog a slow line.
const ASSUMED_ROUND_TRIP: Duration = Duration::from_secs(5);
/// TCP's pauses after a few losses are longer than QUIC's.
const CLIENT_IDLE_MILLISECONDS: u32 = 30_000;
const CLIENT_KEEP_ALIVE: Duration = Duration::from_secs(10);

pub(super) fn client(tls: Arc<rustls::ClientConfig>) -> io::Result<ClientConfig> {
    let role = Role::of_dialler(&tls);
    let crypto = QuicClientConfig::try_from(tls).map_err(io::Error::other)?;
    let mut config = ClientConfig::new(Arc::new(crypto));
    config.transport_config(transport(role));
    Ok(config)
}

pub(super) fn server(tls: Arc<rustls::ServerConfig>) -> io::Result<ServerConfig> {
    let crypto = QuicServerConfig::try_from(tls).map_err(io::Error::other)?;
    let mut config = ServerConfig::with_crypto(Arc::new(crypto));
    config
        .transport_config(transport(Role::Listener))
        .max_incoming(1)
        .incoming_buffer_size(16 << 10);
    Ok(config)
}

fn transport(role: Role) -> Arc<TransportConfig> {
    let mut config = tuning::transport(role, Estimate::Untold);
    config.initial_rtt(ASSUMED_ROUND_TRIP);
    if role == Role::Client {
        config
            .keep_alive_interval(Some(CLIENT_KEEP_ALIVE))
            .max_idle_timeout(Some(VarInt::from_u32(CLIENT_IDLE_MILLISECONDS).into()));
    }
    Arc::new(config)
}
