//! The audit trail: what it has, who reads it, and what it survives.

use std::{collections::BTreeSet, fs};

use postroad_client::{AuditOptions, QueueOptions};
use serde_json::{Value, json};

use crate::{
    browser::Browser,
    http::{Api, WEB, fails, succeeds, text},
    plugins::wasm,
    support::*,
};

/// The one record of an action and an outcome.
#[track_caller]
fn only(records: &[Value], action: &str, outcome: &str) -> Value {
    let fitting = records.iter().filter(|it| it["action"] == action && it["outcome"] == outcome);
    let [record] = Vec::from_iter(fitting)[..] else { panic!("{action} {outcome}: {records:#?}") };
    record.clone()
}

#[test]
fn every_kind_of_act_is_recorded_once_and_logged_without_secrets() {
    let (hq, plugin) =
        (Computer::founder("hq").flags("--log-format json").started(), wasm("by-content"));
    hq.run("queue create orders");
    hq.command("send orders --lines").stdin("top-secret-body\nb\nc\n").run();
    let lookup = text(&hq.messages("orders")[0]["lookup_id"]).to_owned();
    let shop = hq.invite("shop", "").started();
    Computer::await_cluster(&[&hq, &shop]);
    shop.stop();
    hq.send("far@shop,near@shop x");
    let profile = hq.add_user("ann");
    let acts = [
        ("queue_set", "queue set orders --label a\u{1b}[2J\u{202e}b".to_owned()),
        ("queue_grant", "queue grant orders ann peek".into()),
        ("computer_deny", "computer deny ann create".into()),
        ("move", format!("move orders orders;poison --lookup {lookup}")),
        ("requeue", "requeue orders;poison --all".into()),
        ("queue_purge", "queue purge orders --yes".into()),
        ("topic_create", "topic create prices".into()),
        ("topic_subscribe", "topic subscribe prices orders".into()),
        ("topic_unsubscribe", "topic unsubscribe prices orders".into()),
        ("topic_delete", "topic delete prices --yes".into()),
        ("outgoing_pause", "outgoing pause far@shop".into()),
        ("outgoing_resume", "outgoing resume far@shop".into()),
        ("outgoing_redirect", "outgoing redirect far@shop near@shop".into()),
        ("outgoing_purge", "outgoing purge near@shop --yes".into()),
        ("computer_set", "computer set --audit-retention 30d".into()),
        ("invite", "invite depot --out depot.invite".into()),
        ("computer_remove", "computer remove shop --yes".into()),
        (
            "plugin_load",
            format!("plugin load {plugin} --set r.label=hunter2 --set r.redirect=orders@hq"),
        ),
        ("plugin_unload", "plugin unload by-content".into()),
        ("backup", "backup backup".into()),
        ("user_token", "user token ann".into()),
        ("user_revoke_tokens", "user revoke-tokens ann".into()),
        ("user_remove", "user remove ann".into()),
        ("queue_delete", "queue delete orders --yes".into()),
    ];
    let printed = Vec::from_iter(acts.iter().map(|(_, line)| hq.run(line).text()));
    hq.refuses(&format!("plugin load {plugin} --set r.nonsense=hunter2"), "invalid_plugin");
    assert_says(&hq.refuses("computer set --audit-retention 1h", "invalid_argument"), &["30 days"]);
    let log = hq.log();
    hq.crash_and_restart();

    let records = hq.json("audit");
    let expected =
        ["queue_create", "invite", "user_add"].into_iter().chain(acts.iter().map(|it| it.0));
    let expected = Vec::from_iter(expected.chain(["plugin_load", "computer_set"]));
    assert_eq!(column(&records, "action"), expected);
    let purge = only(&records, "queue_purge", "done");
    assert_has(&purge, json!({ "computer": "hq", "user": "admin@hq", "detail": "messages=3" }));
    assert_has(&purge["from"], json!({ "way": "data_directory", "relayed_by": null }));
    assert_eq!(purge["target"], r"hq\private$\orders");
    assert_says(text(&only(&records, "plugin_load", "done")["detail"]), &["r.label", "sha256="]);
    assert_eq!(only(&records, "plugin_load", "refused")["error"], "invalid_plugin");
    only(&records, "backup", "begun");

    let events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let logged = Vec::from_iter(events.filter(|event| event["message"] == "audit"));
    assert_eq!(logged.len(), records.len());
    logged.iter().zip(&records).for_each(|(event, record)| assert_has(event, record.clone()));

    let table = hq.run("audit --since 1h").text();
    assert_says(&table, &["ACTION", "data directory", "refused: invalid_argument", r"\u{202e}"]);
    let profile: toml::Table = fs::read_to_string(profile).unwrap().parse().unwrap();
    let all = format!("{table}{log}{}", hq.run("audit --json").text());
    let (secret, token) = (profile["secret"].as_str().unwrap(), printed[20].trim());
    assert!(token.starts_with("postroad_"));
    for hidden in [secret, token, "hunter2", "top-secret-body", "\u{1b}", "\u{202e}"] {
        assert!(!all.contains(hidden), "{hidden:?}");
    }
    assert_eq!(hq.json("audit --since 0s"), Vec::<Value>::new());
}

