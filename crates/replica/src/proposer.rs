//! The commit log of a leader's run.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream::FuturesOrdered};
use openraft::{
    errors::{ClientWriteError, ForwardReason},
    impls::ProgressResponder,
};
use parking_lot::Mutex;
use postroad_core::{Commit, pipeline::CommitLog};
use postroad_model::Result;
use postroad_store::encode_commit;
use tokio::{sync::mpsc, time::sleep};

use crate::{engine::Order, group::Group, planted};

/// A leader proposes no more while this much awaits the disk of its own log. Its followers can
/// commit without it.
const UNSYNCED_BYTES: u64 = 64 << 20;
const PAUSE: Duration = Duration::from_millis(5);

/// A commit is durable once a majority has it and this replica's store shows it. Express messages
/// are no exception. If the lead is lost, no more become durable, and the run must be dropped.
pub struct ReplicatedLog {
    commits: mpsc::UnboundedSender<(u64, Order)>,
    durable: Arc<AtomicU64>,
}

impl CommitLog for ReplicatedLog {
    fn append(&mut self, commit: Commit) -> Result<()> {
        let (number, mut encoded) = (commit.number, Vec::new());
        encode_commit(&commit, &mut encoded);
        encoded.shrink_to_fit();
        let decided = Arc::new(Mutex::new(Some(commit)));
        self.commits.send((number, Order::Commit { encoded: encoded.into(), decided })).ok();
        Ok(())
    }

    fn durable(&mut self) -> Result<u64> {
        Ok(self.durable.load(Ordering::Acquire))
    }
}

/// What became of an order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Applied,
    /// It is in the log, but was not the next commit.
    PassedOver,
    /// It is not in the log, since the leader has not heard from a majority for a moment.
    Refused,
    /// The lead has changed, and it may or may not be committed.
    Unknown,
}

/// Hands an order to the engine, and returns the wait for its fate.
pub(crate) async fn submit(
    group: &Group,
    term: u64,
    order: Order,
) -> impl Future<Output = Fate> + use<> {
    let (responder, answer) = ProgressResponder::complete_only();
    let is_refused = matches!(order, Order::Commit { .. }) && planted::refuses();
    if !is_refused {
        group.raft.write(order).with_leader(term).responder(responder).await.ok();
    }
    async move {
        if is_refused {
            // Time for the next commit to get in.
            sleep(10 * PAUSE).await;
            return Fate::Refused;
        }
        match answer.await {
            Ok(Ok(written)) if written.data => Fate::Applied,
            Ok(Ok(_)) => Fate::PassedOver,
            Ok(Err(ClientWriteError::ForwardToLeader(refusal)))
                if refusal.reason == ForwardReason::LeaseExpired =>
            {
                Fate::Refused
            }
            _ => Fate::Unknown,
        }
    }
}

/// Returns the log of a run whose commits up to `after` are durable, and the task that feeds the
/// engine. That ends when the log is dropped or can commit no more.
pub(crate) fn start(
    group: Arc<Group>,
    term: u64,
    after: u64,
    wake: impl Fn() + Send + Sync,
) -> (ReplicatedLog, impl Future<Output = ()> + Send) {
    let ((commits, waiting), durable) =
        (mpsc::unbounded_channel(), Arc::new(AtomicU64::new(after)));
    let log = ReplicatedLog { commits, durable: durable.clone() };
    let task = async move {
        let tell = |number| {
            durable.store(number, Ordering::Release);
            wake();
        };
        tokio::select! {
            _ = propose(&group, term, waiting, tell) => {}
            () = group.deposed(term) => {}
        }
    };
    (log, task)
}

async fn propose(
    group: &Group,
    term: u64,
    mut waiting: mpsc::UnboundedReceiver<(u64, Order)>,
    tell: impl Fn(u64),
) -> Option<()> {
    let (mut pending, mut fates) = (VecDeque::new(), FuturesOrdered::new());
    let mut refused_since = None;
    loop {
        let fate = tokio::select! {
            biased;
            Some(fate) = fates.next() => fate,
            next = waiting.recv() => {
                let (number, order) = next?;
                while is_log_behind(group) {
                    sleep(PAUSE).await;
                }
                pending.push_back((number, order.clone()));
                fates.push_back(submit(group, term, order).await);
                continue;
            }
        };
        match fate {
            Fate::Applied => {
                tell(pending.pop_front()?.0);
                refused_since = None;
            }
            Fate::Refused => {
                if refused_since.get_or_insert_with(Instant::now).elapsed()
                    > group.site.settings.stall()
                {
                    return None;
                }
                // The stores pass over any later ones that the engine took, so all go in again.
                while fates.next().await.is_some() {}
                sleep(PAUSE).await;
                for (_, order) in &pending {
                    fates.push_back(submit(group, term, order.clone()).await);
                }
            }
            Fate::PassedOver | Fate::Unknown => return None,
        }
    }
}

fn is_log_behind(group: &Group) -> bool {
    let log = group.log.index.lock();
    log.bytes_between(log.synced_end, u64::MAX) > UNSYNCED_BYTES
}
