//! Taking many messages a piece at a time: those of a [`Sweep`], or the hidden copies in a range.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::{
        ControlFlow::{Break, Continue},
        RangeInclusive,
    },
};

use postroad_model::Timestamp;

use super::{Context, Filter, Index, Scan, band::within, progress::Sweeping};
use crate::{Entry, Section, Sweep, state::commit::band_of};

impl Index {
    /// Puts what the sweep covers out of reach of reads.
    ///
    /// A message that is moved into the section later keeps its lookup id, and so may lie among
    /// the covered ones. For a sweep that goes on after a start, `has_newcomers` says whether that
    /// may have happened. Reads must then look through the covered messages, and cannot skip them.
    pub(crate) fn begin_sweep(&mut self, sweep: Sweep, has_newcomers: bool) {
        let mut ahead = VecDeque::new();
        if self.next_expiry().is_some() {
            // A window may have given a message more time than the store knows of.
            self.expiries.note_stored(Timestamp::default());
        }
        for key in Vec::from_iter(self.bands.keys().filter(|key| sweep.is_of(&key.0)).cloned()) {
            let in_memory = Vec::from_iter(self.bands[&key].window.keys().copied());
            in_memory.into_iter().for_each(|lookup| self.evict(&key, lookup));
            let (band, through) = (self.bands.get_mut(&key).expect("listed"), sweep.through[key.1]);
            let Some(rest) = band.rest().filter(|rest| *rest.start() <= through) else { continue };
            if !has_newcomers {
                band.from = through + 1;
            }
            ahead.push_back((key, within(&rest, &(0..=through))));
        }
        self.first_matches.clear();
        self.sweeping = Some(Sweeping { sweep, ahead, left: BTreeMap::new() });
    }

    /// Takes up to `limit` of the sweep's messages, in order, and leaves those that `wants` refuses.
    pub(crate) fn take_swept(
        &mut self,
        limit: usize,
        context: Context<'_>,
        mut wants: impl FnMut(u64, &Entry) -> bool,
    ) -> Vec<(u64, Entry)> {
        let mut taken = Vec::new();
        let Some(mut sweeping) = self.sweeping.take() else { return taken };
        while taken.len() < limit
            && let Some((key, range)) = sweeping.ahead.pop_front()
        {
            let wants = |lookup, entry: &Entry| {
                let is_covered = sweeping.sweep.covers(lookup, entry);
                let is_wanted = is_covered && wants(lookup, entry);
                if is_covered && !is_wanted {
                    sweeping.leave(&key, lookup);
                }
                is_wanted
            };
            if let Some(rest) = self.take_stored(&key.0, range, limit, &mut taken, context, wants) {
                sweeping.ahead.push_front((key, rest));
            }
        }
        self.sweeping = Some(sweeping);
        taken
    }

    /// Whether a sweep has taken all its messages. It ends once they have been removed, so nothing
    /// else is taken for removal meanwhile: a steady flow of expiries would keep it from ending.
    pub(crate) fn is_ending_sweep(&self) -> bool {
        self.sweeping.as_ref().is_some_and(|sweeping| sweeping.ahead.is_empty())
    }

    /// Ends the sweep if it has gone through all its messages, and tells whether there is none.
    pub(crate) fn try_end_sweep(&mut self) -> bool {
        let ended = self.sweeping.take_if(|sweeping| sweeping.ahead.is_empty());
        for (key, lookup) in ended.into_iter().flat_map(|sweeping| sweeping.left) {
            self.bands.entry(key).and_modify(|band| band.from = band.from.min(lookup));
        }
        self.sweeping.is_none()
    }

    /// The part of a range in which there may be hidden copies. All of a lane has one band.
    pub(crate) fn hidden_within(&self, range: &RangeInclusive<u64>) -> Option<RangeInclusive<u64>> {
        let spans = self.bands_of(&Section::Hidden).flat_map(|(_, band)| {
            let window = band.window.keys();
            let ends = [window.clone().next(), window.clone().next_back()].into_iter().flatten();
            ends.copied().chain(band.rest().into_iter().flat_map(|it| [*it.start(), *it.end()]))
        });
        let (first, last) = spans.fold((u64::MAX, 0), |(a, z), n| (a.min(n), z.max(n)));
        let shared = within(&(first..=last), range);
        (!shared.is_empty() && band_of(first) == band_of(last)).then_some(shared)
    }

    /// Takes the hidden copies that `wants` picks in a range of [`Self::hidden_within`], about
    /// `limit` of them, and returns them with what is left of the range.
    pub(crate) fn take_hidden(
        &mut self,
        range: RangeInclusive<u64>,
        limit: usize,
        context: Context<'_>,
        wants: impl Fn(&Entry) -> bool,
    ) -> (Vec<(u64, Entry)>, Option<RangeInclusive<u64>>) {
        let Some(band) = self.bands.get(&(Section::Hidden, band_of(*range.start()))) else {
            return (Vec::new(), None);
        };
        let stored = band.rest().map(|rest| within(&rest, &range)).filter(|it| !it.is_empty());
        let in_memory = band.window.range(range).filter(|(_, entry)| wants(entry));
        let in_memory = Vec::from_iter(in_memory.map(|(lookup, _)| *lookup));
        // The store first, or it would show again what has just left the window.
        let (mut taken, section) = (Vec::new(), Section::Hidden);
        let rest = stored.and_then(|stored| {
            self.take_stored(&section, stored, limit, &mut taken, context, |_, entry| wants(entry))
        });
        taken.extend(in_memory.into_iter().filter_map(|it| Some((it, self.remove(&section, it)?))));
        (taken, rest)
    }

    /// Adds to `taken` until it has `limit`, and returns what is left of the range.
    fn take_stored(
        &mut self,
        section: &Section,
        range: RangeInclusive<u64>,
        limit: usize,
        taken: &mut Vec<(u64, Entry)>,
        context: Context<'_>,
        mut wants: impl FnMut(u64, &Entry) -> bool,
    ) -> Option<RangeInclusive<u64>> {
        let (earlier, end, mut rest) = (taken.len(), *range.end(), None);
        let scan = Scan::Forward(Filter::Section(section.clone()), range);
        context.pages.scan(self.queue, scan, &mut |lookup, entry| {
            if taken.len() == limit {
                rest = Some(lookup..=end);
                return Break(());
            }
            if self.is_stored(lookup, entry, context) && wants(lookup, entry) {
                taken.push((lookup, entry.clone()));
            }
            Continue(())
        });
        taken[earlier..].iter().for_each(|(lookup, _)| drop(self.remove(section, *lookup)));
        rest
    }
}
