//! Calls that take too long.

use std::time::Duration;

use postroad_model::inquiry::Interrupted;

use super::*;

/// Its fuel lasts for seconds, so its deadline comes first.
fn slow(component: &Component, options: PluginOptions, milliseconds: u64) -> Chain {
    let options = options.fuel(2_000_000_000).deadline(Duration::from_millis(milliseconds));
    chain_of([start(component, "a", options).unwrap()])
}

fn counts(chain: &Chain) -> [u64; 3] {
    let info = chain.list().remove(0);
    [info.calls, info.late, info.faults]
}

fn late() -> Refusal {
    Refusal::Late(
        "plugin a on hub did not answer within 10ms; try again, or raise its deadline".into(),
    )
}

#[test]
fn a_missed_deadline_is_neither_a_rejection_nor_a_fault_and_keeps_no_write() {
    let chain = slow(&SCRIPTED_ROUTER, set("admit", "add n 1; loop").set("route", "loop"), 10);
    let verdict = admit(&chain, message(""));
    assert_eq!((writes(&verdict), verdict.refusal), (vec![], Some(late())));
    assert_eq!(route(&chain, message("")), Routing::Refused(late()));
    assert_eq!(counts(&chain), [2, 2, 0]);

    let chain = slow(&SCRIPTED_REPORTS, set("decide", "loop"), 10);
    assert_eq!(reports(&chain, message(""), Passage::default()).refusal, Some(late()));
}

#[test]
fn a_slow_call_is_interrupted_on_a_quick_thread_and_counts_only_when_it_is_made_again() {
    let chain = slow(&SCRIPTED_ROUTER, set("admit", "loop"), 100);
    let quick = chain.panel("hub", MOMENT, Patience::Brief);
    assert_eq!(quick.needs(), Patience::Brief);
    assert_eq!(quick.admit(&message("").into(), &State::default()).err(), Some(Interrupted));
    assert_eq!((quick.needs(), counts(&chain)), (Patience::Full, [0; 3]));
    assert!(matches!(admit(&chain, message("")).refusal, Some(Refusal::Late(_))));
    assert_eq!(counts(&chain), [1, 1, 0]);
}

#[test]
fn a_panel_whose_slice_is_used_asks_nothing_until_it_is_renewed() {
    let chain = slow(&SCRIPTED_ROUTER, set("admit", "loop"), 30);
    // A deadline this short is kept even on a quick thread.
    let panel = chain.panel("hub", MOMENT, Patience::Brief);
    let is_asked = || panel.admit(&message("").into(), &State::default()).is_ok();
    assert_eq!([is_asked(), is_asked()], [true, false]);
    panel.renew();
    assert!(is_asked());
    assert_eq!(counts(&chain), [2, 2, 0]);
}

#[test]
fn a_late_shadow_holds_no_message_back() {
    let chain = slow(&SCRIPTED_ROUTER, set("admit", "loop").shadow(true), 10);
    assert_eq!((admit(&chain, message("")).refusal, counts(&chain)), (None, [1, 1, 0]));
}
