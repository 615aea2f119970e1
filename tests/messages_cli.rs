//! Headers, scheduled delivery, topics and ordered groups, as the command line offers them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Chain, Computer, assert_has, assert_says, column, eventually, numbered};

const UUID: &str = "0f8fad5b-d9cb-469f-a165-70867728950e";

/// Text with single spaces, whatever the widths of its columns.
fn squeezed(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

fn warnings(computer: &Computer, arguments: &str) -> Vec<String> {
    let said = computer.run(&format!("{arguments} --json")).complaints();
    column(&said, "warning").into_iter().map(str::to_owned).collect()
}

#[test]
fn headers_and_long_correlation_ids_are_shown_as_they_were_sent() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    let flags = "--header till=007 --header made_at=1.5=x --header note= --content-type text/csv";
    let send = hq.command(&format!("send orders x {flags} --correlation-id {UUID}"));
    send.args(["--group", "g\x1b[2J", "--header", "h\u{202E}=a\nid  forged"]).run();

    let headers =
        json!({ "till": "007", "made_at": "1.5=x", "note": "", "h\u{202E}": "a\nid  forged" });
    assert_has(
        &hq.one(&format!("peek orders --correlation-id {UUID}")),
        json!({ "headers": headers, "content_type": "text/csv", "group": "g\x1b[2J", "correlation_id": UUID }),
    );
    let text = hq.run("receive orders").text();
    assert_says(&squeezed(&text), &["content type text/csv", "made_at=1.5=x note= till=007", UUID]);
    assert!(!text.contains(['\x1b', '\u{202E}']) && !text.contains("\nid  forged"), "{text}");
    let none = hq.command(&format!("receive orders --correlation-id {UUID}"));
    assert_says(&none.fails(3, "message_not_found"), &[UUID]);

    for (flags, cause) in [
        ("--header region", "like region=north"),
        ("--header =north", "like region=north"),
        ("--header 'region = north'", "like region=north"),
        ("--header a=1 --header a=2", "twice"),
        ("--deliver-at 06:00Z --deliver-after 1h", "cannot be used with"),
        ("--deliver-at 01/02/2099", "not a time"),
    ] {
        assert_says(&hq.command(&format!("send orders x {flags}")).fails(2, "usage"), &[cause]);
    }
    hq.refuses(&format!("send orders x --header {}=1", "n".repeat(129)), "limit_exceeded");
    assert_eq!(hq.depth("orders"), 0);
}

#[test]
fn a_time_without_a_zone_is_local_and_says_so() {
    let hq = Computer::alone();
    hq.run("queue create prices");
    let send =
        |zone: &str| hq.command("send prices x --deliver-at '2099-01-31 06:00'").env("TZ", zone);
    assert_says(&send("JST-9").run().stderr, &["2099-01-31 06:00:00 +09:00", "this machine's"]);
    assert_eq!(hq.one("peek prices --scheduled")["deliver_at"], "2099-01-30T21:00:00.000000Z");
    assert_says(&send("Nowhere/Land").fails(2, "usage"), &["this machine's is unknown"]);

    let unknown = hq.command("send prices x --deliver-at '06:00 Etc/Unknown'");
    assert_says(&unknown.fails(2, "usage"), &["no time zone"]);
    assert_eq!(warnings(&hq, "send prices x --deliver-at 2099-01-31T06:00+01:00"), [""; 0]);
    assert_eq!(warnings(&hq, "send prices late --deliver-at 2001-01-31T06:00Z"), ["time_passed"]);
    assert_eq!(hq.receive("prices")["text"], "late");
}

#[test]
fn scheduled_messages_are_listed_cancelled_and_delivered_early() {
    let hq = Computer::alone();
    hq.run("queue create prices");
    assert!(!hq.run("queue list").text().contains("SCHEDULED"));
    let id = hq.send("prices a --deliver-after 1h");
    hq.command("send prices --lines --deliver-after 2h").stdin("b\nc\nd\n").run();
    assert_has(&hq.one("queue show prices"), json!({ "messages": 0, "scheduled": 4 }));
    assert_says(&hq.run("queue list").text(), &["SCHEDULED"]);
    assert_says(&hq.run(&format!("trace --id {id}")).text(), &[r"$\prices, and not yet due"]);
    assert_says(&hq.run("peek prices --scheduled").text(), &["deliver at", "scheduled"]);
    hq.command("receive prices").fails(3, "message_not_found");

    assert_eq!(hq.one(&format!("receive prices --scheduled --id {id}"))["text"], "a");
    let waiting = hq.json("peek prices --scheduled --all");
    assert_eq!(column(&waiting, "text"), ["b", "c", "d"]);
    hq.run(&format!("move prices --scheduled --lookup {}", column(&waiting, "lookup_id")[1]));
    assert_eq!(hq.receive("prices")["text"], "c");

    assert_says(&hq.refuses("queue delete prices", "not_confirmed"), &["2 messages"]);
    assert_says(&hq.run("queue purge prices -y").text(), &["still has 2 scheduled messages"]);
    hq.command("queue purge prices:poison --scheduled -y").fails(2, "usage");
    assert_says(&hq.refuses("queue purge prices --scheduled", "not_confirmed"), &["2 messages"]);
    assert_eq!(hq.one("queue purge prices --scheduled -y")["purged"], 2);
    let none = hq.command("peek prices --scheduled").fails(3, "message_not_found");
    assert_says(&none, &["prices has no scheduled message"]);

    hq.send("prices soon --deliver-after 200ms");
    assert_eq!(hq.receive("prices")["text"], "soon");
}

