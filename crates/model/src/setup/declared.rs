//! What a set-up declares.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{
    ComputerOptions, Error, Pattern, PluginOptions, QueueOptions, Result, Right, SubscriberOptions,
    refuse,
};

/// The queues, topics, rights, users, settings and plugins that a cluster's computers should have.
///
/// A computer gets the merge of the groups that fit it, in order. Where two set the same property or
/// right, or name the same plugin, the later one wins.
///
/// ```
/// # use postroad_model::{QueueOptions, Right, Setup, SetupGroup, SetupQueue};
/// let prices = SetupQueue::new("prices", QueueOptions::new().transactional(true))
///     .subscribe("prices@hq")
///     .grant("till", &[Right::Receive]);
/// let setup = Setup::new([SetupGroup::new(["shop*".parse()?]).queue(prices).user("till")]);
/// # Ok::<(), postroad_model::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Setup {
    /// The version that this was made from, which must still be the cluster's. 0 stands for none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub based_on: Option<u64>,
    /// What each group of computers has.
    pub groups: Vec<SetupGroup>,
}

impl Setup {
    /// A set-up that is based on no particular version.
    pub fn new(groups: impl IntoIterator<Item = SetupGroup>) -> Self {
        Self { based_on: None, groups: groups.into_iter().collect() }
    }

    /// The plugins of every group.
    pub fn plugins(&self) -> impl Iterator<Item = &SetupPlugin> {
        self.groups.iter().flat_map(|group| &group.plugins)
    }
}

/// Chooses computers: a pattern of names such as `shop*`, or a tag such as `tag:north`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    by_tag: bool,
    pattern: Pattern,
}

impl Selector {
    /// Whether it chooses a computer with this name and these tags. Case does not matter.
    pub fn fits(&self, name: &str, tags: &[String]) -> bool {
        let fits = |text: &str| self.pattern.matches(&text.to_ascii_lowercase());
        if self.by_tag { tags.iter().any(|tag| fits(tag)) } else { fits(name) }
    }
}

impl FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        let tag = lower.strip_prefix("tag:");
        let pattern = tag.unwrap_or(&lower);
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.*".contains(c);
        if pattern.is_empty() || !pattern.chars().all(allowed) {
            refuse!(
                InvalidArgument,
                "{text:?} can fit no computer; write one name, a pattern such as shop*, or a tag such as tag:north"
            );
        }
        Ok(Self { by_tag: tag.is_some(), pattern: pattern.parse()? })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.by_tag { "tag:" } else { "" }, self.pattern)
    }
}

/// What some computers have in common.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SetupGroup {
    /// The group has each computer that one of these fits.
    pub computers: Vec<Selector>,
    /// Properties of the computers. Those that no group names are left alone.
    #[serde(with = "computer_fields", skip_serializing_if = "ComputerOptions::is_empty")]
    #[cfg_attr(feature = "schema", schemars(with = "crate::ComputerProperties"))]
    pub settings: ComputerOptions,
    /// Rights on the computers. Those that no group names are left alone.
    #[serde(skip_serializing_if = "SetupRights::is_empty")]
    pub rights: SetupRights,
    /// Their users.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub users: Vec<SetupUser>,
    /// Their queues.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub queues: Vec<SetupQueue>,
    /// Their topics.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub topics: Vec<SetupTopic>,
    /// Their plugins.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub plugins: Vec<SetupPlugin>,
}

impl SetupGroup {
    /// A group that declares nothing yet.
    pub fn new(computers: impl IntoIterator<Item = Selector>) -> Self {
        Self { computers: computers.into_iter().collect(), ..Self::default() }
    }

    /// Whether the group has a computer with this name and these tags.
    pub fn fits(&self, name: &str, tags: &[String]) -> bool {
        self.computers.iter().any(|selector| selector.fits(name, tags))
    }

    /// Sets [`settings`](#structfield.settings).
    #[must_use]
    pub fn settings(self, settings: ComputerOptions) -> Self {
        Self { settings, ..self }
    }

    /// Adds a user.
    #[must_use]
    pub fn user(mut self, name: impl Into<String>) -> Self {
        self.users.push(SetupUser::new(name));
        self
    }

    /// Adds a queue.
    #[must_use]
    pub fn queue(mut self, queue: SetupQueue) -> Self {
        self.queues.push(queue);
        self
    }

    /// Adds a topic.
    #[must_use]
    pub fn topic(mut self, topic: SetupTopic) -> Self {
        self.topics.push(topic);
        self
    }

    /// Adds a plugin.
    #[must_use]
    pub fn plugin(mut self, plugin: SetupPlugin) -> Self {
        self.plugins.push(plugin);
        self
    }
}

