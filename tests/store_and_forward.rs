//! Messages cross a router, through outages and crashes.

use postroad_client::limits;
use serde_json::{Value, json};

use crate::support::{Chain, Computer, assert_has, assert_says, column, numbered, wait_for};

fn waiting(computer: &Computer) -> Value {
    wait_for("the outgoing queue to say why it waits", || {
        let mut queues = computer.json("outgoing list").into_iter();
        queues.find(|queue| {
            queue["state"] == "waiting" && queue["unsent"] != 0 && queue["last_error"].is_string()
        })
    })
}

#[test]
fn a_message_sent_while_the_router_and_the_target_are_down_survives_crashes_and_arrives_once() {
    let Chain { a, r, b } = Chain::start();
    b.run("queue create orders");
    b.stop();
    r.stop();
    let id = a.send("orders@b 'two crates' --label 'order 17'");
    a.crash_and_restart();
    assert_has(
        &waiting(&a),
        json!({ "destination": r"b\private$\orders", "unsent": 1, "next_hop": "r" }),
    );
    assert_says(&a.run("outgoing list").text(), &["waiting", r"b\private$\orders"]);

    r.start();
    a.await_drained();
    r.crash_and_restart();
    assert_has(&waiting(&r), json!({ "unsent": 1, "next_hop": "b" }));

    b.start();
    r.await_drained();
    b.crash_and_restart();
    let expected = json!({ "id": id, "text": "two crates", "label": "order 17", "source_computer": "a", "sender": "admin@a", "hops": 2 });
    assert_has(&b.receive("orders"), expected);
    b.crash_and_restart();
    assert_eq!(b.depth("orders"), 0);
}

#[test]
fn crashes_of_each_computer_in_mid_stream_lose_and_repeat_nothing() {
    let Chain { a, r, b } = Chain::start();
    b.run("queue create plain");
    b.run("queue create ordered --transactional");
    let rounds = [&r, &b, &a];
    for (round, victim) in rounds.iter().enumerate() {
        let lines = numbered(round * 400..(round + 1) * 400);
        let plain = a.command("send plain@b --lines").stdin(lines.clone()).spawn();
        a.command("send ordered@b --lines --transactional --batch 7").stdin(lines).run();
        plain.finish().expect(0);
        victim.crash_and_restart();
    }
    a.await_drained();
    r.await_drained();
    let read = |queue: &str| b.run(&format!("receive {queue} --all --lines")).text();
    assert_eq!(read("ordered"), numbered(0..1200));
    let mut plain: Vec<usize> = read("plain").lines().map(|line| line.parse().unwrap()).collect();
    plain.sort_unstable();
    assert_eq!(plain, Vec::from_iter(0..1200));
}

#[test]
fn the_largest_message_crosses_a_router_intact_and_one_byte_more_is_refused() {
    let Chain { a, r: _r, b } = Chain::start();
    b.run("queue create scans");
    let room = limits::MESSAGE_BYTES - limits::FIXED_PROPERTY_BYTES - "scan".len();
    let body: Vec<u8> = (0..room).map(|index| (index % 251) as u8).collect();
    a.write("scan", &body);
    a.send("scans@b --file scan --label scan");
    assert!(b.run("receive scans --raw --wait 50s").stdout == body);

    assert_says(
        &a.refuses("send scans@b --file scan --label scans", "message_too_large"),
        &["4194305", "4194304"],
    );
    let message = a.command("send scans@b").stdin(vec![0; 5_000_000]).fails(1, "message_too_large");
    assert_says(&message, &["5000256", "4194304"]);
    a.await_drained();
    assert_eq!(b.depth("scans"), 0);
}

#[test]
fn every_spelling_of_a_name_reaches_one_queue() {
    let Chain { a, r: _r, b } = Chain::start();
    let private = b.one("queue create q");
    let public = b.one("queue create ./Orders --label 'All orders, from anywhere'");
    wait_for("a to hear of the public queue", || a.json("queue list --public").pop());

    let guid_in_braces = |name: &Value| {
        let (keyword, rest) = name["format_name"].as_str().unwrap().split_once('=').unwrap();
        format!("{}={{{}}}{}", keyword.to_lowercase(), rest[..36].to_uppercase(), &rest[36..])
    };
    let private_names = [
        r"FORMATNAME:Direct=OS:B\private$\q",
        r"b\PRIVATE$\Q",
        "q@b",
        " b/private$/q ",
        &guid_in_braces(&private),
    ];
    let public_names = [
        r"B\orders",
        "DIRECT=OS:b/ORDERS",
        "Label:All orders, from anywhere",
        &guid_in_braces(&public),
    ];
    for (queue, names) in [("q", &private_names[..]), ("./orders", &public_names[..])] {
        for name in names {
            a.command("send").args([name, name]).run();
        }
        let mut arrived = column(&b.await_messages(queue, names.len() as u64), "text")
            .iter()
            .map(|text| text.to_string())
            .collect::<Vec<_>>();
        let mut sent = names.to_vec();
        arrived.sort();
        sent.sort_unstable();
        assert_eq!(arrived, sent);
    }

    a.run("queue create copies");
    let id = a.send("q@b,copies,Q@B both");
    assert_has(&a.receive("copies"), json!({ "id": id, "destination": r"a\private$\copies" }));
    a.await_drained();
    assert_eq!(b.await_messages("q", 6)[5]["id"], id);
}

#[test]
fn a_mistyped_name_is_quoted_with_the_likely_one_and_creates_nothing() {
    let hq = Computer::alone();
    for (typed, likely) in
        [(r".\$private\orders", r".\private$\orders"), ("hqprivate$orders", r"hq\private$\orders")]
    {
        for command in ["queue create {}", "send {} x", "receive {}"] {
            assert_says(
                &hq.refuses(&command.replace("{}", typed), "invalid_name"),
                &[typed, likely],
            );
        }
    }
    assert_says(
        &hq.refuses("send DL=0f8fad5b-d9cb-469f-a165-70867728950e x", "queue_not_found"),
        &["no topic DL="],
    );
    assert_says(
        &hq.refuses("send MULTICAST=234.1.1.1:8001 x", "unsupported_operation"),
        &["MULTICAST="],
    );
    for command in
        ["send orders x", "receive orders", "queue show orders", "export orders", "import orders"]
    {
        assert_says(&hq.refuses(command, "queue_not_found"), &["orders"]);
    }
    assert!(hq.json("queue list").is_empty() && hq.json("outgoing list").is_empty());
}

#[test]
fn one_command_manages_several_computers_and_one_failure_does_not_hide_the_rest() {
    let Chain { a, r, b } = Chain::start();
    assert_eq!(column(&r.json("queue create audit --all-computers"), "computer"), ["a", "b", "r"]);
    assert_eq!((a.depth("audit"), b.depth("audit")), (0, 0));
    assert_says(
        &r.run("queue list --computer b --computer a").text(),
        &["COMPUTER", r"a\private$\audit", r"b\private$\audit"],
    );

    let partly = r.command("--json queue list --computer nowhere --computer a").output().expect(1);
    assert_eq!(column(&partly.items(), "computer"), ["a"]);
    assert_has(
        &partly.complaints()[0],
        json!({ "computer": "nowhere", "error": "computer_not_found" }),
    );
}
