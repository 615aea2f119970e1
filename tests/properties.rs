//! The properties of messages and queues: priorities, timers, acknowledgments.

use serde_json::{Value, json};

use crate::{
    cluster::outgoing,
    support::{Chain, Computer, assert_has, assert_says, column},
};

const TRACE_ID: &str = "0af7651916cd43dd8448eb211c80319c";

#[test]
fn every_property_of_a_message_crosses_a_router_and_survives_export_and_import() {
    let Chain { a, r: _r, b } = Chain::start();
    b.run("queue create orders");
    b.run("queue create restored");
    a.run("queue create acks");
    a.write("extension", [0, 255]);
    let label = "é".repeat(249);
    let flags = "--priority 6 --express --journal negative --time-to-reach-queue 1h --time-to-be-received 2h \
        --correlation-id 'order 17' --app-specific 4294967295 --body-type 4113 --extension-file extension \
        --response-queue replies --admin-queue acks --ack no-arrival,no-receipt --authenticate --encrypt";
    let send = a.command(&format!("send orders@b --label {label} {flags}"));
    send.env("TRACEPARENT", format!("00-{TRACE_ID}-b7ad6b7169203331-01"))
        .stdin([0, 159, 146, 150])
        .run();
    let set = json!({
        "label": label, "priority": 6, "express": true, "journal": "negative", "body_base64": "AJ+Slg==",
        "text": null, "time_to_reach_queue_seconds": 3600.0, "time_to_be_received_seconds": 7200.0,
        "correlation_id": "order 17", "app_specific": u32::MAX, "body_type": 4113, "extension_base64": "AP8=",
        "response_queue": r"a\private$\replies", "admin_queue": r"a\private$\acks",
        "ack": ["no-arrival", "no-receipt"], "authenticated": true, "encrypted": true, "class": "normal",
    });
    let arrived = b.await_messages("orders", 1).remove(0);
    assert_has(&arrived, set.clone());
    assert_says(arrived["traceparent"].as_str().unwrap(), &[TRACE_ID]);
    assert!(
        arrived["sent_at"].as_str() <= arrived["arrived_at"].as_str()
            && arrived["lookup_id"].is_string()
    );

    b.command("import restored").stdin(b.run("export orders").stdout).run();
    let imported = b.receive("restored");
    assert_has(&imported, set);
    assert_ne!(imported["id"], arrived["id"]);
    assert_eq!(b.depth("orders"), 1);

    assert_says(
        &a.refuses(&format!("send orders@b x --label {label}é"), "label_too_long"),
        &["250", "249"],
    );
}

/// A line to import, with a property that no version has declared.
fn line_with(text: &str, essential: bool) -> Value {
    let property =
        json!({ "tag": 7001, "set_by": "sender", "essential": essential, "value_base64": "AAEC" });
    json!({ "text": text, "unknown_properties": [property] })
}

#[test]
fn a_router_carries_and_counts_a_signed_property_that_it_has_never_heard_of() {
    let Chain { a, r, b } = Chain::start();
    b.run("queue create orders --require-authentication");
    b.stop();
    let mut line = line_with("body", false);
    (line["authenticated"], line["encrypted"]) = (true.into(), true.into());
    a.send("plain@b body --authenticate --encrypt");
    a.command("import orders@b").stdin(line.to_string()).run();
    a.await_drained();
    r.crash_and_restart();
    let bytes = |queue| outgoing(&r, queue)["bytes"].as_u64().unwrap();
    // Three bytes of tag, one of length, and three of value.
    assert_eq!(bytes("orders"), bytes("plain") + 7);

    b.start();
    assert_has(&b.await_messages("orders", 1)[0], line.clone());
    b.run("requeue orders --all");
    let requeued = b.receive("orders");
    assert_has(&requeued, line);
    assert!(requeued["first_id"].is_string());
}

#[test]
fn only_the_target_refuses_an_unknown_essential_property_and_only_that_message() {
    let Chain { a, r, b } = Chain::start();
    let unsupported = line_with("unsupported", true);
    let lines = [json!({ "text": "before" }), unsupported.clone(), json!({ "text": "after" })];
    let lines = lines.map(|line| format!("{line}\n")).concat();
    for (queue, flags, dead_letters) in
        [("plain", "", "system:deadletter"), ("paid", "--transactional", "system:deadxact")]
    {
        b.run(&format!("queue create {queue} {flags}"));
        a.command(&format!("import {queue}@b {flags}")).stdin(lines.clone()).run();
        let dead = a.await_messages(dead_letters, 1).remove(0);
        assert_has(&dead, unsupported.clone());
        assert_eq!(dead["class"], "nack_unsupported");
        assert_says(dead["reason"].as_str().unwrap(), &["property 7001", "upgrade b"]);
        assert_eq!(column(&b.await_messages(queue, 2), "text"), ["before", "after"]);
    }
    for computer in [&a, &r, &b] {
        assert!(!computer.log().contains("lost the link"), "{}", computer.log());
    }
    b.command("import plain").stdin(unsupported.to_string()).fails(1, "unsupported_operation");
}

