//! The HTTP API: messages, leases, transactions, readers and management.

use std::{
    collections::BTreeSet,
    sync::{LazyLock, Once},
    thread,
};

use reqwest::blocking::{Client, ClientBuilder, RequestBuilder};
use serde_json::{Value, json};

use crate::support::{
    Chain, Command, Computer, PATIENCE, assert_has, assert_says, column, eventually, supervised,
    wait_until,
};

/// A user of one computer's API.
pub(crate) struct Api {
    base: String,
    pub(crate) token: String,
}

pub(crate) fn web_client() -> ClientBuilder {
    static CRYPTOGRAPHY: Once = Once::new();
    #[allow(deprecated, reason = "ring has no post-quantum key exchange")]
    CRYPTOGRAPHY.call_once(|| drop(rustls::crypto::ring::default_provider().install_default()));
    Client::builder().no_proxy().timeout(PATIENCE).tls_certs_only([])
}

pub(crate) static WEB: LazyLock<Client> = LazyLock::new(|| web_client().build().unwrap());

impl Api {
    pub(crate) fn new(computer: &Computer, user: &str) -> Self {
        let token = computer.one(&format!("user token {user}"))["token"].as_str().unwrap().into();
        Self { base: computer.url("/v1/"), token }
    }

    /// The same user, at another replica of the computer.
    pub(crate) fn through(&self, replica: &Computer) -> Self {
        Self { base: replica.url("/v1/"), token: self.token.clone() }
    }

    /// A request like `GET queues`.
    pub(crate) fn request(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        WEB.request(method.parse().unwrap(), format!("{}{path}", self.base))
            .bearer_auth(&self.token)
    }

    #[track_caller]
    pub(crate) fn call(&self, line: &str) -> Value {
        succeeds(self.request(line))
    }

    #[track_caller]
    pub(crate) fn call_with(&self, line: &str, body: Value) -> Value {
        succeeds(self.request(line).json(&body))
    }

    /// The texts of the messages that a read returns.
    #[track_caller]
    pub(crate) fn texts(&self, line: &str) -> Vec<String> {
        let answer = self.call(line);
        column(answer["messages"].as_array().unwrap(), "text").into_iter().map(Into::into).collect()
    }

    /// Makes something, and returns its id from the field of that name.
    #[track_caller]
    pub(crate) fn make(&self, field: &str, line: &str, body: Value) -> String {
        text(&self.call_with(line, body)[field]).to_owned()
    }
}

#[track_caller]
pub(crate) fn succeeds(request: RequestBuilder) -> Value {
    let response = request.send().unwrap();
    let (status, body) = (response.status(), response.text().unwrap());
    assert!(status.is_success(), "{status}: {body}");
    if body.is_empty() { Value::Null } else { serde_json::from_str(&body).unwrap() }
}

/// Returns the problem document's detail.
#[track_caller]
pub(crate) fn fails(request: RequestBuilder, status: u16, error: &str) -> String {
    let response = request.send().unwrap();
    let (given, kind) = (response.status(), response.headers().get("content-type").cloned());
    let problem: Value = response.json().unwrap_or_default();
    assert_eq!((given.as_u16(), &problem["error"]), (status, &json!(error)), "{problem}");
    assert_eq!(
        (kind.unwrap().to_str().unwrap(), &problem["status"]),
        ("application/problem+json", &json!(status))
    );
    text(&problem["detail"]).to_owned()
}

#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

fn batch(texts: &[&str]) -> Value {
    json!({ "messages": texts.iter().map(|text| json!({ "text": text })).collect::<Vec<_>>() })
}

/// A computer whose queue `orders` holds these texts.
pub(crate) fn with_orders(transactional: bool, texts: &[&str]) -> (Computer, Api) {
    let hq = Computer::alone();
    let api = Api::new(&hq, "admin");
    api.call_with("PUT queues/orders", json!({ "transactional": transactional }));
    let line = format!("POST queues/orders/messages/batch?transactional={transactional}");
    assert_eq!(api.call_with(&line, batch(texts))["sent"].as_array().unwrap().len(), texts.len());
    (hq, api)
}

