//! The HTTP API: headers, scheduled messages and ordered groups.

use std::collections::BTreeMap;

use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::{
    http::{Api, fails, succeeds, text, with_orders},
    support::{Chain, assert_has, assert_says, column, eventually, wait_for},
};

const UUID: &str = "0f8fad5b-d9cb-469f-a165-70867728950e";
const FAR: &str = "2100-01-01T06:00:00.000000Z";

fn raw(api: &Api, parameters: &[(&str, &str)]) -> RequestBuilder {
    let encoded = |value: &str| String::from_iter(value.bytes().map(|it| format!("%{it:02X}")));
    let pairs = parameters.iter().map(|(name, value)| format!("{name}={}", encoded(value)));
    api.request(&format!("POST queues/orders/messages/raw?{}", Vec::from_iter(pairs).join("&")))
}

fn first(api: &Api, line: &str) -> Value {
    api.call(line)["messages"][0].take()
}

fn settle(api: &Api, held: &Value, action: &str) {
    api.call(&format!("POST leases/{}/{action}", text(&held["lease"])));
}

fn texts(held: &Value) -> Vec<&str> {
    column(held["messages"].as_array().unwrap(), "text")
}

/// Each text begins with the letter of its group.
fn send_in_groups(api: &Api, transactional: bool, all: &[&str]) {
    let messages = Vec::from_iter(all.iter().map(|it| json!({ "text": it, "group": it[..1] })));
    let line = format!("POST queues/orders/messages/batch?transactional={transactional}");
    api.call_with(&line, json!({ "messages": messages }));
}

#[test]
fn json_and_raw_sends_carry_the_same_properties() {
    let (_hq, api) = with_orders(false, &[]);
    let headers = json!({ "shop": "n\u{f6}rd", "till": i64::MAX, "rate": 2.0, "open": true });
    let (kind, due) = ("application/ld+json", "2020-01-01T06:00:00.000000Z");
    let properties = json!({
        "headers": headers, "content_type": kind, "group": "till 3", "correlation_id": UUID,
        "deliver_at": due,
    });
    api.call_with("POST queues/orders/messages", json!({ "correlation_id": &UUID[..20] }));
    api.call_with("POST queues/orders/messages", properties.clone());
    let parameters = [
        ("headers", &*headers.to_string()),
        ("content_type", kind),
        ("group", "till 3"),
        ("correlation_id", UUID),
        ("deliver_at", "2020-01-01T07:00:00+01:00"),
    ];
    succeeds(raw(&api, &parameters).header("content-type", "text/plain"));

    for _ in 0..2 {
        let line = format!("POST queues/orders/receive?correlation_id={UUID}&wait_seconds=50");
        let held = api.call(&line);
        assert_has(&held["messages"][0], properties.clone());
        settle(&api, &held, "confirm");
    }
    assert_eq!(api.call("GET queues/orders")["messages"], 1);
}

#[test]
fn a_requests_own_content_type_is_no_part_of_its_message() {
    let (_hq, api) = with_orders(false, &[]);
    let send = |kind| {
        succeeds(raw(&api, &[]).header("content-type", kind).header("idempotency-key", "one"))
    };
    send("application/x-www-form-urlencoded");
    assert_eq!(send("text/html")["repeated"], true);
    let plain = json!({ "content_type": null, "headers": {}, "group": null, "deliver_at": null });
    assert_has(&first(&api, "GET queues/orders/messages"), plain);
}

