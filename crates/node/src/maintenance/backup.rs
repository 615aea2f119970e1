//! A backup is a directory: the computer's identity and store under `files`, and a manifest.
//!
//! It is not laid out as a data directory, so that it cannot be served without being restored.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, DirBuilder, File, OpenOptions},
    io::{ErrorKind, Read, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
};

use postroad_core::{Recovery, audit::Deed, records::UserRecord};
use postroad_model::{
    AuditOutcome, ComputerId, Error, Result, Timestamp, Warning,
    bounded::{self, JsonCount},
    error, refuse, text,
};
use postroad_plugin::Cache;
use postroad_store::{FORMAT, Store, read_format};
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use super::{
    check::{Verdict, verify},
    files::{Unfinished, cannot, stopped, sync_directory},
    ids, left_acts,
    lost_past::{Credentials, choose_suspended, fresh_start},
};
use crate::{
    DataDirectory, Keyring,
    clock::wall_time,
    identity::{IDENTITY, STORE, is_blank, is_volumes_own, shown, signing},
};

/// Written last, so a backup without it is unfinished.
const MANIFEST: &str = "backup.json";
/// Both are enough for the files of a store of many terabytes.
const MANIFEST_BYTES: u64 = 64 << 20;
const MANIFEST_VALUES: usize = 1_000_000;
const FILES: &str = "files";
const COPY_BYTES: usize = 1 << 20;

/// What a backup holds.
#[derive(Debug, Serialize, Deserialize)]
pub struct Backup {
    pub computer: String,
    pub id: ComputerId,
    pub taken_at: Timestamp,
    pub queues: u64,
    pub messages: u64,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    /// That of the store, so any release that could open the store can restore the backup.
    format: u32,
    #[serde(flatten)]
    backup: Backup,
    /// The SHA-256 of each of the store's files.
    store: BTreeMap<String, String>,
}

/// Follows `..` and symbolic links, as far as the path exists yet.
fn is_inside(path: &Path, directory: &Path) -> bool {
    let Ok(path) = std::path::absolute(path) else { return false };
    let existing = path.ancestors().find_map(|part| part.canonicalize().ok());
    existing.zip(directory.canonicalize().ok()).is_some_and(|(path, top)| path.starts_with(top))
}

/// Copies a computer into a new or empty directory, and verifies the copy. `snapshot` names a
/// snapshot that the running computer has taken; without it the computer must be stopped.
pub fn back_up(data: &Path, snapshot: Option<&str>, to: &Path) -> Result<Backup> {
    let stopped = snapshot.is_none().then(|| stopped(data)).transpose()?;
    let taken_at = wall_time();
    if is_inside(to, data) {
        refuse!(
            InvalidArgument,
            "{} is inside the data directory; choose a place on another disk",
            shown(to)
        );
    }
    if is_blank(&data.join(STORE)) {
        refuse!(Storage, "no backup was made, as the store is missing; run `postroad check`");
    }
    require_empty(to)?;
    let target = DataDirectory::lock(to)?;
    // The directory of an earlier release stays as it is, for a way back from the upgrade.
    let is_current = matches!(read_format(&data.join(STORE)), Ok(Some(FORMAT)));
    if let Some((directory, keyring)) = stopped.as_ref().filter(|_| is_current) {
        let act = left_acts::offline(&keyring.member().name, Deed::new("backup", ""))?;
        left_acts::leave(data, &act.ending(AuditOutcome::Begun, None));
        directory.leave_to_owner().ok();
    }
    let (files, store) = (Unfinished(to.join(FILES)), to.join(FILES).join(STORE));
    create_directory(&store)?;
    copy(&data.join(IDENTITY), &files.0.join(IDENTITY))?;
    let source = data.join(snapshot.unwrap_or(STORE));
    let mut hashes = BTreeMap::new();
    for entry in fs::read_dir(&source).map_err(cannot("read", &source))? {
        let name = entry.map_err(cannot("read", &source))?.file_name();
        let hash = copy(&source.join(&name), &store.join(&name))?;
        hashes.insert(name.to_string_lossy().into_owned(), hash);
    }
    let keyring = identity(&files.0)?;
    let verdict = verify(&store, &keyring)?;
    if let Some(problem) = verdict.problems.first() {
        refuse!(
            Storage,
            "no backup was made, as {problem}; stop the computer and run `postroad check`"
        );
    }
    let (computer, id) = (verdict.computer, keyring.member().id);
    let backup =
        Backup { computer, id, taken_at, queues: verdict.queues, messages: verdict.messages };
    let format = read_format(&store)?.unwrap_or(FORMAT);
    let manifest = Manifest { format, backup, store: hashes };
    let (path, text) = (to.join(MANIFEST), serde_json::to_vec_pretty(&manifest));
    [&store, &files.0].into_iter().try_for_each(|directory| sync_directory(directory))?;
    let mut file = create_file(&path)?;
    let written = file.write_all(&text.expect("its keys are text")).and_then(|()| file.sync_all());
    written.map_err(cannot("write", &path)).inspect_err(|_| drop(fs::remove_file(&path)))?;
    std::mem::forget(files);
    target.path().ancestors().take(2).try_for_each(sync_directory)?;
    Ok(manifest.backup)
}

