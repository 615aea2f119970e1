//! Plugins on running computers, and the commands that make them.

mod arrival;
mod caching;
mod compiling;
mod editing;
mod fail_closed;
mod isolation;
mod links;
mod options;
mod replay;
pub(crate) mod state;
mod state_commands;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};

use crate::support::{
    Chain, Computer, assert_has, assert_says, column, eventually, postroad, repository, wait_until,
};

pub(crate) static SOURCES: LazyLock<PathBuf> = LazyLock::new(|| repository().join("plugins"));

pub(crate) static BUILT: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let built = postroad_plugin::build(&SOURCES, true);
    built.unwrap_or_else(|error| panic!("{error} (or run scripts/setup)"))
});

/// The path of a component from `plugins/`, quoted for a command.
pub(crate) fn wasm(name: &str) -> String {
    format!("'{}'", file(name).display())
}

fn file(name: &str) -> &'static Path {
    BUILT.iter().find(|path| path.file_stem().unwrap() == name).unwrap()
}

/// It does as a message's label says: see `plugins/testing/faulty-router`.
fn load_faulty(computer: &Computer, flags: &str) -> Value {
    computer.one(&format!("plugin load {} {flags}", wasm("faulty-router")))
}

/// It obeys the script in a header or a setting: see `plugins/testing/scripted-router`.
pub(crate) fn load_scripted(computer: &Computer, flags: &str) {
    computer.run(&format!("plugin load {} {flags}", wasm("scripted-router")));
}

/// What the scripted router makes of a text with values like `{state:n}`, by a send to `orders`.
pub(crate) fn evaluate(computer: &Computer, script: &str, text: &str) -> String {
    let send = format!("send orders x --header 'admit={script}; reject <{text}>'");
    computer.refuses(&send, "plugin_refused").split(['<', '>']).nth(1).unwrap().to_owned()
}

fn texts(messages: &[Value]) -> Vec<&str> {
    column(messages, "text")
}

/// The codes of what `health` says about plugins.
fn problem_codes(computer: &Computer) -> Vec<String> {
    let health = computer.command("health --json").output().items().remove(0);
    let codes = column(health["problems"].as_array().unwrap(), "warning").into_iter();
    codes.filter(|code| code.starts_with("plugin_")).map(str::to_owned).collect()
}

#[test]
fn an_author_goes_from_nothing_to_a_loaded_plugin() {
    // In the directory of the shipped plugins and with their versions, to reuse their build.
    LazyLock::force(&BUILT);
    let target = SOURCES.join("target");
    let scratch = tempfile::tempdir_in(&target).unwrap();
    let command = |arguments: &str| {
        let toolchain = std::env::var_os(postroad_plugin::TOOLCHAIN_VARIABLE).unwrap_or_default();
        postroad(arguments)
            .current_dir(&scratch)
            .env("CARGO_TARGET_DIR", &target)
            .env(postroad_plugin::TOOLCHAIN_VARIABLE, toolchain)
    };
    let advice = command("plugin new My_Router").run().text();
    assert_says(&advice, &["plugin build My_Router", "plugin test My_Router/my-router.wasm"]);
    assert_says(&command("plugin new My_Router").fails(1, "invalid_argument"), &["not empty"]);
    let path = |name: &str| scratch.path().join("My_Router").join(name);
    fs::copy(SOURCES.join("Cargo.lock"), path("Cargo.lock")).unwrap();

    assert_eq!(command("plugin build My_Router").json()[0]["file"], "My_Router/my-router.wasm");
    let shown = command("plugin test My_Router/my-router.wasm").run().text();
    assert_says(&shown, &["route: via south  [fuel ", "info: north has 5000", "4 cases passed"]);

    fs::write(path("wrong.toml"), "[[case]]\nadmit = 'reject'").unwrap();
    let wrong = command("plugin test My_Router/my-router.wasm My_Router/wrong.toml").output();
    assert_says(&wrong.expect(1).text(), &["FAIL", "admit: default", "expected `reject`"]);

    let hq = Computer::alone();
    hq.run("queue create orders");
    hq.command("plugin load --set urgent-queue=urgent").arg(path("my-router.wasm")).run();
    let missing = hq.refuses("send orders early --label urgent", "queue_not_found");
    assert_says(&missing, &["a plugin redirected", "urgent"]);
    hq.run("queue create urgent");
    hq.send("orders one --label 'urgent order'");
    hq.send("orders two");
    assert_eq!(texts(&hq.messages("urgent")), ["one"]);
    assert_eq!(texts(&hq.messages("orders")), ["two"]);

    fs::write(path("src/lib.rs"), "fn broken(").unwrap();
    assert_says(&command("plugin build My_Router").fails(1, "build_failed"), &["delimiter"]);
}

