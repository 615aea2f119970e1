//! Changes to the catalog. Each call that makes one has its `Rule` in a file here.

mod computer;
mod plugins;
mod queues;
mod rights;
mod rule;
mod tokens;
mod topics;
mod users;

use bytes::Bytes;
use postroad_model::{Result, User};
use postroad_protocol::{call::AnyChange, each_change};

pub(super) use self::rule::Rule;
use super::{decider::Decider, parts::following::Touched, proposal::Management};
use crate::audit::Caller;

impl Decider<'_> {
    /// Decides a call, and returns the JSON of its answer.
    pub(super) fn call(&mut self, caller: &Caller, change: AnyChange) -> Result<Bytes> {
        each_change!(change, |change| self.answer(caller, change))
    }

    fn answer<R: Rule>(&mut self, caller: &Caller, change: R) -> Result<Bytes> {
        let deed = change.deed();
        let answer = change.decide(self, &caller.user).map(R::encode_answer);
        if let Some(deed) = deed {
            // Looking for drift may take a pass over every member, so no refusal or probe causes it.
            if answer.is_ok() {
                self.following.touch(Touched::Catalog);
            }
            self.record(caller.does(deed).unless(answer.as_ref().err()));
        }
        answer
    }

    pub(super) fn manage(&mut self, user: &User, order: Management) -> Result<()> {
        self.following.touch(Touched::Catalog);
        match order {
            Management::IssueSetup { base, setup } => self.issue_setup(user, base, *setup),
            Management::UploadComponent(file) => self.upload_component(user, file),
            Management::AddProfile { name, secret_hash } => {
                self.add_profile(user, &name, secret_hash)
            }
            Management::AddToken { name, token_hash, expires } => {
                self.add_token(user, &name, token_hash, expires)
            }
            Management::UseToken(token_hash) => {
                self.use_token(&token_hash);
                Ok(())
            }
            Management::Attach(name, value) => {
                self.view().require_administrator(user)?;
                self.catalog.attach(self.batch, name, value);
                Ok(())
            }
            Management::ChangePlugin { attachment, value, cleared_state } => {
                self.manage(user, Management::Attach(attachment, value))?;
                self.plugin_states.clear(&cleared_state, None, self.now);
                Ok(())
            }
        }
    }
}
