//! Granting, denying and revoking rights.

use postroad_model::{Principal, QueueName, Result, Right, RightsChange, User, Warning, refuse};

use crate::{ledger::decider::Decider, records::QueueRecord, state::access};

const PERMISSIONS: usize = 1_000;

impl Decider<'_> {
    pub(super) fn change_rights(
        &mut self,
        user: &User,
        queue: Option<&QueueName>,
        change: RightsChange,
        principal: &str,
        rights: &[Right],
    ) -> Result<Vec<Warning>> {
        let queue = queue.map(|name| self.managed(user, name)).transpose()?;
        let record = queue.as_ref().and_then(|queue| self.record_of(queue));
        if record.is_none() {
            self.view().require_on_computer(user, Right::Manage)?;
        }
        let (kind, known) = if record.is_some() {
            ("queue", Right::OF_QUEUE)
        } else {
            ("computer", Right::OF_COMPUTER)
        };
        if rights.is_empty() || rights.iter().any(|right| !known.contains(right)) {
            let known: Vec<String> = known.iter().map(Right::to_string).collect();
            refuse!(
                InvalidArgument,
                "the rights on a {kind} are {}; name some of those",
                known.join(", ")
            );
        }
        let principal = Principal::parse_on(principal, &self.view().me.name)?;
        let mut permissions = self.view().permissions(queue.map(|queue| queue.id)).to_vec();
        let mut warnings = access::change(&mut permissions, change, &principal, rights);
        warnings.extend(self.unknown(&principal).filter(|_| change != RightsChange::Revoke));
        if permissions.len() > PERMISSIONS {
            refuse!(
                LimitExceeded,
                "a list holds at most {PERMISSIONS} principals; use patterns such as *@computer"
            );
        }
        match record {
            Some(record) => {
                self.catalog.put_queue(self.batch, QueueRecord { permissions, ..record })
            }
            None => self
                .catalog
                .change_computer(self.batch, |computer| computer.permissions = permissions),
        }
        Ok(warnings)
    }

    /// A misspelt name would otherwise leave a denial without effect, and nobody the wiser.
    fn unknown(&self, principal: &Principal) -> Option<Warning> {
        let computer = match principal {
            Principal::User(user) => user.computer(),
            Principal::UsersOf(computer) => computer,
            _ => return None,
        };
        let cause = match principal {
            _ if self.view().member(computer).is_err() => {
                format!("no computer is named {computer}")
            }
            Principal::User(user) if *computer == *self.view().me.name => {
                let built_in = [User::ADMIN, User::SYSTEM, User::SRMP].contains(&user.name());
                if built_in || self.view().catalog.users.contains_key(user.name()) {
                    return None;
                }
                format!("there is no user {user}")
            }
            _ => return None,
        };
        let message = format!("{cause}, so this applies to nobody yet; check the spelling");
        Some(Warning::new("unknown_principal", message))
    }
}
