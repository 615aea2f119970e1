//! A user's credentials.

use postroad_model::{ComputerId, Result, error, text};
use postroad_protocol::Secret;
use serde::{Deserialize, Serialize};

use crate::{credentials::Kind, quic, tls};

/// All that an application needs to reach a computer over the network as one of its users.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    pub user: String,
    pub secret: Secret,
    /// The computer that the user was made on.
    pub computer: String,
    pub computer_id: ComputerId,
    /// Where it listens, as `host:port`.
    pub addresses: Vec<String>,
    /// The certificate of the cluster's authority, in DER.
    #[serde(with = "crate::credentials::base64")]
    pub authority: Vec<u8>,
}

impl Profile {
    /// The text of the profile's file.
    pub fn to_text(&self) -> String {
        let comment = "A Postroad profile, for --profile or POSTROAD_PROFILE.\n\
            Whoever has this file can act as its user: keep it secret.";
        Kind::Profile.write(comment, self)
    }

    /// Reads a profile's file, however it was saved.
    pub fn parse(saved: &[u8]) -> Result<Self> {
        let profile: Self = Kind::Profile.read(saved)?;
        match tls::application(&profile.authority) {
            Ok(_) => Ok(profile),
            Err(_) => Err(Kind::Profile.damaged("`authority` is not a certificate")),
        }
    }

    /// Connects to the profile's computer, at `server` if given, and makes sure that it is that
    /// computer. The secret goes in the greeting that follows. Cancelling it is safe.
    pub async fn connect(&self, server: Option<&str>) -> Result<quinn::Connection> {
        let hosts: Vec<&str> = match server {
            Some(server) => vec![server],
            None => self.addresses.iter().map(String::as_str).collect(),
        };
        let tls = tls::application(&self.authority)?;
        quic::dial(None, tls, &hosts, self.computer_id).await.map_err(|cause| {
            error!(
                ServiceUnavailable,
                [ChooseServer], "cannot reach the computer {} ({cause}); check that it is running, or give its address",
                text::escape_control(&self.computer)
            )
        })
    }
}