#[test]
fn building_without_rust_or_its_target_says_how_to_get_them() {
    let scratch = tempfile::tempdir().unwrap();
    let command = |arguments: &str| {
        postroad(arguments).current_dir(&scratch).env(postroad_plugin::TOOLCHAIN_VARIABLE, "rust")
    };
    assert_says(&command("plugin build").fails(1, "build_failed"), &["no Cargo.toml"]);
    command("plugin new audit --kind report-policy").run();
    assert_says(&command("plugin build audit").fails(1, "build_failed"), &["install Rust"]);

    // A rustc whose answer to `--print target-libdir` is no directory.
    fs::create_dir_all(scratch.path().join("rust/bin")).unwrap();
    std::os::unix::fs::symlink("/bin/echo", scratch.path().join("rust/bin/rustc")).unwrap();
    let advice = command("plugin build audit").fails(1, "build_failed");
    assert_says(&advice, &["rustup target add wasm32-unknown-unknown"]);
}

#[test]
fn a_fault_on_a_router_costs_one_message() {
    let Chain { a, r, b } = Chain::start();
    b.run("queue create orders");
    b.run("queue create payments --transactional");
    load_faulty(&r, "--name guard");

    let causes = [
        ("route trap", "told to trap"),
        ("route loop", "ran out of fuel"),
        ("route hog", "64.0 MiB of memory"),
        ("route flood", "called the host too often"),
        ("route via mars", "`mars` is not among the next hops"),
        ("route reject not today", "not today"),
    ];
    for (label, _) in causes {
        a.send("orders@b before");
        a.send(&format!("orders@b faulty --label '{label}'"));
    }
    a.send("orders@b last");
    let dead = a.await_messages("system:deadletter", causes.len() as u64);
    for (label, cause) in causes {
        let letter = dead.iter().find(|letter| letter["label"] == label).unwrap();
        assert_has(letter, json!({ "class": "nack_plugin_refused", "in_doubt": false }));
        assert_says(letter["reason"].as_str().unwrap(), &["plugin guard on r", cause]);
    }
    assert_eq!(texts(&b.await_messages("orders", 7)), [&["before"; 6][..], &["last"]].concat());
    assert_eq!(r.one("plugin list")["faults"], 5);
    assert_says(&r.log(), &["plugin guard ran out of fuel"]);
    assert!(r.log().lines().count() < 200);

    a.send("payments@b one --transactional");
    a.send("payments@b two --transactional --label 'route trap'");
    a.send("payments@b three --transactional");
    assert_eq!(texts(&b.await_messages("payments", 2)), ["one", "three"]);
    assert_eq!(texts(&a.await_messages("system:deadxact", 1)), ["two"]);
}

