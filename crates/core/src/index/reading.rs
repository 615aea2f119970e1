//! Finding messages, in the windows and in the store.

use std::{
    collections::BTreeMap,
    ops::{
        ControlFlow::{self, Break, Continue},
        RangeInclusive,
    },
};

use postroad_model::{LookupId, Select, Timestamp};

use super::{
    BandKey, Context, Filter, Index, Scan, Visit,
    band::{merge, within},
};
use crate::{
    Due, Entry, Section,
    state::commit::{BANDS, band_of, band_range},
};

const REMEMBERED_SEARCHES: usize = 256;
const EVERYWHERE: RangeInclusive<u64> = 0..=u64::MAX;

impl Index {
    /// Visits the messages that a selection gives and that have not expired, nearest first.
    /// `wanted` is how many the visit is likely to take.
    pub(crate) fn select(
        &mut self,
        section: &Section,
        select: Select,
        wanted: usize,
        context: Context<'_>,
        visit: Visit<'_>,
    ) {
        let whole = Filter::Section(section.clone());
        let (filter, range, is_forward) = match select {
            Select::Last => (whole, EVERYWHERE, false),
            Select::Lookup(LookupId(lookup)) => (whole, lookup..=lookup, true),
            Select::After(LookupId(u64::MAX)) | Select::Before(LookupId(0)) => return,
            Select::After(LookupId(lookup)) => (whole, lookup + 1..=u64::MAX, true),
            Select::Before(LookupId(lookup)) => (whole, 0..=lookup - 1, false),
            Select::Id(id) => (Filter::Id(id), EVERYWHERE, true),
            Select::Correlation(id) => (Filter::Correlation(id), EVERYWHERE, true),
            _ => (whole, EVERYWHERE, true),
        };
        let is_search = !matches!(filter, Filter::Section(_));
        if is_search {
            self.demand.count_search();
        }
        let window = self.demand.window(context.pages.sizes());
        let mut visit = |lookup, entry: &Entry| match entry.expires_at > context.now {
            true => visit(lookup, entry),
            false => Continue(()),
        };
        for band in 0..BANDS {
            let key = (section.clone(), if is_forward { band } else { BANDS - 1 - band });
            let Some(band) = self.bands.get(&key).filter(|band| band.len() > 0) else { continue };
            // A search reads all unlisted messages, which is far quicker in the window.
            let wanted = match band.len() as usize {
                _ if !is_search => wanted,
                all if all <= window => all,
                _ => wanted.max(window / 2),
            };
            let flow = if is_forward {
                if !matches!(select, Select::Lookup(_)) && *range.start() <= band.from {
                    self.fill(&key, wanted, context, |entry| entry.expires_at > context.now);
                }
                self.visit_forward(&key, &filter, &range, context, &mut visit)
            } else {
                self.visit_backward(&key, &range, context, &mut visit)
            };
            if flow.is_break() {
                return;
            }
        }
    }

    /// Visits what matches in the main section and has not expired, within one band. It puts nothing
    /// in a window.
    pub(crate) fn visit_main(
        &mut self,
        filter: &Filter,
        range: RangeInclusive<u64>,
        context: Context<'_>,
        visit: Visit<'_>,
    ) -> ControlFlow<()> {
        let key = (Section::Main, band_of(*range.start()));
        if range.is_empty() || !self.bands.contains_key(&key) {
            return Continue(());
        }
        self.visit_forward(&key, filter, &range, context, &mut |lookup, entry| {
            if entry.expires_at > context.now { visit(lookup, entry) } else { Continue(()) }
        })
    }

    /// Visits the scheduled messages from a place on, in the order of [`Scan::Due`].
    pub(crate) fn visit_due(
        &self,
        (due, lookup): (Due, u64),
        context: Context<'_>,
        visit: Visit<'_>,
    ) {
        context.pages.scan(self.queue, Scan::Due(due, lookup), &mut |lookup, entry| {
            let is_there = self.peek(&Section::of(entry), lookup).is_some()
                || self.is_readable(lookup, entry, context);
            if is_there && entry.expires_at > context.now {
                visit(lookup, entry)
            } else {
                Continue(())
            }
        });
    }

    /// The first message of a section, expired or not.
    pub(crate) fn front(&mut self, section: &Section, context: Context<'_>) -> Option<u64> {
        let mut band = 0;
        loop {
            let mut rest = self.bands.range((section.clone(), band)..(section.clone(), BANDS));
            band = rest.find(|(_, band)| band.len() > 0)?.0.1;
            if let Some(front) = self.front_in(section, band, context) {
                return Some(front);
            }
            band += 1;
        }
    }

    pub(crate) fn front_in(
        &mut self,
        section: &Section,
        band: usize,
        context: Context<'_>,
    ) -> Option<u64> {
        Some(self.front_of(&(section.clone(), band), context)?.0)
    }

