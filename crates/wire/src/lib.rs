//! Internal to Postroad: packets, framing, QUIC and TLS.
