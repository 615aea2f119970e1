//! Reading the log's files at a start.

use std::{
    fs::{self, File},
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{index::Index, mark::Mark};
use crate::{
    damage::invalid,
    record::{HEADER_BYTES, Header},
    roster::Place,
};

const SUFFIX: &str = ".entries";

/// A segment is named after the index of its first entry.
pub(super) fn segment_path(directory: &Path, first: u64) -> PathBuf {
    directory.join(format!("{first:020}{SUFFIX}"))
}

/// The first index of each segment, in order.
pub(super) fn segments(directory: &Path) -> io::Result<Vec<u64>> {
    let mut firsts = Vec::new();
    for entry in fs::read_dir(directory)? {
        let name = entry?.file_name();
        firsts
            .extend(name.to_str().and_then(|name| name.strip_suffix(SUFFIX)?.parse::<u64>().ok()));
    }
    firsts.sort();
    Ok(firsts)
}

pub(super) fn open(directory: &Path, mark: &Mark) -> io::Result<Index> {
    let mut index = Index::default();
    (index.purged, index.ballot) = (mark.promises.purged, mark.promises.ballot);
    let firsts = segments(directory)?;
    // A crash may have left some that are wholly purged.
    let begun = firsts.partition_point(|first| *first <= index.end()).saturating_sub(1);
    let mut tear = None;
    for (number, first) in firsts.iter().enumerate().skip(begun) {
        let file = File::options().read(true).write(true).open(segment_path(directory, *first))?;
        let file = Arc::new(file);
        let (whole_bytes, ended) = read_segment(&file, &mut index);
        match ended {
            Ok(()) => file.sync_data()?,
            Err(cause) if is_tear(&cause) => {
                tear = Some((number, file, whole_bytes, cause));
                break;
            }
            Err(cause) => return Err(cause),
        }
    }
    if index.end() < mark.synced_end() {
        let cause = tear.map_or_else(|| "they are missing".into(), |(.., cause)| cause.to_string());
        let (first, last) = (index.end(), mark.synced_end() - 1);
        return Err(invalid(format!("entries {first} to {last} were synced, and {cause}")));
    }
    if let Some((number, file, whole_bytes, _)) = tear {
        for first in firsts[number + usize::from(whole_bytes > 0)..].iter().rev() {
            fs::remove_file(segment_path(directory, *first))?;
        }
        file.set_len(whole_bytes)?;
        file.sync_data()?;
    }
    File::open(directory)?.sync_all()?;
    index.synced(index.end());
    Ok(index)
}

/// What can be read of the entries after `applied`, whatever damage there is. It changes nothing.
pub(crate) fn salvage(directory: &Path, applied: Option<Place>) -> io::Result<Index> {
    let mut index = Index::default();
    index.purged = applied;
    for first in segments(directory)? {
        // Only the entry that is next can be added, so nothing after a gap is.
        _ = read_segment(&Arc::new(File::open(segment_path(directory, first))?), &mut index);
    }
    Ok(index)
}

fn is_tear(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof)
}

/// Returns the size of the records that are whole and in order, and why no more are.
fn read_segment(file: &Arc<File>, index: &mut Index) -> (u64, io::Result<()>) {
    let (mut reader, mut offset, mut payload) = (BufReader::new(&**file), 0, Vec::new());
    let mut read = || {
        let length = file.metadata()?.len();
        while offset < length {
            let mut bytes = [0; HEADER_BYTES];
            reader.read_exact(&mut bytes)?;
            let header = Header::decode(&bytes)?;
            payload.resize(header.length as usize, 0);
            reader.read_exact(&mut payload)?;
            if index.purged.is_none_or(|purged| header.place.index > purged.index) {
                if header.place.index != index.end() {
                    return Err(invalid(format!("entry {} is missing", index.end())));
                }
                header.verify(&payload)?;
                index.push(header, None, Some((file.clone(), offset)));
            }
            offset += header.bytes();
        }
        Ok(())
    };
    let ended = read();
    (offset, ended)
}
