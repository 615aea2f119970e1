//! The counters and gauges that a plugin publishes.

use super::*;

fn counting() -> Chain {
    chain_of([scripted("a", PluginOptions::new())])
}

fn run(chain: &Chain, script: &str) -> postroad_model::PluginInfo {
    let verdict = admit(chain, told("admit", script));
    assert_eq!(verdict.refusal, None);
    carry_out(&verdict);
    chain.list().remove(0)
}

#[test]
fn nothing_counts_until_the_answer_is_carried_out() {
    let (chain, script) = (counting(), "count n 2; count n 3; gauge g 1; gauge g 0.5; copy a");
    admit(&chain, told("admit", script));
    assert!(chain.list()[0].counters.is_empty() && decisions(&chain).is_empty());
    run(&chain, script);
    let info = run(&chain, script);
    assert_eq!((info.counters["n"], info.gauges["g"].as_f64()), (10, Some(0.5)));
    assert_eq!(decisions(&chain), ["a copy=2"]);

    route(&chain, told("route", "count n 1"));
    assert_eq!(chain.list()[0].counters["n"], 11);
}

#[test]
fn names_past_the_64th_are_dropped_and_the_others_go_on() {
    let chain = counting();
    run(&chain, "repeat 60 count c{i} 1; repeat 500 gauge g{i} 1");
    let info = run(&chain, "count new 1; gauge new 1; count c0 1; gauge g3 7");
    assert_eq!((info.counters.len(), info.gauges.len()), (60, 4));
    assert_eq!((info.counters["c0"], info.gauges["g3"].as_f64()), (2, Some(7.0)));
}

#[test]
fn odd_names_and_values_cost_no_message() {
    let (chain, most, long) = (counting(), u64::MAX, "x".repeat(65));
    let script = format!(
        "count {long} 1; count a\x1bb 1; gauge g NaN; gauge h inf; repeat 2 count n {most}"
    );
    run(&chain, &script);
    let info = run(&chain, &script);
    assert_eq!((Vec::from_iter(info.counters), info.gauges.len()), (vec![("n".into(), most)], 0));
}
