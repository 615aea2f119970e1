//! `plugin state`, and the client's calls behind it.

use serde_json::json;

use super::wasm;
use crate::support::{Chain, Computer, assert_has, assert_says, column, numbered, postroad};

/// Loads a plugin that obeys the header `admit`, or else this script.
fn load(computer: &Computer, flags: &str, script: &str) {
    let component = wasm("scripted-router");
    computer.run(&format!("plugin load {component} --set 'admit={script}' {flags}"));
}

fn keys(computer: &Computer, arguments: &str) -> Vec<String> {
    let entries = computer.json(&format!("plugin state {arguments}"));
    column(&entries, "key").into_iter().map(Into::into).collect()
}

#[test]
fn a_state_is_listed_shown_and_cleared_only_with_consent() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    load(&hq, "--name keeper", "add till/{label} 1 3600000; set last {body}");
    assert_says(&hq.run("plugin state").text(), &["No plugin has state."]);
    assert_says(&hq.run("plugin state keeper").text(), &["It has no keys."]);
    for label in ["a", "b", "a"] {
        hq.send(&format!("orders 'café\x1b[2J' --label {label}"));
    }

    assert_has(&hq.one("plugin state"), json!({ "plugin": "keeper", "keys": 3 }));
    let entries = hq.json("plugin state keeper");
    let last =
        json!({ "key": "last", "text": "café\x1b[2J", "value_base64": null, "expires_at": null });
    assert_eq!(entries[0], last);
    assert_has(&entries[1], json!({ "key": "till/a", "text": "2" }));
    assert!(entries[1]["expires_at"].is_string());
    assert_says(&hq.run("plugin state keeper").text(), &["EXPIRES", r"café\u{1b}[2J"]);
    assert_eq!(keys(&hq, "keeper --prefix till/"), ["till/a", "till/b"]);

    assert_says(&hq.refuses("plugin state keeper --clear", "not_confirmed"), &["3 keys", "--yes"]);
    hq.refuses("plugin state keeper --clear --key last", "not_confirmed");
    hq.refuses("plugin state kepeer", "plugin_not_found");
    hq.refuses("plugin state kepeer --clear --yes", "plugin_not_found");
    for wrong in ["--clear", "keeper --key last", "keeper --clear --yes --prefix till/"] {
        hq.command(&format!("plugin state {wrong}")).fails(2, "usage");
    }
    assert_eq!(hq.one("plugin state keeper --clear --key till/ --yes")["cleared"], 0);
    assert_eq!(hq.one("plugin state keeper --clear --key till/a --yes")["cleared"], 1);

    hq.run("plugin unload keeper");
    assert_eq!(keys(&hq, "keeper"), ["last", "till/b"]);
    assert_eq!(
        hq.one("plugin state keeper --clear --yes"),
        json!({ "plugin": "keeper", "cleared": 2 })
    );
    assert!(hq.json("plugin state").is_empty());
}

#[test]
fn many_keys_are_read_in_pages_and_only_by_an_administrator() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    load(&hq, "--name keeper", "set a{body} 1; set b{body} 1; set c{body} 1");
    hq.command("send orders --lines").stdin(numbered(0..300)).run();
    let (all, some) = (keys(&hq, "keeper"), keys(&hq, "keeper --prefix b"));
    assert!(all.len() == 900 && all.is_sorted_by(|a, b| a < b), "{all:?}");
    assert_eq!(some, all[300..600]);

    let profile = hq.add_user("clerk");
    for action in ["", "keeper", "keeper --clear --yes"] {
        let command = postroad(&format!("plugin state {action} --profile")).arg(&profile);
        command.fails(1, "access_denied");
    }
}

#[test]
fn states_are_managed_on_other_computers() {
    let Chain { a, r, b } = Chain::start();
    b.run("queue create orders");
    load(&r, "--name keeper --all-computers", "set from {computer}");
    [&a, &r].iter().for_each(|computer| drop(computer.send("orders@b one")));
    assert_eq!(column(&r.json("plugin state --all-computers"), "computer"), ["a", "r"]);
    assert_has(&r.one("plugin state keeper --computer a"), json!({ "computer": "a", "text": "a" }));
    let cleared = r.json("plugin state keeper --clear --yes --all-computers");
    assert_eq!(Vec::from_iter(cleared.iter().map(|it| &it["cleared"])), [1, 0, 1]);
    assert!(a.json("plugin state").is_empty());
}
