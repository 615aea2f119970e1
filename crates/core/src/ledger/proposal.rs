//! What can be asked of the ledger, and what comes of it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use postroad_model::{
    ComputerId, Error, LookupId, QueueName, Result, Timestamp, User, inquiry::Interests,
    internal::Failure, limits, refuse, text,
};
use postroad_protocol::{
    ActionKind, Committed, Epoch, Offer, Rank, Send, Transfer, TransferAnswer,
    call::AnyChange,
    import::{Import, Imported},
};

use crate::{
    Key, Parting, QueueId, ReaderId, SweepAction,
    audit::{Act, Caller},
    records::SentWatermark,
    setup::PluginJob,
    state::directory::{Peer, Verified},
};

#[derive(Clone, Debug)]
pub enum Proposal {
    Work(Work),
    Call(Caller, Box<AnyChange>),
    /// A step of a task, with the task's audit record. See [`Proposal::can_carry_record`].
    Recorded(Act, Box<Proposal>),
    /// An audit record that has no effect to go with.
    Record(Act),
    /// Stores how often each refusal has been repeated, which is otherwise put off.
    CountRefusals,
    Manage(User, Box<Management>),
    /// From a front door, for a user that it vouches for.
    Import(User, Box<Import>),
    Transfer(Arc<Peer>, Box<Transfer>),
    Offer(Arc<Peer>, Arc<Offer>),
    Chunk(Arc<Peer>, Box<Chunk>),
    /// Judges again the peer's offers that were deferred.
    Recheck(Arc<Peer>),
    Learn(Box<Verified>),
    Setup(Box<SetupStep>),
    /// From a queue: these must go, unreceived.
    Discard {
        queue: QueueId,
        messages: Vec<(LookupId, Discard)>,
    },
    /// From a queue: these scheduled messages are due, in this order.
    Activate {
        queue: QueueId,
        messages: Vec<LookupId>,
    },
    /// From a queue or an outgoing queue: store a sweep of all that it holds now.
    BeginSweep {
        queue: QueueId,
        action: SweepAction,
        act: Act,
    },
    /// The same queue has been through all of that.
    EndSweep {
        queue: QueueId,
    },
    /// An attempt at these held messages has failed.
    Abort {
        queue: QueueId,
        messages: Vec<LookupId>,
        /// Whether messages that are not listed here failed with them.
        beside_others: bool,
    },
    /// Goes through the ledger so that it cannot overtake the reader's last work.
    CloseReader {
        queue: QueueId,
        reader: ReaderId,
        parting: Parting,
    },
    /// From an outgoing queue: what became of these.
    Dispose {
        outgoing: u32,
        messages: Vec<(LookupId, Disposition)>,
    },
    /// From an outgoing queue: which of its messages may have left.
    SentWatermark {
        outgoing: u32,
        sent: SentWatermark,
    },
    /// From an outgoing queue: ask its target whether it still has what it confirmed, which is all
    /// up to a number for each epoch.
    Audit {
        outgoing: u32,
        confirmed: BTreeMap<Epoch, u64>,
        has_hidden_copies: bool,
    },
}

impl Proposal {
    /// Whether it may go in a `Recorded`. Plugins would not see a message in there.
    pub fn can_carry_record(&self) -> bool {
        !matches!(self, Self::Work(_) | Self::Import(..) | Self::Call(..) | Self::Record(_))
            && self.peer().is_none()
    }

    /// The peer whose message it brings or offers.
    pub(super) fn peer(&self) -> Option<&Arc<Peer>> {
        match self {
            Self::Transfer(peer, _) | Self::Offer(peer, _) | Self::Chunk(peer, _) => Some(peer),
            _ => None,
        }
    }

    /// False if plugins surely have no question about a client's or a peer's proposal.
    pub fn may_concern(&self, interests: Interests) -> bool {
        match self {
            Self::Work(work) => !work.sends.is_empty() && (interests.admit || interests.arrive),
            _ => self.peer().is_some() && interests.concern_transfers(),
        }
    }

    /// The number of the peer's outgoing queue that it comes from.
    pub fn peers_queue(&self) -> Option<u32> {
        let transfer = match self {
            Self::Transfer(_, transfer) => transfer,
            Self::Offer(_, offer) => &offer.transfer,
            Self::Chunk(_, chunk) => &chunk.offer.transfer,
            _ => return None,
        };
        Some(transfer.stamp.series.outgoing)
    }
}

/// Consecutive pieces of an offered message.
#[derive(Clone, Debug)]
pub struct Chunk {
    pub offer: Arc<Offer>,
    pub offset: u32,
    pub bytes: Bytes,
    /// Whether its last piece has only just been read. Any other chunk may be of a round that is
    /// long over, so it is stored if it can be, and not answered.
    pub is_fresh: bool,
}

