//! Where SRMP receipts may go. A sender chooses their URL and could name any host, so only the
//! hosts that the operator lists are allowed.

use std::{collections::HashMap, net::IpAddr, str::FromStr};

use futures_util::future::join_all;
use postroad_model::{Error, Result, error, limits::SUBQUEUE_NAME_CHARACTERS};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use tokio::net::lookup_host;

/// Where a sender gets receipts. It is stored, inside receipts and notes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Address {
    pub(crate) url: String,
    /// Where in the queue of receipts they wait, so that one silent host holds up no other.
    pub(crate) subqueue: String,
}

/// A host that receipts may be posted to: `HOST[:PORT]`, or `HOST[:PORT]=HOST[:PORT]` for one
/// that is reached under another name than it gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReceiptHost {
    named: Authority,
    reached_at: Option<Authority>,
}

/// Without a port, it stands for the usual one of the scheme.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Authority {
    host: String,
    port: Option<u16>,
}

impl FromStr for ReceiptHost {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let authority = |part| {
            Authority::parse(part).ok_or_else(|| {
                error!(
                    InvalidArgument,
                    "{text:?} is not a host for receipts; write it like win1, win1:8080 or win1=192.0.2.7:80"
                )
            })
        };
        let (named, reached_at) = text.split_once('=').unzip();
        Ok(Self {
            named: authority(named.unwrap_or(text))?,
            reached_at: reached_at.map(authority).transpose()?,
        })
    }
}

impl Authority {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let url = Url::parse(&format!("http://{text}")).ok()?;
        let is_bare = !text.contains(['/', '\\', '@', '?', '#', '*']);
        // `Url` drops a port that is the default of its scheme.
        let port = url.port().or(text.ends_with(":80").then_some(80));
        is_bare.then_some(Self { host: url.host_str()?.to_owned(), port })
    }

    fn covers(&self, url: &Url) -> bool {
        let port = if self.port.is_some() { url.port_or_known_default() } else { url.port() };
        url.host_str() == Some(self.host.as_str()) && port == self.port
    }

    fn subqueue(&self) -> String {
        let port = self.port.map(|port| format!("-{port}")).unwrap_or_default();
        let name = format!("to-{}{port}", self.host);
        let plain =
            name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '.' { c } else { '-' });
        plain.take(SUBQUEUE_NAME_CHARACTERS).collect()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Hosts(pub(crate) Vec<ReceiptHost>);

impl Hosts {
    /// Fails with the reason, in words, if receipts may not go there.
    pub(crate) fn address(&self, url: &str) -> Result<Address, String> {
        let (host, _) = self.find(url)?;
        Ok(Address { url: url.to_owned(), subqueue: host.named.subqueue() })
    }

    /// The URL to post to for the one that a sender named.
    pub(crate) fn target(&self, url: &str) -> Result<Url, String> {
        let (host, mut target) = self.find(url)?;
        if let Some(Authority { host, port }) = &host.reached_at {
            target.set_host(Some(host)).map_err(|cause| cause.to_string())?;
            target.set_port(*port).map_err(|()| format!("{host} takes no port"))?;
        }
        Ok(target)
    }

    /// The listed host at each address, as `HOST[:PORT]`.
    pub(crate) async fn by_address(&self) -> HashMap<IpAddr, String> {
        let resolve = async |host: &ReceiptHost| {
            let name = &host.reached_at.as_ref().unwrap_or(&host.named).host;
            let found = lookup_host(format!("{name}:0")).await.into_iter().flatten();
            let port = host.named.port.map(|port| format!(":{port}")).unwrap_or_default();
            found.map(|at| (at.ip(), format!("{}{port}", host.named.host))).collect::<Vec<_>>()
        };
        // Reversed, so that of two hosts at one address the first listed is the one kept.
        join_all(self.0.iter().rev().map(resolve)).await.into_iter().flatten().collect()
    }

    /// Where a host gets receipts for what it sends to `queue`, unless it is set up otherwise.
    pub(crate) fn order_queue(&self, host: &str, queue: &str) -> Option<Address> {
        let (scheme, _) = queue.split_once(':')?;
        self.address(&format!("{scheme}://{host}/MSMQ/PRIVATE$/order_queue$")).ok()
    }

    pub(crate) fn subqueues(&self) -> std::collections::BTreeSet<String> {
        self.0.iter().map(|host| host.named.subqueue()).collect()
    }

    fn find(&self, text: &str) -> Result<(&ReceiptHost, Url), String> {
        let is_plain =
            |url: &Url| ["http", "https"].contains(&url.scheme()) && !url.authority().contains('@');
        let url = Url::parse(text).ok().filter(is_plain);
        let url = url.ok_or_else(|| format!("{text:.200?} is not an HTTP address"))?;
        match self.0.iter().find(|host| host.named.covers(&url)) {
            Some(host) => Ok((host, url)),
            None => Err(format!(
                "receipts may not go to {0}; allow that with `postroad serve --srmp-receipts-to {0}`",
                url.authority()
            )),
        }
    }
}
