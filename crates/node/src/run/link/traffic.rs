//! What a connection has cost on the line.

use postroad_model::Transport;
use quinn::{Connection, UdpStats};

const FIRST_DATAGRAM_BYTES: u64 = 1200;
const UDP_HEADER_BYTES: u64 = 8;
/// With the timestamps that most systems add.
const TCP_HEADER_BYTES: u64 = 32;
/// What fits a TCP segment on most lines.
const SEGMENT_BYTES: u64 = 1448;
/// Between the 2 and the 8 bytes that a WebSocket puts before a datagram.
const WEBSOCKET_HEADER_BYTES: u64 = 6;

/// The bytes sent and received. QUIC counts its datagrams, and this adds the headers around them.
/// For TCP that is an estimate, since only the system knows its segments.
pub(super) fn bytes(connection: &Connection, transport: Transport) -> (u64, u64) {
    let mut stats = connection.stats();
    if connection.side().is_server() {
        // QUIC leaves out the datagram that began the connection.
        stats.udp_rx.datagrams += 1;
        stats.udp_rx.bytes += FIRST_DATAGRAM_BYTES;
    }
    let ip_header = if connection.remote_address().ip().to_canonical().is_ipv4() { 20 } else { 40 };
    let one_way = |own: UdpStats, other: UdpStats| match transport {
        Transport::Websocket => {
            let segments = |stats: UdpStats| stats.datagrams.max(stats.bytes / SEGMENT_BYTES);
            // TCP acknowledges every second segment.
            let packets = segments(own) + segments(other) / 2;
            let framing = own.datagrams * WEBSOCKET_HEADER_BYTES;
            own.bytes + framing + packets * (ip_header + TCP_HEADER_BYTES)
        }
        _ => own.bytes + own.datagrams * (ip_header + UDP_HEADER_BYTES),
    };
    (one_way(stats.udp_tx, stats.udp_rx), one_way(stats.udp_rx, stats.udp_tx))
}
