//! Starting, configuring and stopping a computer.

use std::{
    fs,
    io::{Read, Write},
    net::{TcpListener, TcpStream, UdpSocket},
    os::unix::fs::PermissionsExt,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Chain, Computer, assert_has, assert_says, column, postroad, scratch};

#[test]
fn three_computers_learn_of_each_other() {
    let Chain { a, r, b } = Chain::start();
    for computer in [&a, &r, &b] {
        let mut members = computer.json("computer list");
        members.sort_by_key(|member| member["name"].to_string());
        assert_eq!(column(&members, "name"), ["a", "b", "r"]);
        let version = env!("CARGO_PKG_VERSION");
        assert_has(
            &members[0],
            json!({ "router": false, "site": "default", "via": ["r"], "version": version }),
        );
        assert_has(&members[2], json!({ "router": true, "addresses": [r.quic()] }));
    }
    assert_eq!(a.one("ping b")["route"], json!(["a", "r", "b"]));
    assert_says(&a.run("computer list").text(), &["NAME", "ROUTER", &r.quic().to_string()]);
    assert_has(&a.one("computer show b"), json!({ "name": "b", "connected_to": ["r"] }));
    for computer in [&a, &r, &b] {
        let log = computer.log();
        assert!(
            !log.contains("WARN") && !log.contains("ERROR") && log.lines().count() < 10,
            "{log}"
        );
    }
}

#[test]
fn the_ready_line_names_the_ports_that_were_picked() {
    let hq = Computer::founder("hq").flags("--listen 127.0.0.1:0 --http 127.0.0.1:0");
    let ready = hq.start();
    let ["ready", "hq", quic, http] = ready.split(' ').collect::<Vec<_>>()[..] else {
        panic!("{ready}")
    };
    assert_eq!(hq.one("computer list")["addresses"], json!([quic.strip_prefix("quic=")]));

    let mut web = TcpStream::connect(http.strip_prefix("http=").unwrap()).unwrap();
    web.write_all(b"GET /healthz HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n")
        .unwrap();
    let mut answer = String::new();
    web.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
}

#[test]
fn either_signal_stops_a_computer_in_good_order() {
    let hq = Computer::founder("hq").flags("--log-format json --log-level debug").started();
    hq.run("queue create orders");
    for signal in [Signal::TERM, Signal::INT] {
        let id = hq.send("orders kept");
        hq.signal(signal);
        assert!(hq.await_exit().success());
        assert_says(
            &hq.refuses("queue list", "service_unavailable"),
            &["no computer is running", "postroad serve"],
        );
        hq.start();
        assert_eq!(hq.receive("orders")["id"], id);
    }
    let events: Vec<Value> =
        hq.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        !events.is_empty()
            && events
                .iter()
                .all(|event| event["level"].is_string() && event["message"].is_string())
    );
}

#[test]
fn flags_beat_variables_and_variables_beat_the_file() {
    let directory = scratch();
    let config = directory.path().join("postroad.toml");
    let text = "data = 'state'\nname = 'file'\nsite = 'file'\ndisk_floor = '2MiB'\nlink = { north = 10 }\n";
    fs::write(&config, text).unwrap();
    let check = |flags: &str| {
        let command = postroad(&format!("serve --check {flags}")).env("POSTROAD_CONFIG", &config);
        command
            .env("POSTROAD_NAME", "variable")
            .env("POSTROAD_SITE", "variable")
            .env("POSTROAD_DISK_FLOOR", "")
    };
    let data = directory.path().join("state");
    let expected = json!({ "name": "flag", "site": "variable", "disk_floor": 2 << 20, "data": data, "links": { "north": 10 } });
    assert_has(&check("--name flag").json()[0], expected);
    let elsewhere = directory.path().join("elsewhere");
    assert_has(&check("").env("POSTROAD_DATA", &elsewhere).json()[0], json!({ "data": elsewhere }));
    assert!(!data.exists() && !elsewhere.exists(), "--check made a directory");

    let warnings = check("--json")
        .env("POSTROAD_LISTN", "127.0.0.1:1")
        .env("POSTROAD_PORT", "1")
        .run()
        .complaints();
    assert_eq!(
        column(&warnings, "message"),
        ["POSTROAD_LISTN is not a setting; did you mean POSTROAD_LISTEN?"]
    );
}

