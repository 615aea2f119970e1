mod lineage;
mod log;
mod suites;

use std::path::Path;

use crate::{
    credential::SecretKey,
    log::{Identity, Log, Mark},
    shared_store::Fatal,
};

/// A few entries fill one.
const SEGMENT_BYTES: u64 = 200;

fn create_log(directory: &Path) -> Log {
    let identity = Identity { group: 1, id: 2, key: SecretKey::generate(), member: <_>::default() };
    Mark::create(directory, identity, None, None).unwrap();
    open_log(directory).unwrap()
}

fn open_log(directory: &Path) -> std::io::Result<Log> {
    Log::open(directory, Mark::open(directory)?, SEGMENT_BYTES, Fatal::default())
}
