//! Things as named values in words, so that any two of a kind can be compared and the difference
//! shown.

use std::collections::{BTreeMap, BTreeSet};

use postroad_model::{
    PluginOptions, QueueOptions, QueueProperties, Right, RightsChange, SubscriberOptions,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::share::Want;

/// Values that are the default are left out.
pub(crate) type Fields = BTreeMap<String, String>;

/// Enough of a digest to tell two files apart.
const DIGEST_DIGITS: usize = 16;

impl Want {
    pub(super) fn fields(&self) -> Fields {
        match self {
            Self::User => Fields::new(),
            Self::Queue(queue) => {
                let rights = queue.rights.iter().map(|((who, right), it)| (who, *right, *it));
                of_queue(&queue.properties, rights)
            }
            Self::Subscription { options, .. } => of_subscription(options),
            Self::Setting(value) => of_value(value),
            Self::Right(change) => of_value(change),
            Self::Plugin(plugin) => of_plugin(&plugin.sha256, &plugin.options),
        }
    }
}

pub(super) fn of_queue(
    properties: &QueueProperties,
    rights: impl Iterator<Item = (impl std::fmt::Display, Right, RightsChange)>,
) -> Fields {
    let set = QueueOptions::between(&QueueProperties::default(), properties).to_json();
    let rights = rights.map(|(who, right, it)| (format!("{right} for {who}"), words(&json!(it))));
    set.iter().map(|(name, value)| (name.clone(), words(value))).chain(rights).collect()
}

pub(super) fn of_subscription(options: &SubscriberOptions) -> Fields {
    flatten("", &json!(options)).into_iter().collect()
}

pub(super) fn of_value(value: &impl Serialize) -> Fields {
    Fields::from([("value".to_owned(), words(&json!(value)))])
}

pub(super) fn of_plugin(sha256: &str, options: &PluginOptions) -> Fields {
    let mut fields: Fields = flatten("", &json!(options)).into_iter().collect();
    fields.retain(|name, _| name != "order" || options.order != 0);
    fields.insert("sha256".into(), sha256.chars().take(DIGEST_DIGITS).collect());
    fields
}

/// Such as `quota: 5, retry_limit: 3`.
pub(super) fn listed(fields: &Fields) -> String {
    Vec::from_iter(fields.iter().map(|(name, value)| format!("{name}: {value}"))).join(", ")
}

/// Such as `quota: default -> 5, retry_limit: 3 -> 4`.
pub(crate) fn differences(before: &Fields, after: &Fields) -> String {
    let names = BTreeSet::from_iter(before.keys().chain(after.keys()));
    let changed = names.into_iter().filter(|name| before.get(*name) != after.get(*name));
    let describe = |name: &String| {
        let [old, new] = [before, after].map(|it| it.get(name).map_or("default", String::as_str));
        format!("{name}: {old} -> {new}")
    };
    Vec::from_iter(changed.map(describe)).join(", ")
}

fn flatten(prefix: &str, value: &Value) -> Vec<(String, String)> {
    match value {
        Value::Null => Vec::new(),
        Value::Object(fields) => (fields.iter())
            .flat_map(|(name, value)| flatten(&format!("{prefix}{name}."), value))
            .collect(),
        _ => vec![(prefix.strip_suffix('.').unwrap_or(prefix).to_owned(), words(value))],
    }
}

fn words(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => "none".into(),
        _ => value.to_string(),
    }
}