#[test]
fn admission_fails_the_send_and_grants_no_right() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    hq.run("queue create private");
    hq.run("queue deny private clerk@hq send");
    load_faulty(&hq, "--name guard");
    let refusal =
        |label: &str, error| hq.refuses(&format!("send orders x --label '{label}'"), error);
    assert_says(&refusal("admit reject too late", "plugin_refused"), &["guard", "too late"]);
    assert_says(&refusal("admit trap", "plugin_refused"), &["guard", "told to trap"]);
    refusal("admit redirect orders:journal", "plugin_refused");
    refusal("admit redirect nowhere", "queue_not_found");

    let clerk = hq.add_user("clerk");
    let as_clerk = |arguments: &str| postroad(arguments).arg("--profile").arg(&clerk);
    as_clerk("send orders x --label 'admit redirect private'").fails(1, "access_denied");
    as_clerk("send orders fine").run();
    assert_eq!(texts(&hq.messages("orders")), ["fine"]);
    assert_eq!(hq.depth("private"), 0);

    let load = format!("plugin load {} --name guard", wasm("faulty-reports"));
    for arguments in [&load, "plugin unload guard", "plugin list"] {
        as_clerk(arguments).fails(1, "access_denied");
    }
    assert_has(&hq.one("plugin list"), json!({ "kind": "router", "calls": 6, "faults": 2 }));
}

#[test]
fn a_refused_load_leaves_the_old_plugin_and_a_restart_keeps_it() {
    let hq = Computer::alone();
    hq.run("queue create orders");
    // Padded with a custom section, so that it travels in several parts.
    let mut large = fs::read(file("faulty-router")).unwrap();
    large.extend([0, 0x80, 0x80, 0x80, 0x03]);
    large.resize(large.len() + (6 << 20), 0);
    hq.write("guard.wasm", &large);
    let loaded = hq.one("plugin load guard.wasm --set 'otherwise=admit reject closed' --order -3");
    assert_eq!(loaded["sha256"], postroad_plugin::Component::digest(&large));

    hq.write("guard.wasm", b"\0asm\x0d\0\x01\0");
    assert_says(&hq.refuses("plugin load guard.wasm", "invalid_plugin"), &["exports nothing"]);
    hq.write("guard.wasm", "fn main() {}");
    assert_says(&hq.refuses("plugin load guard.wasm", "invalid_plugin"), &["not WebAssembly"]);
    let misconfigured = format!("plugin load {} --name guard --set x=1", wasm("faulty-router"));
    assert_says(&hq.refuses(&misconfigured, "invalid_plugin"), &["`x` is not a setting"]);
    assert_says(&hq.refuses("send orders x", "plugin_refused"), &["closed"]);

    hq.crash_and_restart();
    assert_eq!(hq.one("plugin list"), loaded);
    assert_says(&hq.refuses("send orders x", "plugin_refused"), &["closed"]);

    hq.run("plugin unload guard");
    hq.refuses("plugin unload guard", "plugin_not_found");
    hq.send("orders x");
    hq.crash_and_restart();
    assert!(hq.json("plugin list").is_empty());
}

#[test]
fn swapping_under_load_loses_and_reorders_nothing() {
    let Chain { a, r, b } = Chain::start();
    b.run("queue create payments --transactional");
    b.run("queue create orders");
    load_faulty(&r, "");
    let mut senders = ["orders@b", "payments@b --transactional --batch 10"]
        .map(|to| a.command(&format!("send {to} --lines")).spawn());
    let mut sent = Vec::new();
    std::thread::scope(|scope| {
        let swaps = scope.spawn(|| {
            for order in 1..=3 {
                r.run(&format!(
                    "plugin load {} --order {order} --computer a,r",
                    wasm("faulty-router")
                ));
            }
        });
        while !swaps.is_finished() && sent.len() < 50_000 {
            let batch: Vec<_> = (sent.len()..sent.len() + 10).map(|n| n.to_string()).collect();
            for sender in &mut senders {
                sender.write(batch.join("\n") + "\n");
                batch.iter().for_each(|_| drop(sender.line()));
            }
            sent.extend(batch);
        }
    });
    senders.into_iter().for_each(|sender| drop(sender.finish().expect(0)));
    for queue in ["orders", "payments"] {
        assert_eq!(texts(&b.await_messages(queue, sent.len() as u64)), sent);
    }
    let listed = r.json("plugin list --all-computers");
    assert_eq!(column(&listed, "computer"), ["a", "r"]);
    listed.iter().for_each(|plugin| assert_has(plugin, json!({ "order": 3, "faults": 0 })));
}

