use serde::{Deserialize, Serialize};

/// An operation or an option that leads out of an [`Error`](crate::Error) or a
/// [`Warning`](crate::Warning). The sentence says the same in words that suit any caller. A program
/// can act on the hint, or show it in its own terms, as the command line shows a command or a flag.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "action", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Hint {
    /// Send the message in a transaction.
    SendTransactional,
    /// Have the message signed.
    SendAuthenticated,
    /// Have the message encrypted.
    SendEncrypted,
    /// Do not have the message encrypted.
    SendUnencrypted,
    /// Look at the messages of the queue.
    Peek,
    /// Receive every message of the queue.
    ReceiveAll,
    /// Send the messages again.
    Requeue,

    /// Create the queue.
    CreateQueue,
    /// Change the queue's properties.
    SetQueue,
    /// Allow a right on the queue.
    GrantOnQueue,
    /// Take back a denial on the queue.
    RevokeOnQueue,
    /// Create the topic.
    CreateTopic,
    /// Describe the topic, with its subscribers.
    ShowTopic,
    /// Subscribe a queue to the topic.
    SubscribeQueue,
    /// Delete the topic.
    DeleteTopic,
    /// List the outgoing queues.
    ListOutgoing,
    /// Let the paused outgoing queue move again.
    ResumeOutgoing,
    /// Give the messages of the outgoing queue another destination.
    RedirectOutgoing,

    /// List the members of the cluster.
    ListComputers,
    /// Make the request of another computer.
    AskAnotherComputer,
    /// See whether a computer answers.
    Ping {
        /// Its name.
        computer: String,
    },
    /// Change the computer's quota.
    SetComputerQuota,
    /// Give the computer a report queue.
    SetReportQueue,
    /// Allow a right on the computer.
    GrantOnComputer,
    /// Take back a denial on the computer.
    RevokeOnComputer,
    /// Make an invite.
    InviteComputer,
    /// Make an invite that replaces a member or an earlier invite.
    InviteReplacement,
    /// Make an invite that replaces nothing.
    InviteNewMember,
    /// List the computer's replicas.
    ListReplicas,
    /// Restore a backup, or keep what can be read of the damaged store.
    SalvageStore,
    /// Have a replica whose files cannot be trusted join again.
    RejoinReplica,
    /// List the plugins.
    ListPlugins,

    /// Add a user, which makes a profile.
    AddUser,
    /// List the users.
    ListUsers,
    /// Let a suspended user in again.
    ResumeUser {
        /// The user's name.
        user: String,
    },
    /// Remove a user.
    RemoveUser {
        /// The user's name.
        user: String,
    },

    /// Connect to another data directory.
    ChooseDataDirectory,
    /// Connect with a profile.
    UseProfile,
    /// Connect to another address than the profile's.
    ChooseServer,

    /// A hint that only a newer version knows.
    #[serde(other)]
    Other,
}
