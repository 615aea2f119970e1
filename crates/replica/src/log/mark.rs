//! The file `MARK`: who the replica is, what it has promised, and how far its log must reach.
//!
//! Its first two pages hold the same, and are synced one after the other. So one of them is whole
//! after a power cut, and a flipped bit cannot bring back an earlier vote. The third page is written
//! after each sync of the log and is not synced itself: it may be behind, but is never false.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
    time::SystemTime,
};

use bytes::{Buf, BufMut};
use crc32c::crc32c;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    credential::SecretKey,
    damage::invalid,
    engine::Ballot,
    roster::{Id, Member, Place, json},
};

const FILE: &str = "MARK";
const PAGE_BYTES: usize = 4096;
const SYNCED_PAGE: usize = 2;

/// Who a replica is. It lasts exactly as long as its log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) group: u64,
    pub(crate) id: Id,
    pub(crate) key: SecretKey,
    /// Without its addresses, which are those of the process.
    pub(crate) member: Member,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Promises {
    /// Rises with each write.
    version: u64,
    pub(crate) identity: Identity,
    pub(crate) ballot: Option<Ballot>,
    pub(crate) purged: Option<Place>,
    /// The index after the last entry that was synced by then.
    synced_end: u64,
    /// When this file was created, if the file system tells. No copy of it has the same time.
    created: Option<SystemTime>,
}

pub(crate) struct Mark {
    file: File,
    pub(crate) promises: Promises,
}

impl Mark {
    /// The log begins after `purged`.
    pub(crate) fn create(
        directory: &Path,
        identity: Identity,
        ballot: Option<Ballot>,
        purged: Option<Place>,
    ) -> io::Result<()> {
        let mut options = File::options();
        let mut file =
            options.write(true).create_new(true).mode(0o600).open(directory.join(FILE))?;
        file.write_all(&[0; 3 * PAGE_BYTES])?;
        let created = file.metadata()?.created().ok();
        let promises = Promises { version: 0, identity, ballot, purged, synced_end: 0, created };
        Self { file, promises }.save()
    }

    pub(crate) fn open(directory: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(directory.join(FILE))?;
        let copies = [read_page::<Promises>(&file, 0)?, read_page(&file, 1)?];
        let latest = copies.into_iter().flatten().max_by_key(|promises| promises.version);
        let mut promises = latest.ok_or_else(|| invalid(format!("{FILE} is altered")))?;
        // One from before the last write may vouch for entries that were truncated since.
        if let Some((version, end)) = read_page::<(u64, u64)>(&file, SYNCED_PAGE)?
            && version == promises.version
        {
            promises.synced_end = end;
        }
        Ok(Self { file, promises })
    }

    /// Whether the replica's files were copied, so that it may have promised more than they show.
    pub(crate) fn is_copy(&self) -> bool {
        let created = self.file.metadata().and_then(|file| file.created()).ok();
        created.zip(self.promises.created).is_some_and(|(now, then)| now != then)
    }

    pub(crate) fn synced_end(&self) -> u64 {
        self.promises.synced_end
    }

    /// Call it after the sync, and before anyone hears of what was synced.
    pub(super) fn advance(&mut self, end: u64) -> io::Result<()> {
        self.promises.synced_end = end;
        self.write_page(SYNCED_PAGE, &(self.promises.version, end))
    }

    /// Call it before entries are truncated.
    pub(super) fn retreat(&mut self, end: u64) -> io::Result<()> {
        self.promises.synced_end = self.promises.synced_end.min(end);
        self.save()
    }

    pub(super) fn save(&mut self) -> io::Result<()> {
        self.promises.version += 1;
        (0..SYNCED_PAGE).try_for_each(|page| {
            self.write_page(page, &self.promises)?;
            self.file.sync_data()
        })
    }

    /// A page is a length, a checksum and JSON.
    fn write_page(&self, page: usize, content: &impl Serialize) -> io::Result<()> {
        let (content, mut bytes) = (json(content), Vec::new());
        bytes.put_u32_le(content.len() as u32);
        bytes.put_u32_le(crc32c(&content));
        bytes.extend(content);
        assert!(bytes.len() <= PAGE_BYTES, "nothing in it has a length of the user's choosing");
        self.file.write_all_at(&bytes, (page * PAGE_BYTES) as u64)
    }
}

/// None if it is not whole.
fn read_page<T: DeserializeOwned>(file: &File, page: usize) -> io::Result<Option<T>> {
    let mut bytes = [0; PAGE_BYTES];
    file.read_exact_at(&mut bytes, (page * PAGE_BYTES) as u64)?;
    let mut rest = &bytes[..];
    let (length, checksum) = (rest.get_u32_le() as usize, rest.get_u32_le());
    let content = rest.get(..length).filter(|content| crc32c(content) == checksum);
    Ok(content.and_then(|content| serde_json::from_slice(content).ok()))
}
