//! Whether a computer takes messages, and what else its operator should look into.

use std::{sync::Arc, time::Duration};

use postroad_core::{
    QueueId, View,
    cluster::{LinkState, Topology},
};
use postroad_model::{Health, Hint, OutgoingState, Warning, text};

use super::handles::{Latest, Mailboxes, Writer};
use crate::{
    plugins::Plugins, replication::Replication, status::Status, tasks::Tasks, telemetry::Telemetry,
};

/// A writer that is silent for this long is taken to be stuck on the disk.
const WRITER_PATIENCE: Duration = Duration::from_secs(10);
/// A message that waits less long may only be waiting for a link to be dialled.
const WAITING_GRACE: Duration = Duration::from_secs(5);
/// The most outgoing queues that are named; the others are counted.
const NAMED_OUTGOING: usize = 10;
const NEARLY_FULL_PERCENT: u64 = 90;

pub(crate) struct HealthCheck {
    pub(crate) replication: Arc<Replication>,
    pub(crate) status: Arc<Status>,
    pub(crate) telemetry: Arc<Telemetry>,
    pub(crate) views: Latest<View>,
    pub(crate) topologies: Latest<Arc<Topology>>,
    pub(crate) plugins: Arc<Plugins>,
    pub(crate) writer: Writer,
    pub(crate) mailboxes: Arc<Mailboxes>,
    pub(crate) tasks: Tasks,
}

impl HealthCheck {
    pub(crate) async fn health(&self) -> Health {
        let mut health = Health::default();
        health.computer = self.views.get().me.name.to_string();
        health.problems = self.obstacles().await;
        health.ready = health.problems.is_empty();

        let (view, status) = (self.views.get(), self.status.describe());
        let mut others = status.problems;
        others.extend(self.replication.replica().into_iter().flat_map(|it| it.report().warnings));
        others.extend(quota(&view, status.bytes));
        others.extend(self.plugins.warnings());
        others.extend(view.setup_problems());
        others.extend(self.topologies.get().version_problems());
        others.extend(view.contested_names());
        others.extend(self.routers(&view));
        others.extend(self.outgoing().await);
        if let (count @ 1.., _) = self.dead_letters().await {
            let message = format!(
                "dead letters wait in system:deadletter or system:deadxact, {count} in all; peek at them to see why, and requeue them to send them again"
            );
            others.push(
                Warning::new("dead_letters", message).with_hints([Hint::Peek, Hint::Requeue]),
            );
        }
        let collector = self.telemetry.collector_problem();
        others.extend(collector.map(|problem| Warning::new("collector_failing", problem)));
        others.retain(|other| {
            health
                .problems
                .iter()
                .all(|known| known.code != other.code && known.message != other.message)
        });
        health.problems.extend(others);
        health
    }

    /// Why the computer takes no new messages; nothing if it is ready.
    pub(crate) async fn obstacles(&self) -> Vec<Warning> {
        // The writer checks the free space as it works, so `status` is fresh once it has answered.
        match tokio::time::timeout(WRITER_PATIENCE, self.writer.catch_up()).await {
            Ok(true) if !self.tasks.is_stopping() => {}
            Ok(_) => return vec![not_running()],
            Err(_) => {
                let seconds = WRITER_PATIENCE.as_secs();
                let message = format!("no write has finished in {seconds} s; check the disk");
                return vec![Warning::new("disk_stalled", message)];
            }
        }
        let mut found = self.status.describe().problems;
        found.retain(|problem| problem.code == "disk_full");
        let budget = self.views.get().catalog.computer.properties.dead_letter_quota;
        let (_, held) = self.dead_letters().await;
        if let Some(budget) = budget.filter(|budget| held > 0 && held >= *budget) {
            let message = format!(
                "the dead letters have reached their budget of {}; requeue or receive them",
                text::size(budget)
            );
            found.push(Warning::new("dead_letters_full", message));
        }
        found.extend(self.topologies.get().exclusion().map(|why| Warning::new("shut_out", why)));
        found.extend(self.plugins.obstacles());
        found
    }

    /// How many there are, and their size.
    async fn dead_letters(&self) -> (u64, u64) {
        let plain = self.mailboxes.depth(QueueId::DeadLetter, None).await;
        let transactional = self.mailboxes.depth(QueueId::DeadXact, None).await;
        (plain.messages + transactional.messages, plain.bytes + transactional.bytes)
    }

    /// The routers that this computer is set to stay connected to, and is not.
    fn routers(&self, view: &View) -> Vec<Warning> {
        let (topology, Some(me)) = (self.topologies.get(), view.directory.get(view.me.id)) else {
            return Vec::new();
        };
        let problem = |name: &String| {
            let cause = match view.member(name).map(|router| topology.links.get(&router.id)) {
                Ok(Some(LinkState::Up(_))) => return None,
                // That has a warning of its own.
                Ok(Some(link)) if link.version_mismatch().is_some() => return None,
                Ok(Some(LinkState::Down { reason, .. })) => reason.to_string(),
                Ok(None) => "it has not connected yet".to_owned(),
                Err(error) => error.to_string(),
            };
            Some(Warning::new("link_down", format!("there is no link to {name}: {cause}")))
        };
        me.via.iter().chain(me.link_costs.keys()).filter_map(problem).collect()
    }

    async fn outgoing(&self) -> Vec<Warning> {
        let mut held = self.mailboxes.describe_outgoing().await;
        held.retain(|queue| match queue.state {
            OutgoingState::Waiting => queue.oldest_age >= Some(WAITING_GRACE),
            OutgoingState::Paused => queue.unsent > 0,
            _ => false,
        });
        held.sort_by_key(|queue| std::cmp::Reverse(queue.oldest_age));
        let unnamed = held.split_off(held.len().min(NAMED_OUTGOING)).len();
        let named = held.into_iter().map(|queue| {
            let (why, hints) = match queue.state {
                OutgoingState::Paused => {
                    ("it is paused, until it is resumed".to_owned(), vec![Hint::ResumeOutgoing])
                }
                _ => (queue.last_error.unwrap_or_default(), queue.hints),
            };
            (format!("messages wait in the outgoing queue for {}: {why}", queue.destination), hints)
        });
        let rest = (unnamed > 0).then(|| {
            (
                format!("messages wait in {unnamed} more; list the outgoing queues"),
                vec![Hint::ListOutgoing],
            )
        });
        let warning =
            |(message, hints)| Warning::new("messages_waiting", message).with_hints(hints);
        named.chain(rest).map(warning).collect()
    }
}

pub(crate) fn not_running() -> Warning {
    Warning::new("stopping", "the computer is stopping")
}

fn quota(view: &View, held: u64) -> Option<Warning> {
    let quota = view.catalog.computer.properties.quota?;
    let message = format!(
        "the queues hold {} of the computer's quota of {}; receive messages, or raise it",
        text::size(held),
        text::size(quota)
    );
    (held.saturating_mul(100) >= quota.saturating_mul(NEARLY_FULL_PERCENT))
        .then(|| Warning::new("quota_nearly_full", message).with_hints([Hint::SetComputerQuota]))
}
