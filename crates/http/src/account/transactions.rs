//! A user's open transactions, and the outcomes of their latest commits.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use postroad_client::{
    Client, Committed, Draft, LookupId, Message, QueueName, Reader, Transaction,
};
use postroad_model::{error, refuse};
use tokio::sync::SetOnce;

use super::reading::{Choice, Source};
use crate::{
    leases::{Lease, Leases},
    limits,
    memory::{Budget, Charge},
    problem::Result,
};

/// What it takes to remember a received message, which stays on disk.
const HELD_MESSAGE_BYTES: usize = 64;

pub(crate) struct Transactions {
    client: Client,
    memory: Arc<Budget>,
    open: Leases<Slot>,
    /// The latest commits, so that a caller who missed the answer can ask again.
    commits: Mutex<VecDeque<(String, Arc<Outcome>)>>,
}

/// Empty once the transaction is committed or aborted.
type Slot = tokio::sync::Mutex<Option<Open>>;
type Outcome = SetOnce<Result<Committed>>;

struct Open {
    transaction: Transaction,
    /// The reader of each queue that a request has named, by the name's key.
    opened: HashMap<String, Reader>,
    received: HashMap<LookupId, Reader>,
    memory: Charge,
}

impl Transactions {
    pub(crate) fn new(client: Client, memory: Arc<Budget>) -> Self {
        Self { client, memory, open: Leases::new("transaction"), commits: Mutex::default() }
    }

    /// Returns the id of the new transaction.
    pub(crate) fn begin(&self, length: Duration) -> Result<String> {
        let open = Open {
            transaction: self.client.transaction(),
            opened: HashMap::new(),
            received: HashMap::new(),
            memory: self.memory.charge(0)?,
        };
        self.open.grant(Some(open).into(), length)
    }

    pub(crate) fn renew(&self, id: &str) -> Result<Duration> {
        self.open.renew(id)
    }

    pub(crate) async fn send(&self, id: &str, to: &str, drafts: Vec<Draft>) -> Result<()> {
        let lease = self.open.get(id)?;
        let memory = self.memory.charge(drafts.iter().map(Draft::memory_size).sum())?;
        let mut open = self.enter(&lease).await?;
        open.transaction.send_all(to, drafts)?;
        open.memory.merge(memory);
        Ok(())
    }

    /// The transaction's reader of a queue, opened at its first use.
    pub(crate) async fn reader(&self, id: &str, queue: QueueName) -> Result<Reader> {
        let lease = self.open.get(id)?;
        let mut open = self.enter(&lease).await?;
        if let Some(reader) = open.opened.get(&queue.key()) {
            return Ok(reader.clone());
        }
        let reader = self.client.open(&queue).await?;
        open.opened.insert(queue.key(), reader.clone());
        Ok(reader)
    }

    pub(crate) async fn receive(&self, id: &str, source: Source<'_>) -> Result<Vec<Message>> {
        let lease = self.open.get(id)?;
        let receive = async {
            let mut open = self.enter(&lease).await?;
            // Charged first: once the transaction holds a message, the caller must be told of it.
            let mut memory = self.memory.charge(limits::READ_MESSAGES * HELD_MESSAGE_BYTES)?;
            let (reader, messages) = match source {
                Source::Reader(reader, Choice { select, count, wait }) => {
                    (reader, open.transaction.receive_many(reader, select, count, wait).await?)
                }
                Source::Cursor(reader, cursor, wait) => {
                    (reader, Vec::from_iter(open.transaction.receive_at(cursor, wait).await?))
                }
            };
            open.received.extend(messages.iter().map(|held| (held.lookup_id(), reader.clone())));
            if let Some(used) = memory.split(messages.len() * HELD_MESSAGE_BYTES) {
                open.memory.merge(used);
            }
            Ok(messages)
        };
        lease.unless_ended(receive).await
    }