/// A user's sends and settlements, to take effect all together or not at all.
#[derive(Clone, Debug)]
pub struct Work {
    pub user: User,
    pub sends: Vec<Send>,
    pub settlements: Vec<Settlement>,
    pub transactional: bool,
    pub idempotency_key: Option<String>,
    /// Present if it is an operator's requeue or move.
    pub act: Option<Act>,
}

impl Work {
    /// The checks that cost nothing, however large it is.
    pub(super) fn check_size(&self) -> Result<()> {
        if self.sends.len() + self.settlements.len() > limits::TRANSACTION_OPERATIONS {
            refuse!(
                TransactionTooLarge,
                "one commit holds at most {} operations; split it",
                limits::TRANSACTION_OPERATIONS
            );
        }
        // A send to a list of queues makes a copy for each, and those must not fill memory.
        let copies: usize = self.sends.iter().map(|send| send.to.queues().len()).sum();
        if copies > limits::TRANSACTION_BYTES / limits::FIXED_PROPERTY_BYTES {
            refuse!(
                TransactionTooLarge,
                "one commit can send {}, counting each queue of a list; split it",
                text::size(limits::TRANSACTION_BYTES as u64)
            );
        }
        Ok(())
    }
}

/// What a reader does with a message. The caller vouches that the reader holds it, and that the
/// work names it only once.
#[derive(Clone, Debug)]
pub struct Settlement {
    pub key: Key,
    pub reader: ReaderId,
    pub action: ActionKind,
    /// Whether a refusal of the commit counts as a failed attempt at the message.
    pub is_attempt: bool,
}

/// A change that the computer asks for, on a user's authority. A client cannot ask for it directly.
#[derive(Clone, Debug)]
pub enum Management {
    /// Stores the hash of the secret in a new profile.
    AddProfile { name: String, secret_hash: String },
    /// Stores the hash of a new token.
    AddToken { name: String, token_hash: String, expires: Option<Duration> },
    /// Notes that the token with this hash has just been used.
    UseToken(String),
    /// Makes this the set-up, if `base` still is.
    IssueSetup { base: Rank, setup: Box<Verified> },
    /// Keeps a plugin's file for a set-up to name.
    UploadComponent(Bytes),
    /// Stores an attachment, or removes it.
    Attach(String, Option<Bytes>),
    /// The same for a plugin. It also clears the state of the shadow that this replaces, if any.
    ChangePlugin { attachment: String, value: Option<Bytes>, cleared_state: String },
}

/// What the running computer has done or heard about the set-up.
#[derive(Clone, Debug)]
pub enum SetupStep {
    /// This peer had this set-up when it wrote the transfers that follow.
    PeerHas(ComputerId, Rank),
    /// The next bytes of a plugin's file.
    Part { sha256: String, offset: u64, bytes: Bytes },
    /// With the reason, if it has failed.
    PluginDone(PluginJob, Option<String>),
    /// Drops the uploads that no set-up has named in time.
    Tidy,
    /// When each member was last reachable.
    Seen(BTreeMap<ComputerId, Timestamp>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Discard {
    Expired,
    Purged,
    /// It was received while it was scheduled.
    Cancelled,
    Deleted,
    Retention,
}

/// What an outgoing queue reports about one of its messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Disposition {
    /// The next hop has accepted it.
    Departed(Departure),
    /// The target has admitted a transactional message, or refused it.
    Decided(Departure, Option<Failure>),
    /// The message of a hidden copy has left its queue, by being received unless there is a
    /// failure.
    Finished(Option<Failure>),
    Failed(Failure),
    /// `in_doubt` if it may have left for its old destination.
    Redirected {
        to: QueueName,
        in_doubt: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Departure {
    pub next_hop: Arc<str>,
    pub attempts: u32,
    /// What a routing plugin decided, if it was not the default.
    pub decision: Option<String>,
}

/// The answer to a proposal, to be given only once its batch is on disk.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done(Result<Committed>),
    /// The JSON that answers a `Call`.
    Called(Result<Bytes>),
    Imported(Result<Imported>),
    /// For the peer of a `Transfer`, an `Offer` or a `Chunk`, if there is something to tell it.
    Answer(Option<TransferAnswer>),
    /// The answers to those offers that now have room, and whether any still wait.
    Rechecked(Vec<TransferAnswer>, bool),
}

impl Outcome {
    /// Why the proposal was refused.
    pub fn error(&self) -> Option<&Error> {
        match self {
            Self::Done(Err(error)) | Self::Called(Err(error)) | Self::Imported(Err(error)) => {
                Some(error)
            }
            _ => None,
        }
    }
}
