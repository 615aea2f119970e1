use std::collections::{BTreeMap, HashSet};

use postroad_protocol::{Position, ReadMode};

use crate::{LookupId, Message, MessageId, NO_WAIT, Reader, Result, Select};

impl Reader {
    /// Walks through all that the queue holds, as `postroad export` does: its subqueues too, and
    /// the messages that are scheduled, that a reader holds or that wait for a retry. It needs only
    /// the `peek` right.
    ///
    /// Cancelling it has no effect.
    pub async fn export(&self) -> Result<Export> {
        let (end, (tails, scheduled, is_second_walk)) =
            (self.last_of_all().await?, Default::default());
        Ok(Export {
            reader: self.clone(),
            next: Select::First,
            end,
            tails,
            scheduled,
            is_second_walk,
        })
    }

    async fn last_of_all(&self) -> Result<Option<LookupId>> {
        Ok(self.peek_whole(Select::Last, 1).await?.pop().map(|message| message.lookup_id()))
    }

    async fn peek_whole(&self, select: Select, count: usize) -> Result<Vec<Message>> {
        Ok(self.read(Position::Whole(select), ReadMode::Peek, count, NO_WAIT).await?.1)
    }
}

/// A walk through a queue and its subqueues, in the order of lookup ids. Each message that is there
/// throughout comes once, even if it is moved or becomes due meanwhile; see [`Message::subqueue`].
#[derive(Debug)]
pub struct Export {
    reader: Reader,
    next: Select,
    /// What arrives behind this is left out, so that a busy queue does not keep it going for ever.
    end: Option<LookupId>,
    /// The last message that the first walk met of each priority.
    tails: BTreeMap<u8, LookupId>,
    /// The messages that it met while they were scheduled.
    scheduled: HashSet<MessageId>,
    /// A message that becomes due goes to the end of its priority, where a second walk looks for it.
    is_second_walk: bool,
}

impl Export {
    /// The next messages; none at the end.
    ///
    /// Cancelling it has no effect.
    pub async fn next_batch(&mut self) -> Result<Vec<Message>> {
        loop {
            let mut batch = self.reader.peek_whole(self.next, usize::MAX).await?;
            batch.retain(|message| Some(message.lookup_id()) <= self.end);
            if let Some(last) = batch.last() {
                let tail = self.tails.get(&last.properties().priority).copied();
                self.next = Select::After(last.lookup_id().max(tail.unwrap_or_default()));
            } else if self.is_second_walk || self.end.is_none() {
                return Ok(batch);
            } else {
                self.end = self.reader.last_of_all().await?;
                (self.next, self.is_second_walk) = (Select::First, true);
            }
            batch.retain(|message| self.is_wanted(message));
            if !batch.is_empty() {
                return Ok(batch);
            }
        }
    }

    fn is_wanted(&mut self, message: &Message) -> bool {
        let has_become_due = message.deliver_at().is_some() && !message.is_scheduled();
        let is_repeat = has_become_due && self.scheduled.contains(&message.id());
        let tail = self.tails.entry(message.properties().priority).or_default();
        if self.is_second_walk {
            return has_become_due && !is_repeat && message.lookup_id() > *tail;
        }
        *tail = message.lookup_id();
        self.scheduled.extend(message.is_scheduled().then(|| message.id()));
        !is_repeat
    }
}
