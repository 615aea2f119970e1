use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;

use super::*;
use crate::{Admission, Choice, Decision, Event, Report};

fn rejecting(name: &str, order: i32, reason: &str) -> Plugin {
    router(name, set("otherwise", &format!("admit reject {reason}")).order(order))
}

fn decider(chain: &Chain, label: &str) -> Option<String> {
    chain.admit(message(label), NOW).map(|decision| decision.plugin)
}

#[test]
fn the_plugin_sees_every_part_of_the_question() {
    let chain = chain_of([plain(&FAULTY_ROUTER)]);
    let mut message = message("route describe");
    let id = r"6f1c2a9e-3b7d-4c58-9a10-5e2f8d4b7c31\42";
    (message.id, message.hop_count, message.transactional) = (id.parse().ok(), 2, true);
    message.draft = message.draft.priority(6).app_specific(77).body_type(8).extension("ext");
    (message.draft.correlation_id, message.draft.trace) = ("order-9".parse().ok(), true);
    let expected = format!(
        "computer=hub now=2000 id={id} priority=6 destination=hq\\private$\\orders source=shop1 \
         sender=till@shop1 app=77 type=8 correlation=order-9 transactional=true encrypted=false \
         traced=true class=normal hops=2 sent=1000 extension=ext size=5 body=hello part=el \
         tail=lo beyond="
    );
    assert_eq!(chain.route(message, hops(), NOW).unwrap().outcome, Ok(Choice::Reject(expected)));

    let seen = chain.route(super::message("route hops"), hops(), NOW).unwrap().outcome;
    assert_eq!(seen, Ok(Choice::Reject("north 1 false 30 true, south 7 true 0 false".into())));
}

#[test]
fn the_first_answer_that_is_not_the_default_wins() {
    let chain = chain_of([
        rejecting("a", 20, "last"),
        rejecting("c", 10, "third"),
        rejecting("b", 10, "second"),
        router("z", PluginOptions::new().order(-1)),
    ]);
    let second = Decision { plugin: "b".into(), outcome: Ok(Admission::Reject("second".into())) };
    assert_eq!(chain.admit(message(""), NOW), Some(second));
    let plugins = chain.list();
    let calls = plugins.iter().map(|plugin| (&*plugin.name, plugin.calls));
    assert_eq!(calls.collect::<Vec<_>>(), [("z", 1), ("b", 1), ("c", 0), ("a", 0)]);
}

#[test]
fn a_fault_ends_the_chain() {
    let chain = chain_of([router("a", set("otherwise", "admit trap")), rejecting("b", 2, "no")]);
    assert_eq!(decider(&chain, "").as_deref(), Some("a"));
}

#[test]
fn each_kind_is_asked_its_own_questions() {
    let chain = chain_of([rejecting("a", 0, "no")]);
    assert_eq!((chain.has(Kind::Router), chain.has(Kind::ReportPolicy)), (true, false));
    assert_eq!(chain.reports(message(""), Event::default(), NOW), None);

    chain.install(plain(&FAULTY_REPORTS));
    assert_eq!((chain.has(Kind::Router), chain.has(Kind::ReportPolicy)), (false, true));
    assert_eq!(decider(&chain, ""), None);
    let (theirs, ours) = ("r@shop1".parse().ok(), "r@hub".parse().ok());
    let event = Event { next_hop: None, message_report_queue: theirs, computer_report_queue: ours };
    let reports = chain.reports(message("report swapped"), event, NOW).unwrap().outcome.unwrap();
    assert_eq!(Report::describe_all(&reports), r"route hub\private$\r, conflict shop1\private$\r");

    assert!(chain.remove("a") && !chain.remove("a") && !chain.has(Kind::ReportPolicy));
}

#[test]
fn under_load_a_swap_is_seen_whole_and_in_order() {
    const SWAPS: u32 = 50;
    let chain = chain_of([rejecting("a", 0, "0")]);
    let (answers, done) = (AtomicU64::new(0), AtomicBool::new(false));
    let ask = || {
        let mut latest = 0;
        loop {
            let last = done.load(Ordering::SeqCst);
            answers.fetch_add(1, Ordering::SeqCst);
            let answer = chain.admit(message(""), NOW).map(|decision| decision.outcome);
            let Some(Ok(Admission::Reject(version))) = answer else { panic!("{answer:?}") };
            let version: u32 = version.parse().unwrap();
            assert!(version >= latest);
            latest = version;
            if last {
                return latest;
            }
        }
    };
    thread::scope(|scope| {
        let askers = [(); 4].map(|()| scope.spawn(ask));
        for version in 1..=SWAPS {
            let before = answers.load(Ordering::SeqCst);
            chain.install(rejecting("a", 0, &version.to_string()));
            while answers.load(Ordering::SeqCst) < before + 20 && !askers[0].is_finished() {
                thread::yield_now();
            }
        }
        done.store(true, Ordering::SeqCst);
        assert_eq!(askers.map(|asker| asker.join().unwrap()), [SWAPS; 4]);
    });
}
