//! Users, rights, encryption and signatures.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use postroad_client::{Client, ErrorKind, FOREVER, NO_WAIT, Select};
use serde_json::json;

use crate::{cluster::outgoing, support::*};

fn as_user(profile: &Path, arguments: &str) -> Command {
    postroad(arguments).arg("--profile").arg(profile)
}

fn files(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let within = |path: PathBuf| if path.is_dir() { files(&path) } else { vec![path] };
    paths.flat_map(within).collect()
}

/// Whether the text is anywhere in the computer's directory or log.
fn has_on_disk(computer: &Computer, text: &str) -> bool {
    let holds = |bytes: Vec<u8>| bytes.windows(text.len()).any(|part| part == text.as_bytes());
    files(&computer.data()).iter().filter_map(|file| fs::read(file).ok()).any(holds)
        || computer.log().contains(text)
}

#[test]
fn each_right_allows_its_own_operations_and_no_other_on_any_computer() {
    let hq = Computer::alone();
    let shop = hq.invite("shop", "").started();
    Computer::await_cluster(&[&hq, &shop]);
    let operations = [
        ("queue show q@hq", &["read", "manage"][..]),
        ("queue permissions q@hq", &["read", "manage"]),
        ("peek q@hq", &["peek", "receive"]),
        ("peek q:journal@hq", &["peek", "receive-journal"]),
        ("receive q@hq", &["receive"]),
        ("queue purge q@hq --yes", &["receive"]),
        ("receive q:journal@hq", &["receive-journal"]),
        ("queue set q@hq --label mine", &["manage"]),
    ];
    hq.run("queue create q --journal");
    hq.run("queue revoke q * read send");
    for home in [&hq, &shop] {
        let (profile, user) = (home.add_user("app"), format!("app@{}", home.name));
        for right in ["read", "peek", "receive", "send", "receive-journal", "manage"] {
            hq.run(&format!("queue grant q {user} {right}"));
            for (operation, rights) in operations {
                let ran = as_user(&profile, operation).arg("--json").output();
                let allowed = matches!(ran.status, Some(0 | 3));
                assert_eq!(allowed, rights.contains(&right), "{user}, {right}: {operation}");
                assert!(allowed || ran.stderr.contains("access_denied"), "{}", ran.stderr);
            }
            hq.run(&format!("queue revoke q {user} {right}"));
        }
    }
}

#[test]
fn read_shows_a_queue_but_never_its_messages_and_a_denial_beats_a_grant() {
    let hq = Computer::alone();
    let app = hq.add_user("app");
    hq.run("queue create orders --label Orders");
    hq.send("orders secret");
    assert_eq!(as_user(&app, "queue show orders").json()[0]["label"], "Orders");
    for read in ["peek", "receive", "export"] {
        as_user(&app, &format!("{read} orders")).fails(1, "access_denied");
    }
    hq.run("queue grant orders *@hq receive");
    hq.run("queue deny orders app receive");
    assert_says(&as_user(&app, "receive orders").fails(1, "access_denied"), &["is denied"]);
    hq.run("queue revoke orders app receive");
    assert_eq!(as_user(&app, "receive orders --raw").run().text(), "secret");
    as_user(&app, "peek system:deadletter").fails(1, "access_denied");
}

#[test]
fn a_transactional_message_without_the_send_right_is_a_dead_letter_and_is_never_journaled() {
    let Chain { a, r: _r, b } = Chain::start();
    b.run("queue create payments --transactional");
    b.send("payments@b local --transactional");
    b.run("queue deny payments *@a send");
    for journal in ["positive", "negative"] {
        a.send(&format!("payments@b {journal} --transactional --journal {journal}"));
    }
    let letter = a.receive("system:deadxact");
    assert_has(&letter, json!({ "text": "negative", "class": "nack_access_denied" }));
    assert_eq!([a.depth("system:journal"), a.depth("system:deadxact")], [0, 0]);

    b.run("queue revoke payments *@a send");
    a.send("payments@b allowed --transactional --journal positive");
    assert_eq!(a.receive("system:journal")["text"], "allowed");
    assert_eq!(column(&b.messages("payments"), "text"), ["local", "allowed"]);
}