#[test]
fn a_message_reads_as_the_command_line_prints_it_and_as_the_document_describes_it() {
    let (hq, api) = with_orders(false, &[]);
    let parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let raw =
        api.request("POST queues/.%5Cprivate$%5Corders/messages/raw?label=caf%C3%A9&priority=5");
    let sent = succeeds(raw.header("traceparent", parent).body(vec![0, 159, 255]));

    let message = api.call("GET queues/orders/messages")["messages"][0].clone();
    assert_eq!(message, hq.one("peek orders"));
    assert_has(&message, json!({ "id": sent["id"], "label": "café", "priority": 5, "text": null }));
    assert_eq!(text(&message["traceparent"])[..35], parent[..35]);
    let body =
        api.request(&format!("GET queues/orders/messages/{}/body", text(&message["lookup_id"])));
    assert_eq!(body.send().unwrap().bytes().unwrap(), [0, 159, 255][..]);

    let schemas = &api.call("GET openapi.json")["components"]["schemas"];
    let names = |of: &Value| of.as_object().unwrap().keys().cloned().collect::<BTreeSet<_>>();
    let mut described = names(&schemas["Message"]["properties"]);
    // Only a message that has some shows this field.
    assert!(described.remove("unknown_properties"));
    // Only a send has this one.
    assert!(described.remove("deliver_after_seconds"));
    assert_eq!(schemas["Message"]["properties"]["deliver_after_seconds"]["writeOnly"], true);
    assert_eq!(described, names(&message));
    api.call_with("POST queues/orders/messages", message);
    assert_eq!(column(&hq.messages("orders"), "body_base64"), ["AJ//", "AJ//"]);
}

#[test]
fn a_repeated_key_sends_nothing_and_a_refused_batch_sends_none() {
    let (hq, api) = with_orders(false, &[]);
    let send = |path: &str, body: Value| {
        let request = api.request(&format!("POST queues/orders/{path}")).json(&body);
        succeeds(request.header("idempotency-key", path))
    };
    let (first, again) = (send("messages", json!({})), send("messages", json!({})));
    assert_has(&again, json!({ "id": first["id"], "repeated": true }));
    let first = send("messages/batch", batch(&["a", "b"]));
    assert_eq!(send("messages/batch", batch(&["a", "b"]))["sent"][1]["id"], first["sent"][1]["id"]);
    assert_eq!(hq.depth("orders"), 3);
    let keyed = |line: &str| api.request(line).header("idempotency-key", "empty");
    succeeds(keyed("POST queues/orders/messages/batch").json(&batch(&[])));
    assert_says(
        &fails(keyed("POST queues/orders/messages").body("{}"), 422, "idempotency_conflict"),
        &["new key"],
    );
    let other = api.request("POST queues/orders/messages").header("idempotency-key", "messages");
    fails(other.json(&json!({ "text": "another" })), 422, "idempotency_conflict");

    let line = "POST queues/orders/messages/batch";
    let bad = json!({ "messages": [{ "text": "fine" }, { "priority": 8 }] });
    assert_says(&fails(api.request(line).json(&bad), 400, "invalid_argument"), &["messages[1]"]);
    api.call_with("PATCH queues/orders", json!({ "quota": 1100 }));
    fails(api.request(line).json(&batch(&["fits", "does not"])), 507, "queue_quota_exceeded");
    assert_eq!(hq.depth("orders"), 3);
}

#[test]
fn a_lease_holds_messages_until_they_are_settled() {
    let (hq, api) = with_orders(false, &["a", "b", "c", "d"]);
    let held = api.call("POST queues/orders/receive?count=3&lease_seconds=600");
    let settle = |action: &str| format!("POST leases/{}/{action}", text(&held["lease"]));
    let only = |index: usize| json!({ "lookup_ids": [held["messages"][index]["lookup_id"]] });
    assert_eq!(api.texts("GET queues/orders/messages?count=9"), ["d"]);

    api.call_with(&settle("confirm"), only(1));
    fails(api.request(&settle("confirm")).json(&only(1)), 404, "message_not_found");
    api.call_with(&settle("abort"), only(2));
    api.call(&settle("release"));
    fails(api.request(&settle("confirm")), 404, "invalid_handle");
    let left = hq.messages("orders");
    assert_eq!(column(&left, "text"), ["a", "c", "d"]);
    assert_eq!((&left[0]["abort_count"], &left[1]["abort_count"]), (&json!(0), &json!(1)));
}