    /// The entry of a message in a window, as a front always is.
    pub(crate) fn peek(&self, section: &Section, lookup: u64) -> Option<&Entry> {
        self.bands.get(&(section.clone(), band_of(lookup)))?.window.get(&lookup)
    }

    /// The message that arrived first. Within a band, lookup ids follow arrival.
    pub(crate) fn oldest(
        &mut self,
        section: &Section,
        context: Context<'_>,
    ) -> Option<(Timestamp, u64)> {
        let fronts = (0..BANDS).filter_map(|band| self.front_of(&(section.clone(), band), context));
        fronts.map(|(lookup, arrived_at)| (arrived_at, lookup)).min()
    }

    /// Takes the first message of any section.
    pub(crate) fn take_any(&mut self, context: Context<'_>) -> Option<(u64, Entry)> {
        let mut key = self.bands.keys().next()?.clone();
        loop {
            if let Some((lookup, _)) = self.front_of(&key, context) {
                return Some((lookup, self.take(&key.0, lookup)?));
            }
            if self.bands[&key].len() == 0 {
                // A queue may have many subqueues, and each call begins with the first band.
                self.bands.remove(&key);
            }
            key = self.bands.range((key.0, key.1 + 1)..).next()?.0.clone();
        }
    }

    /// Whether a section may have a message with one of these lookup ids. Messages that `select`
    /// has passed over as expired do not count.
    pub(crate) fn may_have(&self, section: &Section, range: &RangeInclusive<u64>) -> bool {
        self.bands_of(section).any(|((_, number), band)| {
            let from = if self.sweeping.is_some() { band_range(*number).start } else { band.from };
            let stored = from..=band.last;
            (band.stored > 0 && !within(&stored, range).is_empty())
                || band.window.range(range.clone()).next().is_some()
        })
    }

    /// Visits what matches in all sections, in no order.
    pub(crate) fn find(&self, filter: &Filter, context: Context<'_>, visit: Visit<'_>) {
        let in_memory = self.bands.values().flat_map(|band| &band.window);
        let mut flow = (in_memory.filter(|(_, entry)| filter.matches(entry)))
            .try_for_each(|(lookup, entry)| visit(*lookup, entry));
        for (_, rest) in self.rests(None) {
            if flow.is_break() {
                return;
            }
            context.pages.scan(self.queue, Scan::Forward(filter.clone(), rest), &mut |n, entry| {
                if self.is_readable(n, entry, context) {
                    flow = visit(n, entry);
                }
                flow
            });
        }
    }

    /// The sizes of the first `count` messages in a range that have not expired, or of the last, in
    /// one section or in all.
    pub(crate) fn sizes_in(
        &self,
        section: Option<&Section>,
        (range, is_forward): (RangeInclusive<u64>, bool),
        count: usize,
        context: Context<'_>,
    ) -> BTreeMap<u64, u32> {
        let mut found = BTreeMap::new();
        // False if the message is beyond the `count` nearest so far.
        let mut note = |lookup, entry: &Entry| {
            found.extend((entry.expires_at > context.now).then_some((lookup, entry.size)));
            let farthest = match found.len() > count {
                true if is_forward => found.pop_last(),
                true => found.pop_first(),
                false => None,
            };
            farthest.is_none_or(|(farthest, _)| farthest != lookup)
        };
        for (_, band) in self.bands_in(section) {
            let mut window = band.window.range(range.clone());
            let next = || if is_forward { window.next() } else { window.next_back() };
            std::iter::from_fn(next).all(|(lookup, entry)| note(*lookup, entry));
        }
        let filter = section.cloned().map_or(Filter::All, Filter::Section);
        for rest in self.rests(section).values().map(|rest| within(rest, &range)) {
            if rest.is_empty() {
                continue;
            }
            let scan = if is_forward { Scan::Forward } else { Scan::Backward };
            context.pages.scan(self.queue, scan(filter.clone(), rest), &mut |lookup, entry| {
                match self.is_readable(lookup, entry, context) && !note(lookup, entry) {
                    true => Break(()),
                    false => Continue(()),
                }
            });
        }
        found
    }

    fn bands_in(
        &self,
        section: Option<&Section>,
    ) -> impl Iterator<Item = (&BandKey, &super::Band)> {
        let all = section.is_none().then(|| self.bands.iter()).into_iter().flatten();
        all.chain(section.into_iter().flat_map(|section| self.bands_of(section)))
    }

    /// For each band, where to look in the store for one section or for all.
    fn rests(&self, section: Option<&Section>) -> BTreeMap<usize, RangeInclusive<u64>> {
        let mut rests = BTreeMap::<usize, RangeInclusive<u64>>::new();
        for ((_, number), band) in self.bands_in(section) {
            let Some(rest) = band.rest() else { continue };
            let all = rests.entry(*number).or_insert(rest);
            *all = band.from.min(*all.start())..=band.last.max(*all.end());
        }
        rests
    }

