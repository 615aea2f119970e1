//! The mistakes that a set-up shows by itself, whatever the cluster is like.

use std::collections::BTreeSet;

use super::declared::{
    Setup, SetupGroup, SetupPlugin, SetupQueue, SetupRights, SetupSubscription, SetupTopic,
    SetupUser,
};
use crate::{
    Principal, QueueName, QueueOptions, QueueProperties, Result, Right, User, error,
    internal::{Host, Locator, Part},
    limits, refuse, text,
};

/// Stands in for whichever computer applies the set-up.
const SOME_COMPUTER: &str = "computer";
const TOPIC_PROPERTIES: [&str; 4] = ["transactional", "label", "privacy", "require_authentication"];

impl Setup {
    /// Fails at the first mistake that needs no cluster to see. Each part has a `check` of its own.
    pub fn check(&self) -> Result<()> {
        self.groups.iter().zip(1..).try_for_each(|(group, number)| {
            group.check().map_err(|cause| error!(InvalidArgument, "in group {number}, {cause}"))
        })
    }
}

impl SetupGroup {
    /// Checks each part, and that none is declared twice.
    pub fn check(&self) -> Result<()> {
        if self.computers.is_empty() {
            refuse!(InvalidArgument, "no computers are chosen; give a name, a pattern or a tag");
        }
        self.rights.check(Right::OF_COMPUTER)?;
        self.users.iter().try_for_each(SetupUser::check)?;
        self.queues.iter().try_for_each(SetupQueue::check)?;
        self.topics.iter().try_for_each(SetupTopic::check)?;
        self.plugins.iter().try_for_each(SetupPlugin::check)?;
        let mut queues = BTreeSet::new();
        for name in
            self.queues.iter().map(|it| &it.name).chain(self.topics.iter().map(|it| &it.name))
        {
            if !queues.insert(name.parse::<QueueName>()?.key()) {
                refuse!(InvalidArgument, "{name} is declared twice; keep one");
            }
        }
        let mut plugins = BTreeSet::new();
        match self.plugins.iter().find(|plugin| !plugins.insert(&plugin.name)) {
            Some(SetupPlugin { name, .. }) => {
                refuse!(InvalidArgument, "two plugins are called {name}; give each its own name")
            }
            None => Ok(()),
        }
    }
}

impl SetupRights {
    /// Checks the principals, and that each right is one of `known` and is named once.
    pub fn check(&self, known: &[Right]) -> Result<()> {
        let mut named = BTreeSet::new();
        for (text, rights) in [&self.grant, &self.deny, &self.revoke].into_iter().flatten() {
            let principal = Principal::parse_on(text, SOME_COMPUTER)?;
            for right in BTreeSet::from_iter(rights) {
                if !known.contains(right) {
                    let known = Vec::from_iter(known.iter().map(Right::to_string)).join(", ");
                    refuse!(InvalidArgument, "{right} is not a right here; use {known}");
                }
                if !named.insert((principal.clone(), right)) {
                    refuse!(
                        InvalidArgument,
                        "the {right} right of {text} is set twice; grant, deny or revoke it once"
                    );
                }
            }
        }
        Ok(())
    }
}

impl SetupUser {
    /// Checks the name.
    pub fn check(&self) -> Result<()> {
        let user = User::new(&self.name, SOME_COMPUTER)?;
        if [User::ADMIN, User::SYSTEM, User::SRMP].contains(&user.name()) {
            let name = &self.name;
            refuse!(InvalidName, "every computer has the user {name} already; leave it out");
        }
        Ok(())
    }
}

impl SetupQueue {
    /// Checks the name, the properties, the rights and the subscriptions.
    pub fn check(&self) -> Result<()> {
        check_own(&self.name, &self.properties, &self.rights)?;
        self.subscribe.iter().try_for_each(SetupSubscription::check)
    }
}

impl SetupTopic {
    /// Checks the name, the properties and the rights.
    pub fn check(&self) -> Result<()> {
        let fields = self.properties.to_json();
        if let Some(key) = fields.keys().find(|key| !TOPIC_PROPERTIES.contains(&key.as_str())) {
            refuse!(InvalidArgument, "a topic has no {key}; set it on the subscribing queues");
        }
        check_own(&self.name, &self.properties, &self.rights)
    }
}

impl SetupSubscription {
    /// Checks the topic's name and the filters.
    pub fn check(&self) -> Result<()> {
        if !is_path(&self.topic.parse()?) {
            let topic = &self.topic;
            refuse!(InvalidName, "{topic} is not a topic's name; write one such as prices@hq");
        }
        self.options.check()
    }
}

impl SetupPlugin {
    /// Checks the digest. The name and the settings are checked when the set-up is applied.
    pub fn check(&self) -> Result<()> {
        let Self { name, sha256, .. } = self;
        if sha256.len() != 64 || !sha256.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f')) {
            refuse!(
                InvalidArgument,
                "the plugin {name} has no SHA-256; give 64 hexadecimal digits in lower case"
            );
        }
        Ok(())
    }
}

fn is_path(name: &QueueName) -> bool {
    matches!(name.locator(), Locator::Public(..) | Locator::Private(..))
        && *name.part() == Part::Main
}

fn check_own(name: &str, options: &QueueOptions, rights: &SetupRights) -> Result<()> {
    let parsed: QueueName = name.parse()?;
    if !is_path(&parsed) || parsed.locator().host() != Some(Host::Local) {
        refuse!(
            InvalidName,
            r"{name} cannot be declared; give a name without a computer, such as orders, or .\orders for a public queue"
        );
    }
    let mut properties = QueueProperties::default();
    options.apply_to(&mut properties)?;
    if text::characters(&properties.label) > limits::QUEUE_NAME_CHARACTERS {
        refuse!(
            LabelTooLong,
            "the label of {name} has more than {} characters; shorten it",
            limits::QUEUE_NAME_CHARACTERS
        );
    }
    rights.check(Right::OF_QUEUE)
}
