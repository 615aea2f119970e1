//! Which messages of an outgoing queue may have left, and so are in doubt if it gives up on them.
//!
//! That must be known after a crash, so nothing is transmitted before the queue's stored record
//! covers it. While messages leave as fast as they come, the record is written some way ahead, and
//! they need not wait for it. As soon as any stay behind, it is cut back to those that have left.

use std::collections::BTreeSet;

use super::{Outgoing, Output, backlog::State};
use crate::{
    ledger::Proposal,
    records::SentWatermark,
    state::{
        commit::{BANDS, band_of},
        runs::Runs,
    },
};

/// How many numbers of each priority the record covers ahead of time.
const AHEAD: u64 = 1024;
/// Past this many, the nearest runs are stored as one, which errs toward doubt.
const STORED_RUNS: usize = 64;

#[derive(Debug)]
pub(super) struct Doubt {
    left: Runs,
    recorded: Runs,
    proposed: Option<Runs>,
    /// Whether the latest record reaches ahead of what has left.
    is_ahead: bool,
    /// Whether it covers messages that turned out to have stayed.
    is_stale: bool,
    /// For each band, the highest number transmitted since the start.
    highest: [Option<u64>; BANDS],
    /// The flights that wait for the record.
    withheld: BTreeSet<u64>,
    /// One bit for each urgency used since the start.
    urgencies: u8,
    /// What the next hop has deferred, and so does not have.
    deferred: Runs,
}

impl Doubt {
    pub(super) fn new(stored: &SentWatermark) -> Self {
        let is_open = *stored == SentWatermark::Open;
        Self {
            left: if is_open { Runs::default() } else { stored.runs() },
            recorded: stored.runs(),
            proposed: None,
            is_ahead: false,
            is_stale: is_open,
            highest: [None; BANDS],
            withheld: BTreeSet::new(),
            urgencies: 0,
            deferred: Runs::default(),
        }
    }

    pub(super) fn recover(&mut self, number: u64) {
        if self.recorded.contains(number) {
            self.left.insert(number);
        }
    }

    pub(super) fn handle_record(&mut self, stored: &SentWatermark) {
        self.recorded = stored.runs();
        self.proposed.take_if(|proposed| *proposed == self.recorded);
    }

    /// Notes a transmission, which must then wait for `release`. True if the message had not left.
    pub(super) fn leaving(&mut self, number: u64, urgency: u8) -> bool {
        self.urgencies |= 1 << urgency;
        if self.urgencies.count_ones() > 1 {
            // Each urgency has its own stream. A new round that overtakes the rest of a deferred one
            // makes the next hop forget the deferral, and it may take that rest after all.
            for number in std::mem::take(&mut self.deferred).numbers() {
                self.left.insert(number);
            }
        }
        let highest = &mut self.highest[band_of(number)];
        *highest = Some(number).max(*highest);
        self.withheld.insert(number);
        self.deferred.remove(number);
        self.left.insert(number)
    }

    /// Notes that a message's only transmission never reached the link.
    pub(super) fn stayed(&mut self, number: u64) {
        self.left.remove(number);
        self.is_stale = true;
    }

    /// Notes that the next hop has deferred the only transmission of each of these.
    pub(super) fn deferred(&mut self, numbers: &[u64]) {
        if self.urgencies.count_ones() > 1 {
            return;
        }
        for &number in numbers {
            self.left.remove(number);
            self.deferred.insert(number);
        }
        // A single one is tried again and again, and stays in the record to spare the disk.
        self.is_stale |= numbers.len() > 1;
    }

    pub(super) fn forget(&mut self, number: u64) {
        self.deferred.remove(number);
    }

    fn is_recorded(&self, number: u64) -> bool {
        self.recorded.contains(number) && self.proposed.iter().all(|runs| runs.contains(number))
    }
}

impl<T> Outgoing<T> {
    pub(super) fn may_have_left(&self, number: u64) -> bool {
        self.doubt.left.contains(number) || self.backlog.get(number).is_some_and(|slot| slot.taken)
    }

    /// Transmits, in order, the flights that the record covers.
    pub(super) fn release(&mut self) {
        while let Some(&number) = self.doubt.withheld.first() {
            if let Some(flight) = self.flights.get_mut(&number) {
                if !self.doubt.is_recorded(number) {
                    return;
                }
                let link = flight.link;
                let transmit = |(urgency, transfer)| Output::Transmit { link, urgency, transfer };
                self.outputs.extend(flight.withheld.take().map(transmit));
            }
            self.doubt.withheld.pop_first();
        }
    }

    /// Has the record written again if flights wait for it, or if it covers more than it must.
    pub(super) fn record_departures(&mut self) {
        let some_stay = self.backlog.count(&[State::Delayed]) > 0
            || (self.backlog.count(&[State::Unsent]) > 0 && !self.loading);
        let flows = self.link().is_some() && !self.record.paused && !some_stay;
        let doubt = &mut self.doubt;
        let is_due = !doubt.withheld.is_empty() || doubt.is_stale || (doubt.is_ahead && !flows);
        if !is_due || doubt.proposed.is_some() {
            return;
        }
        doubt.left.retain(|run| self.backlog.holds_any(run));
        let mut runs = doubt.left.clone();
        (doubt.is_ahead, doubt.is_stale) = (flows && self.held_up.is_none(), false);
        for highest in doubt.highest.into_iter().flatten().filter(|_| doubt.is_ahead) {
            runs.insert_run(highest + 1..=highest + AHEAD);
        }
        runs.coarsen(STORED_RUNS);
        doubt.proposed = Some(runs.clone());
        let (outgoing, sent) = (self.record.number, SentWatermark::Runs(runs));
        self.outputs.push(Output::Propose(Proposal::SentWatermark { outgoing, sent }));
    }
}
