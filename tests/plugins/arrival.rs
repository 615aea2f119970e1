//! One plugin at the head office, for all that arrives there.

use serde_json::{Value, json};

use super::{load_scripted, texts};
use crate::{
    http::{Api, fails},
    srmp_sender::{Letter, post},
    support::{Chain, Computer, Port, assert_has, assert_says, column, numbered},
};

const RULES: &str = "--name office --set wanted=arrive --set 'arrive=\
    if {label} = bad; reject not from {sender}; \
    if {label} = rush; redirect urgent; \
    if {label} = keep; copy audit'";

#[test]
fn one_plugin_on_the_target_covers_every_way_in() {
    let port = Port::reserve();
    let Chain { a: shop, r: _r, b: hq } = Chain::start_with(|computer| match &*computer.name {
        "b" => computer.flags(&format!("--srmp {}", port.address)),
        _ => computer,
    });
    for queue in ["orders", "urgent", "audit"] {
        hq.run(&format!("queue create {queue}"));
        hq.run(&format!("queue grant {queue} srmp send"));
    }
    load_scripted(&hq, RULES);
    from_a_shop(&shop, &hq);
    from_here_and_over_http(&hq);
    over_srmp(&port, &hq);
    a_large_message(&shop, &hq);
    the_copies_of_a_topic(&shop, &hq);
    a_lane_keeps_its_order(&shop, &hq);
    a_sealed_message_is_only_accepted_or_rejected(&shop, &hq);
    no_right_is_gained(&shop, &hq);
    a_rejected_import_stays_masked(&port, &hq);
    hq.stop();
    hq.run("check");
}

/// Waits for so many messages, and receives them.
#[track_caller]
fn take(computer: &Computer, queue: &str, count: u64) -> Vec<Value> {
    computer.await_messages(queue, count);
    computer.json(&format!("receive {queue} --all"))
}

/// After one message with each of the labels `plain`, `rush`, `bad` and `keep`.
#[track_caller]
fn assert_sorted(hq: &Computer) {
    assert_eq!(column(&take(hq, "orders", 2), "label"), ["plain", "keep"]);
    assert_eq!(column(&take(hq, "urgent", 1), "label"), ["rush"]);
    assert_has(
        &take(hq, "audit", 1)[0],
        json!({ "label": "keep", "copy_of": r"b\private$\orders" }),
    );
}

#[track_caller]
fn assert_returned(shop: &Computer, queue: &str, reason: &str) {
    let letter = shop.receive(queue);
    assert_has(&letter, json!({ "class": "nack_plugin_refused", "in_doubt": false }));
    assert_says(letter["reason"].as_str().unwrap(), &["plugin office on b", reason]);
}

const LABELS: [&str; 4] = ["plain", "rush", "bad", "keep"];

fn from_a_shop(shop: &Computer, hq: &Computer) {
    for label in LABELS {
        shop.send(&format!("orders@b x --label {label} --authenticate"));
    }
    assert_eq!(hq.await_messages("urgent", 1)[0]["authenticated"], true);
    assert_sorted(hq);
    assert_returned(shop, "system:deadletter", "not from admin@a");
}

fn from_here_and_over_http(hq: &Computer) {
    for label in ["plain", "rush", "keep"] {
        hq.send(&format!("orders x --label {label}"));
    }
    assert_says(&hq.refuses("send orders x --label bad", "plugin_refused"), &["not from admin@b"]);
    assert_sorted(hq);

    let (api, line) = (Api::new(hq, "admin"), "POST queues/orders/messages");
    for label in ["plain", "rush", "keep"] {
        api.call_with(line, json!({ "label": label }));
    }
    fails(api.request(line).json(&json!({ "label": "bad" })), 409, "plugin_refused");
    assert_sorted(hq);
}

fn over_srmp(port: &Port, hq: &Computer) {
    let letter =
        |number, label: &str| Letter { label: label.into(), ..Letter::new("orders", number) };
    let status = |letter: Letter| post(port.address, "", &letter.entity()).0;
    let statuses = Vec::from_iter((1..).zip(LABELS).map(|(n, label)| status(letter(n, label))));
    assert_eq!(statuses, [200, 200, 400, 200]);
    assert_returned(hq, "system:deadletter", "not from srmp@b");

    // Its sender calls it a report.
    let disguised = letter(5, "bad");
    let msmq = disguised.msmq.replace("<Class>0", "<Class>1");
    assert_eq!(status(Letter { msmq, ..disguised }), 400);
    assert_returned(hq, "system:deadletter", "not from srmp@b");
    assert_sorted(hq);
}

