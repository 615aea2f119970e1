//! An error's sentence suits any caller, and each front door shows its hints in its own terms.

use std::{collections::BTreeSet, fs, path::PathBuf};

use postroad_client::{Draft, Hint};
use serde_json::{Value, json};

use crate::{
    http::Api,
    support::{Computer, assert_says, repository},
};

/// What only the command line reaches, as it starts or repairs a computer, or builds a plugin.
const FOR_THE_COMMAND_LINE: &[&str] = &[
    "cli/",
    "http/src/server.rs",
    "node/src/host/websocket.rs",
    "node/src/identity/",
    "node/src/maintenance/backup.rs",
    "node/src/maintenance/files.rs",
    "node/src/maintenance/found.rs",
    "node/src/settings.rs",
    "node/src/telemetry/collector.rs",
    "plugin/src/build.rs",
    "replica/src/admission.rs",
    "replica/src/damage.rs",
    "transport/src/quic.rs",
];

/// Commands that any caller may be told of, since there is no other way to do what they do.
const WITHOUT_EQUAL: &[&str] = &[
    "serve",
    "check",
    "computer reidentify",
    "console",
    "import",
    "plugin build",
    "plugin new",
    "user token",
];

/// Text that is not for a caller: the comment in a profile, and what is said of a computer that no
/// other can ask.
const EXCEPTIONS: &[&str] = &["for --profile or POSTROAD_PROFILE", "`postroad health` there"];

/// Whether a line of code names a flag, or a command that another caller would do otherwise.
fn speaks_of_typing(line: &str) -> bool {
    let has_flag = |text: &str| {
        let mut words = text.split([' ', '"', '(', '`']);
        words.any(|word| {
            word.strip_prefix("--").is_some_and(|name| name.starts_with(char::is_alphabetic))
        })
    };
    let objectionable = |text: &str| match text.strip_prefix("postroad ") {
        Some(command) => !WITHOUT_EQUAL.iter().any(|allowed| command.starts_with(allowed)),
        None => has_flag(text),
    };
    !line.trim_start().starts_with("//")
        && !EXCEPTIONS.iter().any(|text| line.contains(text))
        && line.split('`').any(objectionable)
}

/// The files of all crates, without their tests.
fn sources() -> Vec<PathBuf> {
    let (mut files, mut rest) = (Vec::new(), vec![repository().join("crates")]);
    while let Some(path) = rest.pop() {
        if path.file_stem().is_some_and(|name| name == "tests") {
            continue;
        }
        if path.is_dir() {
            rest.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    files
}

#[test]
fn no_sentence_for_any_caller_names_a_flag_or_a_command() {
    for line in ["\"send with --encrypt\"", "\"(--yes)\"", "\"see `postroad queue list`\""] {
        assert!(speaks_of_typing(line), "{line}");
    }
    assert!(!speaks_of_typing("\"start it with `postroad serve --join`\""));

    let (mut found, mut read) = (Vec::new(), 0);
    for path in sources() {
        let name = path.strip_prefix(repository().join("crates")).unwrap().to_str().unwrap();
        if !FOR_THE_COMMAND_LINE.iter().any(|start| name.starts_with(start)) {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().filter(|line| speaks_of_typing(line));
            found.extend(lines.map(|line| format!("{name}: {}", line.trim())));
            read += 1;
        }
    }
    assert!(read > 100, "only {read} files were read");
    assert!(found.is_empty(), "use plain words, and give the error a Hint: {found:#?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_caller_gets_the_way_out_in_its_own_terms() {
    let hq = Computer::alone();
    hq.run("queue create signed --require-authentication");
    let (client, api) = (hq.client().await, Api::new(&hq, "admin"));
    let missing = "; check the name, or create it";
    for (queue, plain, hint, typed, over_http) in [
        (
            "nowhere",
            missing,
            Hint::CreateQueue,
            &*format!("{missing} with `postroad queue create`"),
            json!({ "action": "create_queue", "route": "PUT /v1/queues/{queue}" }),
        ),
        (
            "signed",
            "signed messages; send it signed",
            Hint::SendAuthenticated,
            "signed messages; send with --authenticate",
            json!({ "action": "send_authenticated", "field": "authenticated" }),
        ),
    ] {
        let error = client.send(queue, Draft::new("x")).await.unwrap_err();
        assert!(error.message().ends_with(plain), "{error}");
        assert_eq!(error.hints(), [hint]);

        let said = hq.refuses(&format!("send {queue} x"), error.kind().code());
        assert!(said.ends_with(typed), "{said}");

        let request = || api.request(&format!("POST queues/{queue}/messages")).body("{}");
        let problem: Value = tokio::task::block_in_place(|| request().send()?.json()).unwrap();
        assert_eq!(problem["detail"], error.message());
        assert_eq!(problem["hints"], json!([over_http]));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn warnings_and_reasons_have_hints_too() {
    let hq = Computer::alone();
    let client = hq.client().await;
    let sent = client.send("orders@mistyped", Draft::new("x").trace(true)).await.unwrap();
    assert_eq!(sent.warnings.last().unwrap().hints, [Hint::SetReportQueue]);
    let said = hq.run("send orders@mistyped x --trace").stderr;
    assert_says(&said, &["set one with `postroad computer set --report-queue`"]);

    let id = client.send("orders@mistyped", Draft::new("x")).await.unwrap().id;
    let hints = [Hint::ListComputers, Hint::RedirectOutgoing];
    assert_eq!(client.outgoing().await.unwrap()[0].hints, hints);
    assert_eq!(client.find(id).await.unwrap().copies[0].hints, hints);
    let typed =
        "`postroad computer list` shows the members, and `postroad outgoing redirect` mends";
    assert_says(&hq.run("outgoing list").text(), &[typed]);
    assert_says(&hq.command("trace --id").arg(id.to_string()).run().text(), &[typed]);
}

#[test]
fn the_routes_that_hints_name_exist() {
    let hq = Computer::alone();
    let paths = &Api::new(&hq, "admin").call("GET openapi.json")["paths"];
    let quoted = include_str!("../crates/http/src/hints.rs").split('"');
    let routes: BTreeSet<_> =
        quoted.skip(1).step_by(2).filter_map(|text| text.split_once(" /")).collect();
    assert!(routes.len() > 10, "{routes:?}");
    for (method, path) in routes {
        assert!(paths[format!("/{path}")][method.to_lowercase()].is_object(), "{method} /{path}");
    }
}
