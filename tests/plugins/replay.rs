//! `plugin test --replay`.

use serde_json::{Value, json};

use super::wasm;
use crate::support::{Command, Computer, assert_has, assert_says, postroad};

const SECRET: &str = "4111-1111";

fn replay(flags: &str, messages: &[Value]) -> Command {
    let lines: String = messages.iter().map(|message| format!("{message}\n")).collect();
    postroad(&format!("plugin test {} --replay - {flags}", wasm("scripted-router"))).stdin(lines)
}

fn summary(flags: &str, messages: &[Value], status: i32) -> Value {
    replay(&format!("{flags} --json"), messages).output().expect(status).items().remove(0)
}

fn labelled(labels: &[&str]) -> Vec<Value> {
    labels.iter().map(|label| json!({ "label": label, "text": SECRET })).collect()
}

/// Each row's values, with the lines of its examples.
fn rows(rows: &Value) -> Vec<String> {
    let word = |value: &Value| match value {
        Value::Array(examples) => {
            Some(json!(Vec::from_iter(examples.iter().map(|it| &it["line"]))).to_string())
        }
        Value::Null => None,
        other => Some(other.as_str().map_or_else(|| other.to_string(), Into::into)),
    };
    let row =
        |row: &Value| Vec::from_iter(row.as_object().unwrap().values().filter_map(word)).join(" ");
    rows.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn an_export_is_summed_up_with_what_the_computers_had_set() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    let ids = ["urgent", "plain", "bad", "urgent"]
        .map(|label| hq.send(&format!("orders {SECRET} --label {label}")));
    let export = hq.json("export orders");
    let flags = r"--hop north,south --set 'admit=if {label} = bad; reject no; body x; if {label} = urgent; redirect urgent@hq' \
        --set 'route=if {id} != none; via south' \
        --set 'arrive=if {destination} = hq\private$\orders; copy {computer}.{source-computer}; count {sender} 1'"
        .replace("\\\n", "");
    let found = summary(&flags, &export, 0);
    let expected = [
        "admit edit body 3 [1,2,4]",
        r"admit redirect hq\private$\urgent 2 [1,4]",
        "admit default 1 [2]",
        "admit reject 1 [3]",
        "route via south 3 [1,2,4]",
        "arrive default 3 [1,2,4]",
        r"arrive copy .\private$\hq.hq 1 [2]",
    ];
    assert_eq!(rows(&found["decisions"]), expected);
    assert_has(
        &found,
        json!({ "messages": 4, "faults": 0, "counters": { "admin@hq": 3 }, "against": null }),
    );
    assert_has(&found["fuel"][0], json!({ "question": "admit", "calls": 4 }));
    assert!(found["fuel"][0]["mean"].as_u64() > Some(1000));
    assert_says(
        &replay(&flags, &export).run().text(),
        &[&ids[2], "MEAN FUEL", "Replayed 4 messages, with 0 faults."],
    );
}

#[test]
fn state_carries_over_and_time_follows_the_messages() {
    let at =
        |second: u32| json!({ "text": "", "sent_at": format!("2026-01-05T12:00:{second:02}Z") });
    let flags = "--set wanted=admit --set 'admit=gauge now {now}; add n 1 10000; if {result} > 2; reject slow down'";
    let found = summary(flags, &[0, 1, 9, 10, 11, 3].map(at), 0);
    assert_eq!(rows(&found["decisions"]), ["admit default 4 [1,2,4]", "admit reject 2 [3,6]"]);
    assert_has(
        &found,
        json!({ "out_of_order": 1, "state_keys": 1, "gauges": { "now": 1_767_614_403_000.0 } }),
    );
}

#[test]
fn dead_letters_are_replayed_as_sent_and_acknowledgments_are_only_routed() {
    let class = |sender| json!({ "text": "", "class": "nack_access_denied", "sender": sender });
    let found = summary("--set 'admit=reject no'", &[class("till@shop1"), class("system@hq")], 0);
    assert_eq!(rows(&found["decisions"]), ["admit reject 1 [1]", "route default 1 [2]"]);
}

