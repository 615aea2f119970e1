//! One budget for all the messages that are in memory on their way to a link.
//!
//! An outgoing queue *claims* room before it reads messages from the disk, and the room is free again
//! once they are written to the link. So no answer is waited for, however slow the peer's disk is.
//!
//! A queue also gets no more than its *share* of what the line carries in a few seconds. The rest
//! stays in the queue, where it can still expire, be overtaken or take another route.

use std::{collections::BTreeMap, time::Duration};

use postroad_model::Timestamp;

use super::line::LineEstimate;

pub const URGENCIES: usize = 8;

const BUDGET_BYTES: u64 = 16 << 20;
/// What each urgency may have beyond the budget, so that less urgent messages cannot hold it up.
const URGENT_BYTES: u64 = 2 << 20;
/// A queue that holds nothing may have this much without its turn, while there is reserve left. So
/// a small message does not wait until a large one is through.
const SMALL_BYTES: u64 = 16 << 10;
const SMALL_RESERVE_BYTES: u64 = 8 << 20;
const SHARED_TIME: Duration = Duration::from_secs(6);
/// The shared time doubles whenever the line runs dry while a queue waits for its own disk.
const MOST_DOUBLINGS: u32 = 4;
/// How much is shared before the line has shown its rate. An idle one may have become slow, or died.
const UNPROVEN_BYTES: u64 = 256 << 10;
const IDLE: Duration = Duration::from_secs(1);

/// What an outgoing queue has of a link's budget, and what it needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    /// The size of what it has been granted and has yet to transmit.
    pub preparing: u64,
    /// The message that it would read next, if one may leave now.
    pub next: Option<NextMessage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NextMessage {
    pub urgency: u8,
    pub size: u64,
    /// With all that wait behind it.
    pub backlog: u64,
}

#[derive(Debug, Default)]
struct Account {
    /// The urgency that `preparing` is counted under.
    urgency: usize,
    preparing: u64,
    /// What it has transmitted and the link has not written, by urgency.
    queued: [u64; URGENCIES],
    waits_for: Option<NextMessage>,
    /// Set while it waits for the budget, and not for its own share.
    turn: Option<Turn>,
    /// Whether its turn has come, and `preparing` keeps the room for its next claim.
    is_called: bool,
}

/// The most urgent first, and then in the order of asking.
type Turn = (usize, u64);

/// Each method that frees room is followed by [`called`](Self::called).
#[derive(Debug, Default)]
pub struct Budget {
    accounts: BTreeMap<u32, Account>,
    held: [u64; URGENCIES],
    turns: BTreeMap<Turn, u32>,
    turns_given: u64,
    /// What has been written since the link was last idle.
    proven: u64,
    doublings: u32,
    released_at: Timestamp,
}

impl Budget {
    /// Returns how many bytes the queue may read now, which is nothing or at least its next message.
    /// With nothing, it is called once there is room.
    pub fn claim(
        &mut self,
        outgoing: u32,
        claim: Claim,
        line: LineEstimate,
        now: Timestamp,
    ) -> u64 {
        if self.accounts.is_empty() && self.released_at + IDLE <= now {
            (self.proven, self.doublings) = (0, 0);
        }
        let mut account = self.take(outgoing);
        let (was_called, turn) = (std::mem::take(&mut account.is_called), account.turn.take());
        (account.preparing, account.waits_for) = (claim.preparing, None);
        let mut granted = 0;
        if let Some(next) = claim.next {
            let urgency = usize::from(next.urgency);
            let (own, share) = (account.held_from(urgency), self.share(line));
            let room = self.room(urgency, &account);
            let ahead = self
                .turns
                .first_key_value()
                .is_some_and(|(first, _)| *first < turn.unwrap_or((rank(urgency), u64::MAX)));
            let allowed = match room {
                _ if own >= share.div_ceil(2) && !was_called => None,
                _ if was_called || (room > 0 && !ahead) => {
                    Some(room.min(share.saturating_sub(own)))
                }
                _ if own == 0 && self.may_jump(urgency, next.size) => Some(share.min(SMALL_BYTES)),
                _ => {
                    let kept = turn.filter(|turn| turn.0 == rank(urgency));
                    account.turn = Some(kept.unwrap_or_else(|| self.new_turn(urgency)));
                    None
                }
            };
            match allowed {
                Some(bytes) => {
                    granted = bytes.min(next.backlog).max(next.size);
                    (account.urgency, account.preparing) = (urgency, account.preparing + granted);
                }
                None => account.waits_for = Some(next),
            }
        }
        self.put(outgoing, account);
        granted
    }

