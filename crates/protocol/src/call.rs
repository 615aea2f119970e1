//! Requests that are too rare to need a packet of their own. They travel as JSON, so that a new
//! one, or a new optional field, needs no new protocol version.

use postroad_model::{
    ComputerOptions, MessageId, PluginOptions, QueueName, QueueOptions, Right, RightsChange,
};
use serde::{Deserialize, Serialize};

use crate::{Handle, Probe};

/// Each variant says what it is answered with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "call", rename_all = "snake_case")]
pub enum Call {
    /// `()`.
    Ping,
    /// `Located`.
    Locate { queue: QueueName },
    /// `()`.
    Open { handle: Handle, queue: QueueName, receive: bool, exclusive: bool },
    /// `()`.
    Close { handle: Handle },
    /// `()`.
    CloseCursor { handle: Handle, cursor: u32 },

    /// `QueueInfo`.
    CreateQueue { queue: QueueName, options: QueueOptions },
    /// `QueueInfo`.
    SetQueue { queue: QueueName, options: QueueOptions },
    /// `QueueInfo`.
    ShowQueue { queue: QueueName },
    /// `Vec<QueueInfo>`: a page of those that follow `after`, empty at the end.
    ListQueues { system: bool, after: Option<QueueName> },
    /// `Vec<PublicQueue>`.
    ListPublicQueues,
    /// `u64`: how many messages.
    PurgeQueue { queue: QueueName },
    /// `()`.
    DeleteQueue { queue: QueueName },
    /// `Vec<Permission>`; the computer's without a queue.
    Permissions { queue: Option<QueueName> },
    /// `Vec<Warning>`.
    ChangeRights {
        queue: Option<QueueName>,
        change: RightsChange,
        principal: String,
        rights: Vec<Right>,
    },

    /// `Vec<OutgoingInfo>`.
    ListOutgoing,
    /// `()`.
    PauseOutgoing { destination: QueueName, paused: bool },
    /// `u64`: how many messages.
    PurgeOutgoing { destination: QueueName },
    /// `Redirected`.
    Redirect { destination: QueueName, to: QueueName, include_in_doubt: bool },

    /// `Vec<ComputerInfo>`.
    ListComputers,
    /// `ComputerStatus`.
    Status,
    /// `()`.
    SetComputer { options: ComputerOptions },
    /// `()`.
    RemoveComputer { name: String },
    /// `String`: the name of a copy of the store in the data directory, kept while the session lasts.
    Snapshot,
    /// `Credentials`.
    Invite { name: String, router: bool, replace: bool },

    /// `Health`.
    Health,
    /// `MessageId`: that of the test message, which is now on its way.
    Probe { probe: Probe },
    /// `DryRun`, for a test message that has crossed `hops` links.
    Rehearse { probe: Probe, hops: u8 },
    /// `Findings`: from the computer's memory and, with `stored`, from its queues.
    Find { id: MessageId, stored: bool },

    /// `Credentials`.
    AddUser { name: String },
    /// `Vec<UserInfo>`.
    ListUsers,
    /// `()`.
    RemoveUser { name: String },
    /// `String`.
    NewToken { name: String },
    /// `()`.
    RevokeTokens { name: String },
    /// `()`.
    ResumeUser { name: String },
    /// `String`: a link that signs the caller in to the web console, once.
    ConsoleLink,

    /// `u64`: the `upload` to give with the next part of the component.
    UploadPlugin { upload: Option<u64>, part_base64: String },
    /// `PluginInfo`.
    LoadPlugin { name: String, upload: Option<u64>, last_base64: String, options: PluginOptions },
    /// `Vec<PluginInfo>`.
    ListPlugins,
    /// `()`.
    UnloadPlugin { name: String },
}

/// Where a queue is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Located {
    /// Its computer, unless that is the one that was asked.
    pub computer: Option<String>,
    /// A name that means the same there.
    pub queue: QueueName,
}

/// The text of an invite or a profile.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credentials {
    pub text: crate::Secret,
    pub warnings: Vec<postroad_model::Warning>,
}
