//! A computer with replicas, as its operators and users see it. `chaos` has the faults under load.

mod clients;
mod doors;
mod links;
mod members;
mod plugins;
mod repair;
mod srmp;

use crate::support::{Computer, column, numbered};

/// Sends numbered messages to `orders`, each in a transaction.
fn send(through: &Computer, numbers: std::ops::Range<usize>) {
    through.command("send orders --lines --transactional").stdin(numbered(numbers)).run();
}

/// Checks that `orders` holds exactly the messages up to this number, in order.
#[track_caller]
fn assert_holds(through: &Computer, count: usize) {
    let messages = through.await_messages("orders", count as u64);
    let texts = column(&messages, "text");
    assert_eq!(texts, Vec::from_iter(numbered(0..count).lines()));
}