#[test]
fn a_denied_user_cannot_reach_a_queue_through_acknowledgments_or_dead_letters() {
    let Chain { a, r: _r, b } = Chain::start();
    let app = a.add_user("app");
    for computer in [&a, &b] {
        computer.run("queue create guarded");
        computer.run("queue deny guarded app@a send");
        let guarded = format!("guarded@{}", computer.name);
        let failing = format!("send missing@b --admin-queue {guarded} --ack no-arrival");
        as_user(&app, &failing).arg("smuggled").run();
        a.command(&failing).arg("allowed").run();
        // Acknowledgments keep their order, so the first has been dealt with by now.
        assert_eq!(computer.receive("guarded")["text"], "allowed");
        assert_eq!(computer.depth("guarded"), 0);
    }

    a.run("queue create payments --transactional");
    a.run("queue deny payments app send");
    let failing = "send missing@b smuggled --transactional --dead-letter-queue payments";
    as_user(&app, failing).fails(1, "access_denied");
}

#[tokio::test(flavor = "multi_thread")]
async fn taking_away_a_right_a_user_or_a_computer_ends_what_is_already_open() {
    let Chain { a, r, b } = Chain::start();
    b.run("queue create orders");
    for (home, takers) in [
        (&b, vec![(&b, "queue revoke orders app@b receive"), (&b, "user remove app")]),
        (&a, vec![(&b, "queue deny orders *@a peek"), (&a, "user remove app")]),
        (&a, vec![(&r, "computer remove a --yes")]),
    ] {
        home.run("user add app --out app.profile --force");
        for (taker, command) in takers {
            b.run("queue revoke orders *@a peek");
            b.run(&format!("queue grant orders app@{} receive", home.name));
            b.send("orders held");
            let client = Client::from_profile(home.path("app.profile"), None).await.unwrap();
            let orders = client.open("orders@b").await.unwrap();
            let held = orders.receive(Select::First, NO_WAIT).await.unwrap().unwrap();
            let take_away = async {
                // Answered after the receive, which is therefore waiting by then.
                orders.peek(Select::First, NO_WAIT).await.unwrap();
                taker.run(command);
            };
            let (waited, ()) = tokio::join!(orders.receive(Select::First, FOREVER), take_away);
            assert!(waited.is_err(), "{command}");
            assert!(held.confirm().await.is_err(), "{command}");
            assert_eq!(b.receive("orders")["text"], "held", "{command}");
        }
    }
    let removed = Client::from_profile(b.path("app.profile"), None).await;
    assert_eq!(removed.err().map(|error| error.kind()), Some(ErrorKind::InvalidCredentials));
}

#[test]
fn a_profile_is_good_only_for_its_own_user_on_its_own_computer() {
    let Chain { a, r, b } = Chain::start();
    let app = a.add_user("app");
    a.add_user("admin");
    b.run("queue create orders");
    let claims = r#"{"text":"x","sender":"admin@r","source_computer":"r","class":"ack_receive"}"#;
    as_user(&app, "import orders@b").stdin(claims).run();
    let truth = json!({ "sender": "app@a", "source_computer": "a", "class": "normal" });
    assert_has(&b.receive("orders"), truth);

    let text = fs::read_to_string(&app).unwrap();
    for user in ["admin", "admin@r", "system", "nobody"] {
        let edited = a.write("edited", text.replace("\"app\"", &format!("\"{user}\"")));
        as_user(&edited, "queue list").fails(1, "invalid_credentials");
    }
    let elsewhere = as_user(&app, &format!("queue list --server {}", r.quic()));
    assert_says(&elsewhere.fails(1, "service_unavailable"), &["is another one"]);
}