    fn front_of(&mut self, key: &BandKey, context: Context<'_>) -> Option<(u64, Timestamp)> {
        self.fill(key, 1, context, |_| true);
        let (lookup, entry) = self.bands.get(key)?.window.first_key_value()?;
        Some((*lookup, entry.arrived_at))
    }

    /// Reads a page into the window, if that does not begin with `wanted` messages. It passes for
    /// good over those that `keeps` refuses, which must be due for removal.
    fn fill(
        &mut self,
        key: &BandKey,
        wanted: usize,
        context: Context<'_>,
        keeps: impl Fn(&Entry) -> bool,
    ) {
        let band = self.bands.get(key).filter(|band| !band.has_front(wanted));
        let Some((rest, stored)) = band.and_then(|band| Some((band.rest()?, band.stored))) else {
            return;
        };
        let size = self.demand.window(context.pages.sizes()).max(wanted).min(stored as usize);
        let (mut page, mut from) = (Vec::new(), rest.end() + 1);
        let scan = Scan::Forward(Filter::Section(key.0.clone()), rest);
        context.pages.scan(self.queue, scan, &mut |lookup, entry| {
            if self.is_readable(lookup, entry, context) && keeps(entry) {
                page.push((lookup, entry.clone()));
            }
            if page.len() < size {
                return Continue(());
            }
            from = lookup + 1;
            Break(())
        });
        page.iter().for_each(|(lookup, entry)| self.expiries.insert(*lookup, entry));
        let band = self.bands.get_mut(key).expect("it was just seen");
        (band.stored, band.from) = (band.stored - page.len() as u64, from);
        band.window.extend(page);
        self.untrimmed.insert(key.clone());
    }

    fn visit_forward(
        &mut self,
        key: &BandKey,
        filter: &Filter,
        range: &RangeInclusive<u64>,
        context: Context<'_>,
        visit: Visit<'_>,
    ) -> ControlFlow<()> {
        let band = &self.bands[key];
        let search =
            if let Filter::Correlation(id) = filter { Some((*id, key.clone())) } else { None };
        let from = search.as_ref().and_then(|it| self.first_matches.get(it)).copied().unwrap_or(0);
        let rest = band.rest().map(|rest| within(&within(&rest, range), &(from..=u64::MAX)));
        let (rest, mut first_match) = (rest.filter(|rest| !rest.is_empty()), None);
        let is_whole = matches!(filter, Filter::Section(_));
        let window = band.window.range(range.clone());
        let window = window.filter(|(_, entry)| is_whole || filter.matches(entry));
        let start = rest.as_ref().map(|rest| *rest.start());
        let scan = |visit: Visit<'_>| {
            let Some(rest) = rest else { return };
            let first_match = first_match.insert(rest.end() + 1);
            context.pages.scan(self.queue, Scan::Forward(filter.clone(), rest), &mut |n, entry| {
                if Section::of(entry) != key.0 || !self.is_stored(n, entry, context) {
                    return Continue(());
                }
                *first_match = n.min(*first_match);
                if self.is_readable(n, entry, context) { visit(n, entry) } else { Continue(()) }
            });
        };
        let flow = merge(window, start, |one, other| one < other, scan, visit);
        if let (Some(search), Some(first), None) = (search, first_match, &self.sweeping) {
            if self.first_matches.len() >= REMEMBERED_SEARCHES {
                self.first_matches.clear();
            }
            self.first_matches.insert(search, first);
        }
        flow
    }

    fn visit_backward(
        &mut self,
        key: &BandKey,
        range: &RangeInclusive<u64>,
        context: Context<'_>,
        visit: Visit<'_>,
    ) -> ControlFlow<()> {
        let band = &self.bands[key];
        let rest = band.rest().map(|rest| within(&rest, range)).filter(|rest| !rest.is_empty());
        let (start, mut last) = (rest.as_ref().map(|rest| *rest.end()), None);
        let scan = |visit: Visit<'_>| {
            let Some(rest) = rest else { return };
            let scan = Scan::Backward(Filter::Section(key.0.clone()), rest);
            context.pages.scan(self.queue, scan, &mut |lookup, entry| {
                last.get_or_insert(lookup);
                match self.is_readable(lookup, entry, context) {
                    true => visit(lookup, entry),
                    false => Continue(()),
                }
            });
        };
        let window = band.window.range(range.clone()).rev();
        let flow = merge(window, start, |one, other| one > other, scan, visit);
        // So that a reader at the end does not step over all that it has removed.
        if let Some(last) = last.filter(|_| start == Some(band.last)) {
            self.bands.get_mut(key).expect("it was just seen").last = last;
        }
        flow
    }
}