#[test]
fn a_whole_lease_is_settled_in_one_commit_whichever_way() {
    let (hq, api) = with_orders(false, &["x"; 600]);
    let commits = || {
        let page = WEB.get(hq.url("/metrics")).send().unwrap().text().unwrap();
        let count = page.lines().find_map(|it| it.strip_prefix("postroad_commit_changes_count "));
        count.unwrap().parse::<u64>().unwrap()
    };
    for (action, left) in [("release", 600), ("abort", 600), ("reject", 300), ("confirm", 0)] {
        let held = api.call("POST queues/orders/receive?count=300&lease_seconds=600");
        let before = commits();
        api.call(&format!("POST leases/{}/{action}", text(&held["lease"])));
        // The computer may publish its record or store its clock meanwhile.
        assert!(commits() - before <= 3, "{action}");
        assert_eq!(hq.depth("orders"), left, "{action}");
    }
}

#[test]
fn queues_are_listed_in_parts_on_request() {
    let (_hq, api) = with_orders(false, &[]);
    ["a", "b", "c"].iter().for_each(|queue| drop(api.call(&format!("PUT queues/{queue}"))));
    let listed = |query: &str| -> Vec<String> {
        let answer = api.call(&format!("GET queues?{query}"));
        let paths = column(answer["queues"].as_array().unwrap(), "path").into_iter();
        paths.map(|path| path.replace(r"hq\private$\", "")).collect()
    };
    assert_eq!(listed("count=2"), ["a", "b"]);
    assert_eq!(listed("after=hq%5Cprivate$%5Cb"), ["c", "orders"]);
    assert_eq!(listed("after=a&count=2&system=true"), ["a;JOURNAL", "b"]);
}

#[test]
fn a_lease_that_runs_out_returns_its_message_to_its_place() {
    let (_hq, api) = with_orders(false, &["a", "b"]);
    let held = api.call("POST queues/orders/receive?lease_seconds=0.1");
    eventually(|| api.texts("GET queues/orders/messages?count=9"), ["a", "b"]);
    let confirm = api.request(&format!("POST leases/{}/confirm", text(&held["lease"])));
    assert_says(&fails(confirm, 404, "invalid_handle"), &["run out"]);
}

#[test]
fn a_long_poll_gets_the_next_message_unless_its_caller_has_hung_up() {
    let (hq, api) = with_orders(false, &[]);
    let readers = || api.call("GET queues/orders")["readers"].clone();
    assert_eq!(api.call("POST queues/orders/receive"), json!({ "lease": null, "messages": [] }));

    let path = "/v1/queues/orders/receive?wait_seconds=300";
    eventually(readers, 0);
    let gone = crate::http_guards::begin_request(&hq, &api, &format!("POST {path}"), "");
    eventually(readers, 1);
    drop(gone);
    eventually(readers, 0);

    thread::scope(|scope| {
        let waiting = scope.spawn(|| api.texts("POST queues/orders/receive?wait_seconds=50"));
        eventually(readers, 1);
        hq.send("orders late");
        assert_eq!(waiting.join().unwrap(), ["late"]);
    });
}

#[test]
fn lookup_ids_and_cursors_find_messages_anywhere() {
    let (hq, api) = with_orders(false, &["a", "b", "c"]);
    let b = hq.messages("orders").remove(1);
    let peek = |query: &str| api.texts(&format!("GET queues/orders/messages?count=9&{query}"));
    for (key, expected) in [("lookup", "b"), ("after", "c"), ("before", "a")] {
        assert_eq!(peek(&format!("{key}={}", text(&b["lookup_id"]))), [expected]);
    }
    assert_eq!(peek("last=true"), ["c", "b", "a"]);
    assert_eq!(peek(&format!("id={}", text(&b["id"]).replace('\\', "/"))), ["b"]);

    let reader =
        api.make("reader", "POST readers", json!({ "queue": "orders", "exclusive": true }));
    fails(api.request("POST queues/orders/receive"), 409, "sharing_violation");
    let cursor = api.make("cursor", &format!("POST readers/{reader}/cursors"), json!({}));
    let step = |action: &str| format!("POST readers/{reader}/cursors/{cursor}/{action}");
    fails(api.request(&step("next")), 409, "illegal_cursor_action");
    assert_eq!([api.texts(&step("current")), api.texts(&step("next"))], [["a"], ["b"]]);
    let held = api.call(&step("receive"));
    api.call(&format!("POST leases/{}/confirm", text(&held["lease"])));
    assert_eq!(api.texts(&step("current")), ["c"]);

    thread::scope(|scope| {
        let wait = api
            .request(&format!("GET readers/{reader}/messages?correlation_id=none&wait_seconds=50"));
        let waiting = scope.spawn(|| wait.send().unwrap().status());
        api.call(&format!("DELETE readers/{reader}"));
        // Cancelled if it had begun to wait, and unknown if not.
        assert!([409, 404].contains(&waiting.join().unwrap().as_u16()));
    });
    assert_eq!(api.texts("POST queues/orders/receive?count=9"), ["a", "c"]);
}

#[test]
fn a_transaction_takes_effect_at_its_commit_which_can_be_asked_for_again() {
    let (hq, api) = with_orders(true, &["a", "b", "c"]);
    api.call_with("PUT queues/invoices", json!({ "transactional": true }));
    let id = api.make("transaction", "POST transactions", json!({ "lease_seconds": 600 }));
    assert_eq!(api.texts(&format!("POST queues/orders/receive?transaction={id}")), ["a"]);
    let b = json!({ "lookup_id": hq.one("peek orders")["lookup_id"], "to": "orders;later" });
    api.call_with(&format!("POST queues/orders/move?transaction={id}"), b);
    api.call_with(&format!("POST transactions/{id}/send/invoices"), batch(&["x", "y"]));
    assert_eq!((hq.depth("orders"), hq.depth("invoices")), (3, 0));

    let committed = api.call(&format!("POST transactions/{id}/commit"));
    assert_eq!(api.call(&format!("POST transactions/{id}/commit")), committed);
    let invoices = hq.messages("invoices");
    assert_eq!(column(&invoices, "id"), column(committed["sent"].as_array().unwrap(), "id"));
    assert_eq!(column(&hq.messages("orders"), "text"), ["c"]);
    assert_eq!(column(&hq.messages("orders;later"), "text"), ["b"]);
}

#[test]
fn a_transaction_that_is_aborted_or_forgotten_does_nothing() {
    let (hq, api) = with_orders(true, &["a"]);
    let begin = |seconds: f64| {
        let id = api.make("transaction", "POST transactions", json!({ "lease_seconds": seconds }));
        let received = api.request(&format!("POST queues/orders/receive?transaction={id}"));
        received.send().unwrap().status().is_success().then_some(id)
    };
    let aborted = begin(600.0).unwrap();
    api.call_with(&format!("POST transactions/{aborted}/send/orders"), batch(&["never"]));
    api.call(&format!("POST transactions/{aborted}/abort"));
    // On a busy machine so short a lease may run out before its first use.
    let forgotten = crate::support::wait_for("a transaction to hold the message", || begin(0.5));
    wait_until("a second abort", || hq.messages("orders").iter().any(|m| m["abort_count"] == 2));
    for id in [aborted, forgotten] {
        fails(api.request(&format!("POST transactions/{id}/commit")), 404, "invalid_handle");
    }
    assert_eq!(column(&hq.messages("orders"), "text"), ["a"]);
}

#[test]
fn mistakes_are_named_and_change_nothing() {
    let (hq, api) = with_orders(false, &["a"]);
    let missing = api.request("POST queues/odrers/messages/raw").send().unwrap().json().unwrap();
    assert_has(&missing, json!({ "error": "queue_not_found", "msmq_code": "0xC00E0003" }));
    for (line, body, status, error, named) in [
        ("POST queues/orders/messages", "plain words", 400, "invalid_argument", "messages/raw"),
        ("POST queues/orders/messages", r#"{"txet": "a"}"#, 400, "invalid_argument", "txet"),
        (
            "POST queues/orders/messages?transactional=true",
            "{}",
            409,
            "transaction_usage",
            "orders",
        ),
        ("POST queues/orders/receive?wiat_seconds=1", "", 400, "invalid_argument", "wiat_seconds"),
        ("POST queues/orders/receive?wait_seconds=NaN", "", 400, "invalid_argument", "0 to 300"),
        ("POST queues/orders/receive?count=0", "", 400, "invalid_argument", "1 to 1000"),
        ("POST queues/orders/receive?last=true&after=1", "", 400, "invalid_argument", "give one"),
        ("POST queues/orders/purge?computer=shop", "", 400, "invalid_argument", "computer=shop"),
        ("PATCH queues/orders", r#"{"qouta": 1}"#, 400, "invalid_argument", "qouta"),
        ("POST queues/orders/messages", "", 400, "invalid_argument", "no body"),
        ("PUT queues/orders", "", 409, "queue_exists", "orders"),
        ("GET queues/%FF", "", 400, "invalid_name", "UTF-8"),
        ("GET queues/hq/private$/orders", "", 404, "unsupported_operation", "%2F"),
        ("GET queues/orders/purge", "", 405, "unsupported_operation", "GET"),
    ] {
        assert_says(&fails(api.request(line).body(body), status, error), &[named]);
    }
    let too_large = api.request("POST queues/orders/messages/raw").body(vec![0; 4 << 20]);
    assert_says(&fails(too_large, 413, "message_too_large"), &["4194304"]);
    assert_eq!(column(&hq.messages("orders"), "text"), ["a"]);
}

#[test]
fn one_computer_manages_and_repairs_the_others() {
    let Chain { a, r, b } = Chain::start();
    let api = Api::new(&r, "admin");
    assert_eq!(api.call("GET computers/b/ping")["route"], json!(["r", "b"]));
    assert_eq!(api.call_with("PATCH computers/b", json!({ "quota": 1 << 20 }))["quota"], 1 << 20);

    assert_has(&api.call("GET links?computer=a")["links"][0], json!({ "peer": "r", "up": true }));

    a.send("orders@bb mistyped");
    let outgoing = api.call("GET outgoing?computer=a");
    assert_has(
        &outgoing["outgoing"][0],
        json!({ "destination": r"bb\private$\orders", "unsent": 1 }),
    );
    let redirect = json!({ "to": "orders@b" });
    assert_eq!(
        api.call_with("POST outgoing/orders@bb/redirect?computer=a", redirect)["redirected"],
        1
    );
    a.await_messages("system:deadletter", 1);

    api.call_with("PUT queues/orders@b", json!({ "label": "Orders" }));
    assert_eq!(api.call("GET queues?computer=b")["queues"][0]["label"], "Orders");
    let requeued = api.call_with("POST queues/system:deadletter@a/requeue", json!({ "all": true }));
    assert_has(&requeued, json!({ "requeued": 1, "in_doubt": 0 }));
    assert_eq!(api.texts("GET queues/orders@b/messages?wait_seconds=50"), ["mistyped"]);
    let id = b.one("peek orders")["id"].as_str().unwrap().replace('\\', "%5C");
    let copy = &api.call(&format!("GET messages/{id}"))["copies"][0];
    assert_has(copy, json!({ "kind": "in_queue", "computer": "b" }));
    let route = api.call_with("POST queues/orders@b/trace", json!({ "wait_seconds": 50 }));
    assert_eq!(column(route["hops"].as_array().unwrap(), "computer"), ["r", "b"]);
    assert_eq!(
        (&route["arrived"], &api.call("GET computers/b/health")["ready"]),
        (&json!(true), &json!(true))
    );
    assert_eq!(api.call("POST queues/orders@b/purge")["purged"], 1);
    api.call("DELETE queues/orders@b");
    b.refuses("queue show orders", "queue_not_found");
}

#[test]
fn the_examples_in_the_manual_send_and_receive() {
    let (hq, api) = with_orders(false, &[]);
    let manual = include_str!("../docs/http.md");
    for (heading, language, program) in
        [("## In curl", "sh", "bash"), ("## In Python", "python", "python3")]
    {
        let (_, section) = manual.split_once(heading).unwrap();
        let (_, code) = section.split_once(&format!("```{language}\n")).unwrap();
        let code = code.split_once("```").unwrap().0.replace("http://127.0.0.1:7802", &hq.url(""));
        let run = Command::from(supervised(program)).env("TOKEN", &api.token).env("no_proxy", "*");
        assert_says(&run.stdin(code).run().text(), &["2 crates of apples"]);
        assert_eq!(hq.depth("orders"), 0, "{heading}");
    }
    assert_eq!(api.call("GET queues/orders")["locked_messages"], 0);
}

#[test]
fn the_manual_lists_every_route() {
    let (_hq, api) = with_orders(false, &[]);
    let manual = include_str!("../docs/http.md");
    for path in api.call("GET openapi.json")["paths"].as_object().unwrap().keys() {
        assert!(manual.contains(&format!(" {path}`")), "docs/http.md lacks {path}");
    }
}