#[test]
fn a_delay_holds_a_lane_but_not_other_messages_and_ends_with_its_plugin() {
    let Chain { a, r, b } = Chain::start();
    b.run("queue create payments --transactional");
    b.run("queue create orders");
    load_faulty(&r, "--name night");
    for to in ["payments@b --transactional", "orders@b"] {
        a.send(&format!("{to} one"));
        a.send(&format!("{to} two --label 'route delay 3600000'"));
        a.send(&format!("{to} three"));
    }
    assert_eq!(texts(&b.await_messages("orders", 2)), ["one", "three"]);
    let unsent =
        || r.json("outgoing list").iter().map(|q| q["unsent"].as_u64().unwrap()).sum::<u64>();
    eventually(unsent, 3);
    assert_eq!(texts(&b.await_messages("payments", 1)), ["one"]);

    r.run("plugin unload night");
    assert_eq!(texts(&b.await_messages("payments", 3)), ["one", "two", "three"]);
    assert_eq!(texts(&b.await_messages("orders", 3)), ["one", "three", "two"]);

    load_faulty(&r, "");
    let until = SystemTime::now() + Duration::from_secs(1);
    let until_ms = until.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis();
    a.send(&format!("payments@b four --transactional --label 'route until {until_ms}'"));
    a.send("payments@b five --transactional");
    let payments = b.await_messages("payments", 5);
    assert_eq!(texts(&payments[3..]), ["four", "five"]);
    let arrived: postroad_model::Timestamp =
        payments[3]["arrived_at"].as_str().unwrap().parse().unwrap();
    assert!(u128::from(arrived.as_micros()) >= until_ms * 1000);
}

#[test]
fn diverted_transactional_messages_keep_their_order() {
    let r = Computer::founder("r").started();
    let s = r.invite("s", "--router");
    let [a, b] = ["a", "b"].map(|name| r.invite(name, "").flags("--via r --via s"));
    Computer::start_all(&[&s, &a, &b]);
    Computer::await_cluster(&[&r, &s, &a, &b]);
    b.run("queue create payments --transactional");
    load_faulty(&a, "");

    // The diverted message is held up on its way, so those behind it get to the target first.
    load_faulty(&s, "--name slow --set 'otherwise=route delay 3600000'");
    a.send("payments@b one --transactional --label first");
    b.await_messages("payments", 1);
    load_faulty(&a, "--set 'otherwise=route via s'");
    a.send("payments@b two --transactional --label second");
    wait_until("s to hold it", || s.json("outgoing list").iter().any(|q| q["unsent"] != 0));
    a.send("payments@b three --transactional --label 'route via r'");
    wait_until("r to pass it on", || {
        a.json("outgoing list").iter().any(|queue| queue["unacknowledged"] == 2)
    });
    assert_eq!(b.depth("payments"), 1);

    s.run("plugin unload slow");
    assert_eq!(texts(&b.await_messages("payments", 3)), ["one", "two", "three"]);
}

#[test]
fn reports_are_gathered_centrally_and_a_failed_policy_gives_way() {
    let Chain { a, r, b } = Chain::start();
    b.run("queue create orders");
    r.run("queue create central");
    for computer in [&a, &r, &b] {
        computer.run("queue create reports");
        computer.run("computer set --report-queue reports");
    }
    r.run(&format!(
        "plugin load {} --all-computers --set queue=central@r",
        wasm("central-reports")
    ));
    a.send("orders@b one --trace");
    let central = r.await_messages("central", 4);
    assert!(!column(&central, "label").contains(&"Report Message Conflict"));
    assert_eq!([&a, &r, &b].map(|computer| computer.depth("reports")), [0; 3]);

    b.run(&format!("plugin load {} --order -1", wasm("faulty-reports")));
    a.send("orders@b two --trace --label 'report trap'");
    r.await_messages("central", 7);
    assert_says(a.await_messages("reports", 1)[0]["label"].as_str().unwrap(), &["received by b"]);
    assert_eq!(b.await_messages("reports", 1)[0]["label"], "Report Message Conflict");
    assert_eq!(texts(&b.messages("orders")), ["one", "two"]);
    assert_eq!(problem_codes(&b), ["plugin_faults"]);
}

