//! Calls that the ledger decides.

use postroad_model::{
    ComputerOptions, MessageId, QueueInfo, QueueName, QueueOptions, Right, RightsChange,
    SubscriberOptions, TopicInfo, TopicOptions, Warning,
};

use super::declare::calls;
use crate::search::Probe;

calls! {
    /// A call that the ledger decides, and that is answered once its commit is durable.
    enum AnyChange, matched by each_change;

    "create_queue" CreateQueue { queue: QueueName, options: QueueOptions } -> QueueInfo;
    "set_queue" SetQueue { queue: QueueName, options: QueueOptions } -> QueueInfo;
    "delete_queue" DeleteQueue { queue: QueueName } -> ();
    "create_topic" CreateTopic { topic: QueueName, options: TopicOptions } -> TopicInfo;
    "delete_topic" DeleteTopic { topic: QueueName } -> ();
    /// Replaces the options if the queue subscribes already.
    "subscribe" Subscribe { topic: QueueName, queue: QueueName, options: SubscriberOptions } -> ();
    "unsubscribe" Unsubscribe { topic: QueueName, queue: QueueName } -> ();
    /// On a queue or, without one, on the computer.
    "change_rights" ChangeRights {
        queue: Option<QueueName>,
        change: RightsChange,
        principal: String,
        rights: Vec<Right>,
    } -> Vec<Warning>;
    "pause_outgoing" PauseOutgoing { destination: QueueName, paused: bool } -> ();
    "set_computer" SetComputer { options: ComputerOptions } -> ();
    "remove_user" RemoveUser { name: String } -> ();
    "revoke_tokens" RevokeTokens { name: String } -> ();
    "revoke_token" RevokeToken { name: String, id: String } -> ();
    /// Only leaves an audit record. A follower makes it, as it has no ledger.
    "note_backup" NoteBackup { replica: String } -> ();
    "resume_user" ResumeUser { name: String } -> ();
    /// Removes one key, or all. Answers with how many it removed.
    "clear_plugin_state" ClearPluginState { plugin: String, key: Option<String> } -> u64;
    /// Sends a probe, and answers with its id.
    "probe" SendProbe { probe: Probe } -> MessageId;
}
