//! What the audit trail says of each call.

use std::fmt::Display;

use postroad_model::{QueueName, RightsChange};
use postroad_protocol::call;
use serde_json::json;

use super::deed::{
    Audited, Deed,
    Moment::{Ahead, IfRefused},
};

/// A line names a call and the fields that its deed is made of.
macro_rules! acts {
    ($($call:ident { $($field:ident),* } => $deed:expr;)*) => {$(
        impl Audited for call::$call {
            fn deed(&self) -> Option<Deed> {
                let Self { $($field,)* .. } = self;
                Some($deed)
            }
        }
    )*};
}

macro_rules! not_acts {
    ($($call:ident),* $(,)?) => {$(
        impl Audited for call::$call {
            fn deed(&self) -> Option<Deed> {
                None
            }
        }
    )*};
}

acts! {
    CreateQueue { queue, options } => Deed::new("queue_create", queue).fields(options.to_json());
    SetQueue { queue, options } => Deed::new("queue_set", queue).fields(options.to_json());
    DeleteQueue { queue } => Deed::new("queue_delete", queue);
    PurgeQueue { queue } => Deed::new("queue_purge", queue);
    ChangeRights { queue, change, principal, rights } =>
        rights_deed(queue.as_ref(), *change).detail(format_args!("{principal}: {}", list(rights)));

    CreateTopic { topic, options } =>
        Deed::new("topic_create", topic).flag("transactional", options.transactional);
    DeleteTopic { topic } => Deed::new("topic_delete", topic);
    Subscribe { topic, queue, options } =>
        Deed::new("topic_subscribe", topic).detail(queue).fields(given(json!(options)));
    Unsubscribe { topic, queue } => Deed::new("topic_unsubscribe", topic).detail(queue);

    PauseOutgoing { destination, paused } =>
        Deed::new(if *paused { "outgoing_pause" } else { "outgoing_resume" }, destination);
    PurgeOutgoing { destination } => Deed::new("outgoing_purge", destination);
    Redirect { destination, to, include_in_doubt } => Deed::new("outgoing_redirect", destination)
        .detail(format_args!("to {to}"))
        .flag("including those in doubt", *include_in_doubt);

    SetComputer { options } => Deed::new("computer_set", "").fields(options.to_json());
    RemoveComputer { name } => Deed::new("computer_remove", name);
    Invite { name, router, replace, tags } => Deed::new("invite", name)
        .flag("router", *router)
        .flag("replace", *replace)
        .fields(given(json!({ "tags": list(tags) })));
    InviteMany { names, uses, expires_seconds, tags } => Deed::new("invite", names)
        .fields(given(json!({ "uses": uses, "expires_seconds": expires_seconds, "tags": list(tags) })));
    RevokeInvite { id } => Deed::new("invite_revoke", id);
    Enrol { application } =>
        Deed::new("enrol", &application.name).detail(format_args!("invite {}", application.invite));
    RotateKeys {} => Deed::new("computer_rotate_keys", "");
    CertifyKey { change } => Deed::new("key_certify", change.computer);
    Snapshot {} => Deed::new("backup", "").at(Ahead);
    NoteBackup { replica } => Deed::new("backup", "").detail(format_args!("of replica {replica}"));

    AddHolder { computer } => Deed::new("authority_add", computer);
    RemoveHolder { computer } => Deed::new("authority_remove", computer);
    HoldAuthority {} => Deed::new("authority_hold", "");
    GrantRole { user, role } => Deed::new("role_grant", user).detail(role);
    RevokeRole { user } => Deed::new("role_revoke", user);

    InviteReplica { name } => Deed::new("replica_invite", name).at(Ahead);
    RemoveReplica { name } => Deed::new("replica_remove", name).at(Ahead);
    LeadReplica { name } => Deed::new("replica_lead", name).at(Ahead);

    AddUser { name } => Deed::new("user_add", name);
    RemoveUser { name } => Deed::new("user_remove", name);
    ResumeUser { name } => Deed::new("user_resume", name);
    NewToken { name } => Deed::new("user_token", name);
    IssueToken { name } => Deed::new("user_token", name);
    RevokeTokens { name } => Deed::new("user_revoke_tokens", name).detail("all");
    RevokeToken { name, id } =>
        Deed::new("user_revoke_tokens", name).detail(format_args!("id {id}"));
    ConsoleLink {} => Deed::new("console", "");

    UploadPlugin {} => Deed::new("plugin_load", "").at(IfRefused);
    LoadPlugin { name, options } => Deed::new("plugin_load", name)
        .flag("shadow", options.shadow)
        .fields(given(json!({ "order": options.order, "settings": list(options.settings.keys()) })));
    UnloadPlugin { name } => Deed::new("plugin_unload", name);
    ClearPluginState { plugin, key } =>
        Deed::new("plugin_state_clear", plugin).fields(given(json!({ "key": key })));

    PlanSetup {} => Deed::new("apply", "fleet").detail("dry run").at(IfRefused);
    ApplySetup { options } => Deed::new("apply", "fleet")
        .flag("prune", options.prune)
        .flag("reapply", options.reapply)
        .fields(given(json!({ "overwrite": options.overwrite })));
    StoreSetupPlugin {} => Deed::new("plugin_upload", "fleet");

    ReadAudit {} => Deed::new("audit", "").at(IfRefused);
}

not_acts! {
    ShowFleet, ReadSetupPlugin, ListInvites, ShowQueue, ListQueues, ShowTopic, ListOutgoing, ListComputers, ListLinks, ListReplicas, Status,
    ShowHealth, SendProbe, DryRunProbe, Find, ListPlugins, ListPluginStates, ShowPluginState,
    ListTokens,
}

fn rights_deed(queue: Option<&QueueName>, change: RightsChange) -> Deed {
    let (on_queue, on_computer) = match change {
        RightsChange::Grant => ("queue_grant", "computer_grant"),
        RightsChange::Deny => ("queue_deny", "computer_deny"),
        RightsChange::Revoke => ("queue_revoke", "computer_revoke"),
    };
    queue.map_or_else(|| Deed::new(on_computer, ""), |queue| Deed::new(on_queue, queue))
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(" ")
}

/// A JSON object without its empty fields.
fn given(mut object: serde_json::Value) -> serde_json::Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| ![json!(null), json!({}), json!("")].contains(value));
    }
    object
}
