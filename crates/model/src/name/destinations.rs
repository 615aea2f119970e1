//! A list of queues to send to.

use std::{fmt, str::FromStr, sync::Arc};

use super::{
    parse,
    queue_name::{Part, QueueName},
};
use crate::{Error, Result, limits, refuse};

/// Where a message goes: one queue, or a comma list of them. Each gets its own copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destinations(Arc<[QueueName]>);

impl Destinations {
    /// A list of at least one queue, each of a kind that can be sent to.
    pub fn new(queues: impl IntoIterator<Item = QueueName>) -> Result<Self> {
        let queues: Arc<[QueueName]> = queues.into_iter().collect();
        check_count(queues.len())?;
        match queues.iter().find(|queue| *queue.part() != Part::Main) {
            Some(queue) if matches!(queue.part(), Part::Subqueue(_)) => refuse!(
                UnsupportedOperation,
                "{queue} is a subqueue and cannot be sent to; send to its queue and move the message"
            ),
            Some(queue) => refuse!(
                UnsupportedOperation,
                "{queue} is filled only by its computer and cannot be sent to; send to an application queue"
            ),
            None => Ok(Self(queues)),
        }
    }

    /// Parses no name of a list that is too long.
    pub(crate) fn parse_each(
        count: usize,
        queues: impl Iterator<Item = Result<QueueName>>,
    ) -> Result<Self> {
        check_count(count)?;
        Self::new(queues.collect::<Result<Vec<_>>>()?)
    }

    /// A subqueue, for an import. Only a send that commits on its computer can reach one.
    #[doc(hidden)]
    pub fn subqueue(name: QueueName) -> Result<Self> {
        match name.part() {
            Part::Subqueue(_) => Ok(Self([name].into())),
            _ => Self::new([name]),
        }
    }

    /// The queues, in the order given.
    pub fn queues(&self) -> &[QueueName] {
        &self.0
    }
}

fn check_count(count: usize) -> Result<()> {
    if !(1..=limits::DESTINATIONS).contains(&count) {
        refuse!(
            LimitExceeded,
            "the list names {count} queues; name from 1 to {}",
            limits::DESTINATIONS
        );
    }
    Ok(())
}

impl FromStr for Destinations {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if parse::is_label(text) {
            return Self::new([text.parse()?]);
        }
        let count = memchr::memchr_iter(b',', text.as_bytes()).count() + 1;
        Self::parse_each(count, text.split(',').map(str::parse))
    }
}

impl fmt::Display for Destinations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, queue) in self.0.iter().enumerate() {
            write!(f, "{}{queue}", if index == 0 { "" } else { "," })?;
        }
        Ok(())
    }
}
