//! What the admission is asked, and what it answers.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use postroad_model::{
    Class, Error, ErrorKind, QueueName, Result,
    internal::{Envelope, Failure},
};

use crate::{
    Place, QueueId,
    ledger::{expected_acks::Answered, parcel::Parcel, parts::outboxes::host_of},
    records::{Holder, SubscriberRecord},
};

/// The queue that a message is to enter.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Target<'a> {
    /// The application queue of this computer that the message is addressed to.
    Destination,
    /// The outgoing queue for this queue elsewhere.
    Outgoing(&'a QueueName),
    /// A journal, or a queue that keeps it as a dead letter.
    Archive(QueueId),
}

impl<'a> Target<'a> {
    pub(crate) fn at(place: Place, destination: &'a QueueName) -> Self {
        if place == Place::Here { Self::Destination } else { Self::Outgoing(destination) }
    }
}

/// What can keep a message out of a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(test, derive(strum::VariantArray))]
pub(crate) enum Check {
    /// Every routing plugin that must be asked is running, and has answered in time.
    PluginsRun,
    /// No routing plugin rejects the message.
    Plugin,

    // For an application queue.
    /// A replaced or wiped computer has made the queue again, and has the key for the body.
    Rebuilding,
    /// The directory has the key for the message's signature.
    KnownSigner,
    /// The queue exists.
    Queue,
    /// The message and the queue are both transactional, or neither is.
    Transaction,
    Signature,
    Privacy,
    /// The sender may send to the queue.
    Right,
    /// This computer knows every essential property of the message.
    Properties,
    /// The message is no larger than the queue's whole quota.
    Size,
    QueueQuota,
    /// This computer can decrypt the body.
    Seal,
    /// An acknowledgment that relies on the send right of the user it answers was really asked for.
    AskedFor,

    // For an outgoing queue.
    /// This computer is a router.
    Router,
    /// This computer has not been shut out of its cluster.
    Membership,
    OutgoingLimit,
    TransitQuota,
    HopLimit,

    // For a journal.
    JournalQuota,

    // For every queue.
    Disk,
    ComputerQuota,
    DeadLetterBudget,
}

#[derive(Debug)]
#[must_use]
pub(crate) enum Plan<T = Permit> {
    Accept(T),
    /// Not now. Whoever has the message keeps it, and may try again.
    Wait(Objection),
    Refuse(Objection),
}

impl<T> Plan<T> {
    /// For a caller that is told of both a wait and a refusal by an error.
    pub(crate) fn into_result(self) -> Result<T> {
        match self {
            Self::Accept(accepted) => Ok(accepted),
            Self::Wait(why) | Self::Refuse(why) => Err(why.error),
        }
    }

    /// Puts these words before those of an objection.
    pub(super) fn prefixed(self, words: &str) -> Self {
        let explain = |why: Objection| Objection { error: why.error.prefixed(words), ..why };
        match self {
            Self::Accept(_) => self,
            Self::Wait(why) => Self::Wait(explain(why)),
            Self::Refuse(why) => Self::Refuse(explain(why)),
        }
    }
}

impl Plan {
    /// For a message that is only offered: whose quota it would count toward, or nobody's if it
    /// would be refused. An error means that it would have to wait.
    pub(crate) fn into_holder(self) -> Result<Option<Holder>> {
        match self {
            Self::Accept(permit) => Ok(Some(permit.holder())),
            Self::Refuse(_) => Ok(None),
            Self::Wait(why) => Err(why.error),
        }
    }
}

/// A plan in the making, which ends at the first objection.
pub(super) type Checked<T> = std::result::Result<T, Objection>;

impl<T> From<Checked<T>> for Plan<T> {
    fn from(checked: Checked<T>) -> Self {
        match checked {
            Ok(accepted) => Self::Accept(accepted),
            Err(why) if why.waits => Self::Wait(why),
            Err(why) => Self::Refuse(why),
        }
    }
}

/// The check that a message failed, and how.
#[derive(Debug)]
pub(crate) struct Objection {
    pub(crate) check: Check,
    pub(crate) error: Error,
    pub(super) waits: bool,
}

impl Objection {
    /// Whether it is about the message's own queue, and not about the whole computer.
    pub(crate) fn concerns_one_queue(&self) -> bool {
        matches!(self.check, Check::QueueQuota | Check::Rebuilding)
    }

    /// What the dead letter and the acknowledgment of the message say.
    pub(crate) fn failure(&self, envelope: &Envelope) -> Failure {
        match self.check {
            Check::HopLimit => Failure::new(Class::NACK_HOP_COUNT_EXCEEDED, self.error.message()),
            Check::PluginsRun => Failure::new(Class::NACK_PLUGIN_REFUSED, self.error.message()),
            Check::Properties => Failure::new(Class::NACK_UNSUPPORTED, self.error.message()),
            _ => refusal(envelope, &self.error),
        }
    }
}

