//! The threads on which RocksDB flushes and compacts.

use std::{sync::Once, thread};

use rocksdb::Env;

/// Enough that a commit seldom waits for a core. RocksDB's own setting is the lowest priority of
/// all, at which a busy machine would starve the flushes, and with them every write.
const NICENESS: i32 = 5;

/// Starts them below the priority of the other threads. RocksDB has one set for the whole process,
/// and starts it with the first database unless this comes before.
pub(crate) fn start() {
    static STARTED: Once = Once::new();
    // On Linux each thread has its own niceness, and passes it on to those that it starts.
    let start_nicely = || {
        rustix::process::nice(NICENESS).ok();
        if let Ok(mut pools) = Env::new() {
            pools.set_high_priority_background_threads(1);
            pools.set_low_priority_background_threads(1);
        }
    };
    if cfg!(target_os = "linux") {
        STARTED.call_once(|| drop(thread::Builder::new().spawn(start_nicely).map(|it| it.join())));
    }
}
