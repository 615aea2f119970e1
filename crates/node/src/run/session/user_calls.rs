//! Calls that make a user's secrets. The ledger stores only their hashes.

use std::{sync::Arc, time::Duration};

use postroad_core::{View, ledger::Management, tokens};
use postroad_model::{Result, TokenInfo, User};
use postroad_protocol::{
    Secret,
    call::{Credentials, IssuedToken},
};
use postroad_transport::Profile;

use crate::{
    Keyring,
    clock::Clock,
    console::Console,
    identity::signing,
    run::handles::{Latest, PendingAct, Writer},
};

pub(crate) struct UserCalls {
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) clock: Arc<Clock>,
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

    pub(super) async fn issue_token(
        &self,
        user: &User,
        holder: &User,
        expires: Option<Duration>,
    ) -> Result<IssuedToken> {
        let (name, token) = (holder.name().to_owned(), signing::new_secret());
        let hash = signing::hash(&token.0);
        // A refusal names no id, or no two would be counted together.
        if self.views.get().user_record(user, &name).is_ok() {
            PendingAct::add_detail(format_args!("id {}", tokens::id(&hash)));
        }
        if let Some(life) = expires {
            PendingAct::add_detail(format_args!("expires_seconds={}", life.as_secs_f64()));
        }
        let order = Management::AddToken { name, token_hash: hash.clone(), expires };
        self.writer.manage(user, order).await?;
        let record = self.views.get().user_record(user, holder.name())?;
        Ok(IssuedToken { token, info: record.describe_token(&hash, self.clock.stamp()) })
    }

    pub(super) async fn list_tokens(&self, user: &User, name: &str) -> Result<Vec<TokenInfo>> {
        // Nobody waits for a use to be stored.
        self.writer.catch_up().await;
        Ok(self.views.get().user_record(user, name)?.describe_tokens(self.clock.stamp()))
    }

    pub(super) fn console_link(&self, user: &User) -> Result<String> {
        self.console.link(user, &self.views.get().me.name)
    }

    /// Ends a user's sign-in links and console sessions.
    pub(super) fn shut_out(&self, name: &str) {
        self.console.shut_out(name);
    }
}
