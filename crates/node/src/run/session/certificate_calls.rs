//! Calls about keys that computers make themselves: invites for many, enrolments and rotations.

use std::sync::Arc;

use postroad_core::{
    audit::{Audited, Caller},
    cluster::Revocation,
};
use postroad_model::{InviteInfo, Result, User};
use postroad_protocol::{
    Application, KeyChange,
    call::{self, Credentials},
};
use tokio::sync::Mutex;

use super::{audit_calls::AuditCalls, cluster_calls::ClusterCalls};
use crate::{
    clock::{Clock, wall_time},
    identity::{TicketKey, proofs},
    run::{handles::PendingAct, holders::Holders},
};

impl ClusterCalls {
    pub(super) async fn invite_many(
        &self,
        user: &User,
        call: &call::InviteMany,
    ) -> Result<(InviteInfo, Credentials)> {
        let _authority = self.authority.lock().await;
        let (view, key) = (self.views.get(), TicketKey::new()?);
        let (info, terms) = view.invite_many(user, call, key.public.clone(), wall_time())?;
        PendingAct::add_detail(format_args!("id {}", info.id));
        let text = key.into_file(&info, &self.keyring, &view)?;
        self.publish(self.keyring.authority_key(&view)?.sign(terms)).await?;
        Ok((info, Credentials { text, warnings: view.invite_warnings() }))
    }

    pub(super) fn list_invites(&self) -> Vec<InviteInfo> {
        self.views.get().invites(wall_time())
    }

    pub(super) async fn revoke_invite(&self, user: &User, id: &str) -> Result<()> {
        let _authority = self.authority.lock().await;
        let view = self.views.get();
        let (revocation, key) =
            (view.invite_revocation(user, id)?, self.keyring.authority_key(&view)?);
        let document = match revocation {
            Revocation::OfMany(terms) => key.sign(terms),
            Revocation::OfOne(removal) => key.sign_removal(removal),
        };
        self.publish(document).await
    }

    /// Tells the other holders of the unused named invites. Hold `authority`.
    pub(super) async fn share_invites(&self) -> Result<()> {
        let view = self.views.get();
        for invited in view.invites_to_share(wall_time())? {
            self.publish(self.keyring.authority_key(&view)?.sign(invited)).await?;
        }
        Ok(())
    }

    /// Answers with the certificate.
    pub(super) async fn enrol(&self, application: &Application) -> Result<String> {
        let _authority = self.authority.lock().await;
        // A caller that went away may have left a note that the view does not show yet.
        self.writer.catch_up().await;
        let view = self.views.get();
        let is_signed = |key: &str| proofs::is_genuine_application(application, key);
        let enrolment = view.enrolment(application, is_signed, wall_time())?;
        let key = self.keyring.authority_key(&view)?;
        let certificate = key.certify(&enrolment.peer, false, &application.key)?;
        PendingAct::add_detail(enrolment.peer.id);
        match enrolment.note {
            Some(note) => self.writer.manage(&self.own_admin()?, note).await?,
            None => PendingAct::add_detail("repeated"),
        }
        Ok(certificate)
    }

    /// Answers with the certificate.
    pub(super) async fn certify_key(&self, change: &KeyChange) -> Result<String> {
        let _authority = self.authority.lock().await;
        self.writer.catch_up().await;
        let view = self.views.get();
        let is_signed = |key: &str| proofs::is_genuine_change(change, key);
        let plan = view.certification(change, is_signed, wall_time())?;
        let key = self.keyring.authority_key(&view)?;
        let certificate = key.certify(&plan.peer, plan.founder, &change.key)?;
        PendingAct::add_detail(format_args!(
            "{}, generation {}",
            plan.peer.name, plan.peer.generation
        ));
        self.writer.manage(&self.own_admin()?, plan.note).await?;
        if let Some(holding) = plan.holding {
            self.publish(key.sign(holding)).await?;
        }
        Ok(certificate)
    }

    fn own_admin(&self) -> Result<User> {
        User::new(User::ADMIN, &self.keyring.member().name)
    }
}

/// Gets certificates from the holders.
pub(crate) struct CertificateCalls {
    pub(crate) clock: Arc<Clock>,
    pub(crate) holders: Holders,
    /// Held while this computer's next key is made.
    pub(crate) rotating: Mutex<()>,
}

impl CertificateCalls {
    /// Returns once the next key is in the store. The process then starts a run with it.
    pub(super) async fn rotate_keys(
        &self,
        (cluster, audit): (&ClusterCalls, &AuditCalls),
        caller: &Caller,
        generation: u32,
    ) -> Result<()> {
        let _rotating = self.rotating.lock().await;
        cluster.writer.catch_up().await;
        let (view, keyring) = (cluster.views.get(), &cluster.keyring);
        if view.me.generation > generation || view.is_retired(&keyring.signing_key()) {
            PendingAct::add_detail("repeated");
            return Ok(());
        }
        view.require_rotatable()?;
        let next = keyring.next_key()?;
        let call = call::CertifyKey { change: next.change.clone() };
        let here = audit.perform(caller, call.deed(), Ok(cluster.certify_key(&call.change)));
        // A holder must have the document that keeps it one before it has the key.
        let certificate = match view.holds_authority(view.me.id) {
            true => here.await?,
            false => self.holders.ask(&caller.origin, &call, here).await?,
        };
        let rotation = keyring.rotation(next, &certificate, self.clock.now())?;
        cluster.writer.manage(&caller.user, rotation.to_store()).await
    }
}
