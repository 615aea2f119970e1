//! The messages that an outgoing queue has taken from its index, and how far each has got.
//!
//! It takes them in order, so all that lie before a message in its band are here too, but for
//! hidden copies. Only a message that is leaving may have been taken out of turn.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
    time::Duration,
};

use postroad_model::{MessageId, Timestamp};
use postroad_protocol::Epoch;

use crate::{
    Entry, Section, Stage,
    state::commit::{BANDS, band_of, band_range},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Unsent,
    /// A routing plugin has delayed it.
    Delayed,
    Loading,
    InFlight,
    /// The next hop has a transactional message; the target has yet to confirm it.
    Forwarded,
    /// The ledger is removing it, or turning it into a hidden copy.
    Leaving,
}

/// How long a message in flight outlives its timer. Its answer is most likely near, and giving up
/// would be in doubt.
const FLIGHT_GRACE: Duration = Duration::from_secs(60);

const STATES: usize = State::Leaving as usize + 1;

#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    pub(super) state: State,
    pub(super) size: u32,
    pub(super) id: MessageId,
    pub(super) arrived_at: Timestamp,
    expires_at: Timestamp,
    pub(super) epoch: Epoch,
    /// Transmissions since the computer started.
    pub(super) attempts: u16,
    pub(super) sent_from_here: bool,
    pub(super) transactional: bool,
    pub(super) traced: bool,
    /// Whether a next hop has accepted it before.
    pub(super) was_accepted: bool,
    pub(super) was_delayed: bool,
    pub(super) is_hidden: bool,
}

impl Slot {
    pub(super) fn new(entry: &Entry) -> Self {
        Self {
            state: match entry.stage {
                Stage::Waiting => State::Unsent,
                Stage::Departed => State::Forwarded,
                // A hidden copy is taken only to be removed.
                Stage::AwaitingReceipt => State::Leaving,
            },
            size: entry.size,
            id: entry.id,
            arrived_at: entry.arrived_at,
            expires_at: entry.expires_at,
            epoch: entry.epoch,
            attempts: 0,
            sent_from_here: entry.sent_from_here,
            transactional: entry.transactional,
            traced: entry.traced,
            was_accepted: entry.stage != Stage::Waiting,
            was_delayed: false,
            is_hidden: entry.stage == Stage::AwaitingReceipt,
        }
    }

    /// Whether it is kept here until its target has decided it.
    pub(super) fn in_lane(&self) -> bool {
        self.sent_from_here && self.transactional
    }

    fn timer(&self) -> Option<Timestamp> {
        match self.state {
            _ if self.expires_at == Timestamp::NEVER => None,
            State::Loading | State::Leaving => None,
            State::InFlight => Some(self.expires_at + FLIGHT_GRACE),
            _ => Some(self.expires_at),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Backlog {
    slots: BTreeMap<u64, Slot>,
    unsent: BTreeSet<u64>,
    expiries: BTreeSet<(Timestamp, u64)>,
    /// The lane: transactional messages from here, until the ledger has committed their
    /// confirmation or their removal.
    pub(super) unconfirmed: BTreeSet<u64>,
    counts: [u64; STATES],
    bytes: [u64; STATES],
    /// The bytes being loaded or on the link, for each band.
    moving_bytes: [u64; BANDS],
}

impl Backlog {
    pub(super) fn get(&self, number: u64) -> Option<&Slot> {
        self.slots.get(&number)
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = (u64, &Slot)> {
        self.slots.iter().map(|(number, slot)| (*number, slot))
    }

    pub(super) fn holds_any(&self, range: RangeInclusive<u64>) -> bool {
        self.slots.range(range).next().is_some()
    }

    pub(super) fn insert(&mut self, number: u64, slot: Slot) {
        if slot.in_lane() && !slot.is_hidden {
            self.unconfirmed.insert(number);
        }
        self.index(number, &slot);
        self.slots.insert(number, slot);
    }

    /// False if it is not here.
    pub(super) fn remove(&mut self, number: u64) -> bool {
        let Some(slot) = self.slots.remove(&number) else { return false };
        self.unconfirmed.remove(&number);
        self.unindex(number, &slot);
        true
    }

    /// Changes a message's slot, and returns it as changed.
    pub(super) fn update(&mut self, number: u64, change: impl FnOnce(&mut Slot)) -> Slot {
        let slot = self.slots.get_mut(&number).expect("only messages in the queue change state");
        let before = *slot;
        change(slot);
        let after = *slot;
        self.unindex(number, &before);
        self.index(number, &after);
        after
    }

    pub(super) fn set(&mut self, number: u64, state: State) -> Slot {
        self.update(number, |slot| slot.state = state)
    }

    pub(super) fn count(&self, states: &[State]) -> u64 {
        states.iter().map(|state| self.counts[*state as usize]).sum()
    }

    pub(super) fn bytes(&self, states: &[State]) -> u64 {
        states.iter().map(|state| self.bytes[*state as usize]).sum()
    }

    pub(super) fn total_bytes(&self) -> u64 {
        self.bytes.iter().sum()
    }

    /// The bytes on the move at this priority or a higher one.
    pub(super) fn moving_bytes(&self, band: usize) -> u64 {
        self.moving_bytes[..=band].iter().sum()
    }

    pub(super) fn first_unsent(&self) -> Option<(u64, Slot)> {
        self.unsent.first().map(|number| (*number, self.slots[number]))
    }

    pub(super) fn next_expiry(&self) -> Option<(Timestamp, u64)> {
        self.expiries.first().copied()
    }

    /// The lowest number still held in a band.
    pub(super) fn floor(&self, band: usize) -> Option<u64> {
        self.slots.range(band_range(band)).next().map(|(number, _)| *number)
    }

    pub(super) fn oldest_arrival(&self) -> Option<Timestamp> {
        (0..BANDS)
            .filter_map(|band| self.floor(band))
            .map(|number| self.slots[&number].arrived_at)
            .min()
    }

    fn index(&mut self, number: u64, slot: &Slot) {
        self.counts[slot.state as usize] += 1;
        self.bytes[slot.state as usize] += u64::from(slot.size);
        self.expiries.extend(slot.timer().map(|at| (at, number)));
        match slot.state {
            State::Unsent => drop(self.unsent.insert(number)),
            State::Loading | State::InFlight => {
                self.moving_bytes[band_of(number)] += u64::from(slot.size)
            }
            _ => {}
        }
    }

    fn unindex(&mut self, number: u64, slot: &Slot) {
        self.counts[slot.state as usize] -= 1;
        self.bytes[slot.state as usize] -= u64::from(slot.size);
        if let Some(at) = slot.timer() {
            self.expiries.remove(&(at, number));
        }
        match slot.state {
            State::Unsent => drop(self.unsent.remove(&number)),
            State::Loading | State::InFlight => {
                self.moving_bytes[band_of(number)] -= u64::from(slot.size)
            }
            _ => {}
        }
    }
}

/// The size of the messages that are still in the index.
#[derive(Debug, Default)]
pub(super) struct IndexedBytes {
    pub(super) waiting: u64,
    pub(super) hidden: u64,
}

impl IndexedBytes {
    pub(super) fn of(&mut self, section: &Section) -> &mut u64 {
        if *section == Section::Hidden { &mut self.hidden } else { &mut self.waiting }
    }
}
