//! Reading replicas' stores whole, and comparing them.

use std::collections::BTreeSet;

use postroad_model::Result;
use postroad_store::{Finding, Inspection};

use crate::support::{Computer, wait_for};

/// Every record and message of a store, as text.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) records: BTreeSet<String>,
    pub(super) messages: BTreeSet<String>,
    pub(super) damage: Vec<String>,
    /// The record of how much of the log it shows.
    applied: Option<Vec<u8>>,
}

impl Contents {
    /// The computer must be stopped or frozen.
    pub(super) fn read(computer: &Computer) -> Result<Self> {
        let mut contents = Self::default();
        Inspection::open(&computer.data().join("store"))?.survey(|finding| {
            let text = format!("{finding:?}");
            match finding {
                Finding::Record(_, key, value) if key == "replica/applied" => {
                    contents.applied = Some(value.into());
                }
                Finding::Record(..) => drop(contents.records.insert(text)),
                Finding::Message(_, Some(_), Some(_)) => drop(contents.messages.insert(text)),
                _ => contents.damage.push(text),
            }
            Ok(())
        })?;
        Ok(contents)
    }
}

/// Catches running replicas at one position of their log, where their stores must be sound and the
/// same. Returns how many records and messages each has.
pub(super) fn compare(replicas: &[Computer], settle: impl Fn()) -> usize {
    let stores = wait_for("the stores to be at one position", || {
        settle();
        replicas.iter().for_each(Computer::freeze);
        let stores: Result<Vec<_>> = replicas.iter().map(Contents::read).collect();
        replicas.iter().for_each(Computer::thaw);
        let stores = stores.inspect_err(|error| println!("{error}")).ok()?;
        stores.iter().all(|it| it.applied == stores[0].applied).then_some(stores)
    });
    let first = &stores[0];
    for (Computer { name, .. }, store) in replicas.iter().zip(&stores) {
        assert!(store.damage.is_empty(), "the store of {name} is unsound: {:?}", store.damage);
        let records = store.records.symmetric_difference(&first.records);
        let differences = records.chain(store.messages.symmetric_difference(&first.messages));
        let shown = Vec::from_iter(differences.take(6).map(|it| format!("{it:.400}")));
        assert!(shown.is_empty(), "the store of {name} differs from the first: {shown:#?}");
    }
    assert!(!first.messages.is_empty(), "the unread events are in the stores");
    first.records.len() + first.messages.len()
}
