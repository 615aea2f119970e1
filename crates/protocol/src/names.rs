//! Names read from packets. Parsing one costs more than the rest of a packet, and the same few
//! come again and again, so each thread remembers the latest.

use std::{cell::RefCell, collections::VecDeque, thread::LocalKey};

use postroad_model::{Destinations, QueueName, Result, User};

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

pub(crate) fn queue(text: &str) -> Result<QueueName> {
    remembered(&QUEUES, |known| known.as_str() == text, || text.parse())
}

pub(crate) fn user(text: &str) -> Result<User> {
    remembered(&USERS, |known| known.as_str() == text, || text.parse())
}

pub(crate) fn destinations<'a>(
    texts: impl Iterator<Item = &'a str> + Clone,
) -> Result<Destinations> {
    let matches =
        |known: &Destinations| known.queues().iter().map(QueueName::as_str).eq(texts.clone());
    let parse = || Destinations::new(texts.clone().map(str::parse).collect::<Result<Vec<_>>>()?);
    remembered(&LISTS, matches, parse)
}
