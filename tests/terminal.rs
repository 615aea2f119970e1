//! What the command line shows to people, and how it treats terminals and pipes.

mod pipes;

use std::{
    fs::File,
    io::{BufRead, BufReader},
    process::Stdio,
};

use crate::support::{
    Command, Computer, PROGRAM, Running, assert_says, eventually, numbered, postroad, scratch,
    supervised,
};

/// A shell line in which `$PROGRAM` is `postroad`, for this computer.
fn shell(computer: &Computer, shell: &str, arguments: &[&str]) -> Running {
    let command = Command::from(supervised(shell))
        .args(arguments)
        .env("SHELL", "/bin/sh")
        .env("TERM", "xterm");
    command.env("PROGRAM", PROGRAM).env("POSTROAD_DATA", computer.data()).spawn()
}

/// The same with a terminal for all three streams, which `script` provides.
pub(crate) fn on_terminal(computer: &Computer, line: &str) -> Running {
    shell(computer, "script", &["-qefc", line, "/dev/null"])
}

fn with_queue() -> Computer {
    let hq = Computer::alone();
    hq.run("queue create q");
    hq
}

#[test]
fn a_text_body_is_shown_as_text_and_a_binary_one_as_a_hex_dump() {
    let hq = with_queue();
    let id = hq.send("q 'two crates' --label 'order 17'");
    hq.command("send q").stdin(*b"\x89PNG\r\n\x1a\n\0\0").run();
    assert_says(&hq.run("receive q").text(), &[&id, "order 17", "\n    two crates\n"]);
    assert_says(
        &hq.run("peek q").text(),
        &["00000000  89 50 4e 47 0d 0a 1a 0a  00 00", "|.PNG......|"],
    );
    assert_eq!(hq.run("receive q --raw").stdout, b"\x89PNG\r\n\x1a\n\0\0");
}

#[test]
fn a_body_in_utf16_is_shown_as_text_and_keeps_its_bytes() {
    let hq = with_queue();
    hq.run("queue create copy");
    let (little, big) = (u16::to_le_bytes as fn(u16) -> [u8; 2], u16::to_be_bytes);
    for (text, order, body_type) in [
        ("\u{FEFF}Заказ 17", little, 0),
        ("\u{FEFF}Заказ 17\0", big, 0),
        ("Заказ 17\0", little, 31),
        ("\u{FEFF}Заказ 17", little, 8),
    ] {
        let body: Vec<u8> = text.encode_utf16().flat_map(order).collect();
        hq.command(&format!("send q --body-type {body_type}")).stdin(body.clone()).run();
        assert_says(&hq.run("peek q").text(), &["\n    Заказ 17\n"]);
        assert_eq!(hq.one("peek q")["text"], "Заказ 17");
        hq.command("import copy").stdin(hq.run("export q").stdout).run();
        for queue in ["q", "copy"] {
            assert_eq!(hq.run(&format!("receive {queue} --raw")).stdout, body);
        }
    }
}

#[test]
fn text_from_users_is_stored_exactly_and_cannot_act_on_a_terminal_or_a_log() {
    let hq = Computer::founder("hq").flags("--log-level trace").started();
    let nasty = "<b>x</b>\x1b[2J\x07\rid  forged\nerror: forged\u{202E}gpj.exe";
    let name = "odd\u{202E}name";
    hq.command("queue create")
        .args([name, "--journal", "--journal-quota", "1", "--label", nasty])
        .run();
    hq.command("send")
        .args([name, nasty, "--label", nasty, "--correlation-id", "\u{202E}id"])
        .run();
    let stored = hq.one(&format!("peek {name}"));
    assert!(stored["label"] == nasty && stored["text"] == nasty, "{stored}");

    let mut shown = String::new();
    for arguments in [
        &["queue", "list"][..],
        &["queue", "show", name],
        &["export", name],
        &["receive", name],
        &["send", nasty, "x"],
        &[nasty],
    ] {
        let ran = hq.command("").args(arguments).output();
        shown += &(ran.text() + &ran.stderr);
    }
    shown += &hq.log();
    assert!(!shown.contains(['\x1b', '\x07', '\r', '\u{202E}']), "{shown:?}");
    assert!(!shown.contains("\nerror: forged") && !shown.contains("\nid  forged"), "{shown}");
    assert_says(&shown, &[r"<b>x</b>\u{1b}[2J", r"odd\u{202e}name"]);
}

