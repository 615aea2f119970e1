//! The computer's properties, its outgoing queues, and probes.

use postroad_model::{Destinations, MessageId, Result, Right, User, refuse};
use postroad_protocol::call;

use super::rule::Rule;
use crate::{
    Place, audit,
    ledger::{admission::Claims, decider::Decider},
};

impl Rule for call::SetComputer {
    fn decide(self, ledger: &mut Decider<'_>, user: &User) -> Result<()> {
        ledger.view().require_on_computer(user, Right::Manage)?;
        let before = &ledger.view().catalog.computer.properties;
        let mut properties = before.clone();
        self.options.apply_to(&mut properties)?;
        audit::check_retention(&properties)?;
        if properties.audit_retention != before.audit_retention {
            ledger.view().require_administrator(user)?;
        }
        if let Some(name) = properties
            .report_queue
            .as_mut()
            .filter(|name| before.report_queue.as_ref() != Some(name))
        {
            Destinations::new([name.clone()])?;
            let place;
            (place, *name) = ledger.view().resolve(name)?;
            if place == Place::Here && ledger.view().application_queue(name)?.topic.is_some() {
                refuse!(
                    UnsupportedOperation,
                    "{name} is a topic, and takes no reports; name a queue"
                );
            }
            if place == Place::Here
                && ledger.view().application_queue(name)?.properties.transactional
            {
                refuse!(
                    TransactionUsage,
                    "{name} is transactional and reports are not; name another report queue"
                );
            }
        }
        ledger.catalog.change_computer(ledger.batch, |computer| computer.properties = properties);
        Ok(())
    }
}

impl Rule for call::PauseOutgoing {
    fn decide(self, ledger: &mut Decider<'_>, user: &User) -> Result<()> {
        let (destination, paused) = (&self.destination, self.paused);
        ledger.view().require_operator(user)?;
        // A destination can be paused ahead of its first message.
        if paused && matches!(ledger.view().resolve(destination)?, (Place::Member(_), _)) {
            let name = ledger.view().outgoing_name(destination);
            ledger.require_outgoing_queue(&name, &mut Claims::of(0))?;
            ledger.outboxes.find_or_create(ledger.batch, ledger.catalog, name);
        }
        for number in ledger.view().require_outgoing(destination)? {
            ledger.outboxes.set_paused(ledger.batch, number, paused);
        }
        Ok(())
    }
}

impl Rule for call::NoteBackup {
    fn decide(self, ledger: &mut Decider<'_>, user: &User) -> Result<()> {
        ledger.view().require_administrator(user)
    }
}

impl Rule for call::SendProbe {
    fn decide(self, ledger: &mut Decider<'_>, user: &User) -> Result<MessageId> {
        ledger.probe(user, &self.probe)
    }
}
