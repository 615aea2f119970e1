use std::time::Duration;

use super::*;
use crate::cases::{self, Outcome};

static BY_CONTENT: LazyLock<Component> = LazyLock::new(|| compile("by-content"));
static SCRIPTED: LazyLock<Component> = LazyLock::new(|| compile("scripted-router"));

/// These tests are about fuel, and must pass on a busy machine.
const PATIENT: Duration = Duration::from_secs(60);

fn passes_its_cases(name: &str) {
    let component = if name == "by-content" { BY_CONTENT.clone() } else { compile(name) };
    for case in cases::read(&path(name).with_file_name(cases::FILE_NAME)).unwrap() {
        let outcome = case.run(&component, &PluginOptions::new().deadline(PATIENT));
        assert!(outcome.failures.is_empty(), "{}: {outcome:#?}", case.name);
    }
}

#[test]
fn by_content() {
    passes_its_cases("by-content");
}

#[test]
fn many_rules_on_the_largest_and_most_crowded_json_stay_within_the_limits() {
    let mut options = PluginOptions::new();
    for rule in 0..50 {
        let redirect = format!("orders@region{rule}");
        for (key, value) in
            [("field", "region"), ("equals", &rule.to_string()), ("redirect", &redirect)]
        {
            options = options.set(format!("{rule:02}.{key}"), value);
        }
    }
    let chain = chain_of([start(&BY_CONTENT, "a", options.deadline(PATIENT)).unwrap()]);
    let members: String = (0..460_000).map(|n| format!(r#""{:x}":1,"#, n % 0x10000)).collect();
    let mut crowded = message("");
    crowded.draft.body = format!(r#"{{{members}"region":49}}"#).into();
    crowded.draft.check().unwrap();
    let verdict = admit(&chain, crowded);
    assert_eq!(verdict.redirect, "orders@region49".parse().ok(), "{:?}", verdict.refusal);
}

#[test]
fn off_peak() {
    passes_its_cases("off-peak");
}

#[test]
fn shard() {
    passes_its_cases("shard");
}

#[test]
fn audit_copy() {
    passes_its_cases("audit-copy");
}

#[test]
fn rate_limit() {
    passes_its_cases("rate-limit");
}

#[test]
fn mask() {
    passes_its_cases("mask");
}

#[test]
fn masking_the_largest_and_most_crowded_bodies_stays_within_the_limits() {
    let options = set("fields", "cvv,pin,password,customer.email").deadline(PATIENT);
    let plugin = start(&compile("mask"), "a", options).unwrap();
    let card = "4111111111111111";
    for (head, piece, tail) in [
        ("", "4111111111111111 ", ""),
        ("", "4242 ", ""),
        ("", "4242a", " "),
        ("[", "1,", ""),
        ("[", "4111111111111111,", ""),
        ("[", r#"{"cvv":1},"#, ""),
        ("[{", r#""\u0041":1,"#, r#""":1},"#),
        (r#"[""#, "語", r#"","#),
        ("[", r#""\n4111111111111111","#, ""),
        (r#"["\n"#, "4242 ", r#"","#),
        ("[", "[", ""),
        ("[", r#"{"":"#, ""),
    ] {
        for unit in [1, 2] {
            let piece_bytes = if unit == 1 { piece.len() } else { 2 * piece.chars().count() };
            let pieces = piece.repeat(((4 << 20) - 1000) / piece_bytes);
            let text = format!("{head}{pieces}{tail}{card}]");
            let wide = || text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let mut crowded = message("");
            crowded.draft.body = if unit == 1 { text.clone().into_bytes() } else { wide() }.into();
            let call = ask(&plugin, Topic::Admit, crowded);
            println!("{head}{piece} in units of {unit}: {} fuel a byte", call.fuel >> 22);
            // Quotes around each of so many numbers make the message too large.
            match call.outcome {
                Err(Fault::Answer(words)) => assert!(words.contains("the limit is"), "{words}"),
                outcome => {
                    assert_eq!((outcome, call.effects.edits.len()), (Ok(None), 1), "{piece}")
                }
            }
        }
    }
}

#[test]
fn central_reports() {
    passes_its_cases("central-reports");
}

#[test]
fn sample_reports() {
    passes_its_cases("sample-reports");
}

#[test]
fn the_starters() {
    passes_its_cases("starter-router");
    passes_its_cases("starter-report-policy");
}

#[test]
fn sampling_keeps_its_share_even_of_every_other_message() {
    let chain = chain_of([start(&compile("sample-reports"), "a", set("one-in", "4")).unwrap()]);
    let kept = (0..4000).step_by(2).filter(|counter| {
        let id = format!("6f1c2a9e-3b7d-4c58-9a10-5e2f8d4b7c31/{counter}").parse().ok();
        reports(&chain, Subject { id, ..message("") }, Passage::default()).reports.is_none()
    });
    let kept = kept.count();
    assert!((440..560).contains(&kept), "{kept} of 2000");
}

fn run(case: &str) -> Outcome {
    let cases = cases::parse(format!("[[case]]\n{case}").as_bytes()).unwrap();
    cases[0].run(&FAULTY_ROUTER, &PluginOptions::new())
}

#[test]
fn a_case_fails_when_anything_differs() {
    for (label, expected, met) in [
        ("", "admit = 'default'", true),
        ("", "admit = 'reject'", false),
        ("", "route = 'fault'", false),
        ("", "reports = 'default'", false),
        ("", "refused = ''", false),
        ("", "log = 'hello'", false),
        ("", "settings.colour = 1", false),
        ("", "settings.colour = 1\nrefused = 'colour'", true),
        ("", "settings.colour = 1\nrefused = 'size'", false),
        ("admit redirect a@hq", r"admit = 'redirect HQ\private$\a'", true),
        ("admit redirect a@hq", "admit = 'redirect b@hq'", false),
        ("admit redirect a@hq", "admit = 'default'", false),
        ("route reject too big", "route = 'reject big'", true),
        ("route reject too big", "route = 'reject small'", false),
        ("route delay 90000", "route = 'delay 1m 30s'", true),
        ("route delay 90001", "route = 'delay 90s'", false),
        ("", "admit = 'DEFAULT'\nroute = ' Default '", true),
        ("route via hub", "route = 'VIA\tHub'", true),
        ("route via hub", "route = 'VIA north'", false),
        ("route reject too big", "route = 'Reject big'", true),
        ("", "message.priority = '3'\nmessage.hop_count = 2.0\nmessage.traced = 'TRUE'", true),
        ("", "message.class = 'NORMAL'\nhops = [{ name = 'a', cost = '2', up = 'no' }]", true),
        ("route trap", "", false),
        ("route trap", "route = 'fault'\nlog = 'told to'", true),
        ("route trap", "route = 'fault fuel'", false),
    ] {
        let outcome = run(&format!("message.label = '{label}'\n{expected}"));
        assert_eq!(outcome.failures.is_empty(), met, "{label}; {expected}: {outcome:#?}");
    }
}

fn run_scripted(case: &str) -> Outcome {
    let cases = cases::parse(format!("[[case]]\n{case}").as_bytes()).unwrap();
    cases[0].run(&SCRIPTED, &PluginOptions::new())
}

#[test]
fn a_case_fails_when_an_effect_differs() {
    for (script, expected, met) in [
        ("", "edited = {}\ncopies = []\nstored.a.absent = true\nmetrics.a = 0", true),
        ("label x", "edited = {}", false),
        ("label x", "edited.label = 'x'", true),
        ("label x", "edited.label = 'y'", false),
        ("label x; priority 7", "edited.label = 'x'", false),
        ("label x; reject no", "edited = {}\nadmit = 'reject'", true),
        (
            "priority 7; group g; content-type t",
            "edited = { priority = 7, group = 'g', content_type = 't' }",
            true,
        ),
        ("group", "message.group = 'g'\nedited.group = ''", true),
        ("header a 1", "message.headers.b = true\nedited.headers = { a = 1, b = true }", true),
        ("header a 1", "edited.headers.a = '1'", false),
        ("header a", "message.headers.a = 1\nedited.headers = {}", true),
        ("body hi", "edited.body_base64 = 'aGk='", true),
        ("body hi", "edited.body = 'ho'", false),
        ("copy a; copy-timed b@hq", "copies = ['B@hq With Timers', 'a']", true),
        ("copy a; copy b", "copies = ['a']", false),
        ("copy a; copy b", "copies = ['a', 'a']", false),
        ("copy a", "copies = ['a with timers']", false),
        ("add n 2 60000", "state.n = 5\nstored.n = 7", true),
        ("add n 2 60000", "stored.n = { value = 2, lifetime = '1m' }", true),
        ("add n 2 60000", "stored.n = { value = 2, lifetime = '2m' }", false),
        ("add n 2; reject no", "stored.n = 2\nadmit = 'reject'", true),
        ("add n 2; trap", "stored.n.absent = true\nadmit = 'fault'", true),
        ("delete n", "state.n = 1\nstored.n = 1", false),
        ("add n 1; reject {result}", "state_full = true\nadmit = 'reject full'", true),
        ("count a 2; gauge b 0.5", "times = 3\nmetrics = { a = 6, b = 0.5 }", true),
        ("count a 2", "metrics.a = 1", false),
        ("", "arrive = 'reject'", false),
        ("reject no", "message.original_destination = 'a@hq'\nadmit = 'default'", true),
    ] {
        let outcome = run_scripted(&format!("settings.admit = '{script}'\n{expected}"));
        assert_eq!(outcome.failures.is_empty(), met, "{script}; {expected}: {outcome:#?}");
    }
}

#[test]
fn a_plugin_sees_what_a_case_says_of_the_message_and_its_links() {
    let outcome = run_scripted(
        r#"
        settings.wanted = "arrive,route,after-redirect"
        settings.arrive = "reject {headers} {content-type} {group} {deliver-at} {original-destination} {copy-of} {readmitted}"
        settings.route = "reject {link:a}, {link:b}"
        hops = [
            { name = "a", round_trip = "600ms", metered = true, backlog_bytes = "2KiB", backlog_age = "1m" },
            { name = "b", up = false, metered = true },
        ]
        [case.message]
        headers = { a = 1, b = "x" }
        content_type = "text/plain"
        group = "g"
        deliver_at = 2026-01-05T12:00:01Z
        original_destination = "hq/o"
        copy_of = "hq/c"
        readmitted = true
        "#,
    );
    let decisions = Vec::from_iter(outcome.steps.iter().map(|step| &*step.decision));
    assert_eq!(
        decisions,
        [
            "reject round-trip=600000 metered=true backlog-bytes=2048 backlog-age=60000, \
             round-trip=none metered=false backlog-bytes=0 backlog-age=0",
            r"reject a=1,b=x text/plain g 1767614401000 hq\o hq\c true",
        ]
    );
}

#[test]
fn steps_share_a_state_and_a_clock_and_a_failure_names_its_step() {
    let outcome = run_scripted(
        r#"
        settings.admit = "add n 1 60000; if {result} > 2; reject {label} {now}"
        message.label = "shared"
        step = [
            { times = 2, admit = "default" },
            { after = "59s", admit = "reject shared 1767614459000" },
            { after = "1s", times = 5, admit = "default" },
            { message.label = "own", admit = "reject own", log = "never" },
        ]
        "#,
    );
    let failures = [
        "step 3: expected `default` from admit, at message 3 of 5",
        "step 4: expected a log line with `never`",
    ];
    assert_eq!(outcome.failures, failures);
    assert_eq!(outcome.steps[1].number, Some(2));
    assert_eq!(outcome.steps[1].effects, [r#"stored "n": "3" for 1s"#]);
}

#[test]
fn a_case_without_expectations_shows_both_decisions_and_their_fuel() {
    let steps = run("message.label = 'route via hub'").steps;
    let decisions: Vec<_> = steps.iter().map(|step| (step.call, &*step.decision)).collect();
    assert_eq!(decisions, [("admit", "default"), ("route", "via hub")]);
    assert!(steps.iter().all(|step| (100..100_000).contains(&step.fuel)), "{steps:?}");
    for case in cases::samples() {
        assert!(case.run(&FAULTY_REPORTS, &PluginOptions::new()).failures.is_empty());
    }
}

#[test]
fn a_file_reads_the_same_when_windows_saved_it() {
    let text = "\u{FEFF}[settings]\r\na.b = 5\r\n[[case]]\r\nname = 'café'\r\n";
    for saved in [text.into(), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()] {
        let case = cases::parse(&saved).unwrap().remove(0);
        assert_eq!((&*case.name, &*case.settings["a.b"]), ("café", "5"));
    }
}

#[test]
fn a_mistake_in_a_file_is_named_with_its_line() {
    for (case, complaint) in [
        ("amdit = 'default'", "line 3: unknown field `amdit`"),
        ("message.lable = 'x'", "line 3: unknown field `lable`"),
        ("admit = 'via hub'", "line 3: `via hub` is no decision; write default, redirect QUEUE"),
        ("route = 'delay soon'", "line 3: `delay soon` is no decision"),
        ("settings.links = ['a']", "line 3: the setting `links` is a list"),
        ("now = 2026-01-05T12:00:00", "the case at line 2: \"2026-01-05T12:00:00\" is not a time"),
        ("message.size = '1TB'", "the case at line 2: `size` must be like 64KiB"),
        ("message.priority = 8", "the case at line 2: there is no priority 8"),
        ("message.priority = 'high'", "line 3: \"high\" is not a whole number from 0 to 7"),
        ("after = 5", "line 3: `5` is no duration"),
        ("times = 0", "the case at line 2: `times` must be from 1"),
        ("copies = ['a@']", "line 3: \"a@\" is not a queue name"),
        ("edited.lable = 'x'", "line 3: unknown field `lable`"),
        ("metrics.a = 'many'", "line 3: a metric must be a number"),
        ("state.a.b = 1", "line 3: unknown field `b`"),
        ("state.a.lifetime = '1s'", "line 3: give a key of the state a `value`"),
        ("state.'' = 1", "the case at line 2: the state cannot hold"),
        ("step = [{}, { computer = 'a' }]", "the case at line 2: step 2: `computer` belongs to"),
        ("admit = 'default'\nstep = [{}]", "the case at line 2: it has steps"),
        ("refused = ''\nadmit = 'default'", "the case at line 2: a plugin that has `refused`"),
    ] {
        let error = cases::parse(format!("\n[[case]]\n{case}").as_bytes()).unwrap_err();
        assert!(error.message().starts_with(complaint), "{error}");
    }
    let pasted = cases::parse("[[case]]\nname =\u{A0}'a'".as_bytes()).unwrap_err();
    assert!(pasted.message().contains("non-breaking space"), "{pasted}");
    assert!(cases::parse(b"").unwrap_err().message().starts_with("there are no cases"));
}
