//! The state of plugins.

use postroad_model::{Result, User};
use postroad_protocol::call;

use super::rule::Rule;
use crate::ledger::decider::Decider;

impl Rule for call::ClearPluginState {
    fn decide(self, ledger: &mut Decider<'_>, user: &User) -> Result<u64> {
        ledger.view().require_administrator(user)?;
        Ok(ledger.plugin_states.clear(&self.plugin, self.key.as_deref(), ledger.now))
    }
}