    pub fn transmitted(&mut self, outgoing: u32, urgency: u8, bytes: u64) {
        let mut account = self.take(outgoing);
        account.preparing = account.preparing.saturating_sub(bytes);
        account.queued[usize::from(urgency)] += bytes;
        self.put(outgoing, account);
    }

    /// For what the link has written or dropped.
    pub fn release(
        &mut self,
        outgoing: u32,
        urgency: u8,
        bytes: u64,
        line: LineEstimate,
        now: Timestamp,
    ) {
        self.released_at = now;
        let mut account = self.take(outgoing);
        account.queued[usize::from(urgency)] -= bytes;
        self.proven = (self.proven + bytes).min(BUDGET_BYTES);
        if account.preparing > 0 && account.queued == [0; URGENCIES] {
            self.doublings = (self.doublings + 1).min(MOST_DOUBLINGS);
        }
        if let Some(next) = account.waits_for.filter(|_| account.turn.is_none())
            && account.held_from(next.urgency.into()) < self.share(line).div_ceil(2)
        {
            account.turn = Some(self.new_turn(next.urgency.into()));
        }
        self.put(outgoing, account);
    }

    /// The outgoing queues that must now claim again.
    pub fn called(&mut self) -> Vec<u32> {
        let mut called = Vec::new();
        while let Some((&(rank, _), &outgoing)) = self.turns.first_key_value()
            && self.room(URGENCIES - 1 - rank, &Account::default()) > 0
        {
            let mut account = self.take(outgoing);
            let next = account.waits_for.take().expect("only a queue that waits has a turn");
            (account.urgency, account.turn, account.is_called) = (next.urgency.into(), None, true);
            account.preparing += next.size;
            self.put(outgoing, account);
            called.push(outgoing);
        }
        called
    }

    /// The size of all that is in memory.
    pub fn held_bytes(&self) -> u64 {
        self.held.iter().sum()
    }

    /// `taken` is the account that is being changed, which the totals lack.
    fn room(&self, urgency: usize, taken: &Account) -> u64 {
        let as_urgent = self.held[urgency..].iter().sum::<u64>() + taken.held_from(urgency);
        BUDGET_BYTES
            .saturating_sub(self.held_bytes() + taken.held_from(0))
            .max(URGENT_BYTES.saturating_sub(as_urgent))
    }

    fn may_jump(&self, urgency: usize, size: u64) -> bool {
        let as_urgent: u64 = self.held[urgency..].iter().sum();
        size <= SMALL_BYTES && as_urgent < BUDGET_BYTES + SMALL_RESERVE_BYTES
    }

    /// For the account that is being changed.
    fn share(&self, line: LineEstimate) -> u64 {
        let shared = line.bytes_in(SHARED_TIME * (1 << self.doublings) + 2 * line.round_trip);
        let shared = shared.min(UNPROVEN_BYTES + 2 * self.proven).min(BUDGET_BYTES);
        (shared / (self.accounts.len() as u64 + 1)).max(1)
    }

    fn new_turn(&mut self, urgency: usize) -> Turn {
        self.turns_given += 1;
        (rank(urgency), self.turns_given)
    }

    /// Takes an account out of the totals, to be changed and put back.
    fn take(&mut self, outgoing: u32) -> Account {
        let account = self.accounts.remove(&outgoing).unwrap_or_default();
        self.held[account.urgency] -= account.preparing;
        self.held.iter_mut().zip(account.queued).for_each(|(held, queued)| *held -= queued);
        if let Some(turn) = account.turn {
            self.turns.remove(&turn);
        }
        account
    }

    fn put(&mut self, outgoing: u32, account: Account) {
        self.held[account.urgency] += account.preparing;
        self.held.iter_mut().zip(account.queued).for_each(|(held, queued)| *held += queued);
        self.turns.extend(account.turn.map(|turn| (turn, outgoing)));
        if account.held_from(0) > 0 || account.waits_for.is_some() {
            self.accounts.insert(outgoing, account);
        }
    }
}

impl Account {
    /// What it holds at this urgency or a higher one.
    fn held_from(&self, urgency: usize) -> u64 {
        let preparing = if self.urgency >= urgency { self.preparing } else { 0 };
        preparing + self.queued[urgency..].iter().sum::<u64>()
    }
}

fn rank(urgency: usize) -> usize {
    URGENCIES - 1 - urgency
}
