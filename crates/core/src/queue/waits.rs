//! The reads that have found nothing yet.
//!
//! Thousands may wait, so a read is tried again only when something has come that it could get.
//! Those that ask for the same stand in one *line*, and once one of them finds nothing the rest of
//! that line is not tried.

use std::collections::{BTreeMap, BTreeSet};

use postroad_model::{CorrelationId, MessageId, Select, Timestamp};
use postroad_protocol::{Position, Read};

use super::Subqueue;
use crate::{Entry, ReaderId};

#[derive(Debug)]
pub(super) struct Wait<R> {
    pub(super) ticket: R,
    pub(super) until: Timestamp,
    pub(super) reader: ReaderId,
    pub(super) read: Read,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Interest {
    Any,
    /// The next message to work on. An ordered queue may have none for it, and yet one to peek at.
    Next,
    Id(MessageId),
    Correlation(CorrelationId),
    /// A place of its own, such as a cursor's. Each of these is tried.
    Place,
}

type Line = (Subqueue, Interest);

/// Why a read that was tried goes on waiting.
#[derive(Clone, Copy, Debug)]
pub(super) enum Unmet {
    NothingThere,
    /// There is a message, but not for this reader yet. It is tried at every poll, and at this time.
    Withheld(Timestamp),
}

#[derive(Debug)]
struct Waiting<R> {
    wait: Wait<R>,
    line: Line,
    deadline: Timestamp,
}

/// Each wait has a number, and they are served in the order of those.
#[derive(Debug)]
pub(super) struct Waits<R> {
    all: BTreeMap<u64, Waiting<R>>,
    by_reader: BTreeMap<ReaderId, BTreeSet<u64>>,
    lines: BTreeMap<Line, BTreeSet<u64>>,
    deadlines: BTreeSet<(Timestamp, u64)>,
    withheld: BTreeSet<u64>,
    /// The waits to try, and for each whether the one behind it in its line is to follow.
    due: BTreeMap<u64, bool>,
    last_number: u64,
}

impl<R> Default for Waits<R> {
    fn default() -> Self {
        let (all, by_reader, lines, deadlines, withheld, due, last_number) = Default::default();
        Self { all, by_reader, lines, deadlines, withheld, due, last_number }
    }
}

impl<R> Waits<R> {
    pub(super) fn push(&mut self, wait: Wait<R>, subqueue: Subqueue) {
        let interest = match wait.read.position {
            Position::Select(Select::First) if wait.read.mode.is_attempt() => Interest::Next,
            Position::Select(Select::First | Select::Last) => Interest::Any,
            Position::Select(Select::Id(id)) => Interest::Id(id),
            Position::Select(Select::Correlation(id)) => Interest::Correlation(id),
            _ => Interest::Place,
        };
        self.last_number += 1;
        let (number, line, deadline) = (self.last_number, (subqueue, interest), wait.until);
        self.by_reader.entry(wait.reader).or_default().insert(number);
        self.lines.entry(line.clone()).or_default().insert(number);
        self.deadlines.insert((deadline, number));
        self.due.insert(number, true);
        self.all.insert(number, Waiting { wait, line, deadline });
    }

    pub(super) fn get(&self, number: u64) -> &Wait<R> {
        &self.all[&number].wait
    }

    pub(super) fn count_of(&self, reader: ReaderId) -> usize {
        self.by_reader.get(&reader).map_or(0, BTreeSet::len)
    }

    /// Those that wait at a place of their own in a subqueue.
    pub(super) fn at_places(&self, subqueue: &Subqueue) -> impl Iterator<Item = &Wait<R>> {
        let line = self.lines.get(&(subqueue.clone(), Interest::Place));
        line.into_iter().flatten().map(|number| self.get(*number))
    }

    pub(super) fn next_deadline(&self) -> Option<Timestamp> {
        self.deadlines.first().map(|(at, _)| *at)
    }