/// It is offered first, and comes in pieces.
fn a_large_message(shop: &Computer, hq: &Computer) {
    let body = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(1 << 20));
    shop.write("large", body + "end");
    shop.send("orders@b --file large --header 'arrive=reject {body-range:1048576:9} of {size}'");
    assert_returned(shop, "system:deadletter", "end of 1048579");
    shop.send("virtual@b --file large --header 'arrive=copy audit; redirect urgent'");
    for queue in ["urgent", "audit"] {
        assert_eq!(texts(&take(hq, queue, 1))[0].len(), (1 << 20) + 3);
    }
}

/// Only the first of them brings the body across the link.
fn the_copies_of_a_topic(shop: &Computer, hq: &Computer) {
    shop.run("topic create prices");
    for queue in ["orders", "urgent"] {
        shop.run(&format!("topic subscribe prices {queue}@b"));
    }
    shop.write("prices", "p".repeat(100_000) + "end");
    shop.send(
        "prices --file prices --header 'arrive=if {body-range:100000:9} = end; redirect audit'",
    );
    take(hq, "audit", 2);
    assert_eq!([hq.depth("orders"), hq.depth("urgent")], [0, 0]);
}

/// The script counts, so a message that was decided twice or out of turn would be rejected.
fn a_lane_keeps_its_order(shop: &Computer, hq: &Computer) {
    for queue in ["payments", "large-payments"] {
        hq.run(&format!("queue create {queue} --transactional"));
    }
    let script = "add n 1; if {result} != {body}; reject out of turn; if {body} = 100; \
                  reject unlucky; copy audit; if {body} > 200; redirect large-payments";
    let send =
        format!("send payments@b --lines --transactional --batch 7 --header 'arrive={script}'");
    let mut sender = shop.command(&send).spawn();
    sender.write(numbered(1..151));
    hq.one("peek payments --wait 50s");
    sender.write(numbered(151..301));
    hq.crash_and_restart();
    sender.finish().expect(0);

    let numbers = |range: std::ops::Range<usize>| numbered(range).replace("\n100\n", "\n");
    for (queue, range) in [("payments", 1..201), ("large-payments", 201..301), ("audit", 1..301)] {
        let expected = numbers(range);
        let arrived = take(hq, queue, expected.lines().count() as u64);
        assert_eq!(texts(&arrived), Vec::from_iter(expected.lines()));
    }
    assert_returned(shop, "system:deadxact", "unlucky");
}

fn a_sealed_message_is_only_accepted_or_rejected(shop: &Computer, hq: &Computer) {
    for (flags, reason) in [
        ("--header 'arrive=reject <{body}> {encrypted}'", "<> true"),
        ("--label rush", "cannot be redirected"),
        ("--label keep", "cannot be copied"),
    ] {
        shop.send(&format!("orders@b secret --encrypt {flags}"));
        assert_returned(shop, "system:deadletter", reason);
        let local = format!("send orders secret --encrypt {flags}");
        assert_says(&hq.refuses(&local, "plugin_refused"), &[reason]);
    }
    shop.send("orders@b secret --encrypt");
    assert_eq!(texts(&take(hq, "orders", 1)), ["secret"]);
    assert_eq!([hq.depth("urgent"), hq.depth("audit")], [0, 0]);
}

fn no_right_is_gained(shop: &Computer, hq: &Computer) {
    hq.run("queue create private");
    hq.run("queue deny private admin@a send");
    for script in ["redirect private", "copy private"] {
        shop.send(&format!("orders@b x --header 'arrive={script}'"));
        assert_eq!(shop.receive("system:deadletter")["class"], "nack_access_denied");
    }
    assert_eq!([hq.depth("orders"), hq.depth("private")], [0, 0]);
}

fn a_rejected_import_stays_masked(port: &Port, hq: &Computer) {
    load_scripted(hq, "--name mask --order 1 --set wanted=admit --set 'admit=body ****'");
    load_scripted(hq, "--name limit --order 2 --set wanted=admit --set 'admit=reject enough'");
    assert_eq!(post(port.address, "", &Letter::new("orders", 4111).entity()).0, 400);
    assert_eq!(hq.receive("system:deadletter")["text"], "****");
}
