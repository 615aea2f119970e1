//! What applying a set-up changes.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Warning;

/// How to apply a set-up.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct ApplyOptions {
    /// Plans to delete the queues that have left the set-up, even those that hold messages.
    pub prune: bool,
    /// With `prune`, the queues that may be deleted with their messages: the `held` of a plan that
    /// the administrator has confirmed. Any other is deleted only if it is empty.
    pub delete: Vec<HeldMessages>,
    /// Issues a new version even if nothing differs, which undoes drift and repeats failed steps.
    pub reapply: bool,
    /// The current version, to replace it although someone else applied it or the set-up is based
    /// on another.
    pub overwrite: Option<u64>,
    /// The `previous_version` of the plan. It must still be the cluster's.
    pub planned_on: Option<u64>,
}

impl ApplyOptions {
    /// Options that delete no messages and overwrite nobody's work.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`prune`](#structfield.prune).
    #[must_use]
    pub fn prune(self, prune: bool) -> Self {
        Self { prune, ..self }
    }

    /// Sets [`reapply`](#structfield.reapply).
    #[must_use]
    pub fn reapply(self, reapply: bool) -> Self {
        Self { reapply, ..self }
    }

    /// Sets [`overwrite`](#structfield.overwrite).
    #[must_use]
    pub fn overwrite(self, version: impl Into<Option<u64>>) -> Self {
        Self { overwrite: version.into(), ..self }
    }

    /// Applies only what this plan showed. With `prune`, the messages that it lists are deleted.
    #[must_use]
    pub fn confirmed(self, plan: &SetupPlan) -> Self {
        let delete = if self.prune { plan.held.clone() } else { Vec::new() };
        Self { planned_on: Some(plan.previous_version), delete, ..self }
    }
}

/// What applying a set-up would do, or has done.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct SetupPlan {
    /// The cluster's version before. 0 stands for none.
    pub previous_version: u64,
    /// Its version afterwards, which is the same if nothing changes.
    pub version: u64,
    /// How the set-up differs from the one before.
    pub changes: Vec<SetupChange>,
    /// The queues to remove that hold messages. Only a dry run fills this in.
    pub held: Vec<HeldMessages>,
    /// The computers with a queue to remove that a dry run could not ask. Each deletes it only if
    /// it is empty.
    pub unasked: Vec<String>,
    /// The SHA-256 of each plugin that must be uploaded first.
    pub missing_plugins: Vec<String>,
    /// What may be a mistake, such as a group that has no computer.
    pub warnings: Vec<Warning>,
}

/// One difference between two set-ups.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct SetupChange {
    /// What happens.
    pub action: SetupAction,
    /// What kind of thing it happens to.
    pub item: SetupItem,
    /// The thing's name.
    pub name: String,
    /// Its properties, or how they change. It may be empty.
    pub detail: String,
    /// The members that it concerns today.
    pub computers: Vec<String>,
}

impl SetupChange {
    #[doc(hidden)]
    pub fn new(action: SetupAction, item: SetupItem, name: String, detail: String) -> Self {
        Self { action, item, name, detail, computers: Vec::new() }
    }
}

/// Such as `change queue prices (retry_limit: 3 -> 5)`, without the computers.
impl fmt::Display for SetupChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.action, self.item, self.name)?;
        if self.detail.is_empty() { Ok(()) } else { write!(f, " ({})", self.detail) }
    }
}

/// What a change does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SetupAction {
    /// Declares something new.
    Add,
    /// Changes what was declared.
    Change,
    /// Takes something out.
    Remove,
}

impl fmt::Display for SetupAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Add => "add",
            Self::Change => "change",
            Self::Remove => "remove",
        })
    }
}

/// The kinds of thing that a set-up declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SetupItem {
    /// A user.
    User,
    /// A topic, with its properties and rights.
    Topic,
    /// A queue, with its properties and rights.
    Queue,
    /// A queue's subscription to a topic.
    Subscription,
    /// A property of the computer.
    Setting,
    /// A right on the computer.
    Right,
    /// A plugin.
    Plugin,
    /// The groups, where they differ in a way that concerns no member today.
    Group,
}

impl fmt::Display for SetupItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::User => "user",
            Self::Topic => "topic",
            Self::Queue => "queue",
            Self::Subscription => "subscription",
            Self::Setting => "setting",
            Self::Right => "right",
            Self::Plugin => "plugin",
            Self::Group => "group",
        })
    }
}

/// A queue that has left the set-up and holds messages.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct HeldMessages {
    /// Its computer.
    pub computer: String,
    /// Its name there.
    pub queue: String,
    /// The messages in it, its subqueues and its journal, scheduled ones included.
    pub messages: u64,
}

impl HeldMessages {
    #[doc(hidden)]
    pub fn new(computer: String, queue: String, messages: u64) -> Self {
        Self { computer, queue, messages }
    }
}
