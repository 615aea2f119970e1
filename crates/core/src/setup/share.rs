//! A computer's share of the set-up: the merge of the groups that fit it.

use std::{collections::BTreeMap, fmt};

use postroad_model::{
    QueueName, QueueOptions, QueueProperties, Right, RightsChange, SetupGroup, SetupItem,
    SetupPlugin, SetupRights, SubscriberOptions,
    internal::{Host, Locator, Part},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::state::directory::MemberRecord;

/// Names one thing that a set-up can manage, in lower case but for plugins. Things are made in this
/// order, and removed in the reverse.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Key {
    User(String),
    Topic(String),
    Queue(String),
    /// What one of the computer's queues asks of a topic, wherever that is.
    Subscription {
        topic: String,
        queue: String,
    },
    /// What one of the computer's topics does for a queue, wherever that is.
    Subscriber {
        topic: String,
        queue: String,
    },
    Setting(String),
    Right(String, Right),
    Plugin(String),
}

impl Key {
    pub(crate) fn item(&self) -> SetupItem {
        match self {
            Self::User(_) => SetupItem::User,
            Self::Topic(_) => SetupItem::Topic,
            Self::Queue(_) => SetupItem::Queue,
            Self::Subscription { .. } | Self::Subscriber { .. } => SetupItem::Subscription,
            Self::Setting(_) => SetupItem::Setting,
            Self::Right(..) => SetupItem::Right,
            Self::Plugin(_) => SetupItem::Plugin,
        }
    }

    pub(crate) fn name(&self) -> String {
        match self {
            Self::User(name)
            | Self::Topic(name)
            | Self::Queue(name)
            | Self::Setting(name)
            | Self::Plugin(name) => name.clone(),
            Self::Subscription { topic, queue } | Self::Subscriber { topic, queue } => {
                format!("{queue} to {topic}")
            }
            Self::Right(principal, right) => format!("{right} for {principal}"),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.item(), self.name())
    }
}

/// How the thing with a key should be.
#[derive(Clone, Debug)]
pub(crate) enum Want {
    User,
    /// Or a topic.
    Queue(Box<QueueWant>),
    Subscription {
        options: SubscriberOptions,
        transactional: bool,
    },
    Setting(Value),
    Right(RightsChange),
    Plugin(SetupPlugin),
}

#[derive(Clone, Debug)]
pub(crate) struct QueueWant {
    pub(crate) name: QueueName,
    pub(crate) properties: QueueProperties,
    /// How its rights differ from a new queue's.
    pub(crate) rights: BTreeMap<(String, Right), RightsChange>,
    /// By the key of the topic's name.
    subscriptions: BTreeMap<String, (QueueName, SubscriberOptions)>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Share(pub(crate) BTreeMap<Key, Want>);

/// The positions of the groups that fit a computer. Those with the same have the same share.
pub(super) fn fitting(groups: &[SetupGroup], name: &str, tags: &[String]) -> Vec<usize> {
    (0..groups.len()).filter(|at| groups[*at].fits(name, tags)).collect()
}

impl Share {
    pub(crate) fn of(groups: &[SetupGroup], name: &str, tags: &[String]) -> Self {
        Self::merging(groups.iter().filter(|group| group.fits(name, tags)))
    }

    /// Where two groups set the same thing, the later one wins.
    pub(super) fn merging<'a>(groups: impl IntoIterator<Item = &'a SetupGroup>) -> Self {
        let mut share = Self::default();
        groups.into_iter().for_each(|group| share.add(group));
        let mut subscriptions = Vec::new();
        for (key, want) in &mut share.0 {
            let Want::Queue(queue) = want else { continue };
            queue.admit_copies();
            let transactional = queue.properties.transactional;
            subscriptions.extend(queue.subscriptions.iter().map(|(topic, (_, options))| {
                let key = Key::Subscription { topic: topic.clone(), queue: key.name() };
                (key, Want::Subscription { options: options.clone(), transactional })
            }));
        }
        share.0.extend(subscriptions);
        share
    }

    fn add(&mut self, group: &SetupGroup) {
        let users = group.users.iter().map(|user| Key::User(user.name.to_ascii_lowercase()));
        self.0.extend(users.map(|key| (key, Want::User)));
        let settings = group.settings.to_json().into_iter();
        self.0.extend(settings.map(|(name, value)| (Key::Setting(name), Want::Setting(value))));
        let rights = changes_of(&group.rights);
        self.0.extend(rights.map(|((who, right), it)| (Key::Right(who, right), Want::Right(it))));
        let plugins = group.plugins.iter().cloned();
        self.0.extend(plugins.map(|it| (Key::Plugin(it.name.clone()), Want::Plugin(it))));
        for topic in &group.topics {
            self.add_queue(&topic.name, true, &topic.properties, &topic.rights);
        }
        for queue in &group.queues {
            let Some(want) = self.add_queue(&queue.name, false, &queue.properties, &queue.rights)
            else {
                continue;
            };
            want.subscriptions.extend(queue.subscribe.iter().filter_map(|it| {
                let topic: QueueName = it.topic.parse().ok()?;
                Some((key_of(&topic), (topic, it.options.clone())))
            }));
        }
    }

