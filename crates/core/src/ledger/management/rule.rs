use postroad_model::{Result, User};
use postroad_protocol::call::Call;

use crate::{audit::Audited, ledger::decider::Decider};

/// The rule of a call that changes stored state.
pub(in crate::ledger) trait Rule: Call + Audited {
    /// Checks that the user may make the change, and makes it. If it fails, it has changed nothing.
    fn decide(self, ledger: &mut Decider<'_>, user: &User) -> Result<Self::Answer>;
}
