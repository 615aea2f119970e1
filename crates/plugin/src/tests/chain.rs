use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;

use super::*;

fn rejecting(name: &str, order: i32, reason: &str) -> Plugin {
    router(name, set("otherwise", &format!("admit reject {reason}")).order(order))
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
    assert_eq!(route(&chain, message), Routing::Refused(rejection("a", &expected)));

    let seen = route(&chain, super::message("route hops"));
    assert_eq!(
        seen,
        Routing::Refused(rejection("a", "north 1 false 30 true, south 7 true 0 false"))
    );
}

#[test]
fn the_first_answer_that_is_not_the_default_wins() {
    let chain = chain_of([
        rejecting("a", 20, "last"),
        rejecting("c", 10, "third"),
        rejecting("b", 10, "second"),
        router("z", PluginOptions::new().order(-1)),
    ]);
    assert_eq!(admit(&chain, message("")).refusal, Some(rejection("b", "second")));
    let plugins = chain.list();
    let calls = plugins.iter().map(|plugin| (&*plugin.name, plugin.calls));
    assert_eq!(calls.collect::<Vec<_>>(), [("z", 1), ("b", 1), ("c", 0), ("a", 0)]);
}

#[test]
fn a_fault_ends_the_chain() {
    let chain = chain_of([router("a", set("otherwise", "admit trap")), rejecting("b", 2, "no")]);
    let trapped = Refusal::Rejected("plugin a on hub trapped: told to trap".into());
    assert_eq!(admit(&chain, message("")).refusal, Some(trapped));
}

#[test]
fn each_kind_is_asked_its_own_questions() {
    let chain = chain_of([rejecting("a", 0, "no")]);
    let asked = || {
        let all = chain.interests();
        [all.admit, all.route, all.reports]
    };
    assert_eq!(asked(), [true, true, false]);
    assert_eq!(reports(&chain, message(""), Passage::default()).reports, None);

    chain.install(plain(&FAULTY_REPORTS));
    assert_eq!(asked(), [false, false, true]);
    assert_eq!(admit(&chain, message("")).refusal, None);
    let (theirs, ours) = ("r@shop1".parse().ok(), "r@hub".parse().ok());
    let passage =
        Passage { next_hop: None, message_report_queue: theirs, computer_report_queue: ours };
    let reports =
        Answer::Reports(reports(&chain, message("report swapped"), passage).reports.unwrap());
    assert_eq!(reports.to_string(), r"route hub\private$\r, conflict shop1\private$\r");

    assert!(chain.remove("a") && !chain.remove("a"));
    assert_eq!(asked(), [false; 3]);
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
            let answer = admit(&chain, message("")).refusal;
            let Some(Refusal::Rejected(words)) = answer else { panic!("{answer:?}") };
            let version: u32 = words.rsplit(' ').next().unwrap().parse().unwrap();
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
