//! Calls that make a user's secrets. The ledger stores only their hashes.

use std::sync::Arc;

use postroad_core::{View, ledger::Management};
use postroad_model::{Result, User};
use postroad_protocol::{Secret, call::Credentials};
use postroad_transport::Profile;

use crate::{
    Keyring,
    console::Console,
    identity::signing,
    run::handles::{Latest, Writer},
};

pub(crate) struct UserCalls {
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) console: Arc<Console>,
    pub(crate) views: Latest<View>,
    pub(crate) writer: Writer,
}

impl UserCalls {
    pub(super) async fn add(&self, user: &User, added: &User) -> Result<Credentials> {
        let (name, secret) = (added.name().to_owned(), signing::new_secret());
        let order = Management::AddProfile { name, secret_hash: signing::hash(&secret.0) };
        self.writer.manage(user, order).await?;
        let view = self.views.get();
        let profile = Profile {
            user: added.name().to_owned(),
            secret,
            computer: view.me.name.to_string(),
            computer_id: view.me.id,
            addresses: view.member(".")?.addresses.clone(),
            authority: self.keyring.authority().to_vec(),
        };
        Ok(Credentials { text: Secret(profile.to_text()), warnings: Vec::new() })
    }

    pub(super) async fn new_token(&self, user: &User, holder: &User) -> Result<Secret> {
        let (name, token) = (holder.name().to_owned(), signing::new_secret());
        let order = Management::AddToken { name, token_hash: signing::hash(&token.0) };
        self.writer.manage(user, order).await?;
        Ok(token)
    }

    pub(super) fn console_link(&self, user: &User) -> Result<String> {
        self.console.link(user, &self.views.get().me.name)
    }

    /// Ends a user's sign-in links and console sessions.
    pub(super) fn shut_out(&self, name: &str) {
        self.console.shut_out(name);
    }
}
