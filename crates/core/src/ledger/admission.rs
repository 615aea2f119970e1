//! Whether a queue takes a message.

use postroad_model::{Class, Privacy, Result, Right, internal::Part, refuse, text};

use super::{Decider, messages::Parcel};
use crate::{QueueId, state::access};

impl Decider<'_> {
    /// Finds the local queue of a message and checks that it takes it, with `claimed` more bytes in it.
    pub(super) fn screen(&self, parcel: &Parcel, claimed: u64) -> Result<u32> {
        let envelope = &parcel.envelope;
        let name = &envelope.destination;
        if *name.part() != Part::Main {
            refuse!(UnsupportedOperation, "{name} cannot be sent to; send to an application queue");
        }
        let queue = self.view.application_queue(name)?;
        let properties = &queue.properties;
        // A test message stands for one that suits the queue.
        let suits = envelope.class == Class::PROBE;
        match (properties.transactional, envelope.transaction.is_some()) {
            _ if suits => {}
            (true, false) => refuse!(
                TransactionUsage,
                "{name} is transactional and the message is not; send it in a transaction (--transactional)"
            ),
            (false, true) => refuse!(
                TransactionUsage,
                "{name} is not transactional and the message is; send it outside a transaction"
            ),
            _ => {}
        }
        match (envelope.signature.is_some(), parcel.authenticated) {
            _ if suits => {}
            (true, false) => refuse!(
                AuthenticationRequired,
                "the signature of {} does not verify; send the message again",
                envelope.source_name
            ),
            (false, _) if properties.require_authentication => {
                refuse!(
                    AuthenticationRequired,
                    "{name} takes only signed messages; send with --authenticate"
                )
            }
            _ => {}
        }
        match (properties.privacy, envelope.draft.encrypt) {
            _ if suits => {}
            (Privacy::Encrypted, false) => refuse!(
                EncryptionMismatch,
                "{name} takes only encrypted messages; send with --encrypt"
            ),
            (Privacy::Clear, true) => refuse!(
                EncryptionMismatch,
                "{name} takes no encrypted messages; send without --encrypt"
            ),
            _ => {}
        }
        let accountable = envelope.on_behalf_of.as_ref().unwrap_or(&envelope.sender);
        self.view.require_in(&queue.permissions, accountable, Right::Send, Some(name))?;
        if envelope.on_behalf_of.is_some()
            && access::denies(&queue.permissions, &envelope.sender, Right::Send)
        {
            refuse!(AccessDenied, "{} is denied the send right on {name}", envelope.sender);
        }
        let needed =
            self.usages.of(QueueId::Application(queue.number)).bytes + claimed + parcel.size();
        if let Some(quota) = properties.quota.filter(|quota| needed > *quota) {
            refuse!(
                QueueQuotaExceeded,
                "{name} has no room within its quota of {}; receive from it, or raise the quota with `postroad queue set`",
                text::size(quota)
            );
        }
        Ok(queue.number)
    }

    pub(super) fn require_dead_letter_room(&self) -> Result<()> {
        let held =
            self.usages.of(QueueId::DeadLetter).bytes + self.usages.of(QueueId::DeadXact).bytes;
        if let Some(quota) = self
            .view
            .catalog
            .computer
            .properties
            .dead_letter_quota
            .filter(|quota| held > 0 && held >= *quota)
        {
            refuse!(
                DeadLettersFull,
                "the dead letters of {} have reached their budget of {}; requeue or receive them from system:deadletter and system:deadxact",
                self.view.me.name,
                text::size(quota)
            );
        }
        Ok(())
    }
}
