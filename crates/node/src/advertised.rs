//! The addresses at which others are told to dial a computer.

use std::net::SocketAddr;

use postroad_model::internal::{Address, Scheme};

/// Where a computer listens.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bound {
    pub(crate) udp: SocketAddr,
    pub(crate) websocket: Option<SocketAddr>,
}

/// Those that were `given`, and the obvious ones for a way in that they leave out: its port at the
/// hosts given for the other way. UDP comes first.
pub(crate) fn addresses(given: &[Address], bound: Bound, machine: &str) -> Vec<Address> {
    let own_host = |at: SocketAddr| match at.ip().is_unspecified() {
        true => machine.to_owned(),
        false => at.ip().to_string(),
    };
    let obvious = |scheme, at: SocketAddr| {
        let mut hosts: Vec<_> = given.iter().map(|address| address.host.clone()).collect();
        if hosts.is_empty() || at.ip().is_loopback() {
            hosts = vec![own_host(at)];
        }
        hosts.sort();
        hosts.dedup();
        hosts.into_iter().map(move |host| Address {
            scheme,
            host,
            port: at.port(),
            path: "".into(),
        })
    };
    let (mut udp, mut websocket): (Vec<_>, Vec<_>) =
        given.iter().cloned().partition(|address| address.scheme == Scheme::Udp);
    // With only a WebSocket given, and UDP left on loopback, the WebSocket is meant to be the only way.
    if udp.is_empty() && (websocket.is_empty() || !bound.udp.ip().is_loopback()) {
        udp.extend(obvious(Scheme::Udp, bound.udp));
    }
    if let Some(at) = bound.websocket.filter(|_| websocket.is_empty()) {
        websocket.extend(obvious(Scheme::Ws, at));
    }
    [udp, websocket].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_way_in_that_is_not_advertised_gets_the_obvious_address() {
        for (udp, websocket, given, expected) in [
            ("0.0.0.0:1", "", "", "machine:1"),
            ("[::1]:1", "", "", "[::1]:1"),
            ("0.0.0.0:1", "", "b:5 a:6", "b:5 a:6"),
            ("0.0.0.0:1", "10.0.0.1:2", "", "machine:1 ws://10.0.0.1:2"),
            ("0.0.0.0:1", "0.0.0.0:2", "hq:5 hq:6", "hq:5 hq:6 ws://hq:2"),
            ("0.0.0.0:1", "127.0.0.1:2", "hq:5", "hq:5 ws://127.0.0.1:2"),
            ("0.0.0.0:1", "127.0.0.1:2", "wss://hq/in", "hq:1 wss://hq/in"),
            ("127.0.0.1:1", "127.0.0.1:2", "wss://hq/in", "wss://hq/in"),
            ("0.0.0.0:1", "0.0.0.0:2", "wss://web/in hq:5", "hq:5 wss://web/in"),
        ] {
            let bound = Bound { udp: udp.parse().unwrap(), websocket: websocket.parse().ok() };
            let given: Vec<_> = given.split_whitespace().map(|it| it.parse().unwrap()).collect();
            let found = addresses(&given, bound, "machine");
            let found: Vec<_> = found.iter().map(Address::to_string).collect();
            assert_eq!(found.join(" "), expected);
        }
    }
}
