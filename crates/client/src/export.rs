use postroad_protocol::{Position, ReadMode};

use crate::{LookupId, Message, NO_WAIT, Reader, Result, Select};

impl Reader {
    /// Walks through all that the queue holds, as `postroad export` does: its subqueues too, and
    /// the messages that a reader holds or that wait for a retry. It needs only the `peek` right.
    ///
    /// Cancelling it has no effect.
    pub async fn export(&self) -> Result<Export> {
        let last = self.peek_whole(Select::Last, 1).await?.pop();
        let end = last.map(|message| message.lookup_id());
        Ok(Export { reader: self.clone(), next: Select::First, end })
    }

    async fn peek_whole(&self, select: Select, count: usize) -> Result<Vec<Message>> {
        Ok(self.read(Position::Whole(select), ReadMode::Peek, count, NO_WAIT).await?.1)
    }
}

/// A walk through a queue and its subqueues, in the order of lookup ids. Each message that is there
/// throughout comes once, even if it is moved meanwhile; see [`Message::subqueue`].
#[derive(Debug)]
pub struct Export {
    reader: Reader,
    next: Select,
    /// What arrives behind this is left out, so that a busy queue does not keep it going for ever.
    end: Option<LookupId>,
}

impl Export {
    /// The next messages; none at the end.
    ///
    /// Cancelling it has no effect.
    pub async fn next_batch(&mut self) -> Result<Vec<Message>> {
        let mut batch = self.reader.peek_whole(self.next, usize::MAX).await?;
        batch.retain(|message| Some(message.lookup_id()) <= self.end);
        self.next = batch.last().map_or(self.next, |last| Select::After(last.lookup_id()));
        Ok(batch)
    }
}
