use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use postroad_model::refuse;
use postroad_protocol::{Position, ReadMode, Request, call};

use crate::{Delivery, Message, Reader, Result, limits, open::Open};

impl Reader {
    /// A new cursor, before the first message.
    pub fn cursor(&self) -> Result<Cursor> {
        let open = self.latest();
        let room = |open| (open < limits::CURSORS_PER_READER).then_some(open + 1);
        if open.cursors.fetch_update(Relaxed, Relaxed, room).is_err() {
            refuse!(
                LimitExceeded,
                "the reader of {} has {} cursors, which is the limit; close one first",
                self.queue(),
                limits::CURSORS_PER_READER
            );
        }
        Ok(Cursor { number: open.next_cursor.fetch_add(1, Relaxed), open })
    }
}

/// A place in a queue that moves toward its end. It holds no message. It ends at a change of
/// leader, and a new one works once its reader has been used again.
///
/// ```no_run
/// # use postroad_client::{NO_WAIT, Reader};
/// # async fn example(orders: Reader) -> postroad_client::Result<()> {
/// let cursor = orders.cursor()?;
/// let mut current = cursor.peek_current(NO_WAIT).await?;
/// while let Some(order) = current {
///     current = if order.label() == "cancelled" {
///         if let Some(cancelled) = cursor.receive(NO_WAIT).await? {
///             cancelled.confirm().await?;
///         }
///         cursor.peek_current(NO_WAIT).await?
///     } else {
///         cursor.peek_next(NO_WAIT).await?
///     };
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Cursor {
    pub(crate) open: Arc<Open>,
    number: u32,
}

impl Cursor {
    /// Looks at the message under the cursor. A cursor that is new, has just received or has run
    /// off the end first steps to the next message.
    ///
    /// If this is cancelled, calling it again gives the same message.
    pub async fn peek_current(&self, wait: Duration) -> Result<Option<Message>> {
        Ok(self.open.read(self.current(), ReadMode::Peek, 1, wait).await?.pop())
    }

    /// Steps from the message under the cursor to the next, and looks at it.
    ///
    /// If this is cancelled, the cursor may have stepped; [`peek_current`](Self::peek_current)
    /// tells where it is.
    pub async fn peek_next(&self, wait: Duration) -> Result<Option<Message>> {
        Ok(self.open.read(Position::CursorNext(self.number), ReadMode::Peek, 1, wait).await?.pop())
    }

    /// Holds the message that [`peek_current`](Self::peek_current) would give.
    ///
    /// If this is cancelled, the message returns to its place, which the cursor may have passed.
    pub async fn receive(&self, wait: Duration) -> Result<Option<Delivery>> {
        Ok(self.open.hold(self.current(), ReadMode::Receive, 1, wait).await?.pop())
    }

    pub(crate) fn current(&self) -> Position {
        Position::CursorCurrent(self.number)
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        let close = call::CloseCursor { handle: self.open.handle, cursor: self.number };
        self.open.session.tell(Request::call(&close));
        self.open.cursors.fetch_sub(1, Relaxed);
    }
}
