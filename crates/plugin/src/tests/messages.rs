//! Reading, editing and copying a message.

use std::time::Duration;

use postroad_model::HeaderValue;
use postroad_model::inquiry::{CopyOrder, Edit};

use super::*;

fn outcome(topic: Topic, subject: Subject) -> Result<Option<Answer>, Fault> {
    ask(&scripted("a", PluginOptions::new()), topic, subject).outcome
}

fn words(topic: Topic, subject: Subject) -> String {
    match outcome(topic, subject) {
        Ok(Some(Answer::Reject(words))) | Err(Fault::Answer(words)) => words,
        other => panic!("{other:?}"),
    }
}

fn encrypted(mut subject: Subject) -> Subject {
    subject.draft.encrypt = true;
    subject
}

#[test]
fn a_plugin_reads_the_listed_properties() {
    let script = "reject {header:b} {content-type} {group} {deliver-at} {original-destination} \
                  {copy-of} {readmitted}";
    let bare = told("admit", script);
    assert_eq!(
        words(Topic::Admit, bare.clone()),
        r"none none none none hq\private$\orders none false"
    );

    let mut full = Subject { readmitted: true, ..bare };
    full.redirect(queue("urgent@hq"));
    full.draft = full.draft.header("b", 2).content_type("text/csv").group("till-4");
    full.draft = full.draft.deliver_after(Duration::from_secs(5)).copy_of(queue("first@hq"));
    let expected = r"2 text/csv till-4 6000 hq\private$\orders hq\private$\first true";
    assert_eq!(words(Topic::Admit, full), expected);

    let mut typed = message("");
    typed.draft = typed.draft.header("z", true).header("f", 2.0).header("i", -3).header("t", "x");
    let answer = ask(&scripted("a", set("admit", "reject {headers}")), Topic::Admit, typed).outcome;
    assert_eq!(answer, Ok(Some(Answer::Reject("f=2.0,i=-3,t=x,z=true".into()))));
}

#[test]
fn a_plugin_sees_the_link_of_each_hop() {
    let (round_trip, backlog_age) = (Some(Duration::from_micros(250)), Duration::from_secs(3));
    let (name, metered, backlog_bytes) = ("south".into(), true, 900);
    let south = Hop { name, round_trip, metered, backlog_bytes, backlog_age, ..Hop::default() };
    let script = told("route", "reject {link:SOUTH} / {link:north} / {link:mars}");
    assert_eq!(
        words(Topic::Route([hops()[0].clone(), south].into()), script),
        "round-trip=250 metered=true backlog-bytes=900 backlog-age=3000 / \
         round-trip=none metered=false backlog-bytes=0 backlog-age=0 / none"
    );
}

#[test]
fn each_edit_is_seen_at_once_and_only_the_last_of_a_property_is_kept() {
    let edits = "label a; label b; priority 6; header n 1; header admit; content-type text/csv; \
                 group g; group; body new";
    let seen = format!(
        "{edits}; reject {{label}} {{priority}} {{headers}} {{content-type}} {{group}} {{body}}"
    );
    assert_eq!(words(Topic::Admit, told("admit", &seen)), "b 6 n=1 text/csv none new");

    let verdict = admit(&chain_of([scripted("a", PluginOptions::new())]), told("admit", edits));
    let expected = [
        Edit::Label("b".into()),
        Edit::Priority(6),
        Edit::Header("n".into(), Some(HeaderValue::Integer(1))),
        Edit::Header("admit".into(), None),
        Edit::ContentType(Some("text/csv".into())),
        Edit::Group(None),
        Edit::Body("new".into()),
    ];
    assert_eq!((&verdict.edits[..], &*verdict.editors[0]), (&expected[..], "a"));
}

#[test]
fn a_transactional_message_keeps_priority_0() {
    let mut subject = told("admit", "priority 7; reject {priority}");
    (subject.transactional, subject.draft.priority) = (true, 0);
    assert_eq!(words(Topic::Admit, subject), "0");
}

#[test]
fn an_edit_past_a_limit_is_an_invalid_answer() {
    for (script, complaint) in [
        ("priority 8".to_owned(), "priority"),
        (format!("label {}", "x".repeat(300)), "label"),
        (format!("label {}", "x".repeat(5000)), "5000 bytes are too many for a label"),
        (format!("group {}", "x".repeat(300)), "group"),
        (format!("content-type {}", "x".repeat(300)), "content_type"),
        ("repeat 65 header h{i} 1".into(), "headers"),
        ("repeat 300 header h{i}".into(), "it edited too many headers"),
        ("body-size 5000000".into(), "4 MiB"),
    ] {
        let outcome = outcome(Topic::Admit, told("admit", &script));
        assert!(
            matches!(&outcome, Err(Fault::Answer(why)) if why.contains(complaint)),
            "{outcome:?}"
        );
    }
}

#[test]
fn only_admit_edits_and_only_admit_and_arrive_copy() {
    let (edit, copy) =
        ("only `admit` may edit a message", "only `admit` and `arrive` may copy a message");
    let policy = plain(&SCRIPTED_REPORTS);
    let decided =
        |script| ask(&policy, Topic::Decide(Arc::default()), told("decide", script)).outcome;
    for script in ["label a", "priority 1", "header a 1", "content-type a", "group a", "body a"] {
        assert_eq!(words(Topic::Arrive, told("arrive", script)), edit);
        assert_eq!(words(Topic::Route(hops()), told("route", script)), edit);
        assert_eq!(decided(script), Err(Fault::Answer(edit.into())));
    }
    assert_eq!(words(Topic::Route(hops()), told("route", "copy a")), copy);
    assert_eq!(decided("copy a"), Err(Fault::Answer(copy.into())));
}

#[test]
fn a_queue_gets_one_copy_and_a_call_orders_eight_at_most() {
    let chain = chain_of([scripted("a", PluginOptions::new())]);
    let order = |name, keeps_timers| CopyOrder { queue: queue(name), keeps_timers };
    let (script, expected) =
        ("copy a@hq; copy-timed b; copy a@hq", [order("a@hq", false), order("b", true)]);
    assert_eq!(admit(&chain, told("admit", script)).copies, expected);
    assert_eq!(arrive(&chain, told("arrive", script)).copies, expected);
    assert_eq!(admit(&chain, told("admit", "repeat 8 copy q{i}")).copies.len(), 8);
    assert!(
        words(Topic::Admit, told("admit", "repeat 9 copy q{i}"))
            .starts_with("more copies than the 8")
    );
    for script in ["copy", "copy orders@", "copy a:journal"] {
        assert!(
            matches!(outcome(Topic::Admit, told("admit", script)), Err(Fault::Answer(_))),
            "{script}"
        );
    }
}

#[test]
fn an_encrypted_message_is_open_to_admit_and_closed_on_arrival() {
    let read = "reject [{body}] [{body-range:0:3}]";
    assert_eq!(words(Topic::Admit, encrypted(told("admit", read))), "[hello] [hel]");
    let arrival = |script| words(Topic::Arrive, encrypted(told("arrive", script)));
    assert_eq!(arrival(read), "[] []");
    assert_eq!(arrival("copy a"), "an encrypted message cannot be copied on arrival");
    assert_eq!(arrival("redirect a"), "an encrypted message cannot be redirected on arrival");
    assert_eq!(outcome(Topic::Arrive, encrypted(message(""))), Ok(None));
}
