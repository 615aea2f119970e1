//! The store, as the engine's state machine.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures_util::{Stream, TryStreamExt};
use openraft::{
    EntryPayload, RaftSnapshotBuilder,
    storage::{EntryResponder, RaftStateMachine},
    type_config::alias,
};
use parking_lot::Mutex;
use postroad_model::Result;
use tokio::sync::{Semaphore, watch};

use crate::{
    damage::{for_replica, unfit},
    engine::{Entry, LogId, Order, StoredMembership, Types},
    files::{self, Temporary},
    lineage::Point,
    planted::{self, Bug},
    shared_store::{Fatal, SharedStore},
    state::State,
};

pub(crate) type Raft = openraft::Raft<Types, Machine>;
pub(crate) type Snapshot = alias::SnapshotOf<Types, Content>;
pub(crate) type SnapshotMeta = alias::SnapshotMetaOf<Types>;

/// A follower gathers at most this much of commits before it writes them. It must apply them before
/// it can lead.
const GATHERED_BYTES: usize = 8 << 20;

/// The content of a snapshot.
pub(crate) enum Content {
    /// A store that is in use. It is copied only when someone can take the copy, which then shows
    /// the snapshot's position or a later one.
    Live(Arc<SharedStore>),
    Copy(Temporary),
}

impl Content {
    /// If need be, makes a copy in `directory`. It blocks.
    pub(crate) fn into_copy(self, directory: &Path) -> Result<Temporary> {
        match self {
            Self::Copy(copy) => Ok(copy),
            Self::Live(store) => {
                let name = format!("{}{}", files::OUTGOING, rand::random::<u64>());
                let copy = Temporary(directory.join(name));
                store.get()?.checkpoint(&copy.0).map(|()| copy)
            }
        }
    }
}

/// Commits of another leader that the engine counts as applied, and the store does not show yet.
/// They are in the log, which is purged only as far as the store shows.
#[derive(Default)]
struct Gathered {
    entries: Vec<Entry>,
    bytes: usize,
}

#[derive(Clone)]
pub(crate) struct Machine {
    data: PathBuf,
    pub(crate) store: Arc<SharedStore>,
    /// As the store shows it.
    pub(crate) state: watch::Sender<State>,
    /// Whoever writes to the store holds this lock.
    gathered: Arc<tokio::sync::Mutex<Gathered>>,
    /// The last position up to which the store is synced.
    synced: Arc<Mutex<Option<SnapshotMeta>>>,
    /// Has one permit, which a run keeps.
    pub(crate) holds: Arc<Semaphore>,
    fatal: Fatal,
}

impl Machine {
    pub(crate) fn new(data: &Path, store: Arc<SharedStore>, state: State, fatal: Fatal) -> Self {
        let (data, state) = (data.to_owned(), watch::Sender::new(state));
        Self {
            data,
            store,
            state,
            gathered: Arc::default(),
            synced: Arc::default(),
            holds: Arc::new(Semaphore::new(1)),
            fatal,
        }
    }

    /// The last entry that the store shows.
    pub(crate) fn applied(&self) -> Option<Point> {
        self.state.borrow().applied.point()
    }

    /// The index after the last entry that was applied.
    pub(crate) fn applied_end(&self) -> u64 {
        self.state.borrow().applied.place.map_or(0, |place| place.index + 1)
    }

    /// Has the store show all that the engine has applied.
    pub(crate) async fn catch_up(&self) -> io::Result<()> {
        self.write(Vec::new()).await
    }