#[test]
fn the_configuration_file_names_plugins() {
    let hq = Computer::founder("hq");
    hq.write("guard.wasm", fs::read(file("faulty-router")).unwrap());
    let configure = |text: &str| {
        let path = hq.write("postroad.toml", format!("log_level = 'info'\n{text}"));
        hq.set_flags(&format!("--config '{}'", path.display()));
    };
    for (text, complaint) in [
        ("[plugin]\nfile = 'guard.wasm'", "line 2: begin each plugin with a line [[plugin]]"),
        ("[[plugins]]\nfile = 'guard.wasm'", "line 2: begin each plugin with a line [[plugin]]"),
        ("[[plugin]]\nfile = 'guard.wasm'\nodrer = 1", "line 4: unknown field `odrer`"),
        ("[[plugin]]\nfile = 'absent.wasm'", "line 2: cannot read"),
        ("[[plugin]]\nfile = 'guard.wasm'\nsettings.x = 1", "`x` is not a setting"),
        ("[[plugin]]\nfile = 'guard.wasm'\n[[plugin]]\nfile = 'guard.wasm'", "line 4: two plugins"),
    ] {
        configure(text);
        assert_says(&hq.serve().arg("--check").fails(1, "invalid_configuration"), &[complaint]);
    }

    configure(
        "[[plugin]]\nfile = 'guard.wasm'\norder = 5\nmemory = '8MiB'\n\
         [plugin.settings]\notherwise = 'admit reject closed'",
    );
    hq.start();
    hq.run("queue create orders");
    assert_says(&hq.refuses("send orders x", "plugin_refused"), &["guard", "closed"]);
    let expected =
        json!({ "name": "guard", "order": 5, "memory_bytes": 8 << 20, "loaded_at": null });
    assert_has(&hq.one("plugin list"), expected);
    for change in ["plugin unload guard", "plugin load guard.wasm"] {
        assert_says(&hq.refuses(change, "unsupported_operation"), &["configuration file"]);
    }

    configure("");
    hq.restart();
    hq.send("orders x");

    // The file wins over a stored plugin of the same name, which can still be unloaded.
    hq.run(&format!("plugin load {} --name guard", wasm("faulty-reports")));
    configure("[[plugin]]\nfile = 'guard.wasm'");
    hq.restart();
    let listed = hq.json("plugin list");
    assert_eq!(column(&listed, "kind"), ["router", "report-policy"]);
    assert_says(listed[1]["error"].as_str().unwrap(), &["configuration file"]);
    assert_eq!(problem_codes(&hq), ["plugin_replaced"]);
    hq.run("plugin unload guard");
    assert_eq!(hq.one("plugin list"), listed[0]);
    assert!(problem_codes(&hq).is_empty());
}

#[test]
fn a_router_is_told_each_hops_backlog_over_all_queues() {
    let Chain { a, r: _r, b } = Chain::start();
    b.run("queue create orders");
    load_faulty(&a, "");
    for queue in ["stock", "stock", "returns"] {
        a.send(&format!("{queue}@b x --label 'route delay 3600000'"));
    }
    let waits = |queue: &Value| queue["state"] == "waiting" && queue["unsent"] != 0;
    eventually(|| a.json("outgoing list").iter().filter(|queue| waits(queue)).count(), 2);
    a.send("orders@b x --label 'route hops'");
    let reason = a.await_messages("system:deadletter", 1)[0]["reason"].to_string();
    assert_says(&reason, &[": r ", " true 4 true"]);
}

#[test]
fn the_demo_routes_by_label() {
    LazyLock::force(&BUILT);
    let mut rows = postroad("demo --plugins").arg(&*SOURCES).json();
    rows.retain(|row| row["step"] == "routed");
    assert_eq!(column(&rows, "label"), ["order 3", "urgent order 4"]);
    assert_eq!(column(&rows, "queue"), [r"hq\private$\orders", r"hq\private$\urgent"]);
}
