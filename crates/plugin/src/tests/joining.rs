//! How the answers and side effects of several plugins are joined, and what a shadow adds.

use postroad_model::PluginInfo;
use postroad_model::inquiry::Edit;

use super::*;

const AFTER_REDIRECT: &str = "admit,arrive,after-redirect";

fn admitting(name: &str, script: &str) -> Plugin {
    scripted(name, set("admit", script))
}

fn shadow(name: &str, script: &str) -> Plugin {
    scripted(name, set("admit", script).set("route", script).shadow(true))
}

#[test]
fn a_default_answer_keeps_its_effects_and_the_next_plugin_sees_the_edits() {
    let chain = chain_of([
        admitting("a", "label one; copy x; add n 1"),
        admitting("b", "log nothing"),
        admitting("c", "body {label}; copy y; add n 2"),
    ]);
    let verdict = admit(&chain, message(""));
    assert_eq!(verdict.edits, [Edit::Label("one".into()), Edit::Body("one".into())]);
    assert_eq!(verdict.editors, ["a".into(), "c".into()]);
    assert_eq!(
        Vec::from_iter(verdict.copies.iter().map(|it| &it.queue)),
        [&queue("x"), &queue("y")]
    );
    assert_eq!(writes(&verdict), ["a n=1", "c n=2"]);
}

#[test]
fn after_a_redirect_only_those_that_want_it_are_asked_and_cannot_redirect() {
    let last = "label {original-destination} {destination}; redirect c@hq";
    let chain = chain_of([
        admitting("a", "redirect a@hq"),
        admitting("b", "reject no"),
        scripted("c", set("admit", last).set("wanted", AFTER_REDIRECT)),
    ]);
    let verdict = admit(&chain, message(""));
    assert_eq!(verdict.edits, [Edit::Label(r"hq\private$\orders hq\private$\a".into())]);
    assert_eq!(verdict.redirect, Some(queue("a@hq")));
    carry_out(&verdict);
    assert_eq!(decisions(&chain), ["a redirect=1", "c edit=1"]);

    chain.install(scripted("c", set("admit", "reject no").set("wanted", AFTER_REDIRECT)));
    let verdict = admit(&chain, message(""));
    assert_eq!((verdict.refusal, verdict.redirect), (Some(rejection("c", "no")), None));
}

#[test]
fn a_rejection_keeps_only_its_own_writes_and_counts_and_a_fault_keeps_none() {
    let effects = "label x; copy x; add n 1; count seen 1";
    for (end, written, counted) in
        [("reject no", &["b n=1"][..], &["b reject=1"][..]), ("trap", &[], &[])]
    {
        let chain =
            chain_of([admitting("a", effects), admitting("b", &format!("{effects}; {end}"))]);
        let verdict = admit(&chain, message(""));
        assert!(verdict.refusal.is_some() && verdict.copies.is_empty());
        // The first plugin's edit stays, for the dead letter.
        assert_eq!(verdict.edits, [Edit::Label("x".into())]);
        assert_eq!(writes(&verdict), written);
        // The refusal rests on what both have read.
        assert_eq!(verdict.accesses.iter().flat_map(|it| it.keys()).count(), 2);
        carry_out(&verdict);
        assert_eq!(decisions(&chain), counted);
        assert!(chain.list()[0].counters.is_empty());
    }
}

#[test]
fn all_plugins_together_order_eight_copies_at_most() {
    let chain =
        chain_of([admitting("a", "repeat 5 copy a{i}"), admitting("b", "repeat 3 copy b{i}")]);
    assert_eq!(admit(&chain, message("")).copies.len(), 8);
    chain.install(admitting("c", "copy c"));
    let refusal = admit(&chain, message("")).refusal.unwrap();
    assert!(refusal.reason().starts_with("plugin c on hub gave an invalid answer: more copies"));
    assert_eq!(chain.list()[2].faults, 1);
}

