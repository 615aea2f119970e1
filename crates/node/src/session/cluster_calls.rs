//! Calls about computers and users.

use std::{net::SocketAddr, time::SystemTime};

use postroad_core::{
    View,
    cluster::Verified,
    ledger::{Management, Proposal},
};
use postroad_model::{
    ComputerId, ComputerInfo, ComputerStatus, ErrorKind, Result, User, UserInfo, Warning, refuse,
};
use postroad_protocol::{Credentials, Secret};
use postroad_transport::Profile;

use super::Session;
use crate::signing;

impl Session {
    pub(super) fn list_computers(&self) -> Result<Vec<ComputerInfo>> {
        let mut topology = (*self.shared.topology()).clone();
        // The computer actor may be a step behind the ledger.
        topology.view = self.reading_the_computer()?;
        let mut members = topology.members();
        for me in members.iter_mut().filter(|member| member.id == topology.view.me.id) {
            me.report_queue.clone_from(&topology.view.catalog.computer.properties.report_queue);
        }
        Ok(members)
    }

    pub(super) fn status(&self) -> Result<ComputerStatus> {
        let (shared, view) = (&self.shared, self.reading_the_computer()?);
        let mut status = shared.status.describe();
        (status.name, status.started_at) = (shared.name().to_owned(), shared.started_at);
        status.properties = view.catalog.computer.properties.clone();
        status.connected_to =
            shared.links.all().iter().map(|link| link.peer.name.to_string()).collect();
        status.connected_to.sort();
        Ok(status)
    }

    pub(super) async fn remove_computer(&self, name: &str) -> Result<()> {
        let _turn = self.shared.keyring.authority_turn.lock().await;
        let view = self.founding()?;
        let (typed, member) = (name.trim().to_ascii_lowercase(), view.member(name));
        let name = member.as_ref().map_or(&typed, |member| &member.name);
        if member.as_ref().is_ok_and(|member| member.founder) {
            refuse!(
                UnsupportedOperation,
                "{name} is the founder, which holds the cluster's authority, and cannot be removed"
            );
        }
        // An invite that was never used would let its holder in under the same name.
        let mut ids = view.unused_invites(&typed);
        match &member {
            Ok(member) => ids.push(member.id),
            Err(error) if ids.is_empty() || error.kind() == ErrorKind::AmbiguousName => {
                return Err(error.clone());
            }
            Err(_) => {}
        }
        for id in ids {
            self.publish(self.shared.keyring.sign_removal(id, name.clone())?).await?;
        }
        Ok(())
    }

    pub(super) async fn invite(
        &self,
        name: &str,
        router: bool,
        replace: bool,
    ) -> Result<Credentials> {
        let keyring = &self.shared.keyring;
        let _turn = keyring.authority_turn.lock().await;
        let fresh = ComputerId(uuid::Builder::from_random_bytes(rand::random()).into_uuid());
        let invitation =
            self.founding()?.invitation(name, router, replace, fresh, SystemTime::now().into())?;
        let invitee = keyring.issue(&invitation.peer)?;
        self.manage(invitation.note()).await?;
        if let Some(record) = invitation.first_record(invitee.blank_record()) {
            self.publish(invitee.sign_record(Box::new(record))).await?;
        }
        for id in invitation.spares {
            self.publish(keyring.sign_removal(id, invitee.member().name.clone())?).await?;
        }
        let view = self.shared.view();
        let records = view.directory.documents().map(|verified| verified.signed.clone()).collect();
        let routers = view.directory.members().filter(|member| member.router);
        let warnings = loopback_warning(routers.flat_map(|member| &member.addresses));
        Ok(Credentials { text: invitee.into_invite(records), warnings })
    }

    pub(super) async fn add_user(&self, name: String) -> Result<Credentials> {
        let (view, secret) = (self.shared.view(), signing::new_secret());
        let user = view.own_user(&name)?;
        self.manage(Management::AddUser { name, secret_hash: signing::hash(&secret.0) }).await?;
        let profile = Profile {
            user: user.name().to_owned(),
            secret,
            computer: view.me.name.to_string(),
            computer_id: view.me.id,
            addresses: view.member(".")?.addresses.clone(),
            authority: self.shared.keyring.authority().to_vec(),
        };
        Ok(Credentials { text: Secret(profile.to_text()), warnings: Vec::new() })
    }

    pub(super) fn list_users(&self) -> Result<Vec<UserInfo>> {
        let view = self.shared.view();
        view.require_administrator(&self.user)?;
        let others =
            view.catalog.users.keys().map(String::as_str).filter(|name| *name != User::ADMIN);
        let describe = |name: &str| {
            let (record, mut info) = (view.catalog.users.get(name), UserInfo::default());
            info.name = format!("{name}@{}", view.me.name);
            info.created_at = record.and_then(|record| record.created_at);
            info.suspended = record.is_some_and(|record| record.suspended);
            info.tokens = record.map_or(0, |record| record.token_hashes.len() as u64);
            info
        };
        Ok([User::ADMIN].into_iter().chain(others).map(describe).collect())
    }

    pub(super) async fn new_token(&self, name: String) -> Result<Secret> {
        let token = signing::new_secret();
        self.manage(Management::AddToken { name, token_hash: signing::hash(&token.0) }).await?;
        Ok(token)
    }

    async fn publish(&self, document: Verified) -> Result<()> {
        self.shared.writer.decide(Proposal::Learn(Box::new(document))).await.map(drop)
    }

    /// The view, for an administrator on the founder.
    fn founding(&self) -> Result<View> {
        let view = self.shared.view();
        view.require_administrator(&self.user)?;
        if !self.shared.keyring.member().founder {
            let founder = view.directory.members().find(|member| member.founder);
            let founder = founder.map_or_else(String::new, |founder| format!(", {}", founder.name));
            refuse!(
                UnsupportedOperation,
                "{} does not hold the cluster's authority; run this on the founder{founder}",
                view.me.name
            );
        }
        Ok(view)
    }
}

fn loopback_warning<'a>(mut addresses: impl Iterator<Item = &'a String>) -> Vec<Warning> {
    let is_loopback = |address: &String| {
        address.starts_with("localhost:")
            || address.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_loopback())
    };
    let message = "every address in the invite is loopback, so it works only on this machine; start the founder with --listen and --advertise to invite others";
    addresses.all(is_loopback).then(|| Warning::new("loopback_only", message)).into_iter().collect()
}
