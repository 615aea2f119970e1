//! Calls that invite and remove computers.

use std::{sync::Arc, time::SystemTime};

use postroad_core::{View, cluster::Verified, ledger::Proposal};
use postroad_model::{ComputerId, Result, User};
use postroad_protocol::call::{Credentials, Invite};
use tokio::sync::Mutex;

use crate::{
    Keyring,
    host::Clients,
    run::handles::{Changes, Latest, Writer},
};

pub(crate) struct ClusterCalls {
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) views: Latest<View>,
    pub(crate) writer: Writer,
    pub(crate) changes: Changes,
    pub(crate) clients: Clients,
    /// Held while this computer signs as the authority, so that each sees what the one before did.
    pub(crate) authority: Mutex<()>,
}

impl ClusterCalls {
    pub(super) async fn remove_computer(&self, user: &User, name: &str) -> Result<()> {
        let _authority = self.authority.lock().await;
        let view = self.views.get();
        let removals = view.removals(user, name)?;
        let key = self.keyring.authority_key(&view)?;
        for removal in removals {
            self.publish(key.sign_removal(removal)).await?;
        }
        Ok(())
    }

    pub(super) async fn invite(
        &self,
        user: &User,
        Invite { name, router, replace, tags }: &Invite,
    ) -> Result<Credentials> {
        let _authority = self.authority.lock().await;
        let fresh = ComputerId(uuid::Builder::from_random_bytes(rand::random()).into_uuid());
        let now = SystemTime::now().into();
        let invitation = self.views.get().invitation(user, name, *router, *replace, fresh, now)?;
        let invitation = invitation.tagged(tags)?;
        let key = self.keyring.authority_key(&self.views.get())?;
        let invitee = key.issue(&invitation.peer)?;
        self.writer.manage(user, invitation.note()).await?;
        let holding = self.views.get().end_of_holding(invitation.peer.id, now)?;
        if let Some(holding) = holding {
            self.publish(key.sign(holding)).await?;
        }
        if let Some(record) = invitation.first_record(invitee.blank_record()) {
            self.publish(invitee.sign_record(Box::new(record))).await?;
        }
        for removal in invitation.removals() {
            self.publish(key.sign_removal(removal)).await?;
        }
        self.share_invites().await?;
        let view = self.views.get();
        let records = view.directory.for_invite().map(|verified| verified.signed.clone()).collect();
        Ok(Credentials { text: invitee.into_invite(records), warnings: view.invite_warnings() })
    }

    pub(super) async fn publish(&self, document: Verified) -> Result<()> {
        self.writer.decide(Proposal::Learn(Box::new(document))).await.map(drop)
    }
}