/// How rights differ from those of a new queue or computer, by principal. A plain name is a user of
/// the computer that applies it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SetupRights {
    /// Rights that are allowed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub grant: BTreeMap<String, Vec<Right>>,
    /// Rights that are denied, whatever else allows them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub deny: BTreeMap<String, Vec<Right>>,
    /// Rights that are neither, such as everyone's right to send to a new queue.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub revoke: BTreeMap<String, Vec<Right>>,
}

impl SetupRights {
    /// Whether it names no right.
    pub fn is_empty(&self) -> bool {
        self.grant.is_empty() && self.deny.is_empty() && self.revoke.is_empty()
    }
}

/// A user, without secrets. An administrator then issues a token or a profile on its computer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SetupUser {
    /// The name, without a computer.
    pub name: String,
}

impl SetupUser {
    /// The user of this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into() }
    }
}

/// A queue. The set-up manages all of its properties and rights: those that it leaves out are a
/// new queue's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SetupQueue {
    /// A name such as `orders`, or `.\orders` for a public queue.
    pub name: String,
    /// Its properties.
    #[serde(default, with = "queue_fields", skip_serializing_if = "QueueOptions::is_empty")]
    #[cfg_attr(feature = "schema", schemars(with = "crate::QueueProperties"))]
    pub properties: QueueOptions,
    /// Its rights.
    #[serde(default, skip_serializing_if = "SetupRights::is_empty")]
    pub rights: SetupRights,
    /// The topics that give it copies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subscribe: Vec<SetupSubscription>,
}

impl SetupQueue {
    /// A queue with a new queue's rights.
    pub fn new(name: impl Into<String>, properties: QueueOptions) -> Self {
        Self { name: name.into(), properties, rights: SetupRights::default(), subscribe: vec![] }
    }

    /// Allows rights.
    #[must_use]
    pub fn grant(mut self, principal: impl Into<String>, rights: &[Right]) -> Self {
        self.rights.grant.entry(principal.into()).or_default().extend(rights);
        self
    }

    /// Subscribes it to every message of a topic.
    #[must_use]
    pub fn subscribe(mut self, topic: impl Into<String>) -> Self {
        self.subscribe.push(SetupSubscription::new(topic, SubscriberOptions::new()));
        self
    }
}

/// A queue's subscription.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SetupSubscription {
    /// A name such as `prices@hq`. Without a computer, the topic is on the queue's own.
    pub topic: String,
    /// Its filters and its bound.
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: SubscriberOptions,
}

impl SetupSubscription {
    /// A subscription to this topic.
    pub fn new(topic: impl Into<String>, options: SubscriberOptions) -> Self {
        Self { topic: topic.into(), options }
    }
}

/// A topic. The set-up manages its properties and rights, and leaves subscribers that were added by
/// hand alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SetupTopic {
    /// A name such as `prices`.
    pub name: String,
    /// A topic has only `transactional`, `label`, `privacy` and `require_authentication`.
    #[serde(default, with = "queue_fields", skip_serializing_if = "QueueOptions::is_empty")]
    #[cfg_attr(feature = "schema", schemars(with = "crate::QueueProperties"))]
    pub properties: QueueOptions,
    /// Its rights.
    #[serde(default, skip_serializing_if = "SetupRights::is_empty")]
    pub rights: SetupRights,
}

impl SetupTopic {
    /// A topic with a new topic's rights.
    pub fn new(name: impl Into<String>, properties: QueueOptions) -> Self {
        Self { name: name.into(), properties, rights: SetupRights::default() }
    }
}

/// A plugin. Its bytes travel apart from the set-up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SetupPlugin {
    /// The name that it is loaded under.
    pub name: String,
    /// The SHA-256 of its file, in lower-case hexadecimal.
    pub sha256: String,
    /// Its order, settings and limits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: PluginOptions,
}

impl SetupPlugin {
    /// The plugin whose file has this digest.
    pub fn new(name: impl Into<String>, sha256: impl Into<String>, options: PluginOptions) -> Self {
        Self { name: name.into(), sha256: sha256.into(), options }
    }

    /// The [`sha256`](#structfield.sha256) of a file.
    pub fn digest(component: &[u8]) -> String {
        let digest = ring::digest::digest(&ring::digest::SHA256, component);
        digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Writes options as an object that has only the properties which they set.
macro_rules! as_fields {
    ($($module:ident for $options:ident),*) => {$(
        mod $module {
            use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

            use crate::$options;

            pub(super) fn serialize<S: Serializer>(it: &$options, to: S) -> Result<S::Ok, S::Error> {
                it.to_json().serialize(to)
            }

            pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<$options, D::Error> {
                $options::from_json(Deserialize::deserialize(from)?).map_err(Error::custom)
            }
        }
    )*};
}

as_fields!(queue_fields for QueueOptions, computer_fields for ComputerOptions);
