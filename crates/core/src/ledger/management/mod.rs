//! Changes to the catalog. Each call that makes one has its `Rule` in a file here.

mod computer;
mod plugins;
mod queues;
mod rights;
mod rule;
mod topics;
mod users;

use bytes::Bytes;
use postroad_model::{Result, User};
use postroad_protocol::{call::AnyChange, each_change};

use self::rule::Rule;
use super::{decider::Decider, proposal::Management};

impl Decider<'_> {
    /// Decides a call, and returns the JSON of its answer.
    pub(super) fn call(&mut self, user: &User, change: AnyChange) -> Result<Bytes> {
        each_change!(change, |change| self.answer(user, change))
    }

    fn answer<R: Rule>(&mut self, user: &User, change: R) -> Result<Bytes> {
        change.decide(self, user).map(R::encode_answer)
    }

    pub(super) fn manage(&mut self, user: &User, order: Management) -> Result<()> {
        match order {
            Management::AddProfile { name, secret_hash } => {
                self.add_profile(user, &name, secret_hash)
            }
            Management::AddToken { name, token_hash } => self.add_token(user, &name, token_hash),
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
