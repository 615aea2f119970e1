//! What the disk can do without any messaging system.

use std::{fs::File, io::Write, time::Instant};

use anyhow::Result;

use crate::{
    server::scratch,
    workload::{self, Figures, Work},
};

/// Appends each body to a file and syncs it, on the disk that the servers use.
pub fn synced_writes(work: Work) -> Result<Figures> {
    let (directory, noise) = (scratch()?, workload::noise());
    let mut file = File::create(directory.path().join("log"))?;
    let start = Instant::now();
    for body in noise.chunks_exact(work.size).cycle().take(work.count as usize) {
        file.write_all(body)?;
        file.sync_data()?;
    }
    Ok(Figures::new(work.count, start.elapsed(), None))
}
