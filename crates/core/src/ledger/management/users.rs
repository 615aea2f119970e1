//! Adding, resuming and removing users.

use std::collections::BTreeSet;

use postroad_model::{Result, User, refuse};

use crate::{ledger::decider::Decider, records::UserRecord};

/// New credentials would not work, and resuming for their sake would bring back the old ones unseen.
pub(super) fn require_active(UserRecord { name, suspended, .. }: &UserRecord) -> Result<()> {
    if *suspended {
        refuse!(
            AccessDenied,
            "{name} has been suspended since a restore or a salvage; accept the old credentials with `postroad user resume {name}`, or end them with `postroad user remove {name}`"
        );
    }
    Ok(())
}

impl Decider<'_> {
    pub(super) fn add_user(&mut self, user: &User, name: &str, secret_hash: String) -> Result<()> {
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
        let created_at = Some(self.wall);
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

    pub(super) fn resume_user(&mut self, user: &User, name: &str) -> Result<()> {
        self.view().require_administrator(user)?;
        let record = self.user_record(user, name)?;
        if record.suspended {
            self.catalog.put_user(self.batch, UserRecord { suspended: false, ..record });
        }
        Ok(())
    }

    /// Removing `admin` ends its profile and tokens; the data directory still admits it.
    pub(super) fn remove_user(&mut self, user: &User, name: &str) -> Result<()> {
        self.view().require_administrator(user)?;
        let record = self.user_record(user, name)?;
        if !self.view().catalog.users.contains_key(&record.name) {
            refuse!(
                UnsupportedOperation,
                "admin is whoever can read the data directory, and cannot be removed"
            );
        }
        self.catalog.remove_user(self.batch, record);
        Ok(())
    }

    /// The record of a user of this computer, for that user or an administrator.
    pub(super) fn user_record(&self, asking: &User, name: &str) -> Result<UserRecord> {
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
            None => refuse!(
                UserNotFound,
                "there is no user {subject}; add one with `postroad user add`"
            ),
        }
    }
}