#[test]
fn faults_fail_the_replay_and_no_body_is_shown_unasked() {
    let flags = "--set 'admit=log {body}; if {label} = a; reject {body}; if {label} = b; spin {body}; label {body}' \
                 --set 'route=via {body}'";
    let messages = labelled(&["a", "b", "c"]);
    let found = summary(flags, &messages, 1);
    assert_eq!(found["faults"], 2);
    let ran = replay(flags, &messages).output().expect(1);
    assert_says(&ran.text(), &["trapped", "gave an invalid answer", "reject"]);
    let damaged =
        replay("", &[json!({ "body_base64": format!("{SECRET}!") })]).fails(1, "invalid_argument");
    assert_says(&damaged, &["line 1: body_base64 is damaged"]);
    for shown in [ran.text(), found.to_string(), damaged] {
        assert!(!shown.contains(SECRET), "{shown}");
    }
    let asked = replay(&format!("{flags} --reasons"), &messages).output().expect(1).text();
    assert_eq!(asked.matches(SECRET).count(), 3, "{asked}");
}

#[test]
fn two_builds_are_compared_by_the_kind_of_difference() {
    let messages = labelled(&["same", "answer", "reason", "edit", "copy", "edit"]);
    let script = |version: u8| {
        format!(
            "'admit=set v {version}; if {{label}} = answer; redirect q{version}; if {{label}} = reason; reject {version}; \
             if {{label}} = edit; body {version}; if {{label}} = copy; repeat {version} copy audit'"
        )
    };
    let flags = format!("--set {} --against-set {}", script(1), script(0));
    let found = summary(&flags, &messages, 1);
    let expected = [
        "admit body edited edited 2 [4,6]",
        r"admit answer redirect .\private$\q0 redirect .\private$\q1 1 [2]",
        r"admit copies none .\private$\audit 1 [5]",
        "admit reason reject reject 1 [3]",
    ];
    assert_eq!(
        (rows(&found["differences"]), &found["differing"]),
        (expected.map(String::from).into(), &json!(5))
    );
    assert_says(
        &replay(&flags, &messages).output().text(),
        &["OTHER BUILD", "5 messages on which"],
    );

    let old = format!("--set wanted=arrive --against {}", wasm("faulty-router"));
    assert_says(
        &replay(&old, &messages).fails(1, "invalid_plugin"),
        &["other build", "--against-set"],
    );
    assert_eq!(summary(&format!("{old} --against-set ''"), &messages, 0)["differing"], 0);
    replay(&format!("--against {}", wasm("faulty-reports")), &messages).fails(2, "usage");
}

#[test]
fn a_report_policy_is_asked_about_a_departure_and_an_arrival() {
    let script = "if {next-hop} = none; write; write route {message-report-queue}";
    let command = postroad(&format!(
        "plugin test {} --replay - --set 'decide={script}'",
        wasm("scripted-reports")
    ));
    let found = command.stdin(r#"{"text": "", "source_computer": "shop7"}"#).json().remove(0);
    let expected =
        [r"departure reports route shop7\private$\reports 1 [1]", "arrival reports none 1 [1]"];
    assert_eq!(rows(&found["decisions"]), expected);
}

#[test]
fn a_queue_for_each_message_does_not_make_a_row_for_each() {
    let flags = "--set wanted=admit --set 'admit=add n 1; redirect q{result}'";
    let found = rows(&summary(flags, &labelled(&[""; 1200]), 0)["decisions"]);
    assert_eq!((found.len(), &*found[0]), (1001, "admit redirect (others) 200 [1001,1002,1003]"));
}

#[test]
fn bad_input_is_named_with_its_line() {
    assert_says(&replay("", &[]).fails(1, "invalid_argument"), &["no messages"]);
    let lines = [json!({ "text": "" }), json!({ "text": "", "sent_at": "noon" })];
    assert_says(
        &replay("--set wanted=", &lines).fails(1, "invalid_argument"),
        &["line 2: sent_at"],
    );
    replay("cases.toml", &[]).fails(2, "usage");
    postroad(&format!("plugin test {} --against other.wasm", wasm("faulty-router")))
        .fails(2, "usage");
}
