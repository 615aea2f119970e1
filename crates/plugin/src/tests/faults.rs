use std::time::Duration;

use super::*;

type Answered = Result<Option<Answer>, Fault>;

fn admitted(plugin: &Plugin, label: &str) -> Answered {
    ask(plugin, Topic::Admit, message(label)).outcome
}

fn routed(plugin: &Plugin, label: &str) -> Answered {
    ask(plugin, Topic::Route(hops()), message(label)).outcome
}

/// Checks that the messages before and after the faulty one get their answers.
fn fault_of(plugin: Plugin, faulty: Subject) -> Fault {
    assert_eq!(routed(&plugin, "route via south"), Ok(Some(Answer::Via("south".into()))));
    let fault = ask(&plugin, Topic::Route(hops()), faulty).outcome.unwrap_err();
    assert_eq!(routed(&plugin, "route via north"), Ok(Some(Answer::Via("north".into()))));
    let counts = plugin.info();
    assert_eq!((counts.calls, counts.faults), (3, 1));
    assert!(counts.time > Some(Duration::ZERO));
    fault
}

fn fault(label: &str) -> Fault {
    fault_of(plain(&FAULTY_ROUTER), message(label))
}

#[test]
fn a_panic_is_a_trap_in_the_plugins_words() {
    assert_eq!(fault("route trap").to_string(), "trapped: told to trap");
    assert!(fault("route abort").to_string().contains("unreachable"));
}

#[test]
fn an_endless_loop_runs_out_of_fuel() {
    assert_eq!(fault("route loop"), Fault::Fuel(20_000_000 + 5 * 250));
}

#[test]
fn filling_memory_costs_fuel_by_the_byte() {
    assert!(matches!(fault("route fill"), Fault::Fuel(_)));
}

#[test]
fn endless_recursion_does_not_overflow_the_hosts_stack() {
    assert!(fault("route recurse").to_string().contains("call stack exhausted"));
}

#[test]
fn a_memory_hog_meets_its_limit() {
    assert_eq!(fault("route hog"), Fault::Memory(64 << 20));
}

#[test]
fn limits_can_be_set() {
    let plugin = || router("a", PluginOptions::new().fuel(100_000).memory_bytes(8 << 20));
    assert_eq!(fault_of(plugin(), message("route loop")), Fault::Fuel(100_000 + 5 * 250));
    assert_eq!(fault_of(plugin(), message("route hog")), Fault::Memory(8 << 20));
}

#[test]
fn a_slow_leak_costs_no_message() {
    let plugin = plain(&FAULTY_ROUTER);
    for _ in 0..200 {
        assert_eq!(admitted(&plugin, "admit leak"), Ok(None));
    }
}

#[test]
fn the_host_does_not_copy_for_ever() {
    let mut large = message("route reread");
    large.draft.body = vec![0; 4_000_000].into();
    assert_eq!(fault_of(plain(&FAULTY_ROUTER), large), Fault::HostBudget);
}

#[test]
fn an_endless_log_flood_is_stopped() {
    assert_eq!(fault("route flood"), Fault::HostBudget);
}

#[test]
fn a_talkative_call_keeps_its_answer_and_a_few_harmless_lines() {
    let call = ask(&plain(&FAULTY_ROUTER), Topic::Admit, message("admit chatter"));
    assert_eq!(call.outcome, Ok(None));
    assert_eq!((call.log.lines.len(), call.log.dropped), (16, 984));
    let line = &call.log.lines[0].text;
    assert!(line.starts_with(r"\u{1b}[2J \u{1b}") && line.len() == 1000, "{line}");
}

#[test]
fn a_reason_is_never_empty_long_or_harmful() {
    let plugin = plain(&FAULTY_ROUTER);
    let reason = |label| match admitted(&plugin, label) {
        Ok(Some(Answer::Reject(reason))) => reason,
        other => panic!("{other:?}"),
    };
    assert_eq!(reason("admit reject"), "no reason given");
    let rant = reason("admit rant");
    assert!(rant.len() <= 1000 && !rant.contains(char::is_control), "{rant}");
}

#[test]
fn a_hop_that_was_not_offered_is_an_invalid_answer() {
    let expected = "`mars` is not among the next hops (north, south)";
    assert_eq!(fault("route via mars"), Fault::Answer(expected.into()));
}

#[test]
fn a_malformed_queue_is_an_invalid_answer() {
    let plugin = plain(&FAULTY_ROUTER);
    for label in [
        "admit redirect",
        "admit redirect orders@",
        "admit redirect a:journal",
        "admit redirect DL=x",
    ] {
        let outcome = admitted(&plugin, label);
        assert!(matches!(outcome, Err(Fault::Answer(_))), "{label}: {outcome:?}");
    }
}

#[test]
fn a_delay_neither_spins_nor_lasts_for_ever() {
    let plugin = plain(&FAULTY_ROUTER);
    for (asked, given) in [(0, 10), (1500, 1500), (u64::MAX, 86_400_000)] {
        let delay = Answer::Delay(Duration::from_millis(given));
        assert_eq!(routed(&plugin, &format!("route delay {asked}")), Ok(Some(delay)));
    }
}

#[test]
fn a_report_policy_can_fault_too() {
    let plugin = plain(&FAULTY_REPORTS);
    let outcome = |label| ask(&plugin, Topic::Decide(Arc::default()), message(label)).outcome;
    assert!(matches!(outcome("report trap"), Err(Fault::Trap(_))));
    assert!(matches!(outcome("report many"), Err(Fault::Answer(_))));
    assert!(matches!(outcome("report nowhere"), Err(Fault::Answer(_))));
    assert_eq!(outcome("anything else"), Ok(None));
}

#[test]
fn an_instance_lasts_until_it_traps() {
    let plugin = plain(&FAULTY_ROUTER);
    let count = || admitted(&plugin, "admit count").unwrap().unwrap().to_string();
    assert_eq!([count(), count()], ["reject 1", "reject 2"]);
    routed(&plugin, "route trap").unwrap_err();
    assert_eq!(count(), "reject 1");
}
