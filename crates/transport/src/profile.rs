//! A user's credentials.

use std::time::Duration;

use postroad_model::{ComputerId, Result, error, text};
use postroad_protocol::Secret;
use serde::{Deserialize, Serialize};

use crate::{
    credentials::Kind,
    dialler::Dialler,
    outsider::{UDP_HEAD_START, dial, is_udp},
    tls,
};

/// All that an application needs to reach a computer over the network as one of its users.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    pub user: String,
    pub secret: Secret,
    /// The computer that the user was made on.
    pub computer: String,
    pub computer_id: ComputerId,
    /// Where it listens, as `host:port`, or as a `ws://` or `wss://` URL.
    pub addresses: Vec<String>,
    /// The certificate of the cluster's authority, in DER.
    #[serde(with = "crate::credentials::base64")]
    pub authority: Vec<u8>,
}

/// A profile as it is saved.
#[derive(Serialize, Deserialize)]
struct File {
    #[serde(flatten)]
    profile: Profile,
    /// Kept apart, since release 0.1.0 takes each of `addresses` for a host and a port.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    websocket_addresses: Vec<String>,
}

impl Profile {
    /// The text of the profile's file.
    pub fn to_text(&self) -> String {
        let comment = "A Postroad profile, for --profile or POSTROAD_PROFILE.\n\
            Whoever has this file can act as its user: keep it secret.";
        let (addresses, websocket_addresses) = self.addresses.iter().cloned().partition(is_udp);
        let profile = Self { addresses, ..self.clone() };
        Kind::Profile.write(comment, &File { profile, websocket_addresses })
    }

    /// Reads a profile's file, however it was saved.
    pub fn parse(saved: &[u8]) -> Result<Self> {
        let File { mut profile, websocket_addresses } = Kind::Profile.read(saved)?;
        profile.addresses.extend(websocket_addresses);
        match tls::application(&profile.authority) {
            Ok(_) => Ok(profile),
            Err(_) => Err(Kind::Profile.damaged("`authority` is not a certificate")),
        }
    }

    /// The addresses in `server`, which commas separate, or else the profile's own.
    pub fn addresses_or<'a>(&'a self, server: Option<&'a str>) -> Vec<&'a str> {
        match server {
            Some(server) => server.split(',').map(str::trim).collect(),
            None => self.addresses.iter().map(String::as_str).collect(),
        }
    }

    /// How long an address holds back when each of `all` is dialled by itself.
    pub fn delay_of(address: &str, all: &[String]) -> Duration {
        if !is_udp(&address) && all.iter().any(is_udp) { UDP_HEAD_START } else { Duration::ZERO }
    }

    /// Connects to the profile's computer, at `server` if given, and makes sure that it is that
    /// computer. The secret goes in the greeting that follows. Cancelling it is safe.
    ///
    /// UDP is tried first, and a WebSocket once that has failed or had its head start.
    pub async fn connect(&self, server: Option<&str>) -> Result<quinn::Connection> {
        self.connect_to(self.addresses_or(server)).await
    }

    /// The same, at these addresses.
    pub async fn connect_to(&self, hosts: Vec<&str>) -> Result<quinn::Connection> {
        let tls = tls::application(&self.authority)?;
        let connected = dial(&Dialler::default(), &tls, hosts, self.computer_id).await;
        connected.map_err(|cause| {
            error!(
                ServiceUnavailable,
                [ChooseServer], "cannot reach the computer {} ({cause}); check that it is running, or give its address",
                text::escape_control(&self.computer)
            )
        })
    }
}
