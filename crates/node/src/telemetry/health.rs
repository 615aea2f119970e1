//! Whether a computer takes messages, and what else its operator should look into.

use std::time::Duration;

use postroad_core::{QueueId, View, cluster::Link};
use postroad_model::{Health, OutgoingState, Warning, text};

use crate::{Node, shared::Shared};

/// A writer that is silent for this long is taken to be stuck on the disk.
const WRITER_PATIENCE: Duration = Duration::from_secs(10);
/// A message that waits less long may only be waiting for a link to be dialled.
const WAITING_GRACE: Duration = Duration::from_secs(5);
/// The most outgoing queues that are named; the others are counted.
const NAMED_OUTGOING: usize = 10;
const NEARLY_FULL_PERCENT: u64 = 90;

impl Node {
    /// Why the computer takes no new messages; nothing if it is ready.
    pub async fn obstacles(&self) -> Vec<Warning> {
        obstacles(&self.shared).await
    }
}

pub(crate) async fn health(shared: &Shared) -> Health {
    let mut health = Health::default();
    health.computer = shared.name().to_owned();
    health.problems = obstacles(shared).await;
    health.ready = health.problems.is_empty();

    let (view, status) = (shared.view(), shared.status.describe());
    let mut others = status.problems;
    others.extend(quota(&view, status.bytes));
    others.extend(shared.policies.plugins.warnings());
    others.extend(routers(shared, &view));
    others.extend(outgoing(shared).await);
    if let (count @ 1.., _) = dead_letters(shared).await {
        let message = format!(
            "dead letters wait in system:deadletter or system:deadxact, {count} in all; `postroad peek` says why, and `postroad requeue` sends them again"
        );
        others.push(Warning::new("dead_letters", message));
    }
    let export = shared.telemetry.export.as_ref();
    let collector = export.and_then(|export| export.state.problem.lock().clone());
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

async fn obstacles(shared: &Shared) -> Vec<Warning> {
    // The writer looks at the disk as it answers.
    match tokio::time::timeout(WRITER_PATIENCE, shared.writer.catch_up()).await {
        Ok(true) if !shared.stopping.is_cancelled() => {}
        Ok(_) => return vec![Warning::new("stopping", "the computer is stopping")],
        Err(_) => {
            let seconds = WRITER_PATIENCE.as_secs();
            let message = format!("no write has finished in {seconds} s; check the disk");
            return vec![Warning::new("disk_stalled", message)];
        }
    }
    let mut found = shared.status.describe().problems;
    found.retain(|problem| problem.code == "disk_full");
    let budget = shared.view().catalog.computer.properties.dead_letter_quota;
    let (_, held) = dead_letters(shared).await;
    if let Some(budget) = budget.filter(|budget| held > 0 && held >= *budget) {
        let message = format!(
            "the dead letters have reached their budget of {}; requeue or receive them",
            text::size(budget)
        );
        found.push(Warning::new("dead_letters_full", message));
    }
    found.extend(shared.topology().exclusion().map(|why| Warning::new("shut_out", why)));
    found.extend(shared.policies.plugins.obstacles());
    found
}

/// How many there are, and their size.
async fn dead_letters(shared: &Shared) -> (u64, u64) {
    let plain = shared.actors.depth(QueueId::DeadLetter, None).await;
    let transactional = shared.actors.depth(QueueId::DeadXact, None).await;
    (plain.messages + transactional.messages, plain.bytes + transactional.bytes)
}

fn quota(view: &View, held: u64) -> Option<Warning> {
    let quota = view.catalog.computer.properties.quota?;
    let message = format!(
        "the queues hold {} of the computer's quota of {}; receive messages, or raise it with `postroad computer set --quota`",
        text::size(held),
        text::size(quota)
    );
    (held.saturating_mul(100) >= quota.saturating_mul(NEARLY_FULL_PERCENT))
        .then(|| Warning::new("quota_nearly_full", message))
}

/// The routers that this computer is set to stay connected to, and is not.
fn routers(shared: &Shared, view: &View) -> Vec<Warning> {
    let (topology, Some(me)) = (shared.topology(), view.directory.get(view.me.id)) else {
        return Vec::new();
    };
    let problem = |name: &String| {
        let cause = match view.member(name).map(|router| topology.links.get(&router.id)) {
            Ok(Some(Link::Up(_))) => return None,
            Ok(Some(Link::Down { error, .. })) => error.clone(),
            Ok(None) => "it has not connected yet".to_owned(),
            Err(error) => error.to_string(),
        };
        Some(Warning::new("link_down", format!("there is no link to {name}: {cause}")))
    };
    me.via.iter().chain(me.links.keys()).filter_map(problem).collect()
}

async fn outgoing(shared: &Shared) -> Vec<Warning> {
    let mut held = shared.actors.describe_outgoing().await;
    held.retain(|queue| match queue.state {
        OutgoingState::Waiting => queue.oldest_age >= Some(WAITING_GRACE),
        OutgoingState::Paused => queue.unsent > 0,
        _ => false,
    });
    held.sort_by_key(|queue| std::cmp::Reverse(queue.oldest_age));
    let unnamed = held.split_off(held.len().min(NAMED_OUTGOING)).len();
    let named = held.into_iter().map(|queue| {
        let why = match queue.state {
            OutgoingState::Paused => "it is paused, until `postroad outgoing resume`".to_owned(),
            _ => queue.last_error.unwrap_or_default(),
        };
        format!("messages wait in the outgoing queue for {}: {why}", queue.destination)
    });
    let rest = (unnamed > 0).then(|| {
        format!("messages wait in {unnamed} more; `postroad outgoing list` shows them all")
    });
    named.chain(rest).map(|message| Warning::new("messages_waiting", message)).collect()
}
