//! Calls that list, invite and remove replicas, and hand one the lead.

use std::net::SocketAddr;

use postroad_model::{
    Error, ReplicaInfo, ReplicaRole, Result, Transport, Warning, error,
    internal::{Address, check_computer_name},
    refuse,
};
use postroad_protocol::call::Credentials;

use super::switch::Replication;
use crate::{Keyring, tasks::stopping};

impl Replication {
    pub(crate) fn list(&self) -> Vec<ReplicaInfo> {
        if let Some(replica) = self.replica() {
            return replica.report().replicas;
        }
        let mut only = ReplicaInfo::default();
        (only.name, only.address) = (self.computer().to_owned(), self.udp_addresses().join(", "));
        (only.role, only.here, only.reachable, only.lag) =
            (ReplicaRole::Leader, true, true, Some(0));
        vec![only]
    }

    /// The first invite makes a lone computer the leader of a group of one.
    pub(crate) async fn invite(&self, keyring: &Keyring, name: &str) -> Result<Credentials> {
        let (name, computer, addresses) = (checked(name)?, self.computer(), self.udp_addresses());
        let _changing = self.changing.lock().await;
        let is_only = self.replica().is_none_or(|replica| replica.is_alone());
        if is_only && name == self.list()[0].name {
            refuse!(
                InvalidArgument,
                "{name} is the name of the only replica; choose another, like {name}-2"
            );
        }
        if addresses.is_empty() {
            refuse!(
                InvalidConfiguration,
                "replicas reach each other over UDP, and {computer} advertises no such address; start it with one"
            );
        }
        if self.replica().is_none() {
            self.switch().await?;
        }
        let invitation = self.replica().ok_or_else(stopping)?.invite(&name).await?;
        let is_loopback =
            |at: &&str| at.parse::<SocketAddr>().is_ok_and(|at| at.ip().is_loopback());
        let warning = addresses.iter().all(is_loopback).then(|| {
            let message = format!(
                "{computer} listens only on loopback, so the replica must run on this machine; for another, first start {computer} with an address that others can reach"
            );
            Warning::new("loopback_only", message)
        });
        Ok(Credentials {
            text: keyring.replica_invite(invitation),
            warnings: Vec::from_iter(warning),
        })
    }

    pub(crate) async fn remove(&self, name: &str) -> Result<bool> {
        let name = checked(name)?;
        match self.replica() {
            Some(replica) => replica.remove(&name).await,
            None if name == self.computer() => {
                refuse!(
                    UnsupportedOperation,
                    "{name} is the only replica; stop the computer instead"
                )
            }
            None => Err(self.unknown(&name)),
        }
    }

    pub(crate) async fn lead(&self, name: &str) -> Result<bool> {
        let name = checked(name)?;
        match self.replica() {
            Some(replica) => replica.lead(&name).await,
            None if name == self.computer() => Ok(true),
            None => Err(self.unknown(&name)),
        }
    }

    fn computer(&self) -> &str {
        &self.site.tls.member().name
    }

    fn udp_addresses(&self) -> Vec<&str> {
        let all = self.site.addresses.iter().map(String::as_str);
        all.filter(|address| Address::transport_of(address) == Transport::Udp).collect()
    }

    fn unknown(&self, name: &str) -> Error {
        let computer = self.computer();
        error!(
            ReplicaNotFound,
            "{computer} has no replica {name}, and runs alone; invite one first"
        )
    }
}

fn checked(name: &str) -> Result<String> {
    check_computer_name(name).map(|()| name.to_ascii_lowercase())
}