#[test]
fn every_property_of_a_queue_is_kept_and_can_be_taken_off_again() {
    let hq = Computer::alone();
    let plain = hq.one("queue create plain");
    let flags = "--journal --label Orders --quota 1MiB --journal-quota 64KiB --require-encryption --require-authentication \
        --retry-limit 3 --retry-delay 500ms --retain-age 4d --retain-size 1GiB --base-priority -5 \
        --service-type 0f8fad5b-d9cb-469f-a165-70867728950e";
    hq.run(&format!("queue create orders {flags}"));
    let set = json!({
        "journal": true, "label": "Orders", "quota": 1 << 20, "journal_quota": 1 << 16, "privacy": "encrypted",
        "require_authentication": true, "retry_limit": 3, "retry_delay_seconds": 0.5, "retain_age_seconds": 345_600.0,
        "retain_size": 1 << 30, "base_priority": -5, "type": "0f8fad5b-d9cb-469f-a165-70867728950e",
    });
    hq.crash_and_restart();
    assert_has(&hq.one("queue show orders"), set.clone());
    assert_says(&hq.run("queue show orders").text(), &["1.0 MiB", "500ms", "4d"]);

    let no_forms: Vec<_> = flags
        .split(' ')
        .filter_map(|word| Some(format!("--no-{}", word.strip_prefix("--")?)))
        .collect();
    let unset = hq.command("queue set orders").args(no_forms).json().remove(0);
    for property in set.as_object().unwrap().keys() {
        assert_eq!(unset[property], plain[property], "{property}");
    }
    assert_says(
        &hq.refuses("queue set orders --transactional", "transaction_usage"),
        &["transactional"],
    );
    hq.refuses("queue create ORDERS", "queue_exists");
    hq.command("queue set orders").fails(2, "usage");
    // Each queue has a journal, and the computer has three queues of its own.
    assert_eq!([hq.json("queue list").len(), hq.json("queue list --system").len()], [2, 7]);
}

#[test]
fn priorities_order_a_plain_queue_but_not_a_transactional_one_and_the_sender_is_told() {
    let hq = Computer::alone();
    for (queue, flag, order) in [("plain", "", "adcb"), ("ordered", "--transactional", "abcd")] {
        hq.run(&format!("queue create {queue} {flag}"));
        for (body, priority) in [("a", 5), ("b", 3), ("c", 4), ("d", 5)] {
            let sent = hq.run(&format!("send {queue} {body} --priority {priority} {flag}"));
            assert_eq!(
                sent.stderr.contains("priorit"),
                queue == "ordered" && priority != 3,
                "{}",
                sent.stderr
            );
        }
        hq.restart();
        assert_eq!(hq.run(&format!("receive {queue} --all --raw")).text(), order);
    }
}

#[test]
fn a_message_expires_with_no_reader_present_and_while_its_computer_is_down() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    hq.send("orders stays --time-to-be-received 1h --time-to-reach-queue 0");
    hq.send("orders goes --time-to-be-received 300ms --journal negative");
    hq.send("orders@nowhere waits --time-to-reach-queue 300ms --journal negative");
    hq.crash_and_restart();
    let mut dead = hq.await_messages("system:deadletter", 2);
    dead.sort_by_key(|letter| letter["text"].to_string());
    assert_eq!(column(&dead, "class"), ["nack_receive_timeout", "nack_reach_queue_timeout"]);
    assert_eq!(column(&hq.messages("orders"), "text"), ["stays"]);
}

#[test]
fn acknowledgments_of_every_class_reach_the_admin_queue() {
    let Chain { a, r: _r, b } = Chain::start();
    a.run("queue create acks");
    for queue in [
        "orders",
        "doomed",
        "full --quota 1",
        "ordered --transactional",
        "secret --require-encryption",
        "signed --require-authentication",
        "closed",
    ] {
        b.run(&format!("queue create {queue}"));
    }
    b.run("queue deny closed * send");
    let send = |to: &str, flags: &str| {
        a.send(&format!("{to} body --label it --admin-queue acks --journal none {flags}"))
    };
    let acknowledged = |id: &str, class: &str| -> Value {
        let ack = a.receive("acks");
        let text = if class.starts_with("nack") { "body" } else { "" };
        assert_has(
            &ack,
            json!({ "class": class, "correlation_id": id, "label": "it", "text": text }),
        );
        ack
    };

    let id = send("orders@b", "--ack arrival,receipt");
    assert_eq!(acknowledged(&id, "ack_reach_queue")["response_queue"], r"b\private$\orders");
    b.receive("orders");
    acknowledged(&id, "ack_receive");

    for (to, class) in [
        ("missing@b", "nack_bad_dst_q"),
        ("full@b", "nack_q_exceed_quota"),
        ("closed@b", "nack_access_denied"),
        ("ordered@b", "nack_not_transactional_msg"),
        ("orders@b --transactional", "nack_not_transactional_q"),
        ("secret@b", "nack_bad_encryption"),
        ("signed@b", "nack_bad_signature"),
        ("orders@nowhere --time-to-reach-queue 20ms", "nack_reach_queue_timeout"),
        ("acks --time-to-be-received 0", "nack_receive_timeout"),
    ] {
        assert!(
            acknowledged(&send(to, "--ack no-arrival,no-receipt"), class)["reason"].is_string()
        );
    }

    let id = send("orders@nowhere", "--ack no-arrival");
    a.run("outgoing purge orders@nowhere --yes");
    acknowledged(&id, "nack_purged");
    for (command, class) in [("purge", "nack_q_purged"), ("delete", "nack_q_deleted")] {
        let id = send("doomed@b", "--ack no-receipt");
        b.await_messages("doomed", 1);
        b.run(&format!("queue {command} doomed --yes"));
        acknowledged(&id, class);
    }
    assert_eq!(a.depth("acks"), 0);
}
