//! Plugins that were built for version 1.0 of the interface. Never build these files again.

use std::time::Duration;

use super::*;

static ROUTER: LazyLock<Component> =
    LazyLock::new(|| Component::compile(include_bytes!("released/router-1.0.wasm")).unwrap());

#[test]
fn a_router_answers_and_faults_as_it_did() {
    let plugin = plain(&ROUTER);
    let admitted = |label| ask(&plugin, Topic::Admit, message(label)).outcome;
    let routed = |label| ask(&plugin, Topic::Route(hops()), message(label)).outcome;
    assert_eq!((admitted(""), routed("")), (Ok(None), Ok(None)));
    assert_eq!(admitted("admit redirect a@hq"), Ok(Some(Answer::Redirect(queue("a@hq")))));
    assert_eq!(admitted("admit reject no"), Ok(Some(Answer::Reject("no".into()))));
    assert_eq!(routed("route delay 1500"), Ok(Some(Answer::Delay(Duration::from_millis(1500)))));
    assert_eq!(routed("route trap"), Err(Fault::Trap("told to trap".into())));
    assert_eq!(routed("route loop"), Err(Fault::Fuel(20_000_000 + 5 * 250)));
    assert!(matches!(routed("route via mars"), Err(Fault::Answer(_))));
    assert_eq!(routed("route via south"), Ok(Some(Answer::Via("south".into()))));

    let current = plain(&FAULTY_ROUTER);
    for label in ["route describe", "route hops"] {
        assert!(matches!(routed(label), Ok(Some(Answer::Reject(_)))));
        assert_eq!(routed(label), ask(&current, Topic::Route(hops()), message(label)).outcome);
    }
    assert!(matches!(start(&ROUTER, "a", set("colour", "red")), Err(LoadError::Settings(_))));
}

#[test]
fn a_router_is_asked_neither_on_arrival_nor_after_a_redirect() {
    let chain = chain_of([start(&ROUTER, "old", set("otherwise", "admit reject no")).unwrap()]);
    assert!(!chain.interests().arrive);
    assert_eq!(chain.list()[0].questions, ["admit", "route"]);
    chain.install(scripted("new", set("arrive", "copy audit").order(-1)));
    assert_eq!(arrive(&chain, message("")).copies.len(), 1);
    let verdict = admit(&chain, told("admit", "redirect a@hq"));
    assert_eq!((verdict.redirect, verdict.refusal), (Some(queue("a@hq")), None));
    assert_eq!(chain.list()[1].calls, 0);
    assert_eq!(admit(&chain, message("")).refusal, Some(rejection("old", "no")));
}

#[test]
fn a_report_policy_answers_and_faults_as_it_did() {
    let component = Component::compile(include_bytes!("released/report-policy-1.0.wasm"));
    let plugin = plain(&component.unwrap());
    assert_eq!(plugin.info().questions, ["decide"]);
    let passage = Passage { message_report_queue: Some(queue("r@shop1")), ..Passage::default() };
    let decided =
        |label| ask(&plugin, Topic::Decide(passage.clone().into()), message(label)).outcome;
    assert_eq!(decided(""), Ok(None));
    assert!(matches!(decided("report trap"), Err(Fault::Trap(_))));
    assert!(matches!(decided("report many"), Err(Fault::Answer(_))));
    assert_eq!(
        decided("report swapped").unwrap().unwrap().to_string(),
        r"conflict shop1\private$\r"
    );
}