#[test]
fn keys_and_secrets_are_private_files_and_appear_in_no_log_or_store() {
    let hq = Computer::founder("hq").flags("--log-level trace").started();
    let shop = hq.invite("shop", "").flags("--log-level trace").started();
    Computer::await_cluster(&[&hq, &shop]);
    let profile = shop.add_user("app");
    as_user(&profile, "queue list --all-computers").run();
    let token = shop.run("user token app").text();

    let identities = [&hq, &shop].map(|computer| computer.data().join("identity.toml"));
    let mut secrets = vec![token.trim().to_owned()];
    for file in identities.iter().chain([&profile, &shop.path("invite")]) {
        assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
        let text = fs::read_to_string(file).unwrap();
        let fields = text.lines().filter_map(|line| line.split_once(" = "));
        let secret = fields.filter(|(name, _)| ["key", "authority_key", "secret"].contains(name));
        secrets.extend(secret.map(|(_, value)| value.trim_matches('"').to_owned()));
    }
    assert_eq!(secrets.len(), 6);
    for (computer, identity) in [&hq, &shop].into_iter().zip(identities) {
        assert_eq!(fs::metadata(computer.data()).unwrap().permissions().mode() & 0o777, 0o700);
        fs::remove_file(identity).unwrap();
        assert!(!secrets.iter().any(|secret| has_on_disk(computer, secret)));
    }
}

#[test]
fn an_encrypted_body_is_read_at_both_ends_and_is_nowhere_on_the_router() {
    let Chain { a, r, b } = Chain::start();
    b.run("queue create orders");
    b.run("queue grant orders admin@a receive");
    let (secret, open) = ("card-4921-7730-0158", "weather-is-fine-today");
    a.send(&format!("orders@b {secret} --encrypt --label visible --journal positive"));
    a.send(&format!("orders@b {open} --journal positive"));

    let copies = r.await_messages("system:journal", 2);
    assert_has(&copies[0], json!({ "label": "visible", "encrypted": true, "text": null }));
    assert_eq!(a.await_messages("system:journal", 2)[0]["text"], secret);
    assert_has(&b.await_messages("orders", 2)[0], json!({ "text": secret, "encrypted": true }));
    assert_eq!(a.receive("orders@b")["text"], secret);
    assert!(has_on_disk(&r, open) && !has_on_disk(&r, secret));

    a.send(&format!("missing@b {secret} --encrypt --admin-queue acks@r --ack no-arrival"));
    assert_eq!(a.receive("system:deadletter")["text"], secret);
    assert!(!has_on_disk(&r, secret));
    a.refuses("send orders@unknown x --encrypt", "computer_not_found");
    assert_eq!(outgoing(&a, "unknown"), json!(null));
}

#[test]
fn a_queue_can_demand_encryption_or_a_signature() {
    let Chain { a, r: _r, b } = Chain::start();
    for (demand, flag, property, error, class) in [
        ("encryption", "--encrypt", "encrypted", "encryption_mismatch", "nack_bad_encryption"),
        (
            "authentication",
            "--authenticate",
            "authenticated",
            "authentication_required",
            "nack_bad_signature",
        ),
    ] {
        b.run(&format!("queue create {demand} --require-{demand}"));
        assert_says(&b.refuses(&format!("send {demand} bare"), error), &[flag]);
        a.send(&format!("{demand}@b bare"));
        assert_has(&a.receive("system:deadletter"), json!({ "text": "bare", "class": class }));
        for sender in [&a, &b] {
            sender.send(&format!("{demand}@b good {flag}"));
            assert_has(&b.receive(demand), json!({ "text": "good", property: true }));
        }
    }
}

#[test]
fn a_right_for_a_name_that_nobody_has_comes_with_a_warning() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    hq.add_user("till");
    assert_says(&hq.run("queue deny orders tlil send").stderr, &["no user tlil@hq"]);
    assert_says(&hq.run("queue grant orders *@shpo peek").stderr, &["no computer is named shpo"]);
    for change in ["grant orders till", "grant orders srmp", "revoke orders *@shpo"] {
        assert_eq!(hq.run(&format!("queue {change} peek")).stderr, "");
    }
}
