//! QUIC's settings for each kind of connection.

use std::{sync::Arc, time::Duration};

use quinn::{MtuDiscoveryConfig, TransportConfig, VarInt};

use crate::{
    line::{Controllers, Estimate, SEND_WINDOW_BYTES},
    tls::{ENROLMENT_PROTOCOL, LINK_PROTOCOL},
};

/// The shorter idle timeout of the two ends holds for both. So a client's own says how soon it is
/// found dead, and what it holds is given back. QUIC makes it at least three round trips.
const CLIENT_IDLE_MILLISECONDS: u32 = 8_000;
const CLIENT_KEEP_ALIVE: Duration = Duration::from_secs(2);
/// Only a last resort, since a link's `Line` finds a dead peer sooner.
const LINK_IDLE_MILLISECONDS: u32 = 300_000;
/// A link's keep-alives and a client's probes are datagrams, which nobody reads. quinn sends none
/// from an end that takes none.
const DATAGRAM_BUFFER_BYTES: usize = 128;

/// A search for the largest packet costs some 10 kB, and saves one byte in a hundred.
const MTU_SEARCH_EVERY: Duration = Duration::from_secs(24 * 60 * 60);
/// A line with a longer round trip may be too slow for that search.
const MTU_SEARCH_ROUND_TRIP: Duration = Duration::from_millis(300);

const UNI_STREAMS: u32 = 16;
const BI_STREAMS: u32 = 1024;
/// A small part of the connection's window, so that stalled streams leave room for the others.
const STREAM_WINDOW_BYTES: u32 = 2 << 20;
const STRANGER_WINDOW_BYTES: u32 = 64 << 10;
pub(crate) const TRUSTED_WINDOW_BYTES: u32 = 64 << 20;

/// Which end of which kind of connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// It does not yet know who is calling.
    Listener,
    Link,
    Client,
}

impl Role {
    pub(crate) fn of_dialler(tls: &rustls::ClientConfig) -> Self {
        // An applicant dials as a link does, so that only the leader of some replicas answers.
        let is = |protocol: &[u8]| tls.alpn_protocols == [protocol];
        if is(LINK_PROTOCOL) || is(ENROLMENT_PROTOCOL) { Self::Link } else { Self::Client }
    }
}

/// With an estimate that was told, the settings are for one connection only.
pub(crate) fn transport(role: Role, estimate: Estimate) -> TransportConfig {
    let is_client = role == Role::Client;
    let idle = if is_client { CLIENT_IDLE_MILLISECONDS } else { LINK_IDLE_MILLISECONDS };
    let window = if role == Role::Listener { STRANGER_WINDOW_BYTES } else { TRUSTED_WINDOW_BYTES };
    let (controllers, searches) = match estimate {
        Estimate::Measured(trip) => (Controllers::of_one(Some(trip)), trip < MTU_SEARCH_ROUND_TRIP),
        Estimate::Unanswered => (Controllers::of_one(None), false),
        Estimate::Untold => (Controllers::default(), true),
    };
    let mut search = MtuDiscoveryConfig::default();
    search.interval(MTU_SEARCH_EVERY);
    let mut config = TransportConfig::default();
    config
        .keep_alive_interval(is_client.then_some(CLIENT_KEEP_ALIVE))
        .max_idle_timeout(Some(VarInt::from_u32(idle).into()))
        .initial_rtt(estimate.assumed())
        .congestion_controller_factory(Arc::new(controllers))
        .mtu_discovery_config(searches.then_some(search))
        .max_concurrent_uni_streams(UNI_STREAMS.into())
        .max_concurrent_bidi_streams(BI_STREAMS.into())
        .stream_receive_window(STREAM_WINDOW_BYTES.into())
        .receive_window(window.into())
        .send_window(SEND_WINDOW_BYTES)
        .datagram_receive_buffer_size(Some(DATAGRAM_BUFFER_BYTES));
    config
}
