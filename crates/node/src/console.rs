//! How the calls that concern the web console reach it. Its sessions are the HTTP front door's.

use std::sync::{Arc, OnceLock};

use postroad_client::front_door;
use postroad_model::{Result, User, refuse};

/// Empty until the front door has started, which is after the computer.
#[derive(Default)]
pub(crate) struct Console(OnceLock<Arc<dyn front_door::Console>>);

impl Console {
    pub(crate) fn offer(&self, console: Arc<dyn front_door::Console>) {
        assert!(self.0.set(console).is_ok(), "a computer has one console");
    }

    pub(crate) fn link(&self, user: &User, computer: &str) -> Result<String> {
        let Some(console) = self.0.get() else {
            refuse!(ServiceUnavailable, "{computer} is not serving HTTP yet; try again");
        };
        Ok(console.link(user))
    }

    /// Ends a user's sign-in links and console sessions. The name may end in `@computer`.
    pub(crate) fn shut_out(&self, name: &str) {
        if let Some(console) = self.0.get() {
            console.sign_out_everywhere(name.trim().split('@').next().unwrap_or_default());
        }
    }

    pub(crate) fn shut_out_everyone(&self) {
        if let Some(console) = self.0.get() {
            console.sign_out_everyone();
        }
    }
}
