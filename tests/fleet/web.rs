//! The set-up in the HTTP API and the console.

use serde_json::json;

use super::file::{apply, await_states, off_peak};
use crate::{
    browser::Browser,
    http::{Api, fails, succeeds},
    support::*,
};

#[test]
fn a_set_up_is_planned_applied_exported_and_pruned_over_http() {
    let hq = Computer::alone();
    let api = Api::new(&hq, "admin");
    let post = |route: &str, body| api.request(&format!("POST setup/{route}")).json(&body);
    let sha256 = postroad_client::SetupPlugin::digest(&off_peak());
    let settings = json!({ "links": "x", "label": "b*", "window": "22:00-06:00" });
    let group = json!({
        "computers": ["hq"],
        "queues": [{ "name": "orders", "properties": { "retry_limit": 2 } }],
        "plugins": [{ "name": "p", "sha256": sha256, "options": { "settings": settings } }],
    });
    let body = json!({ "setup": { "groups": [group] } });
    let plan = succeeds(post("plan", body.clone()));
    assert_has(&plan, json!({ "version": 1, "missing_plugins": [sha256] }));
    fails(post("apply", body.clone()), 404, "plugin_not_found");
    assert_eq!(succeeds(api.request("POST setup/plugins").body(off_peak()))["sha256"], sha256);
    assert_eq!(succeeds(post("apply", body.clone()))["changes"], plan["changes"]);
    eventually(|| api.call("GET fleet")["computers"][0]["state"].clone(), "applied");
    let file = api.request(&format!("GET setup/plugins/{sha256}")).send().unwrap();
    assert_eq!(file.bytes().unwrap(), off_peak());
    let exported = api.call("GET setup");
    assert_eq!(exported, hq.one("fleet export"));
    assert_has(
        &succeeds(post("apply", json!({ "setup": exported }))),
        json!({ "version": 1, "changes": [] }),
    );

    let slip = body.to_string().replace("\"settings\"", "\"setings\"").parse().unwrap();
    assert_says(&fails(post("apply", slip), 400, "invalid_argument"), &["setings", "settings"]);
    assert_says(
        &fails(post("apply", json!({ "setup": {} })), 400, "invalid_argument"),
        &["groups"],
    );
    fails(
        post("apply", json!({ "setup": { "based_on": 0, "groups": [] } })),
        409,
        "setup_conflict",
    );
    hq.add_user("till");
    fails(Api::new(&hq, "till").request("POST setup/apply").json(&body), 403, "access_denied");

    hq.send("orders x");
    let mut prune = json!({ "setup": { "groups": [] }, "prune": true, "planned_on": 1 });
    prune["delete"] = succeeds(post("plan", prune.clone()))["held"].take();
    succeeds(post("apply", prune));
    eventually(|| hq.json("queue list").len(), 0);
    let schema = &api.call("GET openapi.json")["components"]["schemas"]["Setup"];
    assert_eq!(schema["required"], json!(["groups"]));
    assert!(!schema.to_string().contains("\"default\":"));
}

/// Adds a thousand healthy shops to each answer.
const CROWD: &str = r#"{
    const real = fetch;
    window.fetch = async (path, options) => {
        const answer = await real(path, options);
        if (path !== "v1/fleet") return answer;
        const fleet = await answer.json();
        const like = { ...fleet.computers[0], state: "applied", reason: null, drift: [], reachable: true };
        for (let n = 1; n <= 1000; n++) fleet.computers.push({ ...like, computer: `branch${n}` });
        return Response.json(fleet);
    };
}"#;

#[test]
fn the_console_shows_the_fleet_with_its_problems_first() {
    let hq = Computer::alone();
    let [shop1, shop2] = ["shop1", "shop2"].map(|name| hq.invite(name, "--tag north"));
    Computer::start_all(&[&shop1, &shop2]);
    Computer::await_cluster(&[&hq, &shop1, &shop2]);
    shop1.stop();
    shop2.run("queue create prices");
    shop2.send("prices old");
    let mut browser = Browser::start();
    browser.open(hq.one("console")["url"].as_str().unwrap());
    browser.press("Fleet");
    browser.sees("main", &["no set-up"]);

    let file = "[[group]]\ncomputers = ['*']\nqueue = [{ name = 'prices', transactional = true }]";
    apply(&hq, file, "").run();
    await_states(&hq, &["applied", "pending", "failed"]);
    hq.run("queue set prices --label '<img src=x>'");
    browser.evaluate(CROWD);
    browser.sees("main", &["admin@hq", "1,001 of 1,003", "<img src=x>", "And 503 more"]);
    browser.sees("tbody tr:nth-child(1)", &["shop2", "north", "failed", "transactional"]);
    browser.sees("tbody tr:nth-child(2)", &["hq", "applied", "queue prices", "label"]);
    browser.sees("tbody tr:nth-child(3)", &["shop1", "pending", "offline"]);
    browser.sees("tbody tr:nth-child(5)", &["branch2"]);
    assert_eq!(browser.evaluate("document.querySelectorAll('main img').length"), 0);
    browser.screenshot("fleet");

    browser.evaluate("document.querySelector('main input').focus()");
    browser.call("Input.insertText", json!({ "text": "tag:north" }));
    browser.sees("main", &["2 of 1,003 computers"]);
    browser.call("Input.insertText", json!({ "text": " Offline" }));
    assert!(!browser.sees("main", &["1 of 1,003 computers", "shop1"]).contains("shop2"));
    assert_eq!(browser.evaluate("location.hash"), "#/fleet?filter=tag%3Anorth%20Offline");
    browser.press("shop1");
    browser.sees("h1", &["shop1"]);
}