#[test]
fn a_bare_body_is_never_a_page_and_its_properties_stay_in_their_lines() {
    let (_hq, api) = with_orders(false, &[]);
    let body = |message: Value, query: &str| {
        api.call_with("POST queues/orders/messages", message);
        let stored = first(&api, "GET queues/orders/messages?last=true");
        let lookup = text(&stored["lookup_id"]);
        api.request(&format!("GET queues/orders/messages/{lookup}/body{query}"))
    };
    let page = json!({
        "text": "<script>alert(1)</script>", "content_type": "text/html; charset=utf-8",
        "group": " a\r\nSet-Cookie: b ", "correlation_id": UUID,
        "headers": { "Content-Type": "100% \u{e9}\n" },
    });
    let properties = BTreeMap::from([
        ("postroad-content-type", "text/html; charset=utf-8"),
        ("postroad-group", "%20a%0D%0ASet-Cookie: b%20"),
        ("postroad-correlation-id", UUID),
        ("postroad-headers", r#"{"Content-Type":"100%25 %C3%A9\n"}"#),
    ]);
    for (query, expected) in [("", BTreeMap::new()), ("?properties=true", properties)] {
        let answer = body(page.clone(), query).send().unwrap();
        let all = answer.headers().iter().map(|(name, it)| (name.as_str(), it.to_str().unwrap()));
        let mut all = BTreeMap::from_iter(all);
        assert_eq!(
            ["content-type", "content-disposition", "x-content-type-options"].map(|it| all[it]),
            ["application/octet-stream", "attachment", "nosniff"]
        );
        all.retain(|name, _| name.starts_with("postroad-") || *name == "set-cookie");
        assert_eq!(all, expected);
        assert_eq!(answer.text().unwrap(), page["text"]);
    }
    let swollen = json!({ "headers": { "a": "\u{1}".repeat(16_000) } });
    assert_says(&fails(body(swollen, "?properties=true"), 400, "limit_exceeded"), &["peek"]);
}

#[test]
fn properties_that_cannot_be_are_refused_by_name() {
    let (hq, api) = with_orders(false, &[]);
    let long = "x".repeat(256);
    for (parameters, error, named) in [
        (&[("headers", "shop=north")][..], "invalid_argument", "not JSON"),
        (&[("headers", "[]")], "invalid_argument", "not an object"),
        (&[("headers", r#"{"tills": [1]}"#)], "invalid_argument", "tills"),
        (&[("content_type", "a\r\nb")], "invalid_argument", "control character"),
        (&[("group", &*long)], "limit_exceeded", "255"),
        (&[("correlation_id", &*long)], "invalid_argument", "255"),
        (&[("deliver_at", "tomorrow")], "invalid_argument", "not a time"),
        (&[("deliver_after_seconds", "-1")], "invalid_argument", "deliver_after_seconds"),
        (&[("deliver_at", FAR), ("deliver_after_seconds", "1")], "invalid_argument", "give one"),
        (
            &[("deliver_at", FAR), ("time_to_be_received_seconds", "60")],
            "invalid_argument",
            "expire before",
        ),
    ] {
        assert_says(&fails(raw(&api, parameters), 400, error), &[named]);
    }
    let both = json!({ "deliver_at": FAR, "deliver_after_seconds": 1 });
    fails(api.request("POST queues/orders/messages").json(&both), 400, "invalid_argument");
    let order = api.request("PATCH queues/orders").json(&json!({ "ordered_by": "label" }));
    assert_says(&fails(order, 400, "invalid_argument"), &["group", "source"]);
    assert_has(&hq.one("queue show orders"), json!({ "messages": 0, "scheduled": 0 }));
}

#[test]
fn scheduled_messages_are_listed_cancelled_and_delivered() {
    let (_hq, api) = with_orders(false, &["now"]);
    let later = |name: &str| {
        let message = json!({ "text": name, "deliver_at": FAR, "correlation_id": name });
        api.call_with("POST queues/orders/messages", message)["id"].take()
    };
    let ids = ["a", "b", "c", "d", "e"].map(later);
    succeeds(raw(&api, &[("deliver_after_seconds", "86400")]).body("f"));
    assert_has(&api.call("GET queues/orders"), json!({ "messages": 1, "scheduled": 6 }));
    let listed = api.call("GET queues/orders/scheduled?count=9");
    assert_eq!(texts(&listed), ["a", "b", "c", "d", "e", "f"]);
    assert_eq!(listed["messages"][0]["deliver_at"], FAR);
    let lookup = |index: usize| &listed["messages"][index]["lookup_id"];

    let cancel = |which: &Value| api.request("POST queues/orders/scheduled/cancel").json(which);
    for which in [
        json!({ "id": ids[2] }),
        json!({ "lookup_id": lookup(1) }),
        json!({ "correlation_id": "d" }),
    ] {
        assert_eq!(succeeds(cancel(&which))["cancelled"], 1);
        assert_says(&fails(cancel(&which), 404, "message_not_found"), &["nothing was cancelled"]);
    }
    for unclear in [json!({}), json!({ "all": true, "id": ids[0] })] {
        assert_says(&fails(cancel(&unclear), 400, "invalid_argument"), &["give one"]);
    }
    let journal = api.request("POST queues/orders:journal/scheduled/cancel");
    fails(journal.json(&json!({ "all": true })), 400, "invalid_argument");
    let early = json!({ "lookup_id": lookup(4), "to": "orders" });
    api.call_with("POST queues/orders;scheduled$/move", early);
    assert_eq!(api.texts("GET queues/orders/scheduled?count=9"), ["a", "f"]);
    assert_eq!(succeeds(cancel(&json!({ "all": true })))["cancelled"], 2);
    assert_eq!(api.texts("POST queues/orders/receive?count=9&lease_seconds=600"), ["now", "e"]);

    let soon = json!({ "text": "soon", "deliver_after_seconds": 0.3 });
    api.call_with("POST queues/orders/messages", soon);
    let due = first(&api, "POST queues/orders/receive?wait_seconds=50");
    assert_eq!(due["text"], "soon");
    assert!(text(&due["deliver_at"]) > text(&due["sent_at"]), "{due}");
}

#[test]
fn cancelling_takes_the_right_to_receive() {
    let (hq, api) = with_orders(false, &[]);
    let sent = api.call_with("POST queues/orders/messages", json!({ "deliver_at": FAR }));
    hq.add_user("till");
    hq.run("queue grant orders till peek");
    let till = Api::new(&hq, "till");
    for which in [json!({ "id": sent["id"] }), json!({ "all": true })] {
        let cancel = till.request("POST queues/orders/scheduled/cancel");
        fails(cancel.json(&which), 403, "access_denied");
    }
    assert_eq!(first(&till, "GET queues/orders/scheduled")["id"], sent["id"]);
}

#[test]
fn a_group_has_one_message_out_which_keeps_its_place_however_it_returns() {
    let (_hq, api) = with_orders(false, &[]);
    let changed = api.call_with("PATCH queues/orders", json!({ "ordered_by": "group" }));
    assert_eq!(changed["ordered_by"], "group");
    send_in_groups(&api, false, &["a1", "a2", "b1", "a3", "b2"]);
    let receive = |query: &str| api.call(&format!("POST queues/orders/receive?count=9&{query}"));

    let both = receive("lease_seconds=600");
    assert_eq!(texts(&both), ["a1", "b1"]);
    assert_eq!(receive("")["lease"], Value::Null);
    let only_a = json!({ "lookup_ids": [both["messages"][0]["lookup_id"]] });
    api.call_with(&format!("POST leases/{}/confirm", text(&both["lease"])), only_a);
    for action in ["release", "abort"] {
        let held = receive("lease_seconds=600");
        assert_eq!(texts(&held), ["a2"], "before its {action}");
        settle(&api, &held, action);
    }
    assert_eq!(texts(&receive("lease_seconds=0.1")), ["a2"]);
    let again = receive("lease_seconds=600&wait_seconds=50");
    assert_eq!(texts(&again), ["a2"]);
    assert_eq!(again["messages"][0]["abort_count"], 2);
    settle(&api, &again, "reject");
    assert_eq!(texts(&receive("lease_seconds=600")), ["a3"]);
    settle(&api, &both, "confirm");
    assert_eq!(texts(&receive("")), ["b2"]);

    let changed = api.call_with("PATCH queues/orders", json!({ "ordered_by": null }));
    assert_eq!(changed["ordered_by"], Value::Null);
}

#[test]
fn several_of_a_group_come_together_only_in_a_run_or_a_transaction() {
    let (_hq, api) = with_orders(true, &[]);
    api.call_with("PATCH queues/orders", json!({ "ordered_by": "group" }));
    send_in_groups(&api, true, &["a1", "a2", "a3"]);
    let reader = |runs: bool| {
        let open = json!({ "queue": "orders", "runs": runs, "lease_seconds": 600 });
        format!("readers/{}/receive?", api.make("reader", "POST readers", open))
    };
    let others = || api.texts("POST queues/orders/receive");
    for (route, expected) in [
        (reader(false), &["a1"][..]),
        (reader(true), &["a1", "a2"]),
        ("queues/orders/receive?runs=true&".into(), &["a1", "a2"]),
    ] {
        let held = api.call(&format!("POST {route}count=2&lease_seconds=600"));
        assert_eq!(texts(&held), expected, "{route}");
        assert_eq!(others(), [""; 0]);
        settle(&api, &held, "release");
    }
    let id = api.make("transaction", "POST transactions", json!({ "lease_seconds": 600 }));
    let line = format!("POST queues/orders/receive?count=2&transaction={id}");
    assert_eq!(api.texts(&line), ["a1", "a2"]);
    assert_eq!(others(), [""; 0]);
    api.call(&format!("POST transactions/{id}/commit"));
    eventually(others, ["a3"]);
}

#[test]
fn every_kind_of_send_warns_of_a_remote_queue_of_the_other_kind() {
    let Chain { a, r: _r, b } = Chain::start();
    let api = Api::new(&a, "admin");
    b.run("queue create payments --transactional");
    b.run("queue create orders");
    let warning = |sent: &Value| sent["warnings"][0]["warning"].clone();
    let plain = wait_for("a to learn of the queue", || {
        Some(api.call("POST queues/payments@b/messages/raw")).filter(|it| !warning(it).is_null())
    });
    let one = json!({ "messages": [{}] });
    let batch = api.call_with("POST queues/payments@b/messages/batch", one.clone());
    let alone = api.call_with("POST queues/orders@b/messages?transactional=true", json!({}));
    let id = api.make("transaction", "POST transactions", json!({}));
    api.call_with(&format!("POST transactions/{id}/send/orders@b"), one);
    let commit = api.call(&format!("POST transactions/{id}/commit"));
    for sent in [&plain, &batch["sent"][0], &alone, &commit["sent"][0]] {
        assert_eq!(warning(sent), "transaction_mismatch", "{sent}");
    }
    let right = api.call_with("POST queues/payments@b/messages?transactional=true", json!({}));
    assert_eq!(right["warnings"], json!([]));
}