#[test]
fn a_mistake_in_the_settings_is_named_with_its_place_and_a_suggestion() {
    let hq = Computer::blank("hq");
    for (line, says) in [
        ("lisen = '127.0.0.1:0'", "did you mean listen?"),
        ("disk-floor = 1", "did you mean disk_floor?"),
        ("links = { a = 1 }", "did you mean link?"),
        ("colour = 'red'", "the settings are data, name"),
        ("listen = 7801", "like 127.0.0.1:7801"),
        ("listen = ['127.0.0.1:1', '127.0.0.1:2']", "one value"),
        ("log_format = 'jsno'", "did you mean json?"),
        ("disk_floor = 'lots'", "like 4096, 64KiB or 1GiB"),
        ("init = 'maybe'", "true or false"),
        ("link = { north = 0 }", "from 1 to 999999"),
        ("site = 'far north'", "letters, digits"),
        ("site = north", "in quotes"),
        ("site = “north”", "typographic"),
        ("name = 'again'", "keep one"),
        ("[server]", "at the top"),
    ] {
        hq.write("postroad.toml", format!("# A comment\r\nname = 'hq'\r\n{line}\r\n"));
        let message = hq.refuses("serve --check --config postroad.toml", "invalid_configuration");
        assert_says(&message, &["postroad.toml line 3", says]);
    }
    let message =
        hq.command("serve --check").env("POSTROAD_HTTP", "80").fails(1, "invalid_configuration");
    assert_says(&message, &["POSTROAD_HTTP", "\"80\""]);
    assert_says(
        &hq.command("serve --check --listen 80").fails(2, "usage"),
        &["--listen", "\"80\""],
    );
    assert_says(&hq.refuses("serve --check --config missing.toml", "io"), &["missing.toml"]);
}