    pub(crate) async fn move_message(
        &self,
        id: &str,
        reader: &Reader,
        lookup: LookupId,
        to: QueueName,
    ) -> Result<()> {
        let lease = self.open.get(id)?;
        let (mut open, memory) =
            (self.enter(&lease).await?, self.memory.charge(HELD_MESSAGE_BYTES)?);
        open.transaction.move_message(reader, lookup, to).await?;
        open.memory.merge(memory);
        Ok(())
    }

    pub(crate) async fn reject(&self, id: &str, lookup: LookupId) -> Result<()> {
        let lease = self.open.get(id)?;
        let open = &mut *self.enter(&lease).await?;
        // The lookup id alone is enough: a transaction receives from one computer, which never
        // gives the same id to two messages.
        let Some(reader) = open.received.get(&lookup) else {
            refuse!(
                MessageNotFound,
                "the transaction holds no message {lookup}; receive it in the transaction first"
            );
        };
        Ok(open.transaction.reject(reader, lookup)?)
    }

    pub(crate) async fn abort(&self, id: &str) -> Result<()> {
        let lease = self.open.end(id)?;
        if let Some(open) = lease.lock().await.take() {
            open.transaction.abort().await?;
        }
        Ok(())
    }

    /// Commits, or repeats the outcome of a recent commit with this id.
    pub(crate) async fn commit(&self, id: String, key: Option<String>) -> Result<Committed> {
        self.begin_commit(id, key)?.wait().await.clone()
    }

    /// Waits for the request before this one, since a transaction does one thing at a time.
    async fn enter<'a>(
        &self,
        lease: &'a Lease<Slot>,
    ) -> Result<tokio::sync::MappedMutexGuard<'a, Open>> {
        let open = tokio::sync::MutexGuard::try_map(lease.lock().await, Option::as_mut);
        open.map_err(|_| self.open.unknown().into())
    }

    /// Begins the commit unless it has begun. It runs on even if the caller hangs up.
    fn begin_commit(&self, id: String, key: Option<String>) -> Result<Arc<Outcome>> {
        let mut commits = self.commits.lock();
        let lease = match self.open.end(&id) {
            Ok(lease) => lease,
            Err(_) => {
                let earlier = commits.iter().rev().find(|(committed, _)| *committed == id);
                return earlier.map(|(_, outcome)| outcome.clone()).ok_or_else(|| {
                    error!(
                        InvalidHandle,
                        "this transaction was aborted, ran out, or is no longer remembered; do it again, with the same Idempotency-Key if it may have been committed"
                    )
                    .into()
                });
            }
        };
        let outcome = Arc::new(Outcome::new());
        forget_oldest(&mut commits);
        commits.push_back((id, outcome.clone()));
        let (told, unknown) = (outcome.clone(), self.open.unknown());
        tokio::spawn(async move {
            let committed = match lease.lock().await.take() {
                Some(open) => {
                    let Open { transaction, memory: _memory, .. } = open;
                    drop((open.opened, open.received));
                    commit_with(transaction, key).await
                }
                None => Err(unknown),
            };
            let _ = told.set(committed.map_err(Into::into));
        });
        Ok(outcome)
    }
}

fn forget_oldest(commits: &mut VecDeque<(String, Arc<Outcome>)>) {
    let mut ids = 0;
    let fits = |(_, outcome): &&(String, Arc<Outcome>)| {
        ids += outcome.get().and_then(|all| all.as_ref().ok()).map_or(0, |all| all.sent.len());
        ids <= limits::REMEMBERED_IDS
    };
    let kept = commits.iter().rev().take(limits::REMEMBERED_COMMITS - 1).take_while(fits).count();
    commits.drain(..commits.len() - kept);
}

pub(crate) async fn commit_with(
    transaction: Transaction,
    key: Option<String>,
) -> postroad_client::Result<Committed> {
    match key {
        Some(key) => transaction.commit_once(key).await,
        None => transaction.submit().await?.await,
    }
}
