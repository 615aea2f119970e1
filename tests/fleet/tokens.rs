//! Bearer tokens that expire, and that are revoked one at a time.

use std::thread;

use serde_json::json;

use crate::{
    http::{Api, WEB, fails, succeeds, text, with_orders},
    support::*,
};

#[test]
fn revoking_a_token_ends_what_it_has_open_and_nothing_else() {
    let (hq, lost) = with_orders(false, &["a", "b"]);
    let kept = Api::new(&hq, "admin");
    let tokens = hq.json("user tokens admin");
    assert!(tokens[0]["last_used_at"].is_string() && tokens[1]["last_used_at"].is_null());
    let id = text(&tokens[0]["id"]);
    assert!(!lost.token.contains(id));
    let [_, lease] = [&lost, &kept]
        .map(|api| api.call("POST queues/orders/receive?lease_seconds=600")["lease"].take());
    let transaction = lost.make("transaction", "POST transactions", json!({}));
    let link = hq.one("console")["url"].take();
    let ticket = text(&link).split_once('=').unwrap().1;
    let console =
        succeeds(WEB.post(hq.url("/console/sign-in")).bearer_auth(ticket))["token"].take();

    hq.run("queue create empty");
    thread::scope(|scope| {
        let waiting = lost.request("POST queues/empty/receive?wait_seconds=60");
        scope.spawn(|| fails(waiting, 401, "invalid_credentials"));
        eventually(|| hq.one("queue show empty")["readers"].take(), 1);
        hq.run(&format!("user revoke-tokens admin --id {id}"));
    });
    eventually(|| hq.one("queue show orders")["locked_messages"].take(), 1);
    assert_has(&hq.messages("orders")[0], json!({ "text": "a", "abort_count": 0 }));
    fails(kept.request(&format!("POST transactions/{transaction}/commit")), 404, "invalid_handle");
    kept.call(&format!("POST leases/{}/confirm", text(&lease)));
    succeeds(WEB.get(hq.url("/v1/identity")).bearer_auth(text(&console)));

    hq.crash_and_restart();
    assert_says(&fails(lost.request("GET identity"), 401, "invalid_credentials"), &["revoked"]);
    hq.refuses(&format!("user revoke-tokens admin --id {id}"), "invalid_argument");
    let listed = kept.call("GET users/admin/tokens")["tokens"].take();
    assert_eq!(column(listed.as_array().unwrap(), "id"), [text(&tokens[1]["id"])]);
    hq.add_user("ann");
    let (ann, line) =
        (Api::new(&hq, "ann"), format!("DELETE users/admin/tokens/{}", text(&listed[0]["id"])));
    fails(ann.request("GET users/admin/tokens"), 403, "access_denied");
    fails(ann.request(&line), 403, "access_denied");
    Api::new(&hq, "admin").call(&line);
    fails(kept.request("GET identity"), 401, "invalid_credentials");
}

#[test]
fn a_token_that_expires_ends_its_wait_and_says_why() {
    let (hq, lasting) = with_orders(false, &[]);
    hq.refuses("user token admin --expires 0s", "invalid_argument");
    let brief = hq.one("user token admin --expires 2s");
    let request = |path: &str| WEB.post(hq.url(path)).bearer_auth(text(&brief["token"]));
    let wait = || request("/v1/queues/orders/receive?wait_seconds=60");
    assert_says(&fails(wait(), 401, "invalid_credentials"), &["expired"]);
    assert_says(&fails(wait(), 401, "invalid_credentials"), &["has expired"]);
    lasting.call("GET identity");

    let expected = json!({ "id": brief["id"], "expires_at": brief["expires_at"], "expired": true });
    assert_has(&hq.json("user tokens admin")[1], expected);
    let refusal = hq.json("audit").pop().unwrap();
    assert_has(
        &refusal,
        json!({ "action": "sign_in", "target": "admin@hq", "outcome": "refused" }),
    );
    assert_eq!(refusal["from"]["token"], brief["id"]);
}
