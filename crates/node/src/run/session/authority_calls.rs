//! Calls that change who holds the authority, and who has a role.

use std::time::{Duration, SystemTime};

use base64::{Engine, engine::general_purpose::STANDARD};
use postroad_client::Client;
use postroad_core::{
    View,
    calls::{Dismissal, Query},
    cluster::{Document, MemberRecord, Notary, Unsigned},
    ledger::Management,
};
use postroad_model::{ComputerId, Result, Role, Timestamp, User, error};
use postroad_protocol::{Secret, call};

use super::cluster_calls::ClusterCalls;
use crate::identity::signing;

/// How long a computer that has given up the authority waits to hear so, before it answers.
const NEWS_PATIENCE: Duration = Duration::from_secs(10);

impl ClusterCalls {
    /// The other computer publishes the document too, once it has stored the key.
    pub(super) async fn add_holder(&self, member: MemberRecord) -> Result<()> {
        let view = self.views.get();
        let key = self.keyring.kept_authority_key(&view);
        let key = key.map_or_else(|| self.keyring.authority_key(&view), Ok)?;
        let document = view.start_of_holding(&member, now())?.map(|it| key.sign(it));
        if member.id != view.me.id {
            let sealed = key.seal(&self.keyring, &signing::encryption_key_of(&member)?)?;
            let handover = call::HoldAuthority {
                sealed_key: Secret(STANDARD.encode(sealed)),
                document: document.as_ref().map(|it| it.signed.clone()),
            };
            self.ask(&member.id.to_string()).await?.call(handover).await?;
        }
        if let Some(document) = document {
            self.publish(document).await?;
        }
        let _authority = self.authority.lock().await;
        self.share_invites().await
    }

    pub(super) async fn hold_authority(
        &self,
        user: &User,
        call: call::HoldAuthority,
    ) -> Result<()> {
        let keyring = &self.keyring;
        let sealed = STANDARD.decode(&call.sealed_key.0).unwrap_or_default();
        let key = keyring.open_authority_key(&sealed).ok_or_else(|| {
            error!(
                InvalidCredentials,
                "what {} was sent is not the key of this cluster's authority; add it to the holders again",
                keyring.member().name
            )
        })?;
        let verify = |signed: postroad_protocol::Signed| {
            keyring.verify_document(Document::parse(&signed.document)?, signed)
        };
        let document = call.document.map(verify).transpose()?;
        let _authority = self.authority.lock().await;
        self.views.get().require_new_holding(document.as_ref().map(|it| &it.document))?;
        // The key comes first, so that no crash leaves a holder without it.
        let sealed = key.seal(keyring, &keyring.encryption_key())?;
        let store = Management::Attach(View::AUTHORITY_KEY.into(), Some(sealed));
        self.writer.manage(user, store).await?;
        match document {
            Some(document) => self.publish(document).await,
            None => Ok(()),
        }
    }

    pub(super) async fn remove_holder(&self, dismissal: Dismissal) -> Result<()> {
        let others = match dismissal {
            Dismissal::Sign(id) => return self.end_holding(id).await,
            Dismissal::Ask(others) => others,
        };
        let (me, mut outcome) = (self.keyring.member().id, Ok(()));
        let mut access = self.changes.of_access();
        for other in others {
            let remove = call::RemoveHolder { computer: me.to_string() };
            outcome = async { self.ask(&other).await?.call(remove).await }.await;
            if outcome.is_ok() {
                let has_heard = access.wait_for(|()| !self.views.get().holds_authority(me));
                drop(tokio::time::timeout(NEWS_PATIENCE, has_heard).await);
                break;
            }
        }
        outcome.map_err(|cause| cause.prefixed("another holder must take the authority away, but "))
    }

    pub(super) async fn grant_role(&self, by: &User, (user, role): (User, Role)) -> Result<()> {
        let view = self.views.get();
        let users = match *user.computer() == *view.me.name {
            true => call::ListUsers {}.answer(&view, by)?,
            false => self.ask(user.computer()).await?.call(call::ListUsers {}).await?,
        };
        self.decree(|view| view.appointment((&user, role), &users, by, now())).await
    }

    pub(super) async fn revoke_role(&self, user: User) -> Result<()> {
        self.decree(|view| view.end_of_role(&user, now()).map(Some)).await
    }

    async fn end_holding(&self, id: ComputerId) -> Result<()> {
        self.decree(|view| view.end_of_holding(id, now())).await
    }

    /// Signs and publishes what follows from the latest view.
    pub(super) async fn decree<Documents: IntoIterator<Item = Unsigned>>(
        &self,
        write: impl FnOnce(&View) -> Result<Documents>,
    ) -> Result<()> {
        let _authority = self.authority.lock().await;
        let view = self.views.get();
        let key = self.keyring.authority_key(&view)?;
        let signed = Vec::from_iter(write(&view)?.into_iter().map(|it| key.sign(it)));
        for document in signed {
            self.publish(document).await?;
        }
        Ok(())
    }

    /// A session on another computer, as this one's `admin`.
    async fn ask(&self, computer: &str) -> Result<Client> {
        let admin = User::new(User::ADMIN, &self.keyring.member().name)?;
        self.clients.connect(admin).await?.on(computer).await
    }
}

pub(super) fn now() -> Timestamp {
    SystemTime::now().into()
}