    /// Notes that a message can now be read.
    pub(super) fn notify(&mut self, entry: &Entry) {
        if self.lines.is_empty() {
            return;
        }
        let correlation = entry.correlation_id.map(Interest::Correlation);
        let interests = [Interest::Any, Interest::Next, Interest::Id(entry.id), Interest::Place];
        let lines = interests.into_iter().chain(correlation).map(|it| (entry.subqueue.clone(), it));
        lines.for_each(|line| self.call(&line));
        if entry.subqueue.is_some() {
            // A peek at the whole queue sees its subqueues too.
            self.notify_places(&None);
        }
    }

    /// Notes that an ordered group may have its turn again.
    pub(super) fn notify_next(&mut self) {
        self.call(&(None, Interest::Next));
    }

    pub(super) fn notify_places(&mut self, subqueue: &Subqueue) {
        self.call(&(subqueue.clone(), Interest::Place));
    }

    /// Call it before going through [`Self::next_due`].
    pub(super) fn begin_round(&mut self, now: Timestamp) {
        let ended = self.deadlines.iter().take_while(|(at, _)| *at <= now).map(|(_, n)| n);
        for number in ended.chain(&self.withheld) {
            self.due.entry(*number).or_insert(false);
        }
    }

    /// The next wait to try. Follow it with `keep` or `remove`.
    pub(super) fn next_due(&self) -> Option<u64> {
        self.due.keys().next().copied()
    }

    pub(super) fn keep(&mut self, number: u64, unmet: Unmet) {
        let waiting = self.all.get_mut(&number).expect("it waits");
        self.deadlines.remove(&(waiting.deadline, number));
        waiting.deadline = waiting.wait.until;
        match unmet {
            Unmet::NothingThere => drop(self.withheld.remove(&number)),
            Unmet::Withheld(until) => {
                waiting.deadline = waiting.deadline.min(until);
                self.withheld.insert(number);
            }
        }
        self.deadlines.insert((waiting.deadline, number));
        if matches!(unmet, Unmet::NothingThere) && waiting.line.1 != Interest::Place {
            self.due.remove(&number);
        } else {
            self.pass_turn(number);
        }
    }

    pub(super) fn remove(&mut self, number: u64) -> Wait<R> {
        self.pass_turn(number);
        let Waiting { wait, line, deadline } = self.all.remove(&number).expect("it waits");
        self.deadlines.remove(&(deadline, number));
        self.withheld.remove(&number);
        remove_from(&mut self.by_reader, &wait.reader, number);
        remove_from(&mut self.lines, &line, number);
        wait
    }

    /// Removes the waits of a reader that `which` picks.
    pub(super) fn remove_of(&mut self, reader: ReaderId, which: impl Fn(&R) -> bool) -> Vec<R> {
        let numbers = self.by_reader.get(&reader).into_iter().flatten().copied();
        let numbers = Vec::from_iter(numbers.filter(|number| which(&self.get(*number).ticket)));
        numbers.into_iter().map(|number| self.remove(number).ticket).collect()
    }

    pub(super) fn remove_all(&mut self) -> impl Iterator<Item = R> + use<R> {
        std::mem::take(self).all.into_values().map(|waiting| waiting.wait.ticket)
    }

    fn call(&mut self, line: &Line) {
        if let Some(first) = self.lines.get(line).and_then(BTreeSet::first) {
            self.due.insert(*first, true);
        }
    }

    fn pass_turn(&mut self, number: u64) {
        if self.due.remove(&number) == Some(true)
            && let Some(next) = self.lines[&self.all[&number].line].range(number + 1..).next()
        {
            self.due.insert(*next, true);
        }
    }
}

fn remove_from<K: Ord>(sets: &mut BTreeMap<K, BTreeSet<u64>>, key: &K, number: u64) {
    if sets.get_mut(key).is_some_and(|set| set.remove(&number) && set.is_empty()) {
        sets.remove(key);
    }
}
