//! The checks of an application queue: that it exists, and that the message suits it.

use postroad_model::{
    Class, Privacy, Result, Right, User,
    internal::{Envelope, Part, listed},
    refuse, text,
};

use crate::{
    ledger::{decider::Decider, parcel::Parcel},
    records::QueueRecord,
    state::access,
};

impl Decider<'_> {
    pub(super) fn queue_of(&self, envelope: &Envelope) -> Result<&QueueRecord> {
        let name = &envelope.destination;
        if *name.part() != Part::Main {
            refuse!(UnsupportedOperation, "{name} cannot be sent to; send to an application queue");
        }
        let queue = self.view().application_queue(name)?;
        if queue.topic.is_some() && !matches!(envelope.class, Class::NORMAL | Class::PROBE) {
            refuse!(
                UnsupportedOperation,
                "{name} is a topic, and takes no {} message; name a queue",
                envelope.class
            );
        }
        Ok(queue)
    }

    /// For an acknowledgment, it is the user that asked for it who needs the send right. For a
    /// topic's copy it is the one that subscribed the queue.
    pub(super) fn require_send_right(
        &self,
        queue: &QueueRecord,
        envelope: &Envelope,
    ) -> Result<()> {
        let Envelope { destination: name, sender, on_behalf_of, .. } = envelope;
        let require =
            |user| self.view().require_in(&queue.permissions, user, Right::Send, Some(name));
        let subscribed_by = envelope.draft.property_list.read(listed::SUBSCRIBED_BY);
        let accountable = on_behalf_of.as_ref().or(subscribed_by.as_ref());
        require(accountable.unwrap_or(sender))?;
        // Another computer is believed only about its own users.
        let is_believed = |user: &User| {
            user.computer() == envelope.source_name || envelope.source == self.view().me.id
        };
        if on_behalf_of.is_none() && subscribed_by.as_ref().is_some_and(|user| !is_believed(user)) {
            // The topic's computer could send in the name of any of its users.
            let system = User::new(User::SYSTEM, &envelope.source_name)?;
            self.view()
                .require_in(&queue.permissions, &system, Right::Send, Some(name))
                .or_else(|refusal| require(sender).map_err(|_| refusal))?;
        }
        if accountable.is_some() {
            let publisher = envelope.draft.property_list.publisher();
            let is_denied = |user: &&User| access::denies(&queue.permissions, user, Right::Send);
            if let Some(user) = publisher.iter().chain([sender]).find(is_denied) {
                refuse!(AccessDenied, "{user} is denied the send right on {name}");
            }
        }
        Ok(())
    }

    pub(super) fn require_known_properties(&self, envelope: &Envelope) -> Result<()> {
        let mut unknown = envelope.draft.property_list.unknown();
        if let Some((tag, _)) = unknown.find(|(tag, _)| tag.is_essential()) {
            let me = &self.view().me.name;
            refuse!(
                UnsupportedOperation,
                "the message depends on property {}, which {me} does not know; upgrade {me}, and send it again",
                tag.number()
            );
        }
        Ok(())
    }

    pub(super) fn require_openable(&self, parcel: &Parcel) -> Result<()> {
        let envelope = &*parcel.envelope;
        if envelope.sealed != envelope.draft.encrypt
            || (envelope.sealed && !parcel.is_offer() && self.keys.open(envelope).is_none())
        {
            refuse!(
                EncryptionMismatch,
                "{} cannot decrypt the body, as its key has changed; send the message again",
                self.view().me.name
            );
        }
        Ok(())
    }
}

pub(super) fn require_same_kind(queue: &QueueRecord, envelope: &Envelope) -> Result<()> {
    let name = &envelope.destination;
    match (queue.properties.transactional, envelope.transaction.is_some()) {
        (true, false) => refuse!(
            TransactionUsage,
            [SendTransactional],
            "{name} is transactional and the message is not; send it in a transaction"
        ),
        (false, true) => refuse!(
            TransactionUsage,
            "{name} is not transactional and the message is; send it outside a transaction"
        ),
        _ => Ok(()),
    }
}

pub(super) fn require_signature(queue: &QueueRecord, parcel: &Parcel) -> Result<()> {
    let Envelope { destination: name, signature, source_name, .. } = &*parcel.envelope;
    match (signature.is_some(), parcel.authenticated) {
        (true, false) => refuse!(
            AuthenticationRequired,
            "the signature of {source_name} does not verify; send the message again"
        ),
        // A plugin's copy has no signature, though that of its message was verified.
        (false, false) if queue.properties.require_authentication => refuse!(
            AuthenticationRequired,
            [SendAuthenticated],
            "{name} takes only signed messages; send it signed"
        ),
        _ => Ok(()),
    }
}

pub(super) fn require_privacy(queue: &QueueRecord, envelope: &Envelope) -> Result<()> {
    let name = &envelope.destination;
    match (queue.properties.privacy, envelope.draft.encrypt) {
        (Privacy::Encrypted, false) => {
            refuse!(
                EncryptionMismatch,
                [SendEncrypted],
                "{name} takes only encrypted messages; send it encrypted"
            )
        }
        (Privacy::Clear, true) => {
            refuse!(
                EncryptionMismatch,
                [SendUnencrypted],
                "{name} takes no encrypted messages; send it unencrypted"
            )
        }
        _ => Ok(()),
    }
}

/// Checks that the queue may hold this many bytes.
pub(super) fn require_quota(queue: &QueueRecord, envelope: &Envelope, bytes: u64) -> Result<()> {
    if let Some(quota) = queue.properties.quota.filter(|quota| bytes > *quota) {
        refuse!(
            QueueQuotaExceeded,
            [SetQueue],
            "{} has no room within its quota of {}; receive from it, or raise the quota",
            envelope.destination,
            text::size(quota)
        );
    }
    Ok(())
}