#[derive(Debug, Serialize)]
pub struct Restored {
    #[serde(flatten)]
    pub backup: Backup,
    /// For a holder of the authority, its members and unused invites. Some may have been removed or replaced since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trusted: Option<Vec<String>>,
    /// For a holder, the other holders and the users with a role. Some may have lost that since.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub empowered: Vec<String>,
}

/// Makes a new or empty directory the data directory of the computer in a backup. If that has
/// users, `choose` is given their names.
pub fn restore<E: From<Error>>(
    from: &Path,
    data: &Path,
    choose: impl FnOnce(Vec<String>) -> Result<Credentials, E>,
) -> Result<Restored, E> {
    let staged = stage(from, data)?;
    let suspended = choose_suspended(&staged.backup.computer, &staged.verdict.users, choose)?;
    Ok(finish(staged, suspended)?)
}

/// A verified copy of a backup's store, under a name from which `serve` would not start it.
struct Staged {
    /// Dropped before the directory, which can then be removed if it was new.
    store: Unfinished,
    directory: DataDirectory,
    keyring: Keyring,
    backup: Backup,
    verdict: Verdict,
}

fn stage(from: &Path, data: &Path) -> Result<Staged> {
    let Manifest { backup, store: hashes, .. } = read_manifest(from)?;
    let files = from.join(FILES);
    let keyring = identity(&files)?;
    if keyring.member().id != backup.id {
        refuse!(
            Storage,
            "the identity in {} is another computer's; use another backup",
            shown(from)
        );
    }
    if let Ok(Some(present)) = Keyring::stored(data) {
        refuse!(
            InvalidArgument,
            "{} is not empty, but holds the computer {}; stop that and move the directory aside, or choose another",
            shown(data),
            present.member().name
        );
    }
    require_empty(data)?;
    let directory = DataDirectory::lock(data)?;
    let staged = Unfinished(directory.path().join("restoring"));
    create_directory(&staged.0)?;
    for (name, hash) in &hashes {
        let source = files.join(STORE).join(name);
        let plain = Path::new(name).file_name() == Some(name.as_ref());
        if !plain || !source.is_file() || copy(&source, &staged.0.join(name))? != *hash {
            refuse!(
                Storage,
                "{} is missing or has changed since the backup; use another backup",
                shown(&source)
            );
        }
    }
    let verdict = verify(&staged.0, &keyring)?;
    if let Some(problem) = verdict.problems.first() {
        refuse!(Storage, "the backup is damaged, as {problem}; use another backup");
    }
    Ok(Staged { store: staged, directory, keyring, backup, verdict })
}