/// An error as the failure of a message, with MSMQ's class for it.
pub(crate) fn refusal(envelope: &Envelope, error: &Error) -> Failure {
    let class = match error.kind() {
        ErrorKind::TransactionUsage if envelope.transaction.is_some() => {
            Class::NACK_NOT_TRANSACTIONAL_Q
        }
        ErrorKind::TransactionUsage => Class::NACK_NOT_TRANSACTIONAL_MSG,
        ErrorKind::AuthenticationRequired => Class::NACK_BAD_SIGNATURE,
        ErrorKind::EncryptionMismatch => Class::NACK_BAD_ENCRYPTION,
        ErrorKind::AccessDenied => Class::NACK_ACCESS_DENIED,
        ErrorKind::QueueQuotaExceeded => Class::NACK_Q_EXCEED_QUOTA,
        ErrorKind::PluginRefused => Class::NACK_PLUGIN_REFUSED,
        _ => Class::NACK_BAD_DST_Q,
    };
    Failure::new(class, error.message())
}

/// Lets one message into one queue, and the copies that plugins have ordered into theirs. Only the admission can make one.
#[derive(Debug)]
#[must_use]
pub(crate) struct Permit(Entrance, Vec<(Permit, Parcel)>);

#[derive(Debug)]
pub(crate) enum Entrance {
    /// A queue of this computer. For an acknowledgment that `expected_acks` was waiting for, it has
    /// the record to update.
    Local(QueueId, Option<Answered>),
    /// An outgoing queue. It is given by name, since it may have yet to be made.
    Outgoing(QueueName),
    /// A topic of this computer, with what becomes of each copy.
    Topic(Vec<(Parcel, Copy)>),
}

/// What becomes of one subscriber's copy.
#[derive(Debug)]
pub(crate) enum Copy {
    Admitted(Permit),
    /// It fails, as it would on another computer.
    Refused(Failure),
    /// The subscriber is past its bound, or can get no copies.
    Discarded(Arc<SubscriberRecord>, Failure),
}

impl Permit {
    pub(super) fn local(queue: QueueId, answered: Option<Answered>) -> Self {
        Self(Entrance::Local(queue, answered), Vec::new())
    }

    pub(super) fn outgoing(name: QueueName) -> Self {
        Self(Entrance::Outgoing(name), Vec::new())
    }

    pub(super) fn topic(copies: Vec<(Parcel, Copy)>) -> Self {
        Self(Entrance::Topic(copies), Vec::new())
    }

    pub(super) fn with_copies(self, copies: Vec<(Self, Parcel)>) -> Self {
        Self(self.0, copies)
    }

    /// Whether the message itself is stored in a queue of this computer.
    pub(crate) fn is_local(&self) -> bool {
        matches!(self.0, Entrance::Local(..))
    }

    /// Whose quota the message would count toward.
    pub(crate) fn holder(&self) -> Holder {
        match &self.0 {
            Entrance::Local(QueueId::Application(number), _) => Holder::Queue(*number),
            Entrance::Local(..) | Entrance::Topic(_) => Holder::Computer,
            Entrance::Outgoing(name) => Holder::Transit(host_of(name)),
        }
    }

    pub(crate) fn redeem(self) -> (Entrance, Vec<(Self, Parcel)>) {
        (self.0, self.1)
    }
}

/// The room that is promised to messages that are admitted together, and not yet stored.
#[derive(Debug)]
pub(crate) struct Claims {
    growth: u64,
    bytes: BTreeMap<u32, u64>,
    outgoing: BTreeSet<String>,
    pub(super) copies: CopyClaims,
}

/// What topics and plugins have planned for the messages that are admitted together.
#[derive(Debug, Default)]
pub(super) struct CopyClaims {
    pub(super) count: usize,
    /// What the commit writes for them, which leaves out the bodies that it stores once.
    pub(super) written: u64,
    /// For each subscriber with a bound, by the key of its name.
    pub(super) bounded: BTreeMap<String, u64>,
    /// The same keys of the topics and queues that the latest message has reached.
    pub(super) reached: BTreeSet<String>,
}

impl Claims {
    /// For messages that make the computer hold `growth` more bytes in all.
    pub(crate) fn of(growth: u64) -> Self {
        Self {
            growth,
            bytes: BTreeMap::new(),
            outgoing: BTreeSet::new(),
            copies: CopyClaims::default(),
        }
    }

    /// For a message that has been sealed or signed since.
    pub(crate) fn grow(&mut self, bytes: u64) {
        self.growth += bytes;
    }

    pub(super) fn growth(&self) -> u64 {
        self.growth
    }

    /// Returns all that is now claimed in this application queue.
    pub(super) fn claim_bytes(&mut self, queue: u32, size: u64) -> u64 {
        let claimed = self.bytes.entry(queue).or_default();
        *claimed += size;
        *claimed
    }

    /// Returns how many outgoing queues are now claimed.
    pub(super) fn claim_outgoing(&mut self, name: &QueueName) -> usize {
        self.outgoing.insert(name.key());
        self.outgoing.len()
    }
}
