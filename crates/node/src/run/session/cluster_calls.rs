//! Calls that invite and remove computers.

use std::{net::SocketAddr, sync::Arc, time::SystemTime};

use postroad_core::{View, cluster::Verified, ledger::Proposal};
use postroad_model::{ComputerId, ErrorKind, Result, User, Warning, refuse};
use postroad_protocol::call::Credentials;
use tokio::sync::Mutex;

use crate::{
    Keyring,
    run::handles::{Latest, Writer},
};

pub(crate) struct ClusterCalls {
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) views: Latest<View>,
    pub(crate) writer: Writer,
    /// Held while the founder invites or removes, so that each sees what the one before did.
    pub(crate) authority: Mutex<()>,
}

impl ClusterCalls {
    pub(super) async fn remove_computer(&self, user: &User, name: &str) -> Result<()> {
        let _authority = self.authority.lock().await;
        let view = self.founding(user)?;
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
            self.publish(self.keyring.sign_removal(id, name.clone())?).await?;
        }
        Ok(())
    }

    pub(super) async fn invite(
        &self,
        user: &User,
        name: &str,
        router: bool,
        replace: bool,
    ) -> Result<Credentials> {
        let keyring = &self.keyring;
        let _authority = self.authority.lock().await;
        let fresh = ComputerId(uuid::Builder::from_random_bytes(rand::random()).into_uuid());
        let invitation = self.founding(user)?.invitation(
            name,
            router,
            replace,
            fresh,
            SystemTime::now().into(),
        )?;
        let invitee = keyring.issue(&invitation.peer)?;
        self.writer.manage(user, invitation.note()).await?;
        if let Some(record) = invitation.first_record(invitee.blank_record()) {
            self.publish(invitee.sign_record(Box::new(record))).await?;
        }
        for id in invitation.spares {
            self.publish(keyring.sign_removal(id, invitee.member().name.clone())?).await?;
        }
        let view = self.views.get();
        let records = view.directory.documents().map(|verified| verified.signed.clone()).collect();
        let routers = view.directory.members().filter(|member| member.router);
        let warnings = loopback_warning(routers.flat_map(|member| &member.addresses));
        Ok(Credentials { text: invitee.into_invite(records), warnings })
    }

    async fn publish(&self, document: Verified) -> Result<()> {
        self.writer.decide(Proposal::Learn(Box::new(document))).await.map(drop)
    }

    /// The view, for an administrator on the founder.
    fn founding(&self, user: &User) -> Result<View> {
        let view = self.views.get();
        view.require_administrator(user)?;
        if !self.keyring.member().founder {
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
