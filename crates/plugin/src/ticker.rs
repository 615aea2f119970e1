//! The clock behind deadlines. Running code checks the engine's epoch, and a thread advances that.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use crate::engine::ENGINE;

const TICK: Duration = Duration::from_millis(10);

static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// It sleeps while no call runs, so that an idle computer stays idle.
static TICKER: LazyLock<Thread> = LazyLock::new(|| {
    let tick = || {
        loop {
            if RUNNING.load(Ordering::Acquire) == 0 {
                thread::park();
            }
            thread::sleep(TICK);
            ENGINE.increment_epoch();
        }
    };
    let started = thread::Builder::new().name("plugin clock".into()).spawn(tick);
    started.expect("a thread can be started").thread().clone()
});

/// Keeps the epoch advancing.
pub(crate) struct Ticking(());

impl Ticking {
    pub(crate) fn begin() -> Self {
        if RUNNING.fetch_add(1, Ordering::AcqRel) == 0 {
            TICKER.unpark();
        }
        Self(())
    }
}

impl Drop for Ticking {
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, Ordering::AcqRel);
    }
}

/// How many ticks take at least this long. The first may come at once.
pub(crate) fn ticks(time: Duration) -> u64 {
    time.as_millis().div_ceil(TICK.as_millis()) as u64 + 1
}
