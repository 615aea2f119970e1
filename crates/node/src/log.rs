//! The commit log of a computer without replicas: RocksDB's own write-ahead log.
//!
//! A commit is written and synced in one call, so the store never shows one that is not durable.

use std::{
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
};

use postroad_core::{Commit, pipeline::CommitLog};
use postroad_model::{Error, Result, error};
use postroad_store::Store;

/// A commit with fewer changes is written on the writer's own thread if the log's is idle, since
/// handing it over would cost more than the overlap gains.
const OVERLAPPED_CHANGES: usize = 64;
/// With fewer cores, sessions and clients leave none free for the overlap, and it only costs.
const OVERLAP_CORES: usize = 3;

/// What a log calls, from any thread, whenever [`CommitLog::durable`] has news for the writer.
pub type Wake = Box<dyn Fn() + Send + Sync>;

/// Writes large commits on a thread of its own, so that the next batch is decided meanwhile.
/// Dropping it waits for that thread.
pub struct LocalLog {
    store: Arc<Store>,
    overlaps: bool,
    appended: u64,
    durable: u64,
    commits: Option<mpsc::Sender<Commit>>,
    written: mpsc::Receiver<Result<u64>>,
    thread: Option<JoinHandle<()>>,
}

impl LocalLog {
    pub fn start(store: Arc<Store>, wake: Wake) -> Result<Self> {
        Self::after(0, store, wake)
    }

    /// For a run whose commits up to this number are in the store already.
    pub(crate) fn after(durable: u64, store: Arc<Store>, wake: Wake) -> Result<Self> {
        let ((commits, waiting), (done, written)) = (mpsc::channel::<Commit>(), mpsc::channel());
        let writing = store.clone();
        let write = move || {
            for commit in waiting {
                let outcome = writing.write(&commit.changes, commit.sync).map(|()| commit.number);
                let failed = outcome.is_err();
                done.send(outcome).ok();
                wake();
                if failed {
                    // Later commits rest on this one.
                    return;
                }
            }
        };
        let thread = thread::Builder::new().name("log".into()).spawn(write);
        let thread = thread.map_err(|cause| error!(Io, "cannot start a thread: {cause}"))?;
        let (commits, thread) = (Some(commits), Some(thread));
        // A debug build always overlaps, so that tests reach that thread on any machine.
        let overlaps = cfg!(debug_assertions)
            || thread::available_parallelism().is_ok_and(|cores| cores.get() >= OVERLAP_CORES);
        Ok(Self { store, overlaps, appended: durable, durable, commits, written, thread })
    }
}

impl CommitLog for LocalLog {
    fn append(&mut self, commit: Commit) -> Result<()> {
        assert_eq!(commit.number, self.appended + 1, "commits are numbered without gaps");
        let thread_is_idle = self.durable()? == self.appended;
        self.appended = commit.number;
        if !self.overlaps || (thread_is_idle && commit.changes.len() < OVERLAPPED_CHANGES) {
            self.store.write(&commit.changes, commit.sync)?;
            self.durable = commit.number;
            return Ok(());
        }
        self.commits.iter().next().and_then(|commits| commits.send(commit).ok()).ok_or_else(ended)
    }

    fn durable(&mut self) -> Result<u64> {
        while self.durable < self.appended {
            match self.written.try_recv() {
                Ok(number) => self.durable = number?,
                Err(mpsc::TryRecvError::Empty) => break,
                Err(mpsc::TryRecvError::Disconnected) => return Err(ended()),
            }
        }
        Ok(self.durable)
    }
}

impl Drop for LocalLog {
    fn drop(&mut self) {
        self.commits = None;
        self.thread.take().map(JoinHandle::join);
    }
}

fn ended() -> Error {
    error!(Storage, "the log's thread has ended; start the computer again")
}
