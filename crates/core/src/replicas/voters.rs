//! Which replicas vote, and which one takes the lead.

use std::{cmp::Reverse, collections::BTreeSet};

pub const MOST_VOTERS: usize = 5;
/// Counting learners and unused invites.
pub const MOST_REPLICAS: usize = 7;

/// A replica, as the leader sees it. One that has lost its disk comes back under the same name with
/// another id, so a voter and a learner may share a name.
#[derive(Clone, Copy, Debug)]
pub struct Seat<'a> {
    pub id: u64,
    pub name: &'a str,
    pub votes: bool,
    /// Whether it answers, and has all that was committed until a moment ago.
    pub keeps_up: bool,
    /// How much of the log it has applied.
    pub applied: u64,
}

/// The voters to change to, if a change is due.
///
/// A learner takes the vote of its name's earlier holder. Others join so that the number of voters
/// is odd, since an even number survives no more failures and has more that can fail.
pub fn next_voters(seats: &[Seat<'_>]) -> Option<BTreeSet<u64>> {
    let (voters, learners): (Vec<&Seat>, Vec<&Seat>) = seats.iter().partition(|seat| seat.votes);
    let ready = || learners.iter().filter(|learner| learner.keeps_up);
    let holder =
        |voter: &&Seat| ready().find(|it| it.name == voter.name).map_or(voter.id, |it| it.id);
    let mut next: BTreeSet<u64> = voters.iter().map(holder).collect();
    let newcomers: Vec<u64> = ready().map(|it| it.id).filter(|id| !next.contains(id)).collect();
    let most = (next.len() + newcomers.len()).min(MOST_VOTERS);
    let odd = most - usize::from(most > 0 && most.is_multiple_of(2));
    next.extend(newcomers.iter().take(odd.saturating_sub(voters.len())));
    (!voters.iter().map(|voter| voter.id).collect::<BTreeSet<_>>().eq(&next)).then_some(next)
}

/// Whether more than half of the voters pass a test.
pub fn has_majority(voters: &BTreeSet<u64>, passes: impl Fn(u64) -> bool) -> bool {
    2 * voters.iter().filter(|id| passes(**id)).count() > voters.len()
}

/// The voter that can take over from `leader` soonest.
pub fn successor(seats: &[Seat<'_>], leader: u64) -> Option<u64> {
    let able = seats.iter().filter(|seat| seat.votes && seat.keeps_up && seat.id != leader);
    able.min_by_key(|seat| Reverse(seat.applied)).map(|seat| seat.id)
}
