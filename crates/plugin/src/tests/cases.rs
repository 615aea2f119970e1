use super::*;
use crate::cases::{self, Outcome};
use crate::{Admission, Event, Report};

static BY_CONTENT: LazyLock<Component> = LazyLock::new(|| compile("by-content"));

fn passes_its_cases(name: &str) {
    let component = if name == "by-content" { BY_CONTENT.clone() } else { compile(name) };
    for case in cases::read(&path(name).with_file_name(cases::FILE_NAME)).unwrap() {
        let outcome = case.run(&component, &PluginOptions::new());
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
    let chain = chain_of([start(&BY_CONTENT, "a", options).unwrap()]);
    let members: String = (0..460_000).map(|n| format!(r#""{:x}":1,"#, n % 0x10000)).collect();
    let mut crowded = message("");
    crowded.draft.body = format!(r#"{{{members}"region":49}}"#).into();
    crowded.draft.check().unwrap();
    let outcome = chain.admit(crowded, NOW).unwrap().outcome;
    assert_eq!(outcome, Ok(Admission::Redirect("orders@region49".parse().unwrap())));
}

#[test]
fn off_peak() {
    passes_its_cases("off-peak");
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
        let decision = chain.reports(Message { id, ..message("") }, Event::default(), NOW);
        decision.is_none_or(|decision| decision.outcome != Ok(Vec::<Report>::new()))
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
        ("refused = ''\nadmit = 'default'", "the case at line 2: a plugin that has `refused`"),
    ] {
        let error = cases::parse(format!("\n[[case]]\n{case}").as_bytes()).unwrap_err();
        assert!(error.message().starts_with(complaint), "{error}");
    }
    let pasted = cases::parse("[[case]]\nname =\u{A0}'a'".as_bytes()).unwrap_err();
    assert!(pasted.message().contains("non-breaking space"), "{pasted}");
    assert!(cases::parse(b"").unwrap_err().message().starts_with("there are no cases"));
}
