//! Input that is far past a limit, or shaped to cost the most below one, under caps on memory and
//! processor time. The caps are several times what is needed, and far below what parsing the whole
//! input would take.

use std::{fs, path::Path};

use postroad_client::{ErrorKind, Right};
use serde_json::json;

use crate::{
    http::{Api, fails},
    overload::{assert_grew_less, peak_memory},
    srmp_sender::{Letter, post},
    support::{Command, Computer, PROGRAM, Port, assert_says, scratch, supervised},
};

const CAPS: [&str; 2] = ["--cpu=20", "--data=600000000"];

/// The program, which the system ends if it passes a cap.
fn capped(arguments: &str, directory: &Path) -> Command {
    let limited = Command::from(supervised("prlimit")).args(CAPS).arg(PROGRAM);
    // Stacks count as memory, so their number must not depend on the machine.
    limited.env("TOKIO_WORKER_THREADS", "2").args(arguments.split(' ')).current_dir(directory)
}

/// Runs a command on the file `input`, and returns its error.
#[track_caller]
fn refusal(arguments: &str, input: impl AsRef<[u8]>, error: &str) -> String {
    let directory = scratch();
    fs::write(directory.path().join("input"), input).unwrap();
    let message = capped(arguments, directory.path()).fails(1, error);
    assert!(message.len() < 1100, "{} bytes", message.len());
    message
}

fn each(count: usize, text: impl Fn(usize) -> String) -> String {
    (0..count).map(text).collect()
}

/// TOML of about this size in which every other byte opens a table.
fn dotted_keys(bytes: usize) -> String {
    each(bytes / 70, |number| format!("k{number}{} = 1\n", ".a".repeat(28)))
}

/// Within the parser's own limits, it is 5,600 tables deep.
fn deep_tables() -> String {
    format!("a = {}1{}", format!("{{ a{} = ", ".a".repeat(74)).repeat(75), " }".repeat(75))
}

/// Short, but each of its settings has a name of 200 KB.
fn settings_with_long_names(table: &str) -> String {
    format!(
        "[{table}.{}]\n{}",
        "k".repeat(200_000),
        each(20_000, |number| format!("k{number}=1\n"))
    )
}

#[test]
fn a_configuration_is_refused_at_its_first_mistake() {
    let plugin = "[[plugin]]\nfile = 'a.wasm'\n";
    for (file, cause) in [
        (each(100_000, |number| format!("k{number}=1\n")), "line 1: \"k0\" is not a setting"),
        (format!("{} = 1", "k".repeat(1_000_000)), "is not a setting; the settings are"),
        (format!("via = '{}a'", "a,".repeat(500_000)), "500001 values and the limit is 1000"),
        (dotted_keys(1 << 20), "more than 100000 tables"),
        (deep_tables(), "line 1: the file has more than 32 levels"),
        (plugin.to_owned() + &settings_with_long_names("plugin.settings"), "larger than the 64"),
        (plugin.repeat(1000), "line 65: the file takes at most 32 plugins"),
    ] {
        let check = "serve --check --data data --config input";
        assert_says(&refusal(check, file, "invalid_configuration"), &[cause]);
    }
}

#[test]
fn an_endless_file_is_read_only_up_to_its_limit() {
    let serve = "serve --check --data data";
    let tls = "--http-certificate /dev/zero --http-key /dev/zero";
    let port = Port::reserve();
    let collector =
        format!("--otlp-endpoint https://{} --otlp-certificate /dev/zero", port.address);
    for (arguments, error, limit) in [
        (format!("{serve} --config /dev/zero"), "limit_exceeded", "1.0 MiB"),
        (format!("{serve} {tls}"), "invalid_configuration", "4.0 MiB"),
        (format!("{serve} {collector}"), "invalid_configuration", "4.0 MiB"),
        (format!("{serve} --join /dev/zero"), "io", "64.0 MiB"),
    ] {
        assert_says(&refusal(&arguments, "", error), &["larger than", limit]);
    }
}

#[test]
fn a_file_that_is_no_invite_or_profile_is_refused_without_being_parsed() {
    let join = "serve --check --data data --join input";
    for file in [dotted_keys(4 << 20), "\n".repeat(16 << 20), deep_tables()] {
        assert_says(&refusal(join, file, "invalid_credentials"), &["not a Postroad invite"]);
    }
    for file in [dotted_keys(1 << 20), deep_tables()] {
        let message = refusal("--profile input queue list", file, "invalid_credentials");
        assert_says(&message, &["not a Postroad profile"]);
    }
}

#[test]
fn the_manifest_of_a_backup_is_bounded() {
    let directory = scratch();
    let (manifest, restore) = (directory.path().join("backup.json"), "--data data restore .");
    fs::write(&manifest, format!("[{}0]", "0,".repeat(8 << 20))).unwrap();
    assert_says(&capped(restore, directory.path()).fails(1, "storage"), &["is damaged"]);
    fs::File::create(&manifest).unwrap().set_len(1 << 30).unwrap();
    assert_says(&capped(restore, directory.path()).fails(1, "io"), &["larger than 64.0 MiB"]);
}

