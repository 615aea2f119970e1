//! What the applications at the two ends of one stream of numbered messages saw.

use std::collections::{BTreeMap, BTreeSet};

use postroad_client::LookupId;

/// What an application was told of a send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Told {
    Safe,
    Unknown,
    Refused,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Delivered {
    pub(super) number: u64,
    /// Tells a copy that is delivered again from a second copy.
    pub(super) copy: LookupId,
    /// Whether its reader was told that it had left the queue.
    pub(super) confirmed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Promise {
    OnceInOrder,
    Once,
    AtLeastOnce,
}

#[derive(Clone, Debug, Default)]
pub(super) struct History {
    /// By number.
    pub(super) sends: Vec<Told>,
    pub(super) deliveries: Vec<Delivered>,
}

impl History {
    /// Finds the first broken promise, in a stream that has drained. Otherwise counts the copies.
    pub(super) fn check(&self, promise: Promise) -> Result<usize, String> {
        let mut gone = BTreeMap::<LookupId, bool>::new();
        let mut arrived = BTreeSet::new();
        for &Delivered { number, copy, confirmed } in &self.deliveries {
            if matches!(self.sends.get(number as usize), None | Some(Told::Refused)) {
                return Err(format!("{number} arrived and was never sent"));
            }
            match gone.insert(copy, confirmed) {
                Some(true) => return Err(format!("{number} came back after it was confirmed")),
                Some(false) => continue,
                None => {}
            }
            if promise == Promise::OnceInOrder && arrived.last() > Some(&number) {
                return Err(format!("{number} arrived out of order"));
            }
            if !arrived.insert(number) && promise != Promise::AtLeastOnce {
                return Err(format!("{number} arrived twice"));
            }
        }
        let mut sends = (0..).zip(&self.sends);
        match sends.find(|(number, told)| **told == Told::Safe && !arrived.contains(number)) {
            Some((number, _)) => Err(format!("{number} was lost")),
            None => Ok(gone.len()),
        }
    }
}

#[test]
fn the_check_finds_each_broken_promise() {
    let check = |deliveries: &[(u64, u64, bool)]| {
        let delivered =
            |&(number, copy, confirmed)| Delivered { number, copy: LookupId(copy), confirmed };
        let sends = vec![Told::Safe, Told::Safe, Told::Unknown, Told::Refused];
        History { sends, deliveries: deliveries.iter().map(delivered).collect() }
            .check(Promise::OnceInOrder)
    };
    assert_eq!(check(&[(0, 10, false), (0, 10, true), (1, 11, true)]), Ok(2));
    for (deliveries, verdict) in [
        (&[(0, 10, true)][..], "1 was lost"),
        (&[(0, 10, false), (0, 11, true)], "0 arrived twice"),
        (&[(1, 10, true), (0, 11, true)], "0 arrived out of order"),
        (&[(0, 10, true), (0, 10, true)], "0 came back after it was confirmed"),
        (&[(3, 10, true)], "3 arrived and was never sent"),
    ] {
        assert_eq!(check(deliveries), Err(verdict.into()));
    }
}
