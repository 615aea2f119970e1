//! The order of a queue whose groups are handed out one message at a time.
//!
//! The machine looks through the queue once, from its front, and notes each message in the *line* of
//! its group. A line has its first few messages in memory, and reads the rest from the store's list
//! of that group. So a read looks only at the heads of the lines that nobody holds a message of,
//! however long the others are. Once there are many lines, it looks no further than reads need.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::ControlFlow::{Break, Continue},
    time::Duration,
};

use postroad_model::{ComputerId, OrderedBy, Timestamp};

use crate::{
    Entry, GroupHash, Section,
    index::{Context, Filter, Index, Sizes, Visit},
    state::commit::{BANDS, band_of, band_range},
};

/// What the messages of one line have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum LineKey {
    /// The lookup id of a message that has no group.
    Alone(u64),
    Group(GroupHash),
    Source(ComputerId),
}

#[derive(Debug, Default)]
struct Line {
    /// How many of its messages are out of the index. The others wait for those.
    held: u32,
    front: VecDeque<(u64, Entry)>,
    /// Those after `front` are only in the store, from this lookup id on.
    rest: Option<u64>,
}

impl Line {
    /// Where its head is, if that may be handed out.
    fn turn(&self) -> Option<u64> {
        #[cfg(test)]
        if crate::planted::is(crate::planted::Bug::GroupNotHeld) {
            return self.front.front().map(|(lookup, _)| *lookup).or(self.rest);
        }
        self.front.front().map(|(lookup, _)| *lookup).or(self.rest).filter(|_| self.held == 0)
    }
}

/// It concerns only the main section.
#[derive(Debug)]
pub(super) struct Groups {
    by: OrderedBy,
    sizes: Sizes,
    lines: BTreeMap<LineKey, Line>,
    turns: BTreeSet<(u64, LineKey)>,
    /// How many entries all lines have in memory.
    pub(super) entries: usize,
    bands: [Progress; BANDS],
    looked_at: Timestamp,
}

/// How far one band has been looked through.
#[derive(Clone, Copy, Debug)]
struct Progress {
    /// The messages from here on are in no line yet.
    unseen: Option<u64>,
    last_seen: u64,
    /// The last one seen that came before the queue was ordered by source, and so is in no list.
    last_unlisted: u64,
}

