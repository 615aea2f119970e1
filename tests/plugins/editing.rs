//! What a router sees of a message on its source, and how it edits and copies it there.

use std::{io::Write, os::unix::net::UnixStream};

use postroad_client::{Draft, QueueName, limits};
use postroad_protocol::{Greeting, Packet, Request, Send};
use serde_json::json;

use super::{evaluate, load_scripted, texts, wasm};
use crate::support::{Computer, assert_has, assert_says, column, numbered, postroad, wait_until};

#[test]
fn a_router_reads_edits_and_copies_on_the_source() {
    let hq = Computer::alone();
    let shop = hq.invite("shop", "").flags("--via hq").started();
    load_scripted(&shop, "--set wanted=admit");
    Computer::await_cluster(&[&hq, &shop]);
    for computer in [&hq, &shop] {
        computer.run("queue create orders");
        computer.run("queue create audit");
    }
    it_sees_the_properties(&shop);
    an_edit_comes_before_the_seal_and_the_signature(&shop, &hq);
    idempotency_goes_by_what_was_sent(&shop);
    a_copy_needs_the_senders_right(&shop);
    edits_of_one_commit_are_bounded(&shop);
    a_property_that_is_dropped_gets_no_message_past_it(&shop);
    copies_share_the_fate_of_their_message_in_a_crash(&shop, &hq);
}

fn it_sees_the_properties(shop: &Computer) {
    let send = "send orders@hq x --header region=north --content-type text/csv --group g7 \
                --deliver-at 2100-01-01T00:00:00Z --header \
                'admit=reject {header:region} {content-type} {group} {deliver-at} {sender}'";
    let seen = shop.refuses(send, "plugin_refused");
    assert_says(&seen, &["north text/csv g7 4102444800000 admin@shop"]);
}

fn an_edit_comes_before_the_seal_and_the_signature(shop: &Computer, hq: &Computer) {
    let id = shop.send(
        "orders@hq 'card 4111' --encrypt --authenticate --trace --journal positive --header pin=1 \
         --header 'admit=body {body-range:0:4} ****; label masked; priority 6; group g; \
         header pin; header admit; header checked true; copy audit; copy audit@hq'",
    );
    let edited = json!({
        "id": id, "text": "card ****", "label": "masked", "priority": 6, "group": "g",
        "headers": { "checked": true }, "encrypted": true, "sender": "admin@shop",
    });
    let arrived = hq.receive("orders");
    assert_has(&arrived, edited.clone());
    assert_eq!(arrived["authenticated"], true);
    assert_has(&shop.receive("system:journal"), edited.clone());
    for copy in [shop.receive("audit"), hq.receive("audit")] {
        assert_has(&copy, edited.clone());
        assert_has(&copy, json!({ "copy_of": r"hq\private$\orders", "authenticated": true }));
    }
    let spans = shop.run(&format!("trace --id {id} --json")).text();
    assert_says(&spans, &["edited by scripted-router, copy to "]);
}

fn idempotency_goes_by_what_was_sent(shop: &Computer) {
    let send = |text: &str| {
        format!(
            "orders {text} --idempotency-key k \
             --header 'admit=add n 1; label {{result}}; body masked; copy audit'"
        )
    };
    assert_eq!(shop.send(&send("4111")), shop.send(&send("4111")));
    shop.refuses(&format!("send {}", send("5500")), "idempotency_conflict");
    assert_eq!(evaluate(shop, "", "{state:n}"), "1");
    for queue in ["orders", "audit"] {
        assert_has(&shop.one(&format!("receive {queue} --all")), json!({ "label": "1" }));
    }
}

fn a_copy_needs_the_senders_right(shop: &Computer) {
    let clerk = shop.add_user("clerk");
    shop.run("queue deny audit clerk@shop send");
    let send = postroad("send orders x --header 'admit=copy audit' --profile").arg(clerk);
    assert_says(&send.fails(1, "access_denied"), &["a plugin copied the message"]);
    let too_many = "send orders x --header 'admit=repeat 9 copy q{i}@hq'";
    assert_says(&shop.refuses(too_many, "plugin_refused"), &["more copies than the 8"]);
    assert_eq!([shop.depth("orders"), shop.depth("audit")], [0, 0]);
}

fn edits_of_one_commit_are_bounded(shop: &Computer) {
    let send = "send big@hq --lines --transactional --header 'admit=body-size 4000000'";
    let refusal = shop.command(send).stdin(numbered(0..40)).fails(1, "plugin_refused");
    assert_says(&refusal, &["plugins may edit and write 128"]);
}

/// The client library would not send it, since it is too large until that property is dropped.
fn a_property_that_is_dropped_gets_no_message_past_it(shop: &Computer) {
    let draft = Draft::default().header("admit", "body masked");
    let body = vec![b'4'; limits::MESSAGE_BYTES - draft.size()];
    let draft = draft.body(body).copy_of("orders@hq".parse::<QueueName>().unwrap());
    let (send, mut bytes) = (Send { to: "orders".parse().unwrap(), draft }, Vec::new());
    Greeting::default().encode(&mut bytes);
    (1, Request::Send { send, key: None }).encode(&mut bytes);
    let mut session = UnixStream::connect(shop.data().join("postroad.sock")).unwrap();
    session.write_all(&bytes).unwrap();
    assert!(shop.receive("orders")["text"] == "masked");
}

fn copies_share_the_fate_of_their_message_in_a_crash(shop: &Computer, hq: &Computer) {
    hq.run("queue create payments --transactional");
    let send = "send payments@hq --lines --transactional --batch 3 \
                --header 'admit=copy audit; copy audit@hq'";
    let mut sender = shop.command(send).stdin(numbered(0..30_000)).spawn();
    (0..60).for_each(|_| drop(sender.line()));
    shop.kill();
    drop(sender);
    shop.start();

    let copies = shop.messages("audit");
    assert!(copies.len() >= 60 && copies.len().is_multiple_of(3), "{}", copies.len());
    for queue in ["payments", "audit"] {
        let arrived = hq.await_messages(queue, copies.len() as u64);
        assert_eq!(column(&arrived, "id"), column(&copies, "id"));
    }
}

#[test]
fn the_shipped_mask_leaves_no_card_in_copies_journals_acknowledgments_or_dead_letters() {
    let hq = Computer::alone();
    let shop = hq.invite("shop", "").flags("--via hq").started();
    shop.run("queue create audit");
    shop.run("queue create acks");
    shop.run(&format!("plugin load {} --set queue=audit --order -1", wasm("audit-copy")));
    shop.run(&format!("plugin load {}", wasm("mask")));
    shop.send(
        "missing@hq 'card 4111111111111111' --journal both --admin-queue acks --ack no-arrival",
    );
    for queue in ["audit", "acks", "system:journal", "system:deadletter"] {
        wait_until(queue, || shop.depth(queue) == 1);
        assert_eq!(texts(&shop.messages(queue)), ["card ************1111"], "{queue}");
    }
}
