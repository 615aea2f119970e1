//! Where a computer is dialled.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
    num::NonZeroU16,
    str::FromStr,
};

use crate::{Error, Result, Transport, error};

/// What a computer advertises: `HOST:PORT` for UDP, or a `ws://` or `wss://` URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// How it is spoken to.
    pub scheme: Scheme,
    /// A name, or an IP address without brackets.
    pub host: String,
    /// Never zero.
    pub port: u16,
    /// With its query. Empty for UDP.
    pub path: String,
}

/// How an [`Address`] begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// With its host.
    Udp,
    /// With `ws://`.
    Ws,
    /// With `wss://`, for a WebSocket inside TLS.
    Wss,
}

impl Scheme {
    fn prefix(self) -> &'static str {
        match self {
            Self::Udp => "",
            Self::Ws => "ws://",
            Self::Wss => "wss://",
        }
    }

    fn usual_port(self) -> Option<u16> {
        match self {
            Self::Udp => None,
            Self::Ws => Some(80),
            Self::Wss => Some(443),
        }
    }

    fn of(text: &str) -> Self {
        let begins = |scheme: &Self| {
            let start = text.trim().get(..scheme.prefix().len());
            start.is_some_and(|start| start.eq_ignore_ascii_case(scheme.prefix()))
        };
        [Self::Ws, Self::Wss].into_iter().find(begins).unwrap_or(Self::Udp)
    }
}

impl Address {
    /// What a text is meant for, whether or not the rest of it is sound.
    pub fn transport_of(text: &str) -> Transport {
        match Scheme::of(text) {
            Scheme::Udp => Transport::Udp,
            Scheme::Ws | Scheme::Wss => Transport::Websocket,
        }
    }

    /// Whether it leads to the machine of whoever dials it.
    pub fn is_loopback(&self) -> bool {
        self.host.eq_ignore_ascii_case("localhost")
            || self.host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    }

    /// As a resolver and a proxy take it.
    pub fn host_and_port(&self) -> String {
        format!("{}:{}", self.bracketed_host(), self.port)
    }

    /// As in a URL, which leaves out the usual port.
    pub fn authority(&self) -> String {
        match self.scheme.usual_port() == Some(self.port) {
            true => self.bracketed_host(),
            false => self.host_and_port(),
        }
    }

    fn bracketed_host(&self) -> String {
        if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() }
    }

    fn read(scheme: Scheme, text: &str) -> Option<Self> {
        let (authority, path) = text.split_at(text.find('/').unwrap_or(text.len()));
        let (host, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
            Some((host, port)) => (host, port.parse::<NonZeroU16>().ok()?.get()),
            None => (authority, scheme.usual_port()?),
        };
        let in_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let is_host = (!host.is_empty() && host.chars().all(in_name))
            || format!("{host}:{port}").parse::<SocketAddr>().is_ok();
        let in_path = |c: char| scheme != Scheme::Udp && c.is_ascii_graphic() && c != '#';
        let host = host.trim_matches(['[', ']']).to_owned();
        (is_host && path.chars().all(in_path)).then(|| Self {
            scheme,
            host,
            port,
            path: path.to_owned(),
        })
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (scheme, text) = (Scheme::of(text), text.trim());
        Self::read(scheme, &text[scheme.prefix().len()..]).ok_or_else(|| match scheme {
            Scheme::Udp => error!(
                InvalidArgument,
                "{text:?} is not a host with a port; write it like hq.example:7801, or wss://hq.example/postroad for a WebSocket"
            ),
            Scheme::Ws | Scheme::Wss => error!(
                InvalidArgument,
                "{text:?} is not the address of a WebSocket; write it like ws://hq.example:7804 or wss://hq.example/postroad"
            ),
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.scheme.prefix(), self.authority(), self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_host_with_a_port_or_the_url_of_a_websocket() {
        for (text, host, port, path) in [
            ("hq.example:7801", "hq.example", 7801, ""),
            ("[::1]:7801", "::1", 7801, ""),
            ("ws://10.0.0.1:7804", "10.0.0.1", 7804, ""),
            ("ws://[::1]/", "::1", 80, "/"),
            ("wss://hq.example/a:b/c?d=e", "hq.example", 443, "/a:b/c?d=e"),
        ] {
            let address: Address = text.parse().unwrap();
            assert_eq!((&*address.host, address.port, &*address.path), (host, port, path));
            assert_eq!(address.to_string(), text);
        }
        assert_eq!(" WSS://hq:443 ".parse::<Address>().unwrap().to_string(), "wss://hq");
    }

    #[test]
    fn anything_else_is_refused() {
        let udp = ["", "hq", ":7801", "hq:70000", "10.0.0.1:0", "::1", "hq:1/a", "wsé://hq:1"];
        let others = ["udp://hq:7801", "https://hq/", "ws://", "ws://hq:", "ws://hq:0", "ws://::1"];
        let urls = ["ws://me:pass@hq/", "ws://hq/a b", "ws://hq/\r\nX:y", "ws://hq/#a", "ws://[x]"];
        for bad in [&udp[..], &others, &urls].concat() {
            assert!(bad.parse::<Address>().is_err(), "{bad}");
        }
    }
}
