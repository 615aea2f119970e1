//! `send --lines`, `export`, `import` and `requeue`.

use postroad_client::{NO_WAIT, Select};
use rustix::process::Signal;
use serde_json::json;

use crate::support::{Chain, Computer, assert_has, assert_says, column, numbered};

fn with_queue(flags: &str) -> Computer {
    let hq = Computer::alone();
    hq.run(&format!("queue create q {flags}"));
    hq
}

/// The text as editors and PowerShell save it.
fn as_saved(text: &str) -> [Vec<u8>; 4] {
    let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [text.into(), text.trim_end().into(), windows.into(), utf16]
}

#[test]
fn each_id_is_printed_as_soon_as_its_line_is_safe_while_the_input_stays_open() {
    let hq = with_queue("");
    let mut sender = hq.command("send q --lines").spawn();
    let ids = ["a", "second"].map(|line| {
        sender.write(format!("{line}\n"));
        sender.line()
    });
    hq.crash_and_restart();
    assert_eq!(column(&hq.messages("q"), "id"), ids);

    sender.signal(Signal::INT);
    assert_says(&sender.wait().expect(1).stderr, &["Sent: lines 1 to 2."]);
}

#[test]
fn a_crash_in_mid_stream_leaves_every_printed_id_in_the_queue_and_a_key_makes_the_retry_safe() {
    let hq = with_queue("");
    let send = || hq.command("send q --lines --idempotency-key day-1");
    let mut sender = send().spawn();
    sender.write("0\n");
    let first = sender.line();
    hq.freeze();
    sender.write(numbered(1..500));
    hq.kill();
    let ended = sender.finish();
    assert!(matches!(ended.status, Some(1 | 4)), "{}", ended.stderr);
    assert_eq!(ended.status == Some(4), ended.stderr.contains("Perhaps sent"), "{}", ended.stderr);
    assert_says(&ended.stderr, &["Sent: line"]);

    hq.start();
    let all = send().stdin(numbered(0..500)).run().text();
    assert!(all.starts_with(&format!("{first}\n{}", ended.text())));
    let queued = hq.messages("q");
    assert_eq!(column(&queued, "id"), all.lines().collect::<Vec<_>>());
    assert_eq!(column(&queued, "text"), numbered(0..500).lines().collect::<Vec<_>>());
}

#[test]
fn lines_and_imports_read_the_same_however_they_were_saved() {
    let hq = with_queue("");
    let json = "{\"text\": \"café\"}\n\n  {\"text\": \"\"} \n{\"body_base64\": \"IPCfk6gg\"}\n";
    for (command, text) in
        [("send q --lines --file saved", "café\n\n 📨 \t.\n"), ("import q saved", json)]
    {
        let expected = if command.starts_with("send") {
            ["café", "", " 📨 \t."]
        } else {
            ["café", "", " 📨 "]
        };
        for saved in as_saved(text) {
            hq.write("saved", saved);
            hq.run(command);
            assert_eq!(column(&hq.json("receive q --all"), "text"), expected);
        }
    }
}

#[test]
fn a_lone_cr_is_data_and_input_with_nul_bytes_is_refused() {
    let hq = with_queue("");
    let (first, last) = ("MSH|1\rPID|2\r", "MSH|3\rPID|4\r");
    hq.command("send q --lines").stdin(format!("{first}\r\n{last}")).run();
    hq.command("send q --lines").stdin(first).run();
    assert_eq!(column(&hq.json("receive q --all"), "text"), [first, last, first]);

    // In little-endian order the first line of the first is valid UTF-8, and has no NUL.
    for text in ["Заказ\nдва\n", "é\r\n", "{\"text\": \"a\"}\n"] {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let unmarked: Vec<u8> = text.encode_utf16().flat_map(order).collect();
            for command in ["send q --lines", "import q"] {
                let message =
                    hq.command(command).stdin(unmarked.clone()).fails(1, "invalid_argument");
                assert_says(&message, &["NUL", "byte order mark", "Nothing was sent."]);
            }
        }
    }
    assert_eq!(hq.depth("q"), 0);
}

