//! How QUIC is set up inside a WebSocket.

use std::{io, sync::Arc, time::Duration};

use quinn::{
    ClientConfig, ServerConfig, TransportConfig, VarInt,
    crypto::rustls::{QuicClientConfig, QuicServerConfig},
};

/// TCP loses nothing, so a handshake that is repeated early would only clog a slow line.
const ASSUMED_ROUND_TRIP: Duration = Duration::from_secs(5);

pub(super) fn client(tls: Arc<rustls::ClientConfig>) -> io::Result<ClientConfig> {
    let crypto = QuicClientConfig::try_from(tls).map_err(io::Error::other)?;
    let mut config = ClientConfig::new(Arc::new(crypto));
    config.transport_config(transport(64 << 20));
    Ok(config)
}

pub(super) fn server(tls: Arc<rustls::ServerConfig>) -> io::Result<ServerConfig> {
    let crypto = QuicServerConfig::try_from(tls).map_err(io::Error::other)?;
    let mut config = ServerConfig::with_crypto(Arc::new(crypto));
    config.transport_config(transport(64 << 10)).max_incoming(1).incoming_buffer_size(16 << 10);
    Ok(config)
}

fn transport(receive_window_bytes: u32) -> Arc<TransportConfig> {
    let mut config = TransportConfig::default();
    config
        .keep_alive_interval(Some(Duration::from_secs(10)))
        .max_idle_timeout(Some(VarInt::from_u32(30_000).into()))
        .initial_rtt(ASSUMED_ROUND_TRIP)
        .max_concurrent_uni_streams(16_u32.into())
        .max_concurrent_bidi_streams(1024_u32.into())
        .stream_receive_window((2_u32 << 20).into())
        .receive_window(receive_window_bytes.into())
        .send_window(16 << 20)
        .datagram_receive_buffer_size(None);
    Arc::new(config)
}