fn finish(staged: Staged, suspended: Vec<UserRecord>) -> Result<Restored> {
    let Staged { directory, store: staged, keyring, backup, verdict } = staged;
    let note = format!(
        "{} was restored from its backup of {}; what it handled after that may be lost or repeated",
        backup.computer, backup.taken_at
    );
    let store = Store::open(&staged.0)?;
    let me = keyring.member();
    let recovery: Recovery<(), (), ()> = Recovery::new(signing::peer(me), 0, store.state()?)?;
    let view = recovery.view();
    let holds = keyring.kept_authority_key(view).is_some();
    let trusted = holds.then(|| view.trusted_names().into_iter().collect());
    let with_roles = view.roles().into_iter().map(|it| it.user.to_string());
    let empowered = view.other_holders().into_iter().chain(with_roles).filter(|_| holds).collect();
    let deed =
        Deed::new("restore", "").detail(format_args!("of the backup of {}", backup.taken_at));
    let note = Warning::new("restored", note);
    fresh_start(&store, verdict.counters, suspended, note, (&backup.computer, deed))?;
    // With this file, the next start would take the store for a copy, and warn of that too.
    fs::remove_file(staged.0.join(ids::FILE)).ok();
    store.close()?;
    drop(store);
    fs::rename(&staged.0, directory.store_path()).map_err(cannot("rename", &staged.0))?;
    let store = Unfinished(directory.store_path());
    keyring.save(&directory)?;
    std::mem::forget(store);
    directory.leave_to_owner()?;
    Ok(Restored { backup, trusted, empowered })
}

fn read_manifest(backup: &Path) -> Result<Manifest> {
    let (path, backup) = (backup.join(MANIFEST), shown(backup));
    let saved = match bounded::read_file(&path, MANIFEST_BYTES) {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            refuse!(
                InvalidArgument,
                "{backup} holds no finished backup; name a directory that `postroad backup` wrote"
            )
        }
        read => read.map_err(cannot("read", &path))?,
    };
    let damaged = || error!(Storage, "{} is damaged; use another backup", shown(&path));
    let text = text::decode(&saved).map_err(|_| damaged())?;
    if JsonCount::of(text.as_bytes(), 0).values > MANIFEST_VALUES {
        return Err(damaged());
    }
    let fields: serde_json::Value = serde_json::from_str(&text).map_err(|_| damaged())?;
    if let Some(format) = fields["format"].as_u64().filter(|format| *format > FORMAT.into()) {
        refuse!(
            UnsupportedVersion,
            "the backup in {backup} has format {format} and this Postroad reads up to format {FORMAT}; upgrade it"
        );
    }
    serde_json::from_value(fields).map_err(|_| damaged())
}

fn identity(directory: &Path) -> Result<Keyring> {
    let missing = || error!(Storage, "{} has no {IDENTITY}; use another backup", shown(directory));
    Keyring::stored(directory)?.ok_or_else(missing)
}

fn require_empty(path: &Path) -> Result<()> {
    let mut entries = fs::read_dir(path).into_iter().flatten().flatten();
    let is_harmless = |name: &OsStr| is_volumes_own(name) || name == Cache::DIRECTORY;
    match entries.find(|entry| !is_harmless(&entry.file_name())) {
        Some(entry) => refuse!(
            InvalidArgument,
            "{} is not empty (it has {}); choose an empty or new directory",
            shown(path),
            shown(entry.file_name().as_ref())
        ),
        None if path.is_file() => {
            refuse!(InvalidArgument, "{} is a file; choose an empty or new directory", shown(path))
        }
        None => Ok(()),
    }
}

fn create_directory(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(cannot("create", path))
}

fn create_file(path: &Path) -> Result<File> {
    let created = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
    created.map_err(cannot("create", path))
}

/// Copies a file to the disk, and returns its SHA-256.
fn copy(from: &Path, to: &Path) -> Result<String> {
    let (mut source, mut target) =
        (File::open(from).map_err(cannot("read", from))?, create_file(to)?);
    let (mut digest, mut buffer) = (Context::new(&SHA256), vec![0; COPY_BYTES]);
    while let length @ 1.. = source.read(&mut buffer).map_err(cannot("read", from))? {
        digest.update(&buffer[..length]);
        target.write_all(&buffer[..length]).map_err(cannot("write", to))?;
    }
    target.sync_all().map_err(cannot("write", to))?;
    Ok(digest.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect())
}
