//! Compiled code on disk. An entry is named after the SHA-256 of the plugin's file, and holds the
//! code and then a MAC. That covers the code, the name and the engine's fingerprint, so an entry
//! is run only where and for what it was written.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use ring::hmac;
use rustix::fs::{Mode, OFlags};
use wasmtime::Engine;

use crate::compiler::Allowance;
use crate::engine::{ENGINE, fingerprint};
use crate::{Component, machine_code};

const MAC_BYTES: usize = 32;
const EXTENSION: &str = "code";
const UNFINISHED: &str = "unfinished-";

/// The compiled plugins of one computer.
pub struct Cache {
    directory: PathBuf,
    /// For this computer and this engine.
    key: hmac::Key,
}

impl Cache {
    /// Its name in the data directory.
    pub const DIRECTORY: &str = "plugin-cache";

    /// Touches nothing. Whoever knows `secret` can have this process run any code. So there is no
    /// cache in another user's data directory, such as when root checks a service's settings.
    pub fn new(data: &Path, secret: &[u8]) -> Option<Self> {
        let owner = fs::metadata(data).ok()?.uid();
        let is_trusted = owner == 0 || owner == rustix::process::geteuid().as_raw();
        is_trusted.then(|| Self::for_engine(data, secret, &ENGINE))
    }

    fn for_engine(data: &Path, secret: &[u8], engine: &Engine) -> Self {
        let key = |bytes: &[u8]| hmac::Key::new(hmac::HMAC_SHA256, bytes);
        let derived = hmac::sign(&key(secret), fingerprint(engine).as_ref());
        Self { directory: data.join(Self::DIRECTORY), key: key(derived.as_ref()) }
    }

    /// The component whose file has this digest, if its entry is there and genuine.
    pub fn get(&self, sha256: &str) -> Option<Component> {
        let code = machine_code::load_trusted(&self.genuine_code(sha256)?).ok()?;
        Component::new(code, sha256.into()).ok()
    }

    pub fn has(&self, sha256: &str) -> bool {
        self.genuine_code(sha256).is_some()
    }

    /// Writes an entry, unless that would leave less than `floor` bytes free on the disk. It is
    /// not synced, since one that a power cut damages is only compiled again.
    pub fn put(&self, component: &Component, floor: u64) -> io::Result<()> {
        let code = component.code.serialize().map_err(|it| io::Error::other(it.to_string()))?;
        match DirBuilder::new().mode(0o700).create(&self.directory) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
            created => created?,
        }
        let disk = rustix::fs::statvfs(&self.directory)?;
        if disk.f_bavail.saturating_mul(disk.f_frsize) < floor.saturating_add(code.len() as u64) {
            return Err(ErrorKind::StorageFull.into());
        }
        let mut file = tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(&self.directory)?;
        file.write_all(&code)?;
        file.write_all(hmac::sign(&self.key_of(component.sha256()), &code).as_ref())?;
        file.persist(self.path(component.sha256()))?;
        Ok(())
    }

    /// Removes the entries of all other digests, and what a crash left of a `put`. So do not call
    /// it during one.
    pub fn retain(&self, is_wanted: impl Fn(&str) -> bool) {
        for entry in fs::read_dir(&self.directory).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_stale = match name.rsplit_once('.') {
                Some((sha256, EXTENSION)) => !is_wanted(sha256),
                _ => name.starts_with(UNFINISHED),
            };
            if is_stale {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    fn genuine_code(&self, sha256: &str) -> Option<Vec<u8>> {
        let mut code = read(&self.path(sha256))?;
        let mac = code.split_off(code.len().checked_sub(MAC_BYTES)?);
        hmac::verify(&self.key_of(sha256), &code, &mac).ok().map(|()| code)
    }

    fn key_of(&self, sha256: &str) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(&self.key, sha256.as_bytes()).as_ref())
    }

    fn path(&self, sha256: &str) -> PathBuf {
        self.directory.join(sha256).with_extension(EXTENSION)
    }
}

/// Only a plain file of a size that an entry can have. It does not wait for a pipe's writer.
fn read(path: &Path) -> Option<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    let size = file.metadata().ok().filter(|it| it.is_file())?.len();
    if size > Allowance::LARGEST.code_bytes + MAC_BYTES as u64 {
        return None;
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size.try_into().ok()?).ok()?;
    file.take(size).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::FAULTY_REPORTS;

    #[test]
    fn an_entry_serves_only_its_computer_its_engine_and_its_file() {
        let data = tempfile::tempdir().unwrap();
        let (cache, sha256) = (Cache::new(data.path(), b"hq").unwrap(), FAULTY_REPORTS.sha256());
        cache.put(&FAULTY_REPORTS, 0).unwrap();
        assert_eq!(cache.get(sha256).unwrap().kind(), FAULTY_REPORTS.kind());

        assert!(!Cache::new(data.path(), b"shop").unwrap().has(sha256));
        let with = |config: &wasmtime::Config| {
            Cache::for_engine(data.path(), b"hq", &Engine::new(config).unwrap())
        };
        let mut config = ENGINE.config().clone();
        assert!(with(&config).has(sha256));
        assert!(!with(config.consume_fuel(false)).has(sha256));
        fs::copy(cache.path(sha256), cache.path("other")).unwrap();
        assert!(!cache.has("other"));
    }

    #[test]
    fn what_is_no_entry_is_passed_over() {
        let data = tempfile::tempdir().unwrap();
        let cache = Cache::new(data.path(), b"hq").unwrap();
        fs::create_dir_all(cache.path("directory")).unwrap();
        fs::write(cache.path("empty"), "").unwrap();
        File::create(cache.path("huge")).unwrap().set_len(1 << 40).unwrap();
        let made = std::process::Command::new("mkfifo").arg(cache.path("pipe")).status();
        assert!(made.unwrap().success());
        for name in ["missing", "directory", "empty", "huge", "pipe"] {
            assert!(cache.get(name).is_none(), "{name}");
        }
    }

    #[test]
    fn there_is_none_in_another_users_directory() {
        let data = tempfile::tempdir().unwrap();
        // Only root can make such a directory.
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(&data, Some(65534), None).unwrap();
            assert!(Cache::new(data.path(), b"hq").is_none());
        }
    }

    #[test]
    fn it_leaves_the_floor_of_the_disk_free() {
        let data = tempfile::tempdir().unwrap();
        let cache = Cache::new(data.path(), b"hq").unwrap();
        let refusal = cache.put(&FAULTY_REPORTS, u64::MAX).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::StorageFull);
        assert_eq!(fs::read_dir(&cache.directory).unwrap().count(), 0);
    }
}