#[test]
fn import_takes_every_spelling_that_has_one_meaning() {
    let hq = with_queue("");
    let lines = [
        json!({ "priority": 5, "journal": "both", "express": true, "label": "17", "text": "??>?" }),
        json!({ "priority": "5", "journal": "BOTH", "express": "TRUE", "label": 17, "text": "??>?" }),
        json!({ "Priority": 5.0, "Journal": " Both", "Express": 1, "Label": "17", "Text": "??>?" }),
        json!({
            "priority": " 5.0 ", "journal": "both", "express": "yes", "label": "17",
            "bodyBase64": "Pz8-\r\nPw", "admin_queue": "", "app_specific": "", "ack": "",
        }),
    ];
    hq.command("import q").stdin(lines.map(|line| format!("{line}\n")).concat()).run();
    let imported = hq.json("receive q --all");
    assert_eq!(column(&imported, "text"), ["??>?"; 4]);
    for message in &imported {
        assert_has(
            message,
            json!({ "priority": 5, "journal": "both", "express": true, "label": "17" }),
        );
    }
    hq.command("import q").stdin(r#"{"text": "", "time_to_be_received_seconds": "900"}"#).run();
    assert_has(&hq.receive("q"), json!({ "text": "", "time_to_be_received_seconds": 900.0 }));
}

#[test]
fn a_bad_line_is_named_and_it_is_clear_what_was_sent() {
    let hq = with_queue("");
    hq.run("queue create ordered --transactional");
    let latin1 = b"one\ntwo\nthree\ncaf\xE9\nfive\n";
    for (flags, account, sent) in [
        ("q", "Sent: lines 1 to 3. No other line was sent.", "one\ntwo\nthree\n"),
        (
            "ordered --transactional --batch 2",
            "Sent: lines 1 to 2. No other line was sent.",
            "one\ntwo\n",
        ),
        ("ordered --transactional", "Nothing was sent.", ""),
    ] {
        let message =
            hq.command(&format!("send {flags} --lines")).stdin(latin1).fails(1, "invalid_argument");
        assert_says(&message, &["line 4: ", "UTF-8", account]);
        let queue = flags.split(' ').next().unwrap();
        assert_eq!(hq.command(&format!("receive {queue} --all --lines")).output().text(), sent);
    }

    for (bad, cause) in [
        (r#"{"txet": "a"}"#, "txet"),
        (r#"{"text": "a", "priority": 9}"#, "priority 9"),
        (r#"{"priority": 2.5, "text": "a"}"#, "priority: 2.5 is not a whole number from 0 to 7"),
        (r#"{"priority": 300, "text": "a"}"#, "priority: 300 is not a whole number from 0 to 7"),
        (r#"{"app_specific": "1.000", "text": "a"}"#, "a fraction or thousands"),
        (r#"{"express": "perhaps", "text": "a"}"#, "express: \"perhaps\" is not true or false"),
        (r#"{"journal": "all", "text": "a"}"#, "journal: \"all\" is no kind"),
        (r#"{"text": 12.50}"#, "text: 12.5 is not text"),
        (r#"{"text": "a", "Text": "b"}"#, "twice"),
        ("{}", "no body"),
        (r#"{"label": "a", "text": null}"#, "no body"),
        (r#"{"label": "a"}"#, "no body"),
        ("{\"text\": \"a\"}\r{\"text\": \"b\"}", "not CR alone"),
        (r#"{"body_base64": "!"}"#, "base64"),
        (r#"{"text": "edited", "body_base64": "b2xk"}"#, "differ"),
        (r#"{"text": "a",}"#, "comma"),
        (r#"{"text": "cut sh"#, "whole JSON object"),
        (r#"[{"text": "a"}]"#, "one message a line"),
    ] {
        let text = format!("{{\"text\": \"good\"}}\n\n{bad}\n{{\"text\": \"later\"}}\n");
        hq.write("export", &text);
        assert_says(
            &hq.refuses("import q export", "invalid_argument"),
            &["line 3: ", cause, "Nothing was sent."],
        );
        let piped = hq.command("import q").stdin(text).fails(1, "invalid_argument");
        assert_says(&piped, &["line 3: ", cause, "Sent: line 1. No other line was sent."]);
        assert_eq!(column(&hq.json("receive q --all"), "text"), ["good"]);
    }
}

#[test]
fn import_sends_in_transactions_where_the_queue_needs_them() {
    let Chain { a, r: _r, b } = Chain::start();
    a.run("queue create plain");
    b.run("queue create ordered --transactional");
    a.command("send plain --lines").stdin(numbered(0..1500)).run();
    a.write("plain.jsonl", a.run("export plain").stdout);
    let import = "import ordered@b plain.jsonl --idempotency-key move-1";
    assert_eq!(a.one(import), json!({ "imported": 1500, "repeated": 0 }));
    assert_eq!(a.one(import), json!({ "imported": 0, "repeated": 1500 }));
    a.await_drained();
    let exported = b.run("peek ordered -n 2 --json").stdout;
    assert_eq!(b.run("receive ordered --all --lines").text(), numbered(0..1500));

    // With nobody to ask, the export itself tells.
    b.stop();
    a.command("import ordered@b").stdin(exported).run();
    b.start();
    assert_eq!(column(&b.await_messages("ordered", 2), "text"), ["0", "1"]);
}

/// The text and the subqueue of all that an export has.
fn places(computer: &Computer, queue: &str) -> Vec<String> {
    let place = |line: &serde_json::Value| {
        format!("{}{}", line["text"].as_str().unwrap(), line["subqueue"].as_str().unwrap_or(""))
    };
    computer.json(&format!("export {queue}")).iter().map(place).collect()
}

fn set_aside(computer: &Computer, text: &str, subqueue: &str) {
    let message = computer.messages("q").into_iter().find(|message| message["text"] == text);
    let lookup = message.unwrap()["lookup_id"].as_str().unwrap().to_owned();
    computer.run(&format!("move q q:{subqueue} --lookup {lookup}"));
}

#[tokio::test]
async fn an_export_has_every_message_and_an_import_puts_each_back_in_its_subqueue() {
    let hq = with_queue("--transactional --retry-limit 5 --retry-delay 1h");
    hq.command("send q --lines --transactional").stdin(numbered(0..6)).run();
    for (text, subqueue) in [("1", "poison"), ("3", "later"), ("5", "poison")] {
        set_aside(&hq, text, subqueue);
    }
    let client = hq.client().await;
    let (reader, poison) =
        (client.open("q").await.unwrap(), client.open("q:poison").await.unwrap());
    reader.receive(Select::First, NO_WAIT).await.unwrap().unwrap().abort().await.unwrap();
    let _held = reader.receive(Select::First, NO_WAIT).await.unwrap().unwrap();
    let _also_held = poison.receive(Select::Last, NO_WAIT).await.unwrap().unwrap();
    assert_eq!(column(&hq.messages("q"), "text"), ["4"]);

    let all = ["0", "1poison", "2", "3later", "4", "5poison"];
    assert_eq!(places(&hq, "q"), all);
    assert_eq!(places(&hq, "q:poison"), ["1", "5"]);
    let exported = hq.run("export q");
    assert_eq!(exported.stderr, "");
    hq.write("all", exported.stdout);
    for (copy, flags) in [("plain", ""), ("ordered", "--transactional")] {
        hq.run(&format!("queue create {copy} {flags}"));
        let import = format!("import {copy} all --idempotency-key {copy}");
        assert_eq!(hq.one(&import), json!({ "imported": 6, "repeated": 0 }));
        assert_eq!(hq.one(&import), json!({ "imported": 0, "repeated": 6 }));
    }
    hq.command("import plain:again").stdin(hq.run("export q:poison").stdout).run();
    hq.crash_and_restart();
    assert_eq!(places(&hq, "ordered"), all);
    assert_eq!(places(&hq, "plain"), [&all[..], &["1again", "5again"]].concat());
    assert_eq!(column(&hq.messages("plain"), "text"), ["0", "2", "4"]);

    let keyed = |line: &str| hq.command("import plain --idempotency-key k").stdin(line);
    keyed(r#"{"text": "x", "subqueue": "a"}"#).run();
    keyed(r#"{"text": "x", "subqueue": "b"}"#).fails(1, "idempotency_conflict");
    hq.refuses("import plain,ordered all", "unsupported_operation");
    let journal = hq.command("import plain").stdin(r#"{"text": "x", "subqueue": "journal"}"#);
    journal.fails(1, "unsupported_operation");
}

#[tokio::test]
async fn a_message_that_moves_during_an_export_comes_once() {
    let hq = with_queue("");
    hq.command("send q --lines").stdin(numbered(0..1500)).run();
    set_aside(&hq, "1400", "a");
    let client = hq.client().await;
    let mut export = client.open_peek("q").await.unwrap().export().await.unwrap();
    let mut seen = export.next_batch().await.unwrap();
    assert!(seen.len() < 1300);
    set_aside(&hq, "0", "z");
    set_aside(&hq, "1300", "b");
    hq.run("requeue q:a --all --to q");
    seen.extend(export.next_batch().await.unwrap());
    assert!(export.next_batch().await.unwrap().is_empty());
    let texts: String =
        seen.iter().map(|message| format!("{}\n", message.text().unwrap())).collect();
    assert_eq!(texts, numbered(0..1400) + &numbered(1401..1500));
    assert_eq!(seen[1300].subqueue(), Some("b"));
}

#[test]
fn filling_another_computers_subqueue_takes_a_route_and_the_right_to_receive() {
    let hq = Computer::alone();
    let shop = hq.invite("shop", "").flags("--via hq").started();
    Computer::await_cluster(&[&hq, &shop]);
    let lines = r#"{"text": "0"}
        {"text": "1", "subqueue": "poison"}
        {"text": "2"}
        {"text": "3", "subqueue": "poison"}"#;
    shop.write("lines", lines);
    for (queue, flags) in [("plain", ""), ("ordered", "--transactional")] {
        hq.run(&format!("queue create {queue} {flags}"));
        let import = format!("import {queue}@hq lines --idempotency-key {queue}");
        assert_says(&shop.refuses(&import, "access_denied"), &["receive", "Nothing was sent."]);
        let piped = shop.command(&format!("import {queue}:poison@hq")).stdin(r#"{"text": "x"}"#);
        assert_says(&piped.fails(1, "access_denied"), &["receive", "Nothing was sent."]);

        hq.run(&format!("queue grant {queue} admin@shop receive"));
        assert_eq!(shop.one(&import), json!({ "imported": 4, "repeated": 0 }));
        assert_eq!(shop.one(&import), json!({ "imported": 0, "repeated": 4 }));
        assert_eq!(column(&hq.await_messages(queue, 2), "text"), ["0", "2"]);
        assert_eq!(column(&hq.messages(&format!("{queue}:poison")), "text"), ["1", "3"]);
        assert_eq!(places(&shop, &format!("{queue}@hq")).len(), 4);
    }
    hq.stop();
    assert_says(
        &shop.command("import plain@hq lines").output().expect(1).stderr,
        &["Nothing was sent."],
    );
}

#[test]
fn requeue_sends_dead_letters_to_where_they_were_going_and_takes_only_what_was_there() {
    let Chain { a, r: _r, b } = Chain::start();
    a.command("send orders@b --lines --label late").stdin(numbered(0..3)).run();
    let dead = a.await_messages("system:deadletter", 3);

    // They fail again at once, and must not be chased round.
    assert_eq!(a.one("requeue system:deadletter --all")["requeued"], 3);
    let again = a.await_messages("system:deadletter", 3);
    assert_ne!(again[0]["id"], dead[0]["id"]);

    a.run("queue create aside");
    a.run(&format!(
        "requeue system:deadletter --lookup {} --to aside",
        again[1]["lookup_id"].as_str().unwrap()
    ));
    assert_has(&a.receive("aside"), json!({ "text": "1", "label": "late", "class": "normal" }));
    a.refuses("requeue system:deadletter --all --to missing", "queue_not_found");

    b.run("queue create orders");
    assert_eq!(a.run("requeue system:deadletter --all").text(), "Requeued 2 messages.\n");
    assert_eq!(column(&b.await_messages("orders", 2), "text"), ["0", "2"]);
    assert_eq!(a.depth("system:deadletter"), 0);
    a.command("requeue system:deadletter").fails(2, "usage");
}

#[test]
fn requeue_leaves_a_message_that_may_have_been_delivered_unless_told() {
    let Chain { a, r: _r, b } = Chain::start();
    b.stop();
    a.run("queue create aside --transactional");
    // The router must have taken it before its time runs out, which a busy machine may delay.
    let lookup = (0..5).find_map(|attempt| {
        let timer = 500 << attempt;
        a.send(&format!(
            "orders@b x --transactional --journal negative --time-to-reach-queue {timer}ms"
        ));
        let dead = a.await_messages("system:deadxact", 1).remove(0);
        if dead["in_doubt"] == false {
            a.receive("system:deadxact");
        }
        dead["lookup_id"].as_str().filter(|_| dead["in_doubt"] == true).map(str::to_owned)
    });
    let lookup = lookup.expect("a dead letter in doubt");

    assert_says(&a.run("peek system:deadxact").text(), &["in doubt"]);
    a.refuses(&format!("requeue system:deadxact --lookup {lookup} --to aside"), "in_doubt");
    let all = a.run("requeue system:deadxact --all --to aside --json");
    assert_eq!(all.items(), [json!({ "requeued": 0, "in_doubt": 1 })]);
    assert_says(&all.stderr, &["--include-in-doubt"]);
    a.run("requeue system:deadxact --all --to aside --include-in-doubt");
    assert_eq!([a.depth("system:deadxact"), a.depth("aside")], [0, 1]);
}

#[test]
fn requeue_sends_a_message_the_way_that_its_queue_asked_for() {
    let hq = Computer::alone();
    let shop = hq.invite("shop", "").flags("--via hq").started();
    hq.run("queue create payments --transactional");
    hq.run("queue create readings");
    shop.send("payments@hq forgot");
    shop.send("readings@hq needless --transactional");
    for (letters, to) in [("system:deadletter", "--to payments@hq"), ("system:deadxact", "")] {
        shop.await_messages(letters, 1);
        shop.run(&format!("requeue {letters} --all {to}"));
    }
    assert_eq!(hq.receive("payments")["text"], "forgot");
    assert_eq!(hq.receive("readings")["text"], "needless");
}