#[test]
fn a_plugin_is_asked_only_what_it_wants_and_each_change_is_a_new_revision() {
    let rejects = set("admit", "reject no").set("route", "reject no").set("arrive", "reject no");
    let chain = chain_of([scripted("a", rejects.set("wanted", "arrive"))]);
    let before = chain.interests();
    assert_eq!([before.admit, before.route, before.arrive], [false, false, true]);
    assert_eq!(
        (admit(&chain, message("")).refusal, route(&chain, message(""))),
        (None, Routing::Default)
    );

    let earlier = panel(&chain);
    chain.remove("a");
    assert_ne!(chain.interests().revision, before.revision);
    let verdict = earlier.arrive(&message("").into(), &State::default()).unwrap().unwrap();
    assert_eq!((earlier.interests(), verdict.refusal), (before, Some(rejection("a", "no"))));
}

#[test]
fn a_plugin_that_did_not_start_stops_what_it_wanted_unless_it_is_a_shadow() {
    let failed = |kind, questions: &[&str], options| {
        let mut info = PluginInfo::new("z".into(), kind, String::new(), options);
        info.questions = questions.iter().map(|it| (*it).into()).collect();
        let chain = chain_of([admitting("a", "redirect a@hq")]);
        chain.install_failed(info);
        chain
    };
    let is_stopped = |verdict: Verdict| matches!(verdict.refusal, Some(Refusal::Stopped(_)));
    let stops =
        |chain: Chain| [admit(&chain, message("")), arrive(&chain, message(""))].map(is_stopped);
    let after_redirect = failed(Kind::Router, &["admit", "after-redirect"], PluginOptions::new());
    assert_eq!(stops(after_redirect), [true, false]);
    assert_eq!(stops(failed(Kind::Router, &["admit"], PluginOptions::new())), [false, false]);
    assert_eq!(stops(failed(Kind::Router, &["arrive"], PluginOptions::new())), [false, true]);
    assert_eq!(stops(failed(Kind::Other, &[], PluginOptions::new())), [true, true]);
    assert_eq!(
        stops(failed(Kind::Router, &["admit"], PluginOptions::new().shadow(true))),
        [false; 2]
    );

    let chain = failed(Kind::ReportPolicy, &[], PluginOptions::new());
    let verdict = reports(&chain, message(""), Passage::default());
    assert_eq!((verdict.refusal, verdict.reports), (None, Some(vec![])));
}

#[test]
fn a_shadow_is_counted_and_changes_nothing_but_its_own_state() {
    let chain = chain_of([
        admitting("a", "set saw {label}"),
        shadow("y", "label x; copy x; add n 1; redirect x@hq"),
        shadow("z", "reject no"),
    ]);
    let verdict = admit(&chain, message("first"));
    assert_eq!((&verdict.refusal, &verdict.redirect), (&None, &None));
    assert!(verdict.edits.is_empty() && verdict.copies.is_empty());
    assert_eq!(writes(&verdict), ["a saw=first", "y+shadow n=1"]);
    carry_out(&verdict);
    assert_eq!(decisions(&chain), ["y copy=1", "y edit=1", "y redirect=1", "z reject=1"]);

    let chain = chain_of([shadow("a", "via south")]);
    assert_eq!(route(&chain, message("")), Routing::Default);
    assert_eq!(decisions(&chain), ["a via=1"]);
}

#[test]
fn a_shadow_sees_what_its_order_rejects_and_its_faults_harm_nothing() {
    let chain = chain_of([
        admitting("a", "reject no"),
        shadow("b", "add n 1; copy x"),
        shadow("c", "trap"),
    ]);
    let verdict = admit(&chain, message(""));
    assert_eq!(
        (&verdict.refusal, writes(&verdict)),
        (&Some(rejection("a", "no")), vec!["b+shadow n=1".into()])
    );
    chain.remove("a");
    assert_eq!((admit(&chain, message("")).refusal, chain.list()[1].faults), (None, 2));
}
