//! What a reader, its cursors, its deliveries and its transactions share.

use std::{
    fmt, mem,
    sync::{
        Arc,
        atomic::{AtomicU32, AtomicUsize},
    },
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use postroad_model::refuse;
use postroad_protocol::{Handle, Position, Read, ReadMode, Request};

use crate::{
    LookupId, Message, QueueName, Result,
    session::{ReadReply, Session},
};

/// A reader as its computer knows it. Dropping it closes it.
pub(crate) struct Open {
    pub(crate) session: Arc<Session>,
    pub(crate) handle: Handle,
    pub(crate) queue: QueueName,
    pub(crate) cursors: AtomicUsize,
    pub(crate) next_cursor: AtomicU32,
    loans: Mutex<Loans>,
    closed: bool,
}

/// A reader's deliveries. A panic drops them one by one, but they must be aborted together, or
/// the computer would blame each for the failure. So the abort waits for the last of them to be
/// dropped, or for the reader's next use.
#[derive(Default)]
struct Loans {
    deliveries: usize,
    panicked: Vec<LookupId>,
}

impl Open {
    /// Gives a reader its handle. The computer has yet to be asked to open it.
    pub(crate) fn new(session: Arc<Session>, queue: QueueName) -> Self {
        Self {
            handle: session.new_reader(),
            session,
            queue,
            cursors: AtomicUsize::new(0),
            next_cursor: AtomicU32::new(1),
            loans: Mutex::default(),
            closed: false,
        }
    }

    pub(crate) async fn close(mut self) -> Result<()> {
        self.closed = true;
        self.session.close_reader(self.handle)?.await
    }

    /// Counts a new delivery.
    pub(crate) fn lend(&self) {
        self.loans.lock().deliveries += 1;
    }

    /// Takes note that a delivery was dropped, and puts back its message if it was still `held`.
    pub(crate) fn end_loan(&self, held: Option<LookupId>) {
        let panicking = thread::panicking();
        let mut loans = self.loans.lock();
        loans.deliveries -= 1;
        loans.panicked.extend(held.filter(|_| panicking));
        let is_due = !loans.panicked.is_empty() && (loans.deliveries == 0 || !panicking);
        drop(loans);
        if is_due {
            self.abort_panicked();
        }
        if let Some(lookup) = held.filter(|_| !panicking) {
            let (handle, lookups) = (self.handle, vec![lookup]);
            self.session.tell(Request::Release { handle, lookups, aborted: false });
        }
    }

    fn abort_panicked(&self) {
        let lookups = mem::take(&mut self.loans.lock().panicked);
        if !lookups.is_empty() {
            self.session.tell(Request::Release { handle: self.handle, lookups, aborted: true });
        }
    }

    pub(crate) async fn begin_read(
        &self,
        position: Position,
        mode: ReadMode,
        count: usize,
        wait: Duration,
    ) -> Result<ReadReply> {
        if count == 0 {
            refuse!(InvalidArgument, "a read of no messages does nothing; ask for at least one");
        }
        self.abort_panicked();
        let count = count.try_into().unwrap_or(u32::MAX);
        self.session.read(Read { handle: self.handle, position, mode, count, wait }).await
    }

    pub(crate) async fn read(
        &self,
        position: Position,
        mode: ReadMode,
        count: usize,
        wait: Duration,
    ) -> Result<Vec<Message>> {
        self.begin_read(position, mode, count, wait).await?.await
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        if !self.closed {
            let _ = self.session.close_reader(self.handle);
        }
    }
}

impl fmt::Debug for Open {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.queue.fmt(f)
    }
}
