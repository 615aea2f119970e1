//! Which of a set-up's private queues are transactional. The directory does not list those.

use std::collections::BTreeMap;

use postroad_model::{QueueName, SetupGroup, internal::Locator};
use serde_json::Value;

/// For the name of each private queue in lower case, the groups that give its kind, by position.
#[derive(Clone, Debug)]
pub(super) struct Kinds(BTreeMap<String, Vec<(usize, bool)>>);

impl Kinds {
    pub(super) fn of(groups: &[SetupGroup]) -> Self {
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        for (position, group) in groups.iter().enumerate() {
            for queue in &group.queues {
                if let Some(&Value::Bool(kind)) = queue.properties.to_json().get("transactional")
                    && let Some(name) = queue.name.parse().ok().as_ref().and_then(private_name)
                {
                    kinds.entry(name).or_default().push((position, kind));
                }
            }
        }
        Self(kinds)
    }

    /// The latest first, since that wins.
    pub(super) fn given_for(&self, queue: &QueueName) -> impl Iterator<Item = (usize, bool)> {
        private_name(queue).and_then(|name| self.0.get(&name)).into_iter().flatten().rev().copied()
    }
}

fn private_name(queue: &QueueName) -> Option<String> {
    let Locator::Private(_, name) = queue.locator() else { return None };
    Some(name.to_lowercase())
}
