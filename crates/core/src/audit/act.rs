//! Who asks for a deed, and from where.

use std::{fmt::Display, sync::Arc};

use postroad_model::{AuditOrigin, AuditOutcome, AuditRecord, Error, Timestamp, User};
use serde::{Deserialize, Serialize};

use super::deed::{Deed, clipped, extend};

/// Another computer may claim any text as the id of a token.
const TOKEN_ID_BYTES: usize = 32;

/// A user, and where the user's request came from.
#[derive(Clone, Debug)]
pub struct Caller {
    pub user: User,
    pub origin: Arc<AuditOrigin>,
}

impl Caller {
    pub fn new(user: User, origin: AuditOrigin) -> Self {
        Self { user, origin: Arc::new(origin) }
    }

    pub fn does(&self, deed: Deed) -> Act {
        Act::new(Some(self.user.clone()), AuditOrigin::clone(&self.origin), deed)
    }
}

/// For what the computer does by itself, in a user's name.
impl From<User> for Caller {
    fn from(user: User) -> Self {
        Self::new(user, AuditOrigin::default())
    }
}

/// An audit record that has yet to get its id, its computer and its time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Act(Box<AuditRecord>);

impl Act {
    fn new(user: Option<User>, mut from: AuditOrigin, deed: Deed) -> Self {
        let mut record = Box::<AuditRecord>::default();
        from.token = from.token.map(|id| clipped(id, TOKEN_ID_BYTES));
        (record.user, record.from, record.count) = (user, from, 1);
        (record.action, record.target, record.detail) =
            (deed.action.into(), deed.target, deed.detail);
        Self(record)
    }

    /// `claimed` must be a user that exists. Other text might be a secret in the wrong field.
    pub fn failed_sign_in(
        from: AuditOrigin,
        claimed: Option<&User>,
        detail: &str,
        error: &Error,
    ) -> Self {
        let deed = Deed::new("sign_in", claimed.map_or("", User::as_str)).detail(detail);
        Self::new(None, from, deed).ending(AuditOutcome::Refused, Some(error))
    }

    /// Only the error's code is kept, since its sentence may quote a plugin's setting.
    #[must_use]
    pub fn ending(mut self, outcome: AuditOutcome, error: Option<&Error>) -> Self {
        (self.0.outcome, self.0.error) = (outcome, error.map(|it| it.kind().code().to_owned()));
        self
    }

    /// The same act, refused if there is an error.
    #[must_use]
    pub fn unless(self, error: Option<&Error>) -> Self {
        if error.is_some() { self.ending(AuditOutcome::Refused, error) } else { self }
    }

    /// For one that is recorded later than it was done.
    #[must_use]
    pub fn dated(mut self, at: Timestamp) -> Self {
        self.0.at = at;
        self
    }

    pub fn add_detail(&mut self, more: impl Display) {
        extend(&mut self.0.detail, more);
    }

    pub(crate) fn into_record(self, computer: &str, wall: Timestamp) -> AuditRecord {
        let mut record = *self.0;
        computer.clone_into(&mut record.computer);
        if record.target.is_empty() {
            computer.clone_into(&mut record.target);
        } else if record.target.starts_with(r".\") {
            // In the trail of a fleet, a path must name its computer.
            record.target.replace_range(..1, computer);
        }
        if record.at == Timestamp::default() {
            record.at = wall;
        }
        record
    }
}
