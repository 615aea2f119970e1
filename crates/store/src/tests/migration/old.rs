//! Making stores of format 1, and looking at stores without changing them.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use postroad_core::Key;
use tempfile::TempDir;

use crate::{
    Finding, Inspection, database, format::encode_key, options::Family, space,
    tests::samples::unhex,
};

pub(super) type Raw = (Family, Vec<u8>, Vec<u8>);

/// The entries and contents that the first release made of the samples.
pub(super) fn golden() -> [Vec<Vec<u8>>; 2] {
    let lines = unhex(include_str!("../format_1.hex"));
    [6..16, 16..18].map(|range| lines[range].to_vec())
}

/// The two records of a plain message.
pub(super) fn message(key: Key, arrived_at: u64, body: &[u8]) -> [Raw; 2] {
    let [mut entries, mut contents] = golden();
    let (mut entry, mut content) = (entries.swap_remove(0), contents.swap_remove(0));
    entry[21..25].copy_from_slice(&(256 + body.len() as u32).to_le_bytes());
    entry[25..33].copy_from_slice(&arrived_at.to_le_bytes());
    content.truncate(content.len() - "body".len());
    content.extend(body);
    let key = encode_key(key).to_vec();
    [(Family::Entries, key.clone(), entry), (Family::Contents, key, content)]
}

/// A store in a directory that goes with it.
pub(super) struct Files {
    _directory: TempDir,
    pub(super) path: PathBuf,
}

impl Files {
    fn empty() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("store");
        fs::create_dir(&path).unwrap();
        Self { _directory: directory, path }
    }

    /// A store of format 1, which was flushed after each group of records.
    pub(super) fn holding(groups: impl IntoIterator<Item = Vec<Raw>>) -> Self {
        let files = Self::empty();
        let database = database::open(&files.path, true).unwrap();
        for group in groups {
            for (family, key, value) in group {
                database.put_cf(family.of(&database), key, value).unwrap();
            }
            space::flush(&database).unwrap();
        }
        database.wait_for_compact(&Default::default()).unwrap();
        files.write("FORMAT", "1\n");
        files
    }

    pub(super) fn copy_of(store: &Path) -> Self {
        let files = Self::empty();
        read_all(store).into_iter().for_each(|(name, bytes)| files.write(&name, bytes));
        files
    }

    pub(super) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path.join(name), bytes).unwrap();
    }

    /// All that a survey finds, in words and sorted. It must change no file.
    pub(super) fn findings(&self) -> Vec<String> {
        let (before, mut found) = (read_all(&self.path), Vec::new());
        let survey = Inspection::open(&self.path).unwrap().survey(|finding: Finding| {
            found.push(format!("{finding:?}"));
            Ok(())
        });
        assert!(survey.is_ok() && read_all(&self.path) == before);
        found.sort();
        found.dedup();
        found
    }
}

/// The files of a directory by their names, without those that RocksDB removes meanwhile.
pub(super) fn read_all(directory: &Path) -> BTreeMap<String, Vec<u8>> {
    let files = fs::read_dir(directory).unwrap().map(Result::unwrap);
    let read = |file: fs::DirEntry| {
        Some((file.file_name().into_string().unwrap(), fs::read(file.path()).ok()?))
    };
    files.filter_map(read).collect()
}