#[test]
fn a_record_says_where_its_request_came_from_and_the_fleets_are_merged() {
    let hq = Computer::alone();
    let (shop, gone) = (hq.invite("shop", "").started(), hq.invite("gone", "").started());
    Computer::await_cluster(&[&hq, &shop, &gone]);
    let (profile, api) = (hq.add_user("ann"), Api::new(&hq, "admin"));
    let as_ann = |line: &str| postroad(line).arg("--profile").arg(&profile);
    as_ann("queue create first").run();
    api.call("PUT queues/second@shop");
    as_ann("queue purge second@shop --yes").fails(1, "access_denied");
    as_ann("audit").fails(1, "access_denied");
    let link = hq.one("console")["url"].take();
    let sign_in =
        || WEB.post(hq.url("/console/sign-in")).bearer_auth(text(&link).split_once('=').unwrap().1);
    let session = succeeds(sign_in())["token"].take();
    succeeds(WEB.delete(hq.url("/v1/queues/first")).bearer_auth(text(&session)));
    fails(sign_in(), 401, "invalid_credentials");
    gone.kill();
    wait_until("gone to be missed", || hq.one("computer show gone")["reachable"] == false);

    hq.run("role grant ann viewer");
    eventually(|| shop.json("role list").len(), 1);
    let ran = as_ann("audit --all-computers --json").output().expect(1);
    assert_has(
        &ran.complaints()[0],
        json!({ "computer": "gone", "error": "computer_unreachable" }),
    );
    let records = ran.items();
    assert!(column(&records, "at").is_sorted());
    let id = hq.one("user tokens admin")["id"].take();
    let rows = records.iter().skip_while(|it| it["action"] != "queue_create").map(|it| {
        let (from, fields) = (&it["from"], ["computer", "user", "action"].map(|name| &it[name]));
        json!([fields, from["way"], from["address"], from["token"], from["relayed_by"]])
    });
    let here = "127.0.0.1";
    assert_eq!(
        Vec::from_iter(rows),
        [
            json!([["hq", "ann@hq", "queue_create"], "network", here, null, null]),
            json!([["shop", "admin@hq", "queue_create"], "http", here, id, "hq"]),
            json!([["shop", "ann@hq", "queue_purge"], "network", here, null, "hq"]),
            json!([["hq", "ann@hq", "audit"], "network", here, null, null]),
            json!([["hq", "admin@hq", "console"], "data_directory", null, null, null]),
            json!([["hq", "admin@hq", "queue_delete"], "console", here, null, null]),
            json!([["hq", null, "sign_in"], "console", here, null, null]),
            json!([["hq", "admin@hq", "role_grant"], "data_directory", null, null, null]),
        ]
    );

    let page = api.call("GET audit?all_computers=true&limit=8");
    assert_eq!(page["unasked"][0]["computer"], "gone");
    let rest = api.call(&format!("GET audit?all_computers=true&after={}", text(&page["next"])));
    let both = [&page, &rest].map(|it| it["records"].as_array().unwrap().clone()).concat();
    assert!(rest["next"].is_null() && both.iter().rev().eq(&records));
    for query in ["limit=0", "after=hq", "since_seconds=-1", "computer=hq&all_computers=true"] {
        fails(api.request(&format!("GET audit?{query}")), 400, "invalid_argument");
    }
}

