//! Granting, denying and revoking rights.

use postroad_model::{Principal, Result, Right, RightsChange, User, Warning, refuse};
use postroad_protocol::call;

use super::rule::Rule;
use crate::{ledger::decider::Decider, records::QueueRecord, state::access};

const PERMISSIONS: usize = 1_000;

impl Rule for call::ChangeRights {
    fn decide(self, ledger: &mut Decider<'_>, user: &User) -> Result<Vec<Warning>> {
        let Self { queue, change, principal, rights } = self;
        let queue = queue.map(|name| ledger.managed(user, &name)).transpose()?;
        let record = queue.as_ref().and_then(|queue| ledger.record_of(queue));
        if record.is_none() {
            ledger.view().require_on_computer(user, Right::Manage)?;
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
        let principal = Principal::parse_on(&principal, &ledger.view().me.name)?;
        let mut permissions = ledger.view().permissions(queue.map(|queue| queue.id)).clone();
        let mut warnings = access::change(&mut permissions, change, &principal, &rights);
        warnings.extend(ledger.unknown(&principal).filter(|_| change != RightsChange::Revoke));
        if permissions.len() > PERMISSIONS {
            refuse!(
                LimitExceeded,
                "a list holds at most {PERMISSIONS} principals; use patterns such as *@computer"
            );
        }
        match record {
            Some(record) => {
                ledger.catalog.put_queue(ledger.batch, QueueRecord { permissions, ..record })
            }
            None => ledger
                .catalog
                .change_computer(ledger.batch, |computer| computer.permissions = permissions),
        }
        Ok(warnings)
    }
}

impl Decider<'_> {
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
