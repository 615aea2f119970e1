//! Calls that need the running computer.

use postroad_model::{
    ComputerInfo, ComputerStatus, Health, LinkInfo, MessageId, OutgoingInfo, PluginInfo,
    PluginOptions, PluginStateEntry, PluginStateInfo, QueueInfo, QueueName, Redirected,
    ReplicaInfo, Role, TopicInfo, Warning,
};
use serde::{Deserialize, Serialize};

use super::declare::calls;
use crate::{
    Signed,
    search::{DryRun, Findings, Probe},
    secret::Secret,
};

calls! {
    /// A call that needs the computer's actors, keys or files.
    enum AnyTask, matched by each_task;

    "show_queue" ShowQueue { queue: QueueName } -> QueueInfo;
    /// Some of the queues that follow `after`; none at the end.
    "list_queues" ListQueues { system: bool, after: Option<QueueName> } -> Vec<QueueInfo>;
    /// Answers with the number of messages.
    "purge_queue" PurgeQueue { queue: QueueName } -> u64;

    "show_topic" ShowTopic { topic: QueueName } -> TopicInfo;

    "list_outgoing" ListOutgoing {} -> Vec<OutgoingInfo>;
    /// Answers with the number of messages.
    "purge_outgoing" PurgeOutgoing { destination: QueueName } -> u64;
    "redirect" Redirect { destination: QueueName, to: QueueName, include_in_doubt: bool } -> Redirected;

    "list_computers" ListComputers {} -> Vec<ComputerInfo>;
    "list_links" ListLinks {} -> Vec<LinkInfo>;
    "status" Status {} -> ComputerStatus;
    "health" ShowHealth {} -> Health;
    "remove_computer" RemoveComputer { name: String } -> ();
    "invite" Invite { name: String, router: bool, replace: bool } -> Credentials;
    /// Answers with the name of a copy of the store in the data directory, which is kept while the
    /// session lasts.
    "snapshot" Snapshot {} -> String;

    "add_holder" AddHolder { computer: String } -> ();
    "remove_holder" RemoveHolder { computer: String } -> ();
    /// From a holder to a new one: the authority's key, sealed for it, and what makes it a holder.
    "hold_authority" HoldAuthority { sealed_key: Secret, document: Option<Signed> } -> ();
    "grant_role" GrantRole { user: String, role: Role } -> ();
    "revoke_role" RevokeRole { user: String } -> ();

    "list_replicas" ListReplicas {} -> Vec<ReplicaInfo>;
    "invite_replica" InviteReplica { name: String } -> Credentials;
    /// A change of leader ends the session. So these two answer false when they have begun one, and
    /// must then be made again.
    "remove_replica" RemoveReplica { name: String } -> bool;
    "lead_replica" LeadReplica { name: String } -> bool;

    /// What the computer would do with a probe that has crossed `hops` links.
    "rehearse" DryRunProbe { probe: Probe, hops: u8 } -> DryRun;
    /// Looks in the computer's memory and, with `stored`, in its queues.
    "find" Find { id: MessageId, stored: bool } -> Findings;

    "add_user" AddUser { name: String } -> Credentials;
    "new_token" NewToken { name: String } -> Secret;
    /// Answers with a link that signs the caller in to the web console, once.
    "console_link" ConsoleLink {} -> String;

    /// Answers with the `upload` to give with the next part of the component.
    "upload_plugin" UploadPlugin { upload: Option<u64>, part_base64: String } -> u64;
    "load_plugin" LoadPlugin {
        name: String,
        upload: Option<u64>,
        last_base64: String,
        options: PluginOptions,
    } -> PluginInfo;
    "list_plugins" ListPlugins {} -> Vec<PluginInfo>;
    "unload_plugin" UnloadPlugin { name: String } -> ();
    "list_plugin_states" ListPluginStates {} -> Vec<PluginStateInfo>;
    /// Some of the keys that begin with `prefix` and follow `after`; none at the end.
    "show_plugin_state" ShowPluginState {
        plugin: String,
        prefix: String,
        after: Option<String>,
    } -> Vec<PluginStateEntry>;
}

/// The text of an invite or a profile.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credentials {
    pub text: Secret,
    pub warnings: Vec<Warning>,
}