#[test]
fn the_cases_of_a_plugin_cost_no_more_than_their_file_is_long() {
    let directory = scratch();
    // The cases are read before the component is compiled.
    fs::write(directory.path().join("a.wasm"), b"\0asm").unwrap();
    let shared = format!("settings.a = '{}'\n", "a".repeat(60_000));
    let many = shared + &"[[case]]\nmessage.size = '3MiB'\n".repeat(10_000) + "[[case]]\nnow = 0";
    for (file, error, cause) in [
        (many, "invalid_argument", "the case at line 20002"),
        (settings_with_long_names("settings"), "invalid_argument", "larger than the 64"),
        (dotted_keys(4 << 20), "limit_exceeded", "more than 100000 tables"),
        (deep_tables(), "limit_exceeded", "more than 32 levels"),
    ] {
        fs::write(directory.path().join("cases.toml"), file).unwrap();
        assert_says(&capped("plugin test a.wasm", directory.path()).fails(1, error), &[cause]);
    }
}

/// Messages in JSON of 8 MB, each with its error and what that says.
fn oversized_messages() -> [(String, &'static str, &'static str); 4] {
    let (count, text) =
        (4_000_000, |field: &str, value: String| format!(r#"{{"{field}":"{value}"}}"#));
    [
        (text("response_queue", "k,".repeat(count) + "k"), "invalid_argument", "4000001 queues"),
        (text("admin_queue", "//".repeat(count)), "invalid_argument", "it has 8000000 bytes"),
        (format!(r#"{{"id":[{}0]}}"#, "0,".repeat(count / 3)), "limit_exceeded", "limit is 32768"),
        (format!(r#"{{"id":{}"#, "[".repeat(1000)) + "}", "invalid_argument", "recursion limit"),
    ]
}

#[test]
fn a_line_to_import_is_refused_before_its_lists_are_built() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    let import = format!("--data {} import orders input", hq.data().display());
    let zeros = (format!(r#"{{"id":[{}0]}}"#, "0,".repeat(8 << 20)), "limit_exceeded", "32768");
    for (line, error, cause) in oversized_messages().into_iter().chain([zeros]) {
        assert_says(&refusal(&import, line, error), &["line 1", cause]);
    }
}

fn capped_computer(flags: &str) -> Computer {
    let hq = Computer::founder("hq").flags(flags).under("prlimit --cpu=50").started();
    hq.run("queue create orders");
    hq
}

#[test]
fn a_request_over_http_is_refused_before_its_lists_are_built() {
    let hq = capped_computer("");
    let (api, before) = (Api::new(&hq, "admin"), peak_memory(&hq));
    let refusal = |line, body: String, error| fails(api.request(line).body(body), 400, error);
    for (message, error, cause) in oversized_messages() {
        let batch = format!(r#"{{"messages":[{{}},{message}]}}"#);
        assert_says(&refusal("POST queues/orders/messages", message, error), &[cause]);
        assert_says(&refusal("POST queues/orders/messages/batch", batch, error), &[cause]);
    }
    let keys = format!(r#"{{{}"k":0}}"#, each(700_000, |number| format!(r#""{number}":0,"#)));
    assert_says(&refusal("PATCH queues/orders", keys, "limit_exceeded"), &["700001 values"]);
    assert_grew_less(&hq, before, 150);
}

#[test]
fn a_batch_of_short_lists_is_parsed_only_until_their_names_pass_a_limit() {
    let hq = capped_computer("");
    let (api, before) = (Api::new(&hq, "admin"), peak_memory(&hq));
    let message = json!({ "response_queue": "k,".repeat(63) + "k" });
    let batch = json!({ "messages": vec![message; 50_000] });
    let request = api.request("POST queues/orders/messages/batch").json(&batch);
    assert_says(&fails(request, 413, "message_too_large"), &["too many queues"]);
    assert_grew_less(&hq, before, 200);
}

#[tokio::test]
async fn a_call_with_a_long_list_is_refused_and_one_below_the_limit_is_answered_briefly() {
    let hq = capped_computer("");
    hq.run("queue deny orders * send");
    let client = hq.client().await;
    let grant = async |count| client.grant("orders", "admin", &vec![Right::Send; count]).await;
    assert_eq!(grant(500_000).await.unwrap_err().kind(), ErrorKind::LimitExceeded);
    assert_eq!(grant(30_000).await.unwrap().len(), 1);
}

#[test]
fn an_srmp_envelope_costs_little_however_it_is_filled() {
    let port = Port::reserve();
    let hq = capped_computer(&format!("--srmp {}", port.address));
    hq.run("queue grant orders srmp send");
    let before = peak_memory(&hq);
    let attributes = each(20_000, |number| format!(" a{number}=''"));
    for (number, (xml, status)) in (1..).zip([
        (format!("<ResponseMqf>{}</ResponseMqf>", "k ".repeat(125_000)), 200),
        (format!("<a{attributes}/>"), 200),
        ("<a>".repeat(80_000), 400),
        ("<a/>".repeat(60_000), 400),
        ("a".repeat(4_000_000), 400),
    ]) {
        let entity = Letter::new("orders", number).with(&xml).entity();
        let (answer, text) = post(port.address, "", &entity);
        assert_eq!(answer, status, "{text}");
    }
    assert_eq!(hq.depth("orders"), 2);
    assert_grew_less(&hq, before, 100);
}