#[test]
fn a_closed_pipe_or_a_full_disk_loses_no_message_that_was_not_written() {
    let hq = with_queue();
    // Each is larger than a pipe's buffer.
    let lines: String = (0..5).map(|number| format!("{number}{}\n", "x".repeat(200_000))).collect();
    hq.command("send q --lines").stdin(lines).run();

    for (command, left) in [("peek q --all", 5), ("export q", 5), ("receive q --all --lines", 4)] {
        let mut reader = hq
            .command(command)
            .into_inner()
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        BufReader::new(reader.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        let ended = reader.wait_with_output().unwrap();
        assert!(ended.status.success() && ended.stderr.is_empty(), "{ended:?}");
        assert_eq!(hq.depth("q"), left);
    }

    let full = File::options().write(true).open("/dev/full").unwrap();
    let ended = hq.command("receive q --all").into_inner().stdout(full).output().unwrap();
    assert_eq!(ended.status.code(), Some(1));
    assert_says(&String::from_utf8_lossy(&ended.stderr), &["no space left"]);
    eventually(|| hq.messages("q").len(), 4);
}

#[test]
fn lines_are_all_sent_though_nobody_reads_their_ids() {
    let hq = with_queue();
    hq.write("lines", numbered(0..3000));
    let mut sender = hq
        .command("send q --lines --file lines")
        .into_inner()
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    drop(sender.stdout.take());
    assert!(sender.wait().unwrap().success());
    assert_eq!(hq.depth("q"), 3000);
}

#[test]
fn a_terminal_is_asked_before_anything_is_destroyed() {
    let hq = with_queue();
    hq.send("q x");
    for (answer, status, left) in [("\n", 1, 1), ("y\n", 0, 0)] {
        let mut purge = on_terminal(&hq, r#""$PROGRAM" queue purge q"#);
        purge.write(answer);
        assert_says(
            &purge.wait().expect(status).text(),
            &[r"This will discard 1 message in hq\private$\q. Go ahead?"],
        );
        assert_eq!(hq.depth("q"), left);
    }
}

#[test]
fn a_long_import_shows_progress_on_a_terminal_and_nowhere_else() {
    let hq = with_queue();
    let import = |name: &str| {
        // A second passes after the first message is safe, so this is long however fast the machine.
        let seen = format!(r#""$PROGRAM" peek q --correlation-id {name} --wait 50s >/dev/null"#);
        format!(
            r#"(echo '{{"text":"","correlation_id":"{name}"}}'; {seen}; sleep 1; echo '{{"text":""}}') | "$PROGRAM" import q"#
        )
    };
    let (shown, piped) =
        (on_terminal(&hq, &import("shown")), shell(&hq, "sh", &["-c", &import("piped")]));
    assert_says(&shown.wait().expect(0).text(), &["Importing", "Imported 2 messages"]);
    assert_eq!(piped.wait().expect(0).stderr, "");
}

#[test]
fn wrong_usage_has_its_own_status_and_is_json_when_asked() {
    for (arguments, says) in [
        ("", "subcommand"),
        ("queue", "subcommand"),
        ("sned q x", "send"),
        ("send", "<DEST>"),
        ("send q x --lines", "--lines"),
        ("send q x --priority 8", "0..=7"),
        ("send q x --batch 2", "--transactional"),
        ("send q x --ack arival", "arrival"),
        ("receive q --wait 5", "like 500ms"),
        ("receive q --first --last", "--last"),
        ("receive q -n 2 --all", "--all"),
        ("queue create q --quota big", "like 4096"),
    ] {
        assert_says(&postroad(arguments).fails(2, "usage"), &[says]);
        let ran = postroad(arguments).output().expect(2);
        assert!(ran.stdout.is_empty() && !ran.stderr.is_empty());
    }
    assert_says(&postroad("--help").run().text(), &["serve", "Exit status"]);
    assert_eq!(
        postroad("--version").run().text(),
        format!("postroad {}\n", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn packages_get_completions_and_manual_pages() {
    assert_says(&postroad("completions bash").run().text(), &["--idempotency-key"]);
    let directory = scratch();
    postroad("man").arg(directory.path()).run();
    let page = std::fs::read_to_string(directory.path().join("postroad-queue-create.1")).unwrap();
    assert_says(&page, &["transactional"]);
}