#[test]
fn the_sample_configuration_is_valid_however_it_is_saved() {
    let hq = Computer::blank("hq");
    let sample = include_str!("../config/postroad.toml").to_owned() + "site = 'north'\n";
    let windows = format!("\u{FEFF}{}", sample.replace('\n', "  \r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let defaults = hq.one("serve --check --name hq --site north");
    for saved in [sample.as_bytes(), windows.as_bytes(), &utf16] {
        hq.write("postroad.toml", saved);
        assert_eq!(hq.one("serve --check --name hq --config postroad.toml"), defaults);
    }
}

#[test]
fn a_start_that_cannot_succeed_says_why_and_changes_nothing() {
    let hq = Computer::founder("hq");
    let untouched = || fs::read_dir(hq.data()).map_or(true, |mut entries| entries.next().is_none());

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    hq.set_flags(&format!("--http {}", taken.local_addr().unwrap()));
    assert_says(&hq.serve().fails(1, "io"), &[&taken.local_addr().unwrap().to_string(), "--http"]);
    assert!(untouched());

    let taken = UdpSocket::bind("127.0.0.1:0").unwrap();
    hq.set_flags(&format!("--listen {}", taken.local_addr().unwrap()));
    assert_says(
        &hq.serve().fails(1, "io"),
        &[&taken.local_addr().unwrap().to_string(), "--listen"],
    );
    assert!(untouched());

    hq.write("bad.invite", "not an invite");
    assert_says(
        &hq.refuses("serve --join bad.invite", "invalid_credentials"),
        &["bad.invite", "postroad invite"],
    );
    assert_says(
        &hq.refuses("serve --check --listen 0.0.0.0:0", "invalid_configuration"),
        &["--init", "--join"],
    );
    assert!(untouched());

    hq.set_flags("");
    hq.start();
    assert_says(&hq.serve().fails(1, "directory_in_use"), &[&hq.data().display().to_string()]);
    hq.run("queue create still-running");
}

#[test]
fn a_computer_resumes_without_its_invite_and_refuses_another_identity() {
    let hq = Computer::alone();
    let (shop, other) = (hq.invite("shop", "").started(), hq.invite("other", ""));
    let id = shop.one("computer show")["id"].clone();
    shop.stop();
    fs::remove_file(shop.path("invite")).unwrap();
    assert_says(&shop.refuses("serve --name plant", "invalid_configuration"), &["shop", "plant"]);
    let message =
        shop.command("serve --join").arg(other.path("invite")).fails(1, "invalid_configuration");
    assert_says(&message, &["shop", "other"]);
    shop.start();
    assert_eq!(shop.one("computer show")["id"], id);
}

#[test]
fn credentials_are_private_and_never_overwrite_a_file_unasked() {
    let hq = Computer::alone();
    for command in ["invite shop", "user add alice"] {
        let file = hq.write("precious", "keep me");
        assert_says(
            &hq.refuses(&format!("{command} --out precious"), "not_confirmed"),
            &["--force"],
        );
        assert_says(
            &hq.refuses(&format!("{command} --out no/such/place"), "io"),
            &["no/such/place"],
        );
        assert_eq!(fs::read_to_string(&file).unwrap(), "keep me");

        // Neither attempt used up the name.
        let done = hq.run(&format!("{command} --out precious --force"));
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
        assert!(command != "invite shop" || done.stderr.contains("loopback"), "{}", done.stderr);
    }
}

#[test]
fn credentials_may_replace_their_own_earlier_issue_or_go_to_standard_output() {
    let hq = Computer::alone();
    hq.run("user add alice --out alice");
    let first = fs::read(hq.path("alice")).unwrap();
    hq.refuses("user add alice --out alice", "user_exists");
    hq.refuses("user add bob --out alice", "not_confirmed");
    assert_eq!(fs::read(hq.path("alice")).unwrap(), first);
    hq.run("user remove alice");
    hq.run("user add alice --out alice");
    postroad("queue list --profile").arg(hq.path("alice")).run();

    let shop = Computer::blank("shop").flags("--join invite --via hq");
    let invite = shop.write("invite", hq.run("invite shop --out -").stdout);
    shop.start();
    Computer::await_cluster(&[&hq, &shop]);
    hq.command("invite other --out").arg(&invite).fails(1, "not_confirmed");
    hq.command("invite shop --replace --out").arg(&invite).run();
}

#[test]
fn a_flag_chooses_the_computer_before_a_profile_variable_does_and_that_before_the_data_variable() {
    let hq = Computer::alone();
    let profile = hq.add_user("alice");
    hq.run("queue create orders");
    let send =
        |flags: &str| postroad(&format!("send orders x {flags}")).env("POSTROAD_DATA", hq.data());
    let sender = |command: crate::support::Command| {
        command.run();
        hq.receive("orders")["sender"].clone()
    };
    assert_eq!(sender(send("")), "admin@hq");
    assert_eq!(sender(send("").env("POSTROAD_PROFILE", &profile)), "alice@hq");
    assert_eq!(sender(send("--data").arg(hq.data()).env("POSTROAD_PROFILE", &profile)), "admin@hq");
    assert_eq!(
        sender(send(&format!("--server {} --profile", hq.quic())).arg(&profile)),
        "alice@hq"
    );
    send(&format!("--server {}", hq.quic())).fails(2, "usage");
    hq.command("send orders x --profile").arg(&profile).fails(2, "usage");
}

#[test]
fn a_forgotten_invite_or_a_wrong_directory_founds_no_second_cluster() {
    let hq = Computer::alone();
    let shop = Computer::blank("shop").flags("--via hq");
    assert_says(&shop.serve().fails(1, "invalid_configuration"), &["--join"]);
    assert_says(&shop.refuses("queue list", "service_unavailable"), &["none has", "--data"]);

    let linked = hq.invite("depot", "").flags("--link hq=10");
    let checked = linked.serve().arg("--check").fails(1, "invalid_configuration");
    assert_says(&checked, &["depot is not a router"]);
    let astray = hq.invite("kiosk", "").flags("--via hqq").started();
    assert_says(
        &astray.refuses("ping hq", "computer_unreachable"),
        &["kiosk is set to go via hqq"],
    );
}
