//! Sending a copy of the store to a replica that lacks more than the log has.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use postroad_core::Table;
use postroad_model::{Error, Result, error, refuse, text};
use postroad_store::{Finding, Inspection};
use postroad_transport::lost;
use quinn::{RecvStream, SendStream};
use tokio::{
    fs::File,
    io::{AsyncReadExt, AsyncWriteExt},
    time::sleep,
};

use crate::{
    Site,
    damage::{is_damage, unfit},
    engine::{Ballot, LogId},
    files::{self, Temporary},
    machine::{Content, Raft, Snapshot, SnapshotMeta},
    peers::Peers,
    roster::Id,
    shared_store::Fatal,
    state::State,
    wire::{self, PIECE_BYTES, Request},
};

const READ_BYTES: usize = 1 << 20;
/// The receiver verifies a snapshot at least this fast.
const VERIFIED_BYTES_PER_SECOND: u64 = 1 << 20;
/// Each attempt flushes the store, so a receiver that refuses is not asked again at once.
const RETRY: Duration = Duration::from_secs(2);

pub(crate) struct Sender<'a> {
    pub(crate) site: &'a Site,
    pub(crate) peers: &'a Peers,
    pub(crate) fatal: &'a Fatal,
    pub(crate) to: Id,
}

impl Sender<'_> {
    /// Waits for the receiver to be reachable, and returns its vote once it has the snapshot.
    pub(crate) async fn send(&self, ballot: Ballot, snapshot: Snapshot) -> Result<Ballot> {
        while self.peers.contact(self.to).is_err() {
            sleep(self.site.settings.heartbeat()).await;
        }
        let voters = snapshot.meta.last_membership.voter_ids().count();
        let directory = self.site.data.join(files::DIRECTORY);
        let copy = blocking(move || snapshot.snapshot.into_copy(&directory)).await;
        let sent = async { self.transfer(ballot, &copy.as_ref().map_err(Error::clone)?.0).await };
        let sent = sent.await;
        let failure = sent.as_ref().err().map(ToString::to_string);
        self.peers.update(self.to, |peer| peer.snapshot_error = failure);
        let is_doubted = sent.as_ref().is_err_and(is_damage);
        // The receiver's own disk may be at fault. And a leader with the only copy must go on.
        let own =
            blocking(move || copy.and_then(|it| is_doubted.then(|| verify(&it.0)).transpose()));
        if let Err(error) = own.await
            && is_damage(&error)
            && voters > 1
        {
            self.fatal.raise(error);
        }
        if sent.is_err() {
            sleep(RETRY).await;
        }
        sent
    }

    async fn transfer(&self, ballot: Ballot, copy: &Path) -> Result<Ballot> {
        let files = list(copy).map_err(unusable)?;
        let (bytes, stall) = (files.iter().map(|(_, size)| size).sum(), self.site.settings.stall());
        self.peers.update(self.to, |peer| peer.snapshot_bytes = Some(bytes));
        let (contact, request) =
            (self.peers.contact(self.to)?, Request::Snapshot { ballot, files: files.clone() });
        let (mut send, mut receive) = wire::open(&contact.bulk, &request).await?;
        wire::within(stall, wire::read::<Result<()>>(&mut receive)).await??;
        let writing = async {
            let mut buffer = vec![0; READ_BYTES];
            for (name, size) in files {
                let mut file = File::open(copy.join(name)).await.map_err(unusable)?.take(size);
                while let count @ 1.. = file.read(&mut buffer).await.map_err(unusable)? {
                    for piece in buffer[..count].chunks(PIECE_BYTES) {
                        let writing = async { send.write_all(piece).await.map_err(lost) };
                        wire::within(4 * stall, writing).await?;
                    }
                }
            }
            Ok(())
        };
        if let Err(error) = writing.await {
            // A receiver that gives up says why.
            let said = wire::within(RETRY, wire::read::<Result<Ballot>>(&mut receive)).await;
            return said.unwrap_or(Err(error));
        }
        let patience = 4 * stall + Duration::from_secs(bytes / VERIFIED_BYTES_PER_SECOND);
        wire::within(patience, wire::read(&mut receive)).await?
    }
}

fn list(directory: &Path) -> io::Result<Vec<(String, u64)>> {
    let describe = |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        Ok((entry.file_name().to_string_lossy().into_owned(), entry.metadata()?.len()))
    };
    fs::read_dir(directory)?.map(describe).collect()
}

