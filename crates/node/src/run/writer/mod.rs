//! The thread on which the pipeline runs.

mod thread;
mod timekeeper;

pub(super) use self::thread::WriterThread;
