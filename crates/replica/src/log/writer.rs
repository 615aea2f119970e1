//! The thread that changes the log's files, in the order that the engine asks for.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread,
};

use bytes::Bytes;
use openraft::storage::IOFlushed;
use parking_lot::Mutex;
use postroad_model::error;
use tokio::sync::oneshot;

use super::{
    index::Index,
    mark::Mark,
    scan::{segment_path, segments},
};
use crate::{
    engine::{Ballot, Types},
    planted::{self, Bug},
    record::{HEADER_BYTES, Header},
    roster::Place,
    shared_store::Fatal,
};

/// A job that fails drops its sender.
pub(super) enum Job {
    Append(Vec<(Header, Bytes)>, IOFlushed<Types>),
    Vote(Ballot, oneshot::Sender<()>),
    /// Removes the entries from this index on.
    Truncate(u64, oneshot::Sender<()>),
    Purge(Place),
    Flush(oneshot::Sender<()>),
}

/// The segment that is being written.
struct Segment {
    file: Arc<File>,
    bytes: u64,
    /// The index after its last entry.
    end: u64,
    is_synced: bool,
}

struct Writer {
    directory: PathBuf,
    mark: Mark,
    index: Arc<Mutex<Index>>,
    segment_bytes: u64,
    /// Absent after a start or a truncation. The next entry then begins a new one.
    segment: Option<Segment>,
    unsynced: Vec<IOFlushed<Types>>,
}

pub(super) fn start(
    directory: &Path,
    mark: Mark,
    index: Arc<Mutex<Index>>,
    segment_bytes: u64,
    fatal: Fatal,
) -> io::Result<mpsc::Sender<Job>> {
    let (jobs, waiting) = mpsc::channel();
    let directory = directory.to_owned();
    let mut writer =
        Writer { directory, mark, index, segment_bytes, segment: None, unsynced: Vec::new() };
    // The engine takes the entries that the start has found for synced.
    let end = writer.index.lock().end();
    writer.mark.advance(end)?;
    thread::Builder::new().name("replica_log".into()).spawn(move || {
        // A sync that follows a failed one may report what was lost as safe, so it ends here.
        if let Err(cause) = writer.run(&waiting) {
            fatal.raise(error!(
                Storage,
                "cannot write the replica's log: {cause}; check the disk and start it again"
            ));
        }
    })?;
    Ok(jobs)
}

impl Writer {
    fn run(&mut self, jobs: &mpsc::Receiver<Job>) -> io::Result<()> {
        while let Ok(first) = jobs.recv() {
            // Appends that are waiting share one sync.
            for job in [first].into_iter().chain(jobs.try_iter().take(256)) {
                self.handle(job)?;
            }
            self.sync()?;
        }
        Ok(())
    }

    fn handle(&mut self, job: Job) -> io::Result<()> {
        if !matches!(job, Job::Append(..)) {
            self.sync()?;
        }
        match job {
            Job::Append(records, callback) => {
                records.iter().try_for_each(|(header, payload)| self.write(header, payload))?;
                match planted::is(Bug::EarlyCallback) {
                    true => callback.io_completed(Ok(())),
                    false => self.unsynced.push(callback),
                }
            }
            Job::Vote(ballot, done) => {
                self.mark.promises.ballot = Some(ballot);
                self.mark.save()?;
                self.index.lock().ballot = Some(ballot);
                done.send(()).ok();
            }
            Job::Truncate(end, done) => {
                self.truncate(end)?;
                done.send(()).ok();
            }
            Job::Purge(last) => self.purge(last)?,
            Job::Flush(done) => drop(done.send(())),
        }
        Ok(())
    }

    fn write(&mut self, header: &Header, payload: &[u8]) -> io::Result<()> {
        let index = header.place.index;
        if self.segment.as_ref().is_none_or(|it| it.bytes >= self.segment_bytes || it.end != index)
        {
            self.sync()?;
            let mut options = File::options();
            options.read(true).write(true).create(true).truncate(true).mode(0o600);
            let file = Arc::new(options.open(segment_path(&self.directory, index))?);
            self.sync_directory()?;
            self.segment = Some(Segment { file, bytes: 0, end: index, is_synced: true });
        }
        let segment = self.segment.as_mut().expect("one was just made");
        segment.file.write_all_at(&header.encode(), segment.bytes)?;
        segment.file.write_all_at(payload, segment.bytes + HEADER_BYTES as u64)?;
        self.index.lock().written(header.place, (segment.file.clone(), segment.bytes));
        segment.bytes += header.bytes();
        (segment.end, segment.is_synced) = (index + 1, false);
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        if let Some(segment) = self.segment.as_mut().filter(|segment| !segment.is_synced) {
            segment.file.sync_data()?;
            segment.is_synced = true;
            self.mark.advance(segment.end)?;
            self.index.lock().synced(segment.end);
        }
        self.unsynced.drain(..).for_each(|callback| callback.io_completed(Ok(())));
        Ok(())
    }

    fn truncate(&mut self, end: u64) -> io::Result<()> {
        let Some((file, offset)) = self.index.lock().truncate(end) else { return Ok(()) };
        self.mark.retreat(end)?;
        self.segment = None;
        // From the back, so that a crash leaves no hole.
        for first in segments(&self.directory)?.into_iter().rev().take_while(|it| *it >= end) {
            fs::remove_file(segment_path(&self.directory, first))?;
            self.sync_directory()?;
        }
        file.set_len(offset)?;
        file.sync_data()
    }

    fn purge(&mut self, last: Place) -> io::Result<()> {
        self.mark.promises.purged = Some(last);
        self.mark.save()?;
        let firsts = segments(&self.directory)?;
        let is_all = self.mark.synced_end() <= last.index + 1;
        let kept = match is_all {
            true => firsts.len(),
            false => firsts.partition_point(|first| *first <= last.index + 1).saturating_sub(1),
        };
        self.segment.take_if(|_| is_all);
        // Freeing the space takes long on some file systems, and happens when a file is closed.
        let mut gone = Vec::new();
        for first in &firsts[..kept] {
            let path = segment_path(&self.directory, *first);
            gone.extend(File::open(&path));
            fs::remove_file(path)?;
        }
        thread::Builder::new().name("old_entries".into()).spawn(|| drop(gone)).ok();
        Ok(())
    }

    fn sync_directory(&self) -> io::Result<()> {
        File::open(&self.directory)?.sync_all()
    }
}
