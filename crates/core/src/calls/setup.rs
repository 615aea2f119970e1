//! Who may make the calls about the set-up.

use postroad_model::{Result, Role, Setup, User, refuse};
use postroad_protocol::call;

use super::{queries::Query, tasks::Task};
use crate::View;

/// Plugins' settings may say more than every user should know.
impl Query for call::ExportSetup {
    fn answer(self, view: &View, user: &User) -> Result<Setup> {
        view.require_administrator(user)?;
        view.export_setup()
    }
}

/// Statuses go only to the holders.
impl Task for call::ShowFleet {
    type Plan = ();

    fn plan(self, view: &View, user: &User) -> Result<()> {
        view.require_holding()?;
        if !view.acts_as(user, Role::Viewer) {
            refuse!(
                AccessDenied,
                "{user} may not see the fleet; an administrator can give the viewer role"
            );
        }
        Ok(())
    }
}