    /// Writes what is gathered, and then each of these entries.
    async fn write(&self, entries: Vec<EntryResponder<Types>>) -> io::Result<()> {
        // The lock goes with the work, which outlasts a caller that is cancelled.
        let mut gathered = self.gathered.clone().lock_owned().await;
        if entries.is_empty() && gathered.entries.is_empty() {
            return Ok(());
        }
        self.blocking(move |machine| {
            let (store, mut state) = (machine.store.get()?, machine.state.borrow().clone());
            let earlier = std::mem::take(&mut *gathered).entries;
            if !earlier.is_empty() {
                state.apply_together(earlier, &store)?;
                machine.show(&state);
            }
            for (entry, responder) in entries {
                let is_taken = state.apply(entry, &store)?;
                machine.show(&state);
                responder.into_iter().for_each(|responder| responder.send(is_taken));
            }
            Ok(())
        })
        .await
    }

    fn show(&self, state: &State) {
        self.state.send_modify(|shown| {
            (shown.applied, shown.attachments) = (state.applied, state.attachments);
            if shown.group != state.group {
                shown.group = state.group.clone();
            }
        });
    }

    fn meta(&self) -> SnapshotMeta {
        let state = self.state.borrow();
        let last_log_id = state.applied.place.map(LogId::from);
        SnapshotMeta { last_log_id, last_membership: state.group.roster.clone().into() }
    }

    fn snapshot(&self, meta: SnapshotMeta) -> Snapshot {
        Snapshot { meta, snapshot: Content::Live(self.store.clone()) }
    }

    async fn blocking(
        &self,
        work: impl FnOnce(&Self) -> Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let machine = self.clone();
        let outcome = tokio::task::spawn_blocking(move || work(&machine)).await?;
        outcome.map_err(|error| self.fatal.raise(for_replica(error)))
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Content;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        self.catch_up().await?;
        let SnapshotMeta { last_log_id, last_membership } = self.meta();
        Ok((last_log_id, last_membership))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let entries: Vec<_> = entries.try_collect().await?;
        let unawaited_bytes = |it: &EntryResponder<Types>| match (&it.0.payload, &it.1) {
            (EntryPayload::Normal(Order::Commit { encoded, .. }), None) => Some(encoded.len()),
            _ => None,
        };
        if let Some(bytes) = entries.iter().map(unawaited_bytes).sum::<Option<usize>>() {
            let mut gathered = self.gathered.lock().await;
            if gathered.bytes + bytes <= GATHERED_BYTES {
                gathered.bytes += bytes;
                gathered.entries.extend(entries.into_iter().map(|(entry, _)| entry));
                return Ok(());
            }
        }
        let begins = |it: &EntryResponder<Types>| {
            matches!(it.0.payload, EntryPayload::Normal(Order::Begin(_)))
        };
        let _no_run =
            if entries.iter().any(begins) { self.holds.acquire().await.ok() } else { None };
        self.write(entries).await
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, content: Content) -> io::Result<()> {
        let mut gathered = self.gathered.clone().lock_owned().await;
        self.blocking(move |machine| {
            *gathered = Gathered::default();
            let copy = content.into_copy(&machine.data.join(files::DIRECTORY))?;
            machine.store.replace(|| files::install(&machine.data, &copy.0))?;
            let state = State::read(&*machine.store.get()?)?;
            let state = state.ok_or_else(|| unfit("its snapshot is of no group"))?;
            machine
                .state
                .send_modify(|it| *it = State { attachments: it.attachments + 1, ..state });
            Ok(())
        })
        .await?;
        *self.synced.lock() = Some(meta.clone());
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.synced.lock().clone().map(|meta| self.snapshot(meta)))
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = Content;

    /// It only syncs the store, so that the log can be purged up to there.
    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        self.catch_up().await?;
        let meta = self.meta();
        if !planted::is(Bug::PurgeBeforeSync) {
            // A store that is being replaced needs no sync, and the new one comes synced.
            self.blocking(|machine| machine.store.get().map_or(Ok(()), |store| store.sync()))
                .await?;
        }
        let mut synced = self.synced.lock();
        if synced.as_ref().is_none_or(|synced| synced.last_log_id < meta.last_log_id) {
            *synced = Some(meta.clone());
        }
        Ok(self.snapshot(meta))
    }
}