impl Groups {
    /// `held` are the messages that are out of the index.
    pub(super) fn new<'a>(by: OrderedBy, held: impl Iterator<Item = (u64, &'a Entry)>) -> Self {
        let start = |band| Progress {
            unseen: Some(band_range(band).start),
            last_seen: 0,
            last_unlisted: 0,
        };
        let (lines, turns, entries, looked_at) = Default::default();
        let bands = std::array::from_fn(start);
        let mut groups = Self { by, sizes: Sizes::USUAL, lines, turns, entries, bands, looked_at };
        held.for_each(|(lookup, entry)| groups.handle_held(lookup, entry));
        groups
    }

    /// For a message that enters the index, new or given back.
    pub(super) fn handle_available(&mut self, lookup: u64, entry: &Entry) {
        let Some(key) = self.key(lookup, entry) else { return };
        let has_room = self.lines.len() < self.most_lines() || self.lines.contains_key(&key);
        let band = &mut self.bands[band_of(lookup)];
        match band.unseen {
            Some(unseen) if lookup >= unseen => {}
            None if !has_room && lookup > band.last_seen => band.unseen = Some(lookup),
            _ => self.see(key, lookup, entry),
        }
    }

    /// For a message that is taken out of readers' reach, for whatever reason.
    pub(super) fn handle_held(&mut self, lookup: u64, entry: &Entry) {
        let Some(key) = self.key(lookup, entry) else { return };
        self.change(key, |line| {
            line.held += 1;
            if let Ok(place) = line.front.binary_search_by_key(&lookup, |(it, _)| *it) {
                line.front.remove(place);
            }
        });
    }

    /// For a message that is held no longer. If it stays, `handle_available` follows.
    pub(super) fn handle_unheld(&mut self, lookup: u64, entry: &Entry) {
        if let Some(key) = self.key(lookup, entry) {
            self.change(key, |line| line.held -= 1);
        }
    }

    /// When to call `look_ahead` again. Other work gets its turn between two pieces.
    pub(super) fn next_look(&self) -> Option<Timestamp> {
        self.is_looking_ahead().then(|| self.looked_at + Duration::from_micros(1))
    }

    fn is_looking_ahead(&self) -> bool {
        self.first_unseen().is_some() && self.lines.len() <= self.most_lines() / 2
    }

    /// Looks through a piece of the queue, so that no read has to get past a long line by itself.
    pub(super) fn look_ahead(&mut self, index: &mut Index, context: Context<'_>) {
        (self.sizes, self.looked_at) = (context.pages.sizes(), context.now);
        let mut left = 4 * self.sizes.piece;
        while left > 0 && self.is_looking_ahead() {
            left -= self.look(self.most_lines() - self.lines.len(), left, index, context);
        }
    }

    /// Visits the messages that may be handed out, in the order of the queue. With `runs`, those
    /// include the next of a group whose earlier ones were visited, unless one has failed before.
    pub(super) fn visit(
        &mut self,
        (wanted, runs): (usize, bool),
        index: &mut Index,
        context: Context<'_>,
        visit: Visit<'_>,
    ) {
        // Each with its place in its line.
        let mut followers = BTreeSet::<(u64, LineKey, usize)>::new();
        let mut from = 0;
        loop {
            let head = self.turns.range((from, LineKey::Alone(0))..).next();
            let heads = head.map(|&(lookup, key)| (lookup, key, 0));
            let next = heads.into_iter().chain(followers.first().copied()).min();
            if self.first_unseen().is_some_and(|unseen| next.is_none_or(|it| unseen <= it.0)) {
                self.look(wanted, usize::MAX, index, context);
                // What it found may come before the next of a run, if that has a lower priority.
                let now_at = |(_, key, place): (u64, LineKey, usize)| {
                    Some((self.lines[&key].front.get(place)?.0, key, place))
                };
                followers = followers.into_iter().filter_map(now_at).collect();
                continue;
            }
            let Some((lookup, key, place)) = next else { return };
            followers.remove(&(lookup, key, place));
            let is_plain =
                |entry: &Entry| entry.abort_count == 0 && entry.not_before <= context.now;
            match self.lines[&key].front.get(place) {
                None => self.read_more(key, index, context),
                Some((_, entry)) if entry.expires_at <= context.now => {
                    if place == 0 {
                        self.change(key, |line| drop(line.front.pop_front()));
                    }
                }
                Some((_, entry)) if place > 0 && !is_plain(entry) => {}
                Some((_, entry)) => {
                    from = lookup + 1;
                    if visit(lookup, entry).is_break() {
                        return;
                    }
                    if runs && is_plain(entry) {
                        if self.lines[&key].front.len() == place + 1 {
                            self.read_more(key, index, context);
                        }
                        let follower = self.lines[&key].front.get(place + 1);
                        followers.extend(follower.map(|(lookup, _)| (*lookup, key, place + 1)));
                    }
                }
            }
        }
    }

    fn key(&self, lookup: u64, entry: &Entry) -> Option<LineKey> {
        #[cfg(test)]
        if crate::planted::is(crate::planted::Bug::RetryLosesPlace) && entry.abort_count > 0 {
            return None;
        }
        entry.subqueue.is_none().then(|| match self.by {
            OrderedBy::Source => LineKey::Source(entry.id.computer),
            _ => entry.group.map_or(LineKey::Alone(lookup), LineKey::Group),
        })
    }

    fn most_lines(&self) -> usize {
        (self.sizes.most / 2).max(2)
    }

    fn first_unseen(&self) -> Option<u64> {
        self.bands.iter().find_map(|band| band.unseen)
    }

    /// Goes on through one band until it has found this many new lines, or has seen `most` messages.
    /// Returns how many it has seen.
    fn look(
        &mut self,
        lines: usize,
        most: usize,
        index: &mut Index,
        context: Context<'_>,
    ) -> usize {
        let Some(first) = self.first_unseen() else { return 0 };
        let (band, enough, mut seen) = (band_of(first), self.lines.len() + lines, 0);
        let (all, range) = (Filter::Section(Section::Main), first..=band_range(band).end - 1);
        self.bands[band].unseen = None;
        _ = index.visit_main(&all, range, context, &mut |lookup, entry| {
            if self.lines.len() >= enough || seen == most {
                self.bands[band].unseen = Some(lookup);
                return Break(());
            }
            seen += 1;
            self.key(lookup, entry).into_iter().for_each(|key| self.see(key, lookup, entry));
            Continue(())
        });
        seen
    }

    fn see(&mut self, key: LineKey, lookup: u64, entry: &Entry) {
        let band = &mut self.bands[band_of(lookup)];
        band.last_seen = band.last_seen.max(lookup);
        if self.by == OrderedBy::Source && !entry.listed_by_source {
            band.last_unlisted = band.last_unlisted.max(lookup);
        }
        // The store does not list the messages of a short queue, so those all fit in memory.
        let most = if self.entries < 2 * self.sizes.most { usize::MAX } else { self.sizes.least };
        self.change(key, |line| {
            if line.rest.is_some_and(|rest| lookup >= rest) {
                return;
            }
            let place = line.front.partition_point(|(it, _)| *it < lookup);
            line.front.insert(place, (lookup, entry.clone()));
            if line.front.len() > most {
                line.rest = line.front.pop_back().map(|(last, _)| last);
            }
        });
    }

    /// Reads a page of a line's rest from the store.
    fn read_more(&mut self, key: LineKey, index: &mut Index, context: Context<'_>) {
        let Line { front, rest: Some(first), .. } = &self.lines[&key] else { return };
        let (first, size) = (*first, (2 * self.sizes.least).max(front.len()));
        let (mut page, mut rest) = (Vec::new(), None);
        let (all, listed) = (
            Filter::Section(Section::Main),
            match key {
                LineKey::Group(group) => Filter::Group(group),
                LineKey::Source(source) => Filter::Source(source),
                LineKey::Alone(_) => Filter::Section(Section::Main),
            },
        );
        let mut visit = |lookup, entry: &Entry| {
            if self.key(lookup, entry) != Some(key) {
                return Continue(());
            }
            if page.len() == size {
                rest = Some(lookup);
                return Break(());
            }
            page.push((lookup, entry.clone()));
            Continue(())
        };
        _ = (band_of(first)..BANDS).try_for_each(|band| {
            let Progress { unseen, last_seen, last_unlisted } = self.bands[band];
            let first = first.max(band_range(band).start);
            let last = unseen.map_or(last_seen, |unseen| last_seen.min(unseen.saturating_sub(1)));
            index.visit_main(&all, first..=last.min(last_unlisted), context, &mut visit)?;
            index.visit_main(&listed, first.max(last_unlisted + 1)..=last, context, &mut visit)
        });
        self.change(key, |line| {
            line.front.extend(page);
            line.rest = rest;
        });
    }

    /// Changes a line, which is made if need be, and keeps its turn.
    fn change(&mut self, key: LineKey, change: impl FnOnce(&mut Line)) {
        let line = self.lines.entry(key).or_default();
        let (before, length) = (line.turn(), line.front.len());
        change(line);
        self.entries = self.entries + line.front.len() - length;
        let after = line.turn();
        if line.front.capacity() > 4 * (line.front.len() + self.sizes.least) {
            line.front.shrink_to_fit();
        }
        if line.held == 0 && after.is_none() {
            self.lines.remove(&key);
        }
        if before != after {
            before.into_iter().for_each(|turn| _ = self.turns.remove(&(turn, key)));
            self.turns.extend(after.map(|turn| (turn, key)));
        }
    }
}