#[tokio::test]
async fn a_long_trail_is_read_in_pages_and_failed_sign_ins_are_counted() {
    let hq = Computer::alone();
    let client = hq.client().await;
    client.create_queue("orders", QueueOptions::new()).await.unwrap();
    let sets = (0..2100).map(|quota| client.set_queue("orders", QueueOptions::new().quota(quota)));
    futures_util::future::try_join_all(sets).await.unwrap();
    let details = hq.json("audit");
    assert_eq!(BTreeSet::from_iter(column(&details, "detail")).len(), 2101);
    assert_eq!(hq.run("audit").text().matches("queue_set").count(), 2100);

    let (profile, url) = (hq.add_user("ann"), hq.url("/v1/identity"));
    let stale = fs::read_to_string(profile).unwrap().replace("postroad_", "postroad_x");
    postroad("queue list --profile").arg(hq.write("stale", stale)).fails(1, "invalid_credentials");
    let guess = move |number| fails(WEB.get(&url).bearer_auth(number), 401, "invalid_credentials");
    tokio::task::spawn_blocking(move || (0..200).map(guess).for_each(drop)).await.unwrap();
    let mut trail = client.audit(AuditOptions::new().newest_first(true).page(1)).await.unwrap();
    for expected in ["sign_in hq 200", "sign_in ann@hq 1", "user_add ann 1"] {
        let record = trail.next().await.unwrap().unwrap();
        assert_eq!(format!("{} {} {}", record.action, record.target, record.count), expected);
    }
    let lines = hq.log();
    let mut logged = lines.lines().filter_map(|line| line.split_once(" audit {")).map(|it| it.1);
    let last: Value = serde_json::from_str(&format!("{{{}", logged.next_back().unwrap())).unwrap();
    assert_has(&last, json!({ "action": "sign_in", "count": 1 }));
}

#[test]
fn the_backup_of_a_stopped_computer_and_a_restore_are_recorded() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    hq.stop();
    hq.run("backup backup");
    for _ in 0..2 {
        hq.start();
        assert_eq!(column(&hq.json("audit"), "action"), ["queue_create", "backup"]);
        hq.stop();
    }
    fs::remove_dir_all(hq.data()).unwrap();
    hq.run("restore backup");
    hq.start();
    hq.run("queue delete orders --yes");
    let records = hq.json("audit");
    assert_eq!(column(&records, "action"), ["queue_create", "restore", "queue_delete"]);
    assert_eq!(records[1]["from"]["way"], "offline");
}

#[test]
fn the_trail_and_tokens_outlive_a_leader() {
    let replicas = Replicas::three();
    let leader = replicas.leader();
    let follower = replicas.beside(leader)[0];
    let (kept, revoked) = (Api::new(leader, "admin"), Api::new(leader, "admin"));
    kept.through(follower).call("PUT queues/orders");
    let id = leader.json("user tokens admin")[1]["id"].take();
    follower.run(&format!("user revoke-tokens admin --id {}", text(&id)));
    replicas.await_whole();
    follower.run("backup backup");
    leader.kill();
    replicas.leader();

    let records = follower.json("audit");
    assert_eq!(records.iter().filter(|it| it["action"] == "replica_invite").count(), 2);
    let from = &only(&records, "queue_create", "done")["from"];
    assert_has(from, json!({ "way": "http", "address": "127.0.0.1" }));
    assert_says(text(&only(&records, "backup", "done")["detail"]), &[&follower.name]);
    kept.through(follower).call("GET identity");
    let refused = revoked.through(follower).request("GET identity");
    assert_says(&fails(refused, 401, "invalid_credentials"), &["revoked"]);
}

#[test]
fn the_console_shows_the_trail_a_page_at_a_time() {
    let hq = Computer::alone();
    let shop = hq.invite("shop7", "").started();
    Computer::await_cluster(&[&hq, &shop]);
    let (api, profile) = (Api::new(&hq, "admin"), hq.add_user("night"));
    (0..100).for_each(|number| drop(api.call(&format!("PUT queues/q{number}"))));
    api.call_with("PUT queues/orders@shop7", json!({ "label": "<img src=x>", "retry_limit": 5 }));
    hq.run("queue grant orders@shop7 till@shop7 receive");
    for _ in 0..3 {
        postroad("queue purge orders@shop7 --yes --profile")
            .arg(&profile)
            .fails(1, "access_denied");
    }
    let mut browser = Browser::start();
    browser.open(text(&hq.one("console")["url"]));
    browser.press("Audit trail");
    let shown = browser.sees("main", &["<img src=x>", "access denied, 3 times", "night@hq", "q99"]);
    assert!(!shown.contains("user_add"));
    browser.screenshot("audit");
    browser.press("Older");
    assert!(!browser.sees("main", &["user_add"]).contains("q99"));
    shop.kill();
    browser.press("Newest");
    browser.sees("main", &["shop7 are missing", "q99"]);
}
