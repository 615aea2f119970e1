//! Changes to the catalog.

mod queues;
mod rights;
mod users;

use std::collections::BTreeSet;

use postroad_model::{
    ComputerOptions, Destinations, QueueName, Result, Right, User, Warning, refuse,
};

use super::{admission::Claims, decider::Decider, proposal::Management};
use crate::{Place, records::UserRecord};

const TOKENS_PER_USER: usize = 1_000;

impl Decider<'_> {
    pub(super) fn manage(&mut self, user: &User, order: Management) -> Result<Vec<Warning>> {
        match order {
            Management::CreateQueue(name, options) => self.create_queue(user, &name, &options)?,
            Management::SetQueue(name, options) => self.set_queue(user, &name, &options)?,
            Management::DeleteQueue(name) => self.delete_queue(user, &name)?,
            Management::ChangeRights { queue, change, principal, rights } => {
                return self.change_rights(user, queue.as_ref(), change, &principal, &rights);
            }
            Management::SetComputer(options) => self.set_computer(user, &options)?,
            Management::PauseOutgoing(destination, paused) => {
                self.pause(user, &destination, paused)?
            }
            Management::AddUser { name, secret_hash } => self.add_user(user, &name, secret_hash)?,
            Management::Import(import) => self.import(user, *import)?,
            Management::RemoveUser(name) => self.remove_user(user, &name)?,
            Management::ResumeUser(name) => self.resume_user(user, &name)?,
            Management::AddToken { name, token_hash } => {
                let mut record = self.user_record(user, &name)?;
                users::require_active(&record)?;
                if record.token_hashes.len() >= TOKENS_PER_USER {
                    refuse!(
                        LimitExceeded,
                        "{name} has {TOKENS_PER_USER} tokens, which is the limit; revoke them first"
                    );
                }
                record.token_hashes.insert(token_hash);
                self.catalog.put_user(self.batch, record);
            }
            Management::RevokeTokens(name) => {
                let record = self.user_record(user, &name)?;
                // With no profile either, nothing from a backup is left to suspend.
                let suspended = record.suspended && record.secret_hash.is_some();
                self.catalog.put_user(
                    self.batch,
                    UserRecord { token_hashes: BTreeSet::new(), suspended, ..record },
                );
            }
            Management::Attach(name, value) => {
                self.view().require_administrator(user)?;
                self.catalog.attach(self.batch, name, value);
            }
        }
        Ok(Vec::new())
    }

    fn set_computer(&mut self, user: &User, options: &ComputerOptions) -> Result<()> {
        self.view().require_on_computer(user, Right::Manage)?;
        let before = &self.view().catalog.computer.properties;
        let mut properties = before.clone();
        options.apply_to(&mut properties)?;
        if let Some(name) = properties
            .report_queue
            .as_mut()
            .filter(|name| before.report_queue.as_ref() != Some(name))
        {
            Destinations::new([name.clone()])?;
            let place;
            (place, *name) = self.view().resolve(name)?;
            if place == Place::Here && self.view().application_queue(name)?.properties.transactional
            {
                refuse!(
                    TransactionUsage,
                    "{name} is transactional and reports are not; name another report queue"
                );
            }
        }
        self.catalog.change_computer(self.batch, |computer| computer.properties = properties);
        Ok(())
    }

    fn pause(&mut self, user: &User, destination: &QueueName, paused: bool) -> Result<()> {
        self.view().require_on_computer(user, Right::Manage)?;
        // A destination can be paused ahead of its first message.
        if paused && matches!(self.view().resolve(destination)?, (Place::Member(_), _)) {
            let name = self.view().outgoing_name(destination);
            self.require_outgoing_queue(&name, &mut Claims::of(0))?;
            self.outboxes.find_or_create(self.batch, self.catalog, name);
        }
        for number in self.view().require_outgoing(destination)? {
            self.outboxes.set_paused(self.batch, number, paused);
        }
        Ok(())
    }
}