pub(crate) struct Receiver<'a> {
    pub(crate) site: &'a Site,
    pub(crate) raft: &'a Raft,
    pub(crate) group: u64,
}

impl Receiver<'_> {
    /// Takes a snapshot, installs it, and returns this replica's vote.
    pub(crate) async fn receive(
        &self,
        ballot: Ballot,
        files: Vec<(String, u64)>,
        (send, receive): (&mut SendStream, &mut RecvStream),
    ) -> Result<Ballot> {
        let bytes: u64 = files.iter().map(|(_, size)| size).sum();
        let free = self.site.store.get()?.free_bytes()?;
        if free.saturating_sub(self.site.disk_floor) < bytes {
            refuse!(
                DiskFull,
                "a copy of the store takes {}, and its disk has {} free with a floor of {}; make room there",
                text::size(bytes),
                text::size(free),
                text::size(self.site.disk_floor)
            );
        }
        tracing::info!("getting a copy of the store, of {}", text::size(bytes));
        let name = format!("{}{}", files::INCOMING, rand::random::<u64>());
        let copy = Temporary(self.site.data.join(files::DIRECTORY).join(name));
        files::create_directory(&copy.0).map_err(unusable)?;
        wire::write(send, &Ok::<_, Error>(())).await?;
        for (name, size) in files {
            if Path::new(&name).file_name() != Some(name.as_ref()) {
                refuse!(Protocol, "a snapshot has a file outside its directory");
            }
            self.save(receive, copy.0.join(name), size).await?;
        }
        let (state, copy) = blocking(move || {
            files::sync_directory(&copy.0).map_err(unusable)?;
            verify(&copy.0).map(|state| (state, copy))
        })
        .await?;
        if state.group.id != self.group {
            refuse!(Protocol, "a snapshot is of another group of replicas");
        }
        let last_log_id = state.applied.place.map(LogId::from);
        let meta = SnapshotMeta { last_log_id, last_membership: state.group.roster.into() };
        let snapshot = Snapshot { meta, snapshot: Content::Copy(copy) };
        let installed = self.raft.install_full_snapshot(ballot.into(), snapshot).await;
        Ok(installed.map_err(|cause| error!(ServiceUnavailable, "{cause}"))?.vote.into())
    }

    async fn save(&self, receive: &mut RecvStream, path: PathBuf, size: u64) -> Result<()> {
        let (mut file, mut buffer) =
            (File::create(path).await.map_err(unusable)?, vec![0; READ_BYTES]);
        let mut rest = receive.take(size);
        while rest.limit() > 0 {
            let reading = async { rest.read(&mut buffer).await.map_err(lost) };
            match wire::within(4 * self.site.settings.stall(), reading).await? {
                0 => return Err(lost(io::ErrorKind::UnexpectedEof)),
                count => file.write_all(&buffer[..count]).await.map_err(unusable)?,
            }
        }
        file.flush().await.map_err(unusable)?;
        file.sync_all().await.map_err(unusable)
    }
}

/// Reads all of a copy, so that the damage of one replica does not spread to the others.
fn verify(copy: &Path) -> Result<State> {
    let damaged = |cause: &str| unfit(format_args!("a copy of its store is damaged ({cause})"));
    let mut records = Vec::new();
    let surveyed = Inspection::open(copy).and_then(|store| {
        store.survey(|finding| match finding {
            Finding::Record(Table::History, key, value) if State::owns(&key) => {
                records.push((key, value));
                Ok(())
            }
            Finding::Record(..) | Finding::Message(_, Some(_), Some(_)) => Ok(()),
            Finding::Message(..) => Err(damaged("a message cannot be read")),
            Finding::Damage(_, cause) | Finding::BadIndexes(cause) => Err(damaged(&cause)),
        })
    });
    surveyed.map_err(crate::damage::for_replica)?;
    let find = |key: &str| Ok(records.iter().find(|it| it.0 == key).map(|it| it.1.clone()));
    State::of(find)?.ok_or_else(|| damaged("it is of no group"))
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|cause| unusable(cause.into()))?
}

fn unusable(cause: io::Error) -> Error {
    error!(Io, "cannot use the files of a snapshot: {cause}; check the disk")
}
