//! Calls that need the running computer.

use std::time::Duration;

use postroad_model::{
    ApplyOptions, AuditRecord, ComputerInfo, ComputerStatus, FleetStatus, Health, InviteInfo,
    LinkInfo, MessageId, OutgoingInfo, PluginInfo, PluginOptions, PluginStateEntry,
    PluginStateInfo, QueueInfo, QueueName, Redirected, ReplicaInfo, Role, Setup, SetupPlan,
    TokenInfo, TopicInfo, Warning,
};
use serde::{Deserialize, Serialize};

use super::declare::calls;
use crate::{
    Signed,
    enrolment::{Application, KeyChange},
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
    "invite" Invite {
        name: String,
        router: bool,
        replace: bool,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        tags: Vec<String>,
    } -> Credentials;
    "invite_many" InviteMany {
        names: String,
        uses: Option<u32>,
        expires_seconds: Option<u64>,
        tags: Vec<String>,
    } -> (InviteInfo, Credentials);
    "list_invites" ListInvites {} -> Vec<InviteInfo>;
    "revoke_invite" RevokeInvite { id: String } -> ();
    /// Made by the computer that an applicant has reached. Answers with a certificate, in base64.
    "enrol" Enrol { application: Application } -> String;
    /// Does nothing if the computer already has, or is about to take, a key above this generation.
    "rotate_keys" RotateKeys { generation: u32 } -> ();
    /// Made by a computer that rotates its keys. Answers with a certificate, in base64.
    "certify_key" CertifyKey { change: KeyChange } -> String;
    /// Answers with the name of a copy of the store in the data directory, which is kept while the
    /// session lasts.
    "snapshot" Snapshot {} -> String;

    "add_holder" AddHolder { computer: String } -> ();
    "remove_holder" RemoveHolder { computer: String } -> ();
    /// From a holder to a new one: the authority's key, sealed for it, and what makes it a holder.
    "hold_authority" HoldAuthority { sealed_key: Secret, document: Option<Signed> } -> ();
    "grant_role" GrantRole { user: String, role: Role } -> ();
    "revoke_role" RevokeRole { user: String } -> ();

    "plan_setup" PlanSetup { setup: Setup, options: ApplyOptions } -> SetupPlan;
    "apply_setup" ApplySetup { setup: Setup, options: ApplyOptions } -> SetupPlan;
    "fleet_status" ShowFleet {} -> FleetStatus;
    /// Ends an `upload_plugin`, and answers with the SHA-256.
    "store_setup_plugin" StoreSetupPlugin { upload: Option<u64>, last_base64: String } -> String;
    /// Answers with some of the bytes from `offset` on, in base64; none at the end.
    "read_setup_plugin" ReadSetupPlugin { sha256: String, offset: u64 } -> String;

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
    /// A call of its own, so that a computer which knows no expiry cannot pass over it.
    "issue_token" IssueToken { name: String, expires: Option<Duration> } -> IssuedToken;
    "list_tokens" ListTokens { name: String } -> Vec<TokenInfo>;
    /// Up to `limit` of the records that follow the id `after`, and fewer only at the end.
    "read_audit" ReadAudit {
        since: Option<Duration>,
        newest_first: bool,
        after: Option<u64>,
        limit: u32,
    } -> Vec<AuditRecord>;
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

/// The most that [`ReadAudit`] may ask for.
pub const AUDIT_RECORDS_PER_CALL: u32 = 1000;

/// A new bearer token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IssuedToken {
    pub token: Secret,
    pub info: TokenInfo,
}
