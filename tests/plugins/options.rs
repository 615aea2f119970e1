//! Shadows, deadlines and quotas, as flags and in the configuration file, and what is shown of them.

use serde_json::json;

use super::{file, wasm};
use crate::support::{Computer, assert_has, assert_says};

#[test]
fn a_shadow_shows_what_it_would_have_done_and_the_plugin_in_use_shows_its_copies() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    hq.run("queue create audit");
    let load = format!(
        "plugin load {} --set 'admit=add n 1; count seen 1; copy audit'",
        wasm("scripted-router")
    );
    assert_says(&hq.run(&format!("{load} --name trial --shadow")).text(), &["as a shadow"]);
    hq.send("orders one");
    assert_eq!((hq.depth("orders"), hq.depth("audit")), (1, 0));
    let counted =
        json!({ "shadow": true, "decisions": { "copy": 1 }, "counters": { "seen": 1 }, "late": 0 });
    assert_has(&hq.one("plugin list"), counted);
    assert_says(&hq.run("plugin list").text(), &["SHADOW", "admit, arrive, route", "copy: 1"]);
    assert_says(&hq.refuses("plugin state trial", "plugin_not_found"), &["trial+shadow"]);
    assert_eq!(hq.one("plugin state trial+shadow")["text"], "1");

    let defaults = json!({ "shadow": false, "deadline_seconds": 5.0, "state_quota": 16 << 20 });
    assert_has(&hq.one(&format!("{load} --name trial")), defaults);
    assert!(hq.json("plugin state").is_empty());
    let listed = hq.run("plugin list").text();
    assert!(!listed.contains("SHADOW") && !listed.contains("LATE"), "{listed}");
    hq.refuses(&format!("{load} --name trial --shadow"), "invalid_argument");

    hq.send("orders two");
    assert_eq!(hq.messages("audit")[0]["copy_of"], r"hq\private$\orders");
    assert_eq!(hq.messages("orders")[1].get("copy_of"), Some(&json!(null)));
    assert_says(&hq.run("receive audit").text(), &["copy of", r"hq\private$\orders"]);
}

#[test]
fn limits_are_given_as_flags_and_late_calls_are_listed() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    let load = format!(
        "plugin load {} --set wanted=admit --set admit=loop --fuel 2000000000",
        wasm("scripted-router")
    );
    assert_says(&hq.refuses(&format!("{load} --deadline 2m"), "invalid_plugin"), &["deadline"]);
    assert_says(
        &hq.refuses(&format!("{load} --state-quota 1GiB"), "invalid_plugin"),
        &["state quota"],
    );
    hq.command(&format!("{load} --deadline 5")).fails(2, "usage");

    hq.run(&format!("{load} --shadow --deadline 20ms --state-quota 2KiB"));
    hq.send("orders one");
    let expected = json!({ "deadline_seconds": 0.02, "state_quota": 2048, "late": 1, "faults": 0 });
    assert_has(&hq.one("plugin list"), expected);
    assert_says(&hq.run("plugin list").text(), &["LATE"]);
}

#[test]
fn the_configuration_file_has_the_same_options() {
    let hq = Computer::founder("hq");
    let configure = |keys: &str| {
        let table = format!("[[plugin]]\nfile = '{}'\n{keys}", file("faulty-router").display());
        hq.set_flags(&format!("--config '{}'", hq.write("postroad.toml", table).display()));
    };
    configure("deadline = 5");
    assert_says(&hq.serve().fails(1, "invalid_configuration"), &["line 1", "like 500ms"]);

    configure("deadline = '250ms'\nstate_quota = 4096\nshadow = true");
    hq.start();
    assert_has(
        &hq.one("plugin list"),
        json!({ "deadline_seconds": 0.25, "state_quota": 4096, "shadow": true }),
    );

    hq.run(&format!("plugin load {} --name guard", wasm("faulty-router")));
    hq.kill();
    configure("name = 'guard'\nshadow = true");
    assert_says(&hq.serve().fails(1, "invalid_configuration"), &["shadow guard", "in use"]);
}
