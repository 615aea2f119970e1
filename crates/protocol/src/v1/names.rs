//! Names read from packets. Parsing one costs more than the rest of a packet, and the same few
//! come again and again, so each thread remembers the latest.

use std::{cell::RefCell, collections::VecDeque, thread::LocalKey};

use postroad_model::{Destinations, QueueName, Result, User, limits};

use super::{ArchivedText, Text, at_most};
use crate::frame::malformed;

const REMEMBERED_NAMES: usize = 16;

type Recent<T> = RefCell<VecDeque<T>>;

thread_local! {
    static QUEUES: Recent<QueueName> = const { RefCell::new(VecDeque::new()) };
    static LISTS: Recent<Destinations> = const { RefCell::new(VecDeque::new()) };
    static USERS: Recent<User> = const { RefCell::new(VecDeque::new()) };
}

fn remembered<T: Clone>(
    recent: &'static LocalKey<Recent<T>>,
    matches: impl Fn(&T) -> bool,
    parse: impl FnOnce() -> Result<T>,
) -> Result<T> {
    recent.with_borrow_mut(|recent| {
        if let Some(known) = recent.iter().find(|known| matches(known)) {
            return Ok(known.clone());
        }
        let parsed = parse().map_err(malformed)?;
        recent.truncate(REMEMBERED_NAMES - 1);
        recent.push_front(parsed.clone());
        Ok(parsed)
    })
}

pub(super) fn queue(text: &ArchivedText<'_>) -> Result<QueueName> {
    let text = text.as_str();
    remembered(&QUEUES, |known| known.as_str() == text, || text.parse())
}

pub(super) fn user(text: &ArchivedText<'_>) -> Result<User> {
    let text = text.as_str();
    remembered(&USERS, |known| known.as_str() == text, || text.parse())
}

/// A list of queues, or none if it is empty.
pub(super) fn destinations(texts: &[ArchivedText<'_>]) -> Result<Option<Destinations>> {
    if texts.is_empty() {
        return Ok(None);
    }
    at_most("queues in a list", texts.len(), limits::DESTINATIONS)?;
    let texts = || texts.iter().map(ArchivedText::as_str);
    let matches = |known: &Destinations| known.queues().iter().map(QueueName::as_str).eq(texts());
    let parse = || Destinations::new(texts().map(str::parse).collect::<Result<Vec<_>>>()?);
    remembered(&LISTS, matches, parse).map(Some)
}

pub(super) fn list(destinations: Option<&Destinations>) -> Vec<Text<'_>> {
    let queues = destinations.map_or(&[][..], Destinations::queues);
    queues.iter().map(|queue| Text(queue.as_str())).collect()
}

pub(super) fn optional(queue: Option<&QueueName>) -> Option<Text<'_>> {
    queue.map(|queue| Text(queue.as_str()))
}
