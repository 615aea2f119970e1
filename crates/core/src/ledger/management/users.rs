//! Users and their profiles.

use postroad_model::{Result, User, refuse};
use postroad_protocol::call;

use super::rule::Rule;
use crate::{
    ledger::decider::Decider,
    records::{SubscriberRecord, UserRecord},
};

impl Rule for call::ResumeUser {
    fn decide(self, ledger: &mut Decider<'_>, user: &User) -> Result<()> {
        ledger.view().require_administrator(user)?;
        let record = ledger.view().user_record(user, &self.name)?;
        if record.suspended {
            ledger.catalog.put_user(ledger.batch, UserRecord { suspended: false, ..record });
        }
        Ok(())
    }
}

/// Removing `admin` ends its profile and tokens; the data directory still admits it.
impl Rule for call::RemoveUser {
    fn decide(self, ledger: &mut Decider<'_>, user: &User) -> Result<()> {
        ledger.view().require_administrator(user)?;
        let record = ledger.view().user_record(user, &self.name)?;
        if !ledger.view().catalog.users.contains_key(&record.name) {
            refuse!(
                UnsupportedOperation,
                "admin is whoever can read the data directory, and cannot be removed"
            );
        }
        let (catalog, removed) =
            (ledger.view().catalog.clone(), User::new(&record.name, &ledger.view().me.name)?);
        let subscribers = catalog.topics().flat_map(|topic| catalog.subscribers(topic.number));
        for subscriber in subscribers.filter(|it| it.user == removed) {
            let orphan = SubscriberRecord { orphaned: true, ..SubscriberRecord::clone(subscriber) };
            ledger.catalog.put_subscriber(ledger.batch, orphan);
        }
        ledger.catalog.remove_user(ledger.batch, record);
        Ok(())
    }
}

impl Decider<'_> {
    pub(super) fn add_profile(
        &mut self,
        user: &User,
        name: &str,
        secret_hash: String,
    ) -> Result<()> {
        self.view().require_administrator(user)?;
        let name = self.view().own_user(name)?.name().to_owned();
        if [User::SYSTEM, User::SRMP].contains(&name.as_str()) {
            refuse!(
                UserExists,
                "{name} is a user that every computer has for itself; choose another name"
            );
        }
        let earlier = self.view().catalog.users.get(&name);
        if earlier.is_some_and(|earlier| earlier.secret_hash.is_some()) {
            refuse!(
                UserExists,
                "{name} already exists; remove the user first to issue a new profile"
            );
        }
        earlier.map(|earlier| require_active(earlier)).transpose()?;
        let earlier = earlier.map(|earlier| UserRecord::clone(earlier)).unwrap_or_default();
        let (secret_hash, created_at) = (Some(secret_hash), Some(self.wall));
        self.catalog.put_user(self.batch, UserRecord { name, secret_hash, created_at, ..earlier });
        Ok(())
    }
}

/// A suspended user gets no new credentials. They would work only once the user is resumed, and an
/// administrator who did that for their sake would bring back the old ones without noticing.
pub(super) fn require_active(UserRecord { name, suspended, .. }: &UserRecord) -> Result<()> {
    if *suspended {
        refuse!(
            AccessDenied,
            [ResumeUser { user: name.clone() }, RemoveUser { user: name.clone() }],
            "{name} has been suspended since a restore or a salvage; accept the old credentials by resuming the user, or end them by removing the user"
        );
    }
    Ok(())
}
