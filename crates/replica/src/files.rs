//! A replica's part of a data directory, and whether it can be trusted.
//!
//! | In `replica/` | Holds |
//! |---|---|
//! | `MARK`, `*.entries` | The log |
//! | `UNFIT` | Why the replica must not take part again |
//! | `incoming-*/`, `installing/` | A snapshot as it arrives, and once it is to replace the store |
//! | `outgoing-*/` | A snapshot that is being sent |
//! | `former/` | The files of the replica that was here before, until this one votes |
//!
//! The store and this directory cannot change in one step. So while a computer gets its first
//! replica or loses its last, the directory is called `replica.pending`, and the store decides.

use std::{
    ffi::OsStr,
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use postroad_core::replicas::Position;
use postroad_model::{Error, Result, error};
use postroad_store::{Store, read_format};

use crate::{
    Settings,
    credential::SecretKey,
    damage::{for_replica, of_files, unfit, unfit_as},
    engine::Ballot,
    log::{Identity, Log, Mark, salvage},
    roster::{Member, Place, PlacedRoster, Roster, json},
    shared_store::Fatal,
    state::{Applied, GroupRecord, State, forget_group},
};

pub(crate) const DIRECTORY: &str = "replica";
const JOINING: &str = "replica.joining";
const PENDING: &str = "replica.pending";
const STORE: &str = "store";
const UNFIT: &str = "UNFIT";
/// The roster that a replica was admitted to, for until it has a snapshot.
const ADMITTED: &str = "ADMITTED";
const INSTALLING: &str = "installing";
const DISCARDED: &str = "discarded";
pub(crate) const INCOMING: &str = "incoming-";
pub(crate) const OUTGOING: &str = "outgoing-";
pub(crate) const FORMER: &str = "former";

/// A replica's files, open and verified.
pub struct Files {
    pub(crate) identity: Identity,
    pub(crate) log: Log,
    pub(crate) state: State,
    /// The latest that the files show, but for those in the log.
    pub(crate) roster: PlacedRoster,
    pub(crate) fatal: Fatal,
}

/// What a data directory holds.
pub enum Found {
    Lone(Store),
    Replica(Store, Box<Files>),
}

/// Whether a data directory has a replica's files, whatever their state.
pub fn is_replica(data: &Path) -> bool {
    data.join(DIRECTORY).exists()
}

/// Whether an entry of a data directory is one that joining makes.
pub fn is_own_file(name: &OsStr) -> bool {
    name == DIRECTORY || name == JOINING
}

impl Found {
    /// `open_lone` opens the store of a directory that has no replica's files. It blocks.
    pub fn open(
        data: &Path,
        settings: &Settings,
        open_lone: impl FnOnce() -> Result<Store>,
    ) -> Result<Self> {
        if is_replica(data) {
            let (store, files) = open(data, settings).map_err(for_replica)?;
            return Ok(Self::Replica(store, Box::new(files)));
        }
        let (store, pending) = (open_lone()?, data.join(PENDING));
        if State::read(&store)?.is_none() {
            fs::remove_dir_all(pending).ok();
            return Ok(Self::Lone(store));
        }
        if !pending.exists() {
            return Err(unfit("its log is missing"));
        }
        rename(&pending, &data.join(DIRECTORY)).map_err(of_files)?;
        let files = Files::open(data, settings, &store)?;
        Ok(Self::Replica(store, Box::new(files)))
    }
}

fn open(data: &Path, settings: &Settings) -> Result<(Store, Files)> {
    let directory = data.join(DIRECTORY);
    if let Ok(why) = fs::read_to_string(directory.join(UNFIT)) {
        return Err(if why.is_empty() { unfit("it is unfit") } else { unfit_as(why) });
    }
    let mark = Mark::open(&directory).map_err(of_files)?;
    if mark.is_copy() {
        return Err(unfit("its files are a copy, and may lack what it has promised since"));
    }
    finish_install(data).map_err(of_files)?;
    for entry in fs::read_dir(&directory).map_err(of_files)?.flatten() {
        if [INCOMING, OUTGOING].iter().any(|it| entry.file_name().to_string_lossy().starts_with(it))
        {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
    if mark.promises.purged.is_some() && read_format(&data.join(STORE))?.is_none() {
        return Err(unfit("its store is missing"));
    }
    let store = Store::open(&data.join(STORE))?;
    Files::open(data, settings, &store).map(|files| (store, files))
}

impl Files {
    fn open(data: &Path, settings: &Settings, store: &Store) -> Result<Self> {
        let directory = data.join(DIRECTORY);
        let mark = Mark::open(&directory).map_err(of_files)?;
        let (identity, purged) = (mark.promises.identity.clone(), mark.promises.purged);
        let (state, roster) = match State::read(store)? {
            Some(state) if state.group.id == identity.group => (state.clone(), state.group.roster),
            None if purged.is_none() && store.state()?.is_empty() => {
                let saved = fs::read(directory.join(ADMITTED)).map_err(of_files)?;
                let group = GroupRecord { id: identity.group, ..GroupRecord::default() };
                let roster = serde_json::from_slice(&saved).map_err(|it| of_files(it.into()))?;
                (State { group, ..State::default() }, roster)
            }
            _ => return Err(unfit("its store is not the one that its log belongs to")),
        };
        if state.applied.place.map(|it| it.index) < purged.map(|it| it.index) {
            return Err(unfit("its store lacks commits that its log no longer has"));
        }
        let fatal = Fatal::default();
        let log = Log::open(&directory, mark, settings.segment_bytes(), fatal.clone());
        Ok(Self { identity, log: log.map_err(of_files)?, state, roster, fatal })
    }

    /// Makes a lone computer the only replica of a new group. Nothing may write to the store
    /// meanwhile, and `position` is its last commit.
    pub(crate) fn found(
        data: &Path,
        settings: &Settings,
        store: &Store,
        (name, addresses): (&str, &[String]),
        position: Position,
    ) -> Result<Self> {
        let (group, id, key) = (rand::random(), rand::random(), SecretKey::generate());
        let member = Member { name: name.into(), key: key.public(), ..Member::default() };
        let listed = Member { addresses: addresses.into(), ..member.clone() };
        // The log begins as if its start had been purged, so every other replica gets a snapshot.
        let place = Some(Place { term: 1, index: 1 });
        let roster = Roster { voters: vec![[id].into()], members: [(id, listed)].into() };
        let roster = PlacedRoster { place, roster };
        let state = State {
            group: GroupRecord { id: group, roster, invitations: <_>::default() },
            applied: Applied { place, position, lineage: <_>::default() },
            attachments: 0,
        };
        let ballot = Some(Ballot { term: 1, candidate: id, won: true });
        let (identity, pending) = (Identity { group, id, key, member }, data.join(PENDING));
        let prepare = || {
            create_directory(&pending)?;
            Mark::create(&pending, identity, ballot, place)?;
            sync_directory(&pending)
        };
        prepare().map_err(of_files)?;
        store.write(&state.changes(), true)?;
        rename(&pending, &data.join(DIRECTORY)).map_err(of_files)?;
        Self::open(data, settings, store)
    }
}

/// Makes the files of a replica that has been admitted. Any earlier ones are kept aside.
pub(crate) fn create(data: &Path, identity: Identity, roster: &PlacedRoster) -> io::Result<()> {
    let (pending, directory) = (data.join(JOINING), data.join(DIRECTORY));
    // What a crash has left here may be the only copy of the earlier files.
    DirBuilder::new().recursive(true).mode(0o700).create(pending.join(FORMER))?;
    // The store goes first. Without it, the directory cannot start as anything.
    for name in [STORE, DIRECTORY].into_iter().filter(|name| data.join(name).exists()) {
        let aside = pending.join(FORMER).join(name);
        fs::remove_dir_all(&aside).ok();
        rename(&data.join(name), &aside)?;
    }
    fs::remove_file(pending.join("MARK")).ok();
    Mark::create(&pending, identity, None, None)?;
    write_file(&pending.join(ADMITTED), &json(roster))?;
    rename(&pending, &directory)
}

/// Makes the store that of a lone computer. The engine must have stopped.
pub(crate) fn disband(data: &Path, store: &Store) -> Result<()> {
    let pending = data.join(PENDING);
    store.sync()?;
    rename(&data.join(DIRECTORY), &pending).map_err(of_files)?;
    store.write(&forget_group(), true)?;
    fs::remove_dir_all(pending).ok();
    Ok(())
}

/// For a stopped replica whose majority is lost. Applies all that its log has, since any of it may
/// have been acknowledged, and removes the log. Returns false if some of it could not be read.
///
/// The store then starts as nothing until [`forget_group`] is written to it.
pub fn abandon(data: &Path, open_store: impl FnOnce() -> Result<Store>) -> Result<(Store, bool)> {
    let directory = data.join(DIRECTORY);
    finish_install(data).map_err(of_files)?;
    let store = open_store()?;
    let is_whole = match State::read(&store)? {
        Some(state) => replay(&directory, state, &store)?,
        None if store.state()?.is_empty() => {
            return Err(error!(
                InvalidArgument,
                "this replica has yet to get a copy of the store; recover another, or restore a backup"
            ));
        }
        // It has been salvaged, and the log's commits may not fit what is left.
        None => false,
    };
    store.sync()?;
    if directory.exists() {
        let aside = data.join("replica.abandoned");
        fs::remove_dir_all(&aside).ok();
        rename(&directory, &aside).map_err(of_files)?;
        if is_whole {
            fs::remove_dir_all(aside).ok();
        }
    }
    Ok((store, is_whole))
}

fn replay(directory: &Path, mut state: State, store: &Store) -> Result<bool> {
    let mark = Mark::open(directory).ok();
    if mark.as_ref().is_some_and(|mark| mark.promises.identity.group != state.group.id) {
        return Ok(false);
    }
    let Ok(log) = salvage(directory, state.applied.place) else { return Ok(false) };
    loop {
        let last = state.applied.place.unwrap_or_default();
        let entries = log.read(last.index + 1, 8 << 20).map_err(of_files)?;
        // A crash may have left entries of an earlier term behind a snapshot. They were overruled.
        if entries.first().is_none_or(|next| Place::from(next.log_id).term < last.term) {
            return Ok(mark.is_some_and(|mark| mark.synced_end() <= log.end()));
        }
        for entry in entries {
            state.apply(entry, store)?;
        }
    }
}

/// Keeps a replica from ever starting under its id again.
pub(crate) fn condemn(data: &Path, why: &Error) {
    if let Err(cause) = write_file(&data.join(DIRECTORY).join(UNFIT), why.cause().as_bytes()) {
        tracing::error!("cannot mark this replica as unfit: {cause}");
    }
}

/// Makes a snapshot the store, which must be closed. After the first step a start does the rest.
pub(crate) fn install(data: &Path, snapshot: &Path) -> Result<Store> {
    rename(snapshot, &data.join(DIRECTORY).join(INSTALLING)).map_err(of_files)?;
    finish_install(data).map_err(of_files)?;
    Store::open(&data.join(STORE))
}

fn finish_install(data: &Path) -> io::Result<()> {
    let (directory, store) = (data.join(DIRECTORY), data.join(STORE));
    let (new, old) = (directory.join(INSTALLING), directory.join(DISCARDED));
    if new.exists() {
        if store.exists() {
            fs::remove_dir_all(&old).ok();
            rename(&store, &old)?;
        }
        rename(&new, &store)?;
    }
    fs::remove_dir_all(old).ok();
    Ok(())
}

/// A directory that is removed when this is dropped, unless it has been renamed.
pub(crate) struct Temporary(pub(crate) PathBuf);

impl Drop for Temporary {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).ok();
    }
}

pub(crate) fn create_directory(path: &Path) -> io::Result<()> {
    fs::remove_dir_all(path).ok();
    DirBuilder::new().mode(0o700).create(path)
}

pub(crate) fn sync_directory(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn write_file(path: &Path, content: &[u8]) -> io::Result<()> {
    fs::write(path, content)?;
    File::open(path)?.sync_all()?;
    path.parent().map_or(Ok(()), sync_directory)
}

fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    [to, from].into_iter().filter_map(Path::parent).try_for_each(sync_directory)
}
