//! Users and their credentials.

use std::collections::BTreeSet;

use postroad_model::{Result, User, refuse};
use postroad_protocol::call;

use super::rule::Rule;
use crate::{
    ledger::decider::Decider,
    records::{SubscriberRecord, UserRecord},
};

const TOKENS_PER_USER: usize = 1_000;

impl Rule for call::ResumeUser {
    fn decide(self, ledger: &mut Decider<'_>, user: &User) -> Result<()> {
        ledger.view().require_administrator(user)?;
        let record = ledger.user_record(user, &self.name)?;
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
        let record = ledger.user_record(user, &self.name)?;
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

impl Rule for call::RevokeTokens {
    fn decide(self, ledger: &mut Decider<'_>, user: &User) -> Result<()> {
        let record = ledger.user_record(user, &self.name)?;
        // A suspension guards restored credentials. With the tokens gone, it ends unless the user
        // also has a profile.
        let suspended = record.suspended && record.secret_hash.is_some();
        let record = UserRecord { token_hashes: BTreeSet::new(), suspended, ..record };
        ledger.catalog.put_user(ledger.batch, record);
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
        let token_hashes = earlier.map(|earlier| earlier.token_hashes.clone()).unwrap_or_default();
        // A role tells its user by this from an earlier one of the name.
        let created_at = earlier.and_then(|earlier| earlier.created_at).or(Some(self.wall));
        self.catalog.put_user(
            self.batch,
            UserRecord {
                name,
                secret_hash: Some(secret_hash),
                token_hashes,
                created_at,
                suspended: false,
            },
        );
        Ok(())
    }

    pub(super) fn add_token(&mut self, user: &User, name: &str, token_hash: String) -> Result<()> {
        let mut record = self.user_record(user, name)?;
        require_active(&record)?;
        if record.token_hashes.len() >= TOKENS_PER_USER {
            refuse!(
                LimitExceeded,
                "{name} has {TOKENS_PER_USER} tokens, which is the limit; revoke them first"
            );
        }
        record.token_hashes.insert(token_hash);
        self.catalog.put_user(self.batch, record);
        Ok(())
    }

    /// The record of a user of this computer, for that user or an administrator.
    fn user_record(&self, asking: &User, name: &str) -> Result<UserRecord> {
        let subject = self.view().own_user(name)?;
        if subject != *asking {
            self.view().require_administrator(asking)?;
        }
        match self.view().catalog.users.get(subject.name()) {
            Some(record) => Ok((**record).clone()),
            None if subject.name() == User::ADMIN => Ok(UserRecord {
                name: User::ADMIN.into(),
                secret_hash: None,
                token_hashes: BTreeSet::new(),
                created_at: None,
                suspended: false,
            }),
            None => refuse!(UserNotFound, [AddUser], "there is no user {subject}; add one"),
        }
    }
}

/// A suspended user gets no new credentials. They would work only once the user is resumed, and an
/// administrator who did that for their sake would bring back the old ones without noticing.
fn require_active(UserRecord { name, suspended, .. }: &UserRecord) -> Result<()> {
    if *suspended {
        refuse!(
            AccessDenied,
            [ResumeUser { user: name.clone() }, RemoveUser { user: name.clone() }],
            "{name} has been suspended since a restore or a salvage; accept the old credentials by resuming the user, or end them by removing the user"
        );
    }
    Ok(())
}
