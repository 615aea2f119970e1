//! The HTTP API: topics and their subscribers.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    http::{Api, fails, text, with_orders},
    support::{Chain, assert_has, assert_says, column, eventually},
};

#[test]
fn a_topic_is_made_subscribed_to_sent_to_and_deleted() {
    let (hq, api) = with_orders(false, &[]);
    api.call("PUT queues/north");
    let topic = api.call("PUT topics/prices");
    assert_has(&topic, json!({ "path": r"hq\private$\prices", "transactional": false }));
    let list = text(&topic["format_name"]);
    assert_eq!(api.call("PUT topics/prices/subscribers/orders"), json!({ "warnings": [] }));
    let filters = json!({ "label": "list *", "headers": { "till": "3*" }, "quota": 1 << 20 });
    api.call_with(&format!("PUT topics/{list}/subscribers/north"), filters.clone());

    let listed = api.call("GET topics");
    assert_has(&listed["topics"][0], json!({ "format_name": list, "subscriber_count": 2 }));
    let shown = api.call(&format!("GET topics/{list}"));
    assert_has(&shown["subscribers"][0], filters);
    let schemas = &api.call("GET openapi.json")["components"]["schemas"];
    let names = |of: &Value| BTreeSet::from_iter(of.as_object().unwrap().keys().cloned());
    assert_eq!(names(&schemas["TopicInfo"]["properties"]), names(&shown));
    assert_eq!(names(&schemas["SubscriberInfo"]["properties"]), names(&shown["subscribers"][0]));

    let send = |to: &str, body: &str, label: &str, till: u8| {
        let message = json!({ "text": body, "label": label, "headers": { "till": till } });
        api.call_with(&format!("POST queues/{to}/messages"), message)
    };
    let sent = send("prices", "a", "list 1", 31);
    send(list, "b", "list 2", 4);
    send("prices", "c", "note", 3);
    let copy = hq.one("peek north");
    assert_has(&copy, json!({ "id": sent["id"], "topic": topic["path"] }));
    api.call("PUT topics/prices/subscribers/north");
    api.call("DELETE topics/prices/subscribers/orders");
    send("prices", "d", "note", 4);
    assert_eq!(column(&hq.messages("orders"), "text"), ["a", "b", "c"]);
    assert_eq!(column(&hq.messages("north"), "text"), ["a", "d"]);

    api.call("DELETE topics/prices");
    assert_eq!(api.call("GET topics"), json!({ "topics": [] }));
    fails(api.request("POST queues/prices/messages/raw"), 404, "queue_not_found");
}

#[test]
fn mistakes_with_topics_are_named_and_change_nothing() {
    let (hq, api) = with_orders(false, &[]);
    api.call("PUT topics/prices");
    api.call_with("PUT topics/ledger", json!({ "transactional": true }));
    let subscribe = "PUT topics/prices/subscribers/orders";
    for (line, body, status, error, named) in [
        ("PUT topics/orders", "", 409, "queue_exists", "as a queue"),
        ("PUT topics/news", r#"{"quota": 1}"#, 400, "invalid_argument", "quota"),
        ("GET topics/news", "", 404, "queue_not_found", "no topic"),
        ("DELETE topics/orders", "", 400, "unsupported_operation", "is a queue"),
        ("DELETE queues/prices", "", 400, "unsupported_operation", "is a topic"),
        ("POST queues/prices/receive", "", 400, "unsupported_operation", "subscribe"),
        ("GET queues/prices/scheduled", "", 400, "unsupported_operation", "subscribe"),
        (subscribe, r#"{"lable": "x"}"#, 400, "invalid_argument", "lable"),
        (subscribe, r#"{"headers": {"": "x"}}"#, 400, "invalid_argument", "name a header"),
        ("PUT topics/prices/subscribers/odrers", "", 404, "queue_not_found", "odrers"),
        ("PUT topics/ledger/subscribers/orders", "", 409, "transaction_usage", "orders"),
        ("POST queues/ledger/messages/raw", "", 409, "transaction_usage", "ledger"),
        ("DELETE topics/prices/subscribers/orders", "", 404, "subscriber_not_found", "orders"),
    ] {
        assert_says(&fails(api.request(line).body(body), status, error), &[named]);
    }
    hq.add_user("till");
    let till = Api::new(&hq, "till");
    fails(till.request(subscribe), 403, "access_denied");
    fails(till.request("DELETE topics/prices"), 403, "access_denied");
    let topics = api.call("GET topics")["topics"].take();
    let counts = topics.as_array().unwrap().iter().map(|it| it["subscriber_count"].clone());
    assert_eq!(Vec::from_iter(counts), [0, 0]);

    let grant = json!({ "change": "grant", "principal": "till", "rights": ["receive"] });
    api.call_with("POST queues/prices/permissions", grant);
    hq.run("queue grant orders till send");
    till.call(subscribe);
    assert_eq!(api.call("GET topics/prices")["subscribers"][0]["subscribed_by"], "till@hq");
}

#[test]
fn a_subscriber_that_is_away_is_shown_behind_and_then_catches_up() {
    let Chain { a, r, b } = Chain::start();
    let api = Api::new(&r, "admin");
    api.call("PUT topics/prices@a");
    api.call("PUT queues/prices");
    api.call("PUT queues/prices@b");
    api.call("PUT topics/prices@a/subscribers/prices");
    assert_eq!(api.call("GET topics?computer=a")["topics"][0]["subscriber_count"], 1);
    b.stop();
    let subscribed = api.call("PUT topics/prices@a/subscribers/prices@b");
    assert_eq!(subscribed["warnings"][0]["warning"], "subscriber_unchecked");

    api.call_with("POST queues/prices@a/messages", json!({ "text": "apples" }));
    assert_has(&r.receive("prices"), json!({ "text": "apples", "publisher": "admin@r" }));
    let waiting = || {
        let shown = api.call("GET topics/prices@a");
        let all = shown["subscribers"].as_array().unwrap().iter();
        Value::from_iter(all.map(|it| json!([it["queue"], it["behind"], it["waiting"]])))
    };
    let (on_b, on_r) = (r"b\private$\prices", r"r\private$\prices");
    eventually(waiting, json!([[on_b, true, 1], [on_r, false, 0]]));
    b.start();
    assert_eq!(b.receive("prices")["text"], "apples");
    eventually(waiting, json!([[on_b, false, 0], [on_r, false, 0]]));
    assert_eq!(a.depth("system:deadletter"), 0);
}
