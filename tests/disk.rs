//! Disks that are slow, fail, lose power, fill up or rot.

mod damage;
mod full;
mod shim;
mod syncs;

use std::path::PathBuf;

pub(crate) use self::shim::{WatchedDisk, files_below, library};
use crate::support::Computer;

/// The files of a computer's store that have this extension, oldest first.
pub(crate) fn store_files(computer: &Computer, extension: &str) -> Vec<PathBuf> {
    let files = computer.data().join("store").read_dir().unwrap().map(|file| file.unwrap().path());
    let mut files: Vec<_> =
        files.filter(|file| file.extension() == Some(extension.as_ref())).collect();
    files.sort();
    files
}

/// A line that names its number and that does not compress.
pub(crate) fn noise(number: usize, bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(number as u64);
    let mut line = format!("#{number}#");
    while line.len() < bytes {
        line += &format!("{:032x}", random.u128(..));
    }
    line
}

/// Changes one byte of a file, as a bad disk would.
pub(crate) fn rot(path: &PathBuf, place: impl FnOnce(&[u8]) -> usize) {
    let mut bytes = std::fs::read(path).unwrap();
    let place = place(&bytes);
    bytes[place] ^= 0x55;
    std::fs::write(path, bytes).unwrap();
}
