//! How the things that a set-up can manage are on this computer.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use postroad_model::{
    ComputerOptions, Permission, PluginOptions, Principal, QueueName, Result, Right, RightsChange,
    SetupPlugin, User,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    fields::{self, Fields},
    share::{Key, QueueWant, Want},
};
use crate::{
    View,
    records::{PLUGIN_PREFIX, QueueRecord, SubscriberRecord},
    state::access,
};

pub(super) type Rights = BTreeMap<(Principal, Right), RightsChange>;

impl View {
    /// How a thing should be, and how it is if it exists, in terms that can be compared.
    pub(crate) fn compare(&self, key: &Key, want: &Want) -> (Fields, Option<Fields>) {
        match (key, want) {
            (Key::Queue(name) | Key::Topic(name), Want::Queue(want)) => {
                let rights = self.permissions_for(want).unwrap_or_default();
                let is_topic = matches!(key, Key::Topic(_));
                let found = self.declared_queue(name).filter(|it| it.topic.is_some() == is_topic);
                let describe = |properties, list: &[Permission]| {
                    let changes = changes_from(&self.new_queues_permissions(), list).into_iter();
                    fields::of_queue(properties, changes.map(|((who, right), it)| (who, right, it)))
                };
                let found = found.map(|it| describe(&it.properties, &it.permissions));
                (describe(&want.properties, &rights), found)
            }
            (Key::Subscriber { topic, queue }, _) => {
                let found = self.declared_subscriber(topic, queue).filter(|it| !it.orphaned);
                (want.fields(), found.map(|it| fields::of_subscription(&it.options)))
            }
            (Key::Setting(name), Want::Setting(value)) => {
                let actual = &self.catalog.computer.properties;
                let mut wanted = actual.clone();
                setting(name, value.clone()).and_then(|it| it.apply_to(&mut wanted)).ok();
                wanted.report_queue = wanted.report_queue.map(|queue| self.absolute(&queue));
                let [wanted, actual] =
                    [&wanted, actual].map(|it| fields::of_value(&json!(it)[name]));
                (wanted, Some(actual))
            }
            (Key::Right(who, right), _) => {
                let actual = self.right_in(self.permissions(None), who, *right);
                (want.fields(), Some(fields::of_value(&actual)))
            }
            (Key::Plugin(name), Want::Plugin(SetupPlugin { sha256, .. })) => {
                let found = self.loaded_plugin(name).map(|(options, file)| {
                    let is_same = self.component(sha256) == Some(&file);
                    fields::of_plugin(if is_same { sha256 } else { "another" }, &options)
                });
                (want.fields(), found)
            }
            _ => (want.fields(), self.catalog.users.get(&key.name()).map(|_| Fields::new())),
        }
    }

    /// The queue or topic of this computer with the name in a key.
    pub(crate) fn declared_queue(&self, name: &str) -> Option<&Arc<QueueRecord>> {
        self.catalog.find(name.parse::<QueueName>().ok()?.locator())
    }

    pub(crate) fn declared_subscriber(
        &self,
        topic: &str,
        queue: &str,
    ) -> Option<&Arc<SubscriberRecord>> {
        self.catalog.subscriber(self.declared_queue(topic)?.number, &queue.parse().ok()?)
    }

    /// Whom the set-up acts as on this computer.
    pub fn own_admin(&self) -> User {
        User::new(User::ADMIN, &self.me.name).expect("the computer's name has been checked")
    }

    pub(super) fn new_queues_permissions(&self) -> Vec<Permission> {
        access::of_new_queue(&self.own_admin()).to_vec()
    }

    pub(crate) fn permissions_for(&self, want: &QueueWant) -> Result<Vec<Permission>> {
        let mut list = self.new_queues_permissions();
        for ((who, right), change) in &want.rights {
            access::change(
                &mut list,
                *change,
                &Principal::parse_on(who, &self.me.name)?,
                &[*right],
            );
        }
        Ok(list)
    }

    /// What a list says of one principal's right.
    pub(crate) fn right_in(&self, list: &[Permission], who: &str, right: Right) -> RightsChange {
        let principal = Principal::parse_on(who, &self.me.name).ok();
        let said = principal.and_then(|principal| entries(list).remove(&(principal, right)));
        said.unwrap_or(RightsChange::Revoke)
    }

    /// The options and the file of a stored plugin.
    pub(crate) fn loaded_plugin(&self, name: &str) -> Option<(PluginOptions, Bytes)> {
        #[derive(Deserialize)]
        struct Header {
            options: PluginOptions,
        }
        let stored = self.catalog.attachments.get(&format!("{PLUGIN_PREFIX}{name}"))?;
        let end = stored.iter().position(|byte| *byte == b'\n')?;
        let Header { options } = serde_json::from_slice(&stored[..end]).ok()?;
        Some((options, stored.slice(end + 1..)))
    }
}

/// Options that set one property, named as it is shown.
pub(crate) fn setting(name: &str, value: Value) -> Result<ComputerOptions> {
    ComputerOptions::from_json([(name.to_owned(), value)].into_iter().collect())
}

/// What turns one list into another.
pub(super) fn changes_from(before: &[Permission], after: &[Permission]) -> Rights {
    let (before, mut changes) = (entries(before), entries(after));
    for (right, earlier) in before {
        match changes.get(&right) {
            Some(later) if *later == earlier => drop(changes.remove(&right)),
            Some(_) => {}
            None => drop(changes.insert(right, RightsChange::Revoke)),
        }
    }
    changes
}

fn entries(list: &[Permission]) -> Rights {
    let mut all = Rights::new();
    for Permission { principal, allow, deny, .. } in list {
        for (rights, change) in [(allow, RightsChange::Grant), (deny, RightsChange::Deny)] {
            all.extend(rights.iter().map(|right| ((principal.clone(), *right), change)));
        }
    }
    all
}