#[test]
fn an_export_comes_back_with_its_headers_and_its_times() {
    let hq = Computer::alone();
    hq.run("queue create old");
    hq.run("queue create new");
    let headers = json!({ "text": "7", "whole": 7, "real": 7.0, "flag": true });
    let lines = [
        json!({ "text": "now", "headers": headers, "content_type": "a/b", "group": "g", "correlation_id": UUID }),
        json!({ "text": "at", "deliver_at": "2099-01-31T06:00:00+01:00" }),
        json!({ "text": "after", "deliver_after_seconds": 3600 }),
    ];
    hq.command("import old").stdin(lines.map(|line| format!("{line}\n")).concat()).run();
    let zoneless = hq.command("import old").stdin(r#"{"text":"","deliver_at":"2099-01-31 06:00"}"#);
    assert_says(&zoneless.fails(1, "invalid_argument"), &["deliver_at", "an offset"]);
    let exported = hq.run("export old");
    hq.command("import new").stdin(exported.text()).run();

    let kept = |items: Vec<Value>| {
        let fields = ["text", "headers", "content_type", "group", "correlation_id", "deliver_at"];
        Vec::from_iter(items.iter().map(|item| fields.map(|field| item[field].clone())))
    };
    assert_eq!(kept(hq.json("export new")), kept(exported.items()));
    assert_has(&hq.one("queue show new"), json!({ "messages": 1, "scheduled": 2 }));
    assert_has(&hq.one("peek new"), json!({ "headers": headers, "correlation_id": UUID }));
    assert_eq!(column(&hq.json("export new --scheduled"), "text"), ["at", "after"]);
}

#[test]
fn receive_takes_all_of_an_ordered_group_in_order() {
    let hq = Computer::alone();
    assert_eq!(hq.one("queue create work --ordered-by group")["ordered_by"], "group");
    assert_says(&hq.run("queue list").text(), &["ORDERED BY"]);
    for amount in ["--all", "--all --wait 1ns", "--count 2500"] {
        hq.command("send work --lines --group one").stdin(numbered(0..2500)).run();
        let read = hq.run(&format!("receive work --lines {amount}")).text();
        assert!(read == numbered(0..2500), "{amount}: {} lines", read.lines().count());
    }
    let mut follower = hq.command("receive work --lines --follow").spawn();
    hq.command("send work --lines --group one").stdin(numbered(0..1500)).run();
    (0..1500).for_each(|number| assert_eq!(follower.line(), number.to_string()));

    assert_eq!(hq.one("queue set work --ordered-by Source")["ordered_by"], "source");
    assert_eq!(hq.one("queue set work --no-ordered-by")["ordered_by"], Value::Null);
    assert_says(&hq.command("queue set work --ordered-by label").fails(2, "usage"), &["source"]);
}

#[test]
fn a_topic_copies_what_fits_and_shows_who_is_behind() {
    let Chain { a, r: _r, b } = Chain::start();
    assert_says(&a.run("topic list").text(), &["postroad topic create"]);
    a.run("topic create prices");
    a.run("queue create north");
    b.run("queue create all");
    a.run("topic subscribe prices north --header region=n* --label 'week *'");
    let denied = b.refuses("topic subscribe prices@a all", "access_denied");
    assert_says(&denied, &["receive", "`postroad queue grant`"]);
    a.run("queue grant prices admin@b receive");
    b.run("topic subscribe prices@a all --quota 1MiB");
    assert_has(
        &a.one("topic list"),
        json!({ "path": r"a\private$\prices", "subscriber_count": 2 }),
    );

    b.send("prices@a one --header region=north --label 'week 1'");
    let text = squeezed(&a.run("receive north --wait 60s").text());
    assert_says(&text, &[r"topic a\private$\prices", "publisher admin@b", "region=north"]);
    assert_eq!(b.receive("all")["text"], "one");
    a.await_drained();
    eventually(|| a.run("topic show prices").text().contains("Behind: 0 of 2"), true);

    b.stop();
    a.send("prices two --header region=south --label 'week 2'");
    a.await_drained();
    let subscribers = a.one("topic show prices")["subscribers"].clone();
    assert_has(&subscribers[0], json!({ "behind": false, "headers": { "region": "n*" } }));
    assert_has(&subscribers[1], json!({ "behind": true, "waiting": 1, "quota": 1 << 20 }));
    let text = squeezed(&a.run("topic show prices").text());
    assert_says(&text, &[r"b\private$\all yes 1", "week * region=n*", "Behind: 1 of 2"]);
    assert_eq!(a.depth("north"), 0);

    a.run("topic subscribe prices north --quota 1");
    a.command("send prices --lines").stdin("fits\ndoes not\n").run();
    assert_says(&a.run("topic show prices").text(), &["Copies have been discarded for 1."]);

    a.run("topic unsubscribe prices all@b");
    let again = a.refuses("topic unsubscribe prices all@b", "subscriber_not_found");
    assert_says(&again, &["`postroad topic show`"]);
    assert_says(&a.refuses("topic delete prices", "not_confirmed"), &["1 subscription"]);
    a.run("topic delete prices --yes");
    assert_says(&a.refuses("topic show prices", "queue_not_found"), &["`postroad topic create`"]);
}

#[test]
fn a_command_for_queues_says_what_to_do_with_a_topic() {
    let hq = Computer::alone();
    hq.run("topic create prices --transactional");
    for command in ["peek", "receive", "export", "queue purge", "requeue --all"] {
        let said = hq.refuses(&format!("{command} prices"), "unsupported_operation");
        assert_says(&said, &["is a topic", "`postroad topic subscribe`"]);
    }
    let said = hq.refuses("queue delete prices", "unsupported_operation");
    assert_says(&said, &["`postroad topic delete`"]);
}

#[test]
fn the_trace_of_a_published_message_has_a_branch_for_each_copy() {
    let Chain { a, r, b } = Chain::start();
    r.run("topic create prices");
    for computer in [&a, &r, &b] {
        computer.run("queue create inbox");
    }
    r.run("topic subscribe prices@r inbox --all-computers");
    let profile = a.add_user("till");
    let publish = |flags: &str| {
        let id = a.send(&format!("prices@r x {flags}"));
        format!("trace --id {id}")
    };

    // The copy at hand does not end the search for the others.
    let plain = publish("");
    for computer in [&a, &r, &b] {
        computer.await_messages("inbox", 1);
        computer.await_drained();
    }
    let places = |rows: Vec<Value>| {
        let rows = Vec::from_iter(rows.into_iter().filter(|row| row["kind"] == "in_queue"));
        BTreeSet::from_iter(column(&rows, "computer").into_iter().map(str::to_owned))
    };
    let everywhere = BTreeSet::from(["a", "b", "r"].map(str::to_owned));
    assert_eq!(places(a.json(&plain)), everywhere);

    let traced = publish("--trace");
    let steps = || {
        let step = |row: &Value| {
            let [destination, computer, kind] =
                ["destination", "computer", "kind"].map(|field| row[field].as_str().unwrap());
            let copy_for = if row["topic"].is_null() { "-" } else { &destination[..1] };
            format!("{copy_for}: {computer} {kind}")
        };
        let rows = a.json(&traced);
        Vec::from_iter(rows.iter().filter(|row| row["lookup_id"].is_null()).map(step)).join(", ")
    };
    eventually(
        steps,
        "-: a sent, -: a departed, -: r arrived, a: r sent, a: r departed, a: a arrived, \
         b: r sent, b: r departed, b: b arrived, r: r sent",
    );
    assert_says(&a.run(&traced).text(), &["COPY FOR", r"copied by the topic r\private$\prices"]);

    // A publisher finds the copies too, although their sender is the topic's computer.
    let as_till =
        |arguments: &str| crate::support::postroad(arguments).arg("--profile").arg(&profile).json();
    let sent = as_till("send prices@r x");
    let trace = format!("trace --id {}", column(&sent, "id")[0]);
    for computer in [&a, &r, &b] {
        computer.await_messages("inbox", 3);
    }
    assert_eq!(places(as_till(&trace)), everywhere);
}

#[test]
fn a_send_of_the_wrong_kind_warns_at_once() {
    let Chain { a, r: _r, b } = Chain::start();
    b.run("queue create payments --transactional");
    b.run("queue create notes");
    eventually(|| warnings(&a, "send payments@b x"), ["transaction_mismatch"]);
    let lines = a.command("send payments@b --lines").stdin("x\ny\n").run().stderr;
    assert_eq!(lines.matches("(--transactional)").count(), 1, "{lines}");
    assert_eq!(warnings(&a, "send notes@b x --transactional"), ["transaction_mismatch"]);
    assert_eq!(warnings(&a, "send payments@b x --transactional"), [""; 0]);
}
