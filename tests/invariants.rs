//! A broken invariant stops the computer.

use postroad_core::{
    Change, Table,
    records::{self, Counters, Record},
};
use postroad_store::Store;

use crate::support::{Computer, assert_says, column};

#[test]
fn a_broken_invariant_stops_the_computer_before_it_writes() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    hq.send("orders safe");
    hq.stop();
    // No input can break an invariant, so the store is made to say that lookup ids have run out.
    let counters = Record::Counters(Counters { message: 1 << 20, lookup: 1 << 56, queue: 2 });
    let store = Store::open(&hq.data().join("store")).unwrap();
    let change = Change::PutRecord(Table::State, counters.key(), records::encode(&counters));
    store.write(&[change], true).unwrap();
    store.close().unwrap();
    drop(store);

    hq.start();
    assert_ne!(hq.command("send orders never").output().status, Some(0));
    assert_eq!(hq.await_exit().code(), Some(1));
    assert_says(&hq.log(), &["lookup ids stay within their priority", "broken invariant"]);
    // A panic in its log fails any test, so the one that is expected is counted and taken out.
    assert_eq!(hq.log().matches("panicked at").count(), 1);
    hq.write("log", "");

    hq.start();
    assert_eq!(column(&hq.messages("orders"), "text"), ["safe"]);
}
