//! The replica's log: files of entries, and a mark that says how long they must be.
//!
//! A log that has lost entries in silence would let its replica vote for a leader that lacks them.
//! So whatever falls short of the mark is damage, and only what lies beyond it may be a write that
//! a crash cut short.

mod index;
mod mark;
mod scan;
mod writer;

use std::{
    fmt::Debug,
    io,
    ops::{Bound, RangeBounds},
    path::Path,
    sync::{Arc, mpsc},
};

use openraft::{
    LogState, RaftLogReader,
    storage::{IOFlushed, RaftLogStorage},
};
use parking_lot::Mutex;
use tokio::sync::oneshot;

pub(crate) use self::{
    index::Index,
    mark::{Identity, Mark},
    scan::salvage,
};
use self::{index::Located, writer::Job};
use crate::{
    damage::of_files,
    engine::{Entry, LogId, Types, Vote},
    shared_store::Fatal,
};

/// About the most that one request to a follower carries.
const REQUEST_BYTES: u64 = 1 << 20;

/// Clones are handles to the same log. Its thread ends with the last.
#[derive(Clone)]
pub(crate) struct Log {
    pub(crate) index: Arc<Mutex<Index>>,
    jobs: mpsc::Sender<Job>,
    fatal: Fatal,
}

impl Log {
    /// Reads and verifies all of it, and cuts off a torn end. It blocks.
    pub(crate) fn open(
        directory: &Path,
        mark: Mark,
        segment_bytes: u64,
        fatal: Fatal,
    ) -> io::Result<Self> {
        let index = Arc::new(Mutex::new(scan::open(directory, &mark)?));
        let jobs = writer::start(directory, mark, index.clone(), segment_bytes, fatal.clone())?;
        Ok(Self { index, jobs, fatal })
    }

    /// Waits until all that was asked before is on disk.
    pub(crate) async fn flush(&self) -> io::Result<()> {
        self.ask(Job::Flush).await
    }

    async fn fetch(&self, start: u64, end: u64, most_bytes: u64) -> io::Result<Vec<Entry>> {
        let attempt = async || {
            let located = self.index.lock().locate(start, end, most_bytes);
            let is_cached = located.iter().all(Located::is_cached);
            let read = || located.into_iter().map(Located::read).collect::<io::Result<_>>();
            if is_cached { read() } else { tokio::task::spawn_blocking(read).await? }
        };
        match attempt().await {
            // The entries may have been truncated while they were read, which is no damage.
            Err(_) => attempt().await.map_err(|cause| self.fatal.raise(of_files(cause))),
            entries => entries,
        }
    }

    async fn ask(&self, job: impl FnOnce(oneshot::Sender<()>) -> Job) -> io::Result<()> {
        let (done, finished) = oneshot::channel();
        self.jobs.send(job(done)).map_err(|_| failed())?;
        finished.await.map_err(|_| failed())
    }
}

fn failed() -> io::Error {
    io::Error::other("the log has failed")
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        let start = match range.start_bound() {
            Bound::Included(start) => *start,
            Bound::Excluded(before) => before + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(last) => last.saturating_add(1),
            Bound::Excluded(end) => *end,
            Bound::Unbounded => u64::MAX,
        };
        self.fetch(start, end, u64::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.fetch(start, end, REQUEST_BYTES).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.index.lock().ballot.map(Vote::from))
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let index = self.index.lock();
        let [last_purged_log_id, last_log_id] =
            [index.purged, index.last()].map(|place| place.map(LogId::from));
        Ok(LogState { last_purged_log_id, last_log_id })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.ask(|done| Job::Vote((*vote).into(), done)).await
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        let mut records = Vec::new();
        for entry in entries {
            let (header, payload) = crate::record::encode(&entry);
            self.index.lock().push(header, Some(entry), None);
            records.push((header, payload));
        }
        self.jobs.send(Job::Append(records, callback)).map_err(|_| failed())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.ask(|done| Job::Truncate(last.map_or(0, |last| last.index + 1), done)).await
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        // The engine waits for this, and sends no heartbeat meanwhile.
        self.index.lock().purge(last.into());
        self.jobs.send(Job::Purge(last.into())).map_err(|_| failed())
    }
}