    /// A set-up is checked before it is signed, so every name can be read.
    fn add_queue(
        &mut self,
        name: &str,
        is_topic: bool,
        options: &QueueOptions,
        rights: &SetupRights,
    ) -> Option<&mut QueueWant> {
        let name: QueueName = name.parse().ok()?;
        let (queue, topic) = (Key::Queue(key_of(&name)), Key::Topic(key_of(&name)));
        let (key, rival) = if is_topic { (topic, queue) } else { (queue, topic) };
        self.0.remove(&rival);
        let new = || {
            let (properties, rights, subscriptions) = Default::default();
            Want::Queue(Box::new(QueueWant { name, properties, rights, subscriptions }))
        };
        let Want::Queue(want) = self.0.entry(key).or_insert_with(new) else { return None };
        options.apply_to(&mut want.properties).ok()?;
        want.rights.extend(changes_of(rights));
        Some(want)
    }

    /// All that the computer `me` has to do: its own share, in which the subscriptions of its queues
    /// give way to the subscribers that its topics have among these members.
    pub(crate) fn of_duties<'a>(
        groups: &[SetupGroup],
        (me, tags): (&str, &[String]),
        members: impl Iterator<Item = &'a MemberRecord>,
    ) -> Self {
        let mut duties = Self::of(groups, me, tags);
        let own = duties.clone();
        duties.0.retain(|key, _| !matches!(key, Key::Subscription { .. }));
        duties.add_subscribers(&own, me, me);
        let here = Some(Host::Name(me.to_owned()));
        let is_here =
            |topic: &str| topic.parse().is_ok_and(|it: QueueName| it.locator().host() == here);
        let queues = groups.iter().flat_map(|group| &group.queues);
        if queues.flat_map(|queue| &queue.subscribe).any(|it| is_here(&it.topic)) {
            let mut shares = BTreeMap::new();
            for member in members.filter(|member| member.name != me) {
                let share = shares
                    .entry(fitting(groups, &member.name, &member.tags))
                    .or_insert_with(|| Self::of(groups, &member.name, &member.tags));
                duties.add_subscribers(share, &member.name, me);
            }
        }
        duties
    }

    fn add_subscribers(&mut self, share: &Self, member: &str, me: &str) {
        for queue in share.queues() {
            for (topic, options) in queue.subscriptions.values() {
                let computer = match topic.locator().host() {
                    Some(Host::Local) => member.to_owned(),
                    host => host.map(|it| it.to_string()).unwrap_or_default(),
                };
                if computer == me {
                    let topic = key_of(&with_host(topic, Host::Local));
                    let key =
                        Key::Subscriber { topic, queue: key_of(&on_computer(&queue.name, member)) };
                    let (options, transactional) =
                        (options.clone(), queue.properties.transactional);
                    self.0.insert(key, Want::Subscription { options, transactional });
                }
            }
        }
    }

    fn queues(&self) -> impl Iterator<Item = &QueueWant> {
        self.0.values().filter_map(|want| match want {
            Want::Queue(queue) => Some(&**queue),
            _ => None,
        })
    }

    pub(super) fn plugins(&self) -> impl Iterator<Item = &SetupPlugin> {
        self.0.values().filter_map(|want| match want {
            Want::Plugin(plugin) => Some(plugin),
            _ => None,
        })
    }
}

impl QueueWant {
    /// Copies rest on the right of the `admin` of the topic's computer, so a queue that is closed to
    /// everyone stays open to that user.
    fn admit_copies(&mut self) {
        if self.rights.get(&("*".to_owned(), Right::Send)) != Some(&RightsChange::Revoke) {
            return;
        }
        for (topic, _) in self.subscriptions.values() {
            if let Some(Host::Name(computer)) = topic.locator().host() {
                let right = (format!("admin@{computer}"), Right::Send);
                self.rights.entry(right).or_insert(RightsChange::Grant);
            }
        }
    }
}

fn changes_of(rights: &SetupRights) -> impl Iterator<Item = ((String, Right), RightsChange)> {
    let lists = [
        (&rights.grant, RightsChange::Grant),
        (&rights.deny, RightsChange::Deny),
        (&rights.revoke, RightsChange::Revoke),
    ];
    lists.into_iter().flat_map(|(list, change)| {
        list.iter().flat_map(move |(principal, rights)| {
            let principal = principal.trim().to_ascii_lowercase().replace("*@*", "*");
            rights.iter().map(move |right| ((principal.clone(), *right), change))
        })
    })
}

/// The shortest spelling that reads back as the same name.
pub(super) fn short(name: &QueueName) -> String {
    let text = match name.locator() {
        Locator::Private(Host::Local, queue) => queue.clone(),
        Locator::Private(host, queue) => format!("{queue}@{host}"),
        _ => return name.to_string(),
    };
    if text.parse().is_ok_and(|read: QueueName| read == *name) { text } else { name.to_string() }
}

pub(super) fn key_of(name: &QueueName) -> String {
    short(name).to_lowercase()
}

pub(super) fn on_computer(name: &QueueName, computer: &str) -> QueueName {
    with_host(name, Host::Name(computer.to_owned()))
}

pub(super) fn with_host(name: &QueueName, host: Host) -> QueueName {
    let locator = match name.locator() {
        Locator::Public(_, queue) => Locator::Public(host, queue.clone()),
        Locator::Private(_, queue) => Locator::Private(host, queue.clone()),
        _ => return name.clone(),
    };
    QueueName::new(locator, Part::Main)
}
