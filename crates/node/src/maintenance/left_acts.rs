//! Acts that must not write to the store, such as the backup of a stopped computer. Their audit
//! records wait in a file of the data directory for the next run.

use std::{
    fs::{self, OpenOptions},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use postroad_core::audit::{Act, Caller, Deed};
use postroad_model::{AuditOrigin, AuditWay, Result, User, bounded};

use crate::clock::wall_time;

const FILE: &str = "AUDIT";
/// Decades of daily backups.
const FILE_BYTES: u64 = 16 << 20;

/// A deed of whoever has the files of this computer.
pub(crate) fn offline(computer: &str, deed: Deed) -> Result<Act> {
    let origin = AuditOrigin::new(AuditWay::Offline, None);
    Ok(Caller::new(User::new(User::ADMIN, computer)?, origin).does(deed).dated(wall_time()))
}

/// A backup is most needed from a disk that is full or failing, so this only warns.
pub(crate) fn leave(data: &Path, act: &Act) {
    let append = || -> io::Result<()> {
        let mut file =
            OpenOptions::new().append(true).create(true).mode(0o600).open(data.join(FILE))?;
        // The newline ends a line that a crash cut short.
        file.write_all(format!("\n{}", serde_json::json!(act)).as_bytes())?;
        file.sync_all()
    };
    if let Err(cause) = append() {
        tracing::warn!("cannot leave an audit record in the data directory: {cause}");
    }
}

pub(crate) fn read(data: &Path) -> Vec<Act> {
    let saved = bounded::read_file(&data.join(FILE), FILE_BYTES).unwrap_or_default();
    saved
        .split(|byte| *byte == b'\n')
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect()
}

pub(crate) fn remove(data: &Path) {
    fs::remove_file(data.join(FILE)).ok();
}
