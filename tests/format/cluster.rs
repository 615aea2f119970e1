//! A cluster of the first release goes on from where it crashed.
//!
//! In `1-cluster`, `shop` has sent the numbers 1 to 9 through `hub` to two queues of `hq`: to
//! `payments` transactional, sealed, signed and journaled, and to `notes` signed and under
//! idempotency keys. The first three have arrived and are in `backup`, the next three are on the
//! router, and the last three are on their source. Its keys are for no other use.

use std::{fs, net::TcpListener, path::PathBuf};

use postroad_core::{QueueId, Stage};
use postroad_store::{Finding, Inspection};
use serde_json::json;

use super::{copy, format_of};
use crate::support::repository;
use crate::support::{Computer, assert_has, column, eventually, numbered, postroad, wait_for};

fn fixture(part: &str) -> PathBuf {
    repository().join("tests/format/1-cluster").join(part)
}

/// The signed directory records name these addresses, so no others will do.
fn address(host: u8) -> String {
    format!("127.80.1.{host}:18011")
}

fn assert_numbers(computer: &Computer, queue: &str, last: usize) {
    let messages = computer.await_messages(queue, last as u64);
    assert_eq!(column(&messages, "text"), Vec::from_iter(numbered(1..last + 1).lines()));
    let sealed = queue == "payments";
    let expected = json!({ "authenticated": true, "encrypted": sealed });
    messages.iter().for_each(|message| assert_has(message, expected.clone()));
}

/// How many signed messages a computer has yet to pass on: those that are sealed, and the others.
fn under_way(computer: &Computer) -> [u32; 2] {
    let mut counts = [0; 2];
    let survey = Inspection::open(&computer.data().join("store")).unwrap().survey(|finding| {
        if let Finding::Message(key, Some(entry), Some(content)) = finding
            && matches!(key.queue, QueueId::Outgoing(_))
            && entry.stage != Stage::AwaitingReceipt
            && content.1.draft.authenticate
        {
            assert!(content.1.signature.is_some());
            counts[usize::from(!content.1.sealed)] += 1;
        }
        Ok(())
    });
    survey.map(|()| counts).unwrap()
}

#[test]
fn a_computer_of_format_1_is_reidentified_with_its_waiting_messages() {
    let shop = Computer::blank("shop");
    copy(&fixture("shop"), &shop.data());
    let done = shop.command("computer reidentify --invite").arg(fixture("depot.invite")).json();
    let count = |field: &str| done[0][field].as_u64().unwrap();
    assert_eq!((&done[0]["name"], format_of(&shop.data())), (&json!("depot"), 2));
    // The transactions that the router has may have arrived, and their source cannot tell.
    assert!(count("in_doubt") >= 3 && count("in_doubt") + count("waiting") >= 9, "{done:?}");
    assert_eq!(shop.one("check")["sound"], true);
}

#[test]
fn messages_under_way_on_every_hop_arrive_once_and_in_order_and_all_else_still_works() {
    // Held as a lock, in case another run of the tests is at these addresses.
    let _lock = wait_for("the fixture's addresses", || TcpListener::bind(address(1)).ok());
    let [hub, shop, hq] = [("hub", 1, ""), ("shop", 2, "--via hub"), ("hq", 3, "--via hub")].map(
        |(name, host, via)| {
            let computer = Computer::blank(name);
            copy(&fixture(name), &computer.data());
            computer.flags(&format!("--listen {} {via}", address(host)))
        },
    );
    // The source keeps a transactional message until the target has it.
    assert_eq!([&shop, &hub, &hq].map(under_way), [[6, 3], [3, 3], [0, 0]]);
    Computer::start_all(&[&hub, &shop, &hq]);
    // Until no copy is left anywhere that could arrive as a repeat.
    shop.await_drained();
    hub.await_drained();
    assert_numbers(&hq, "payments", 9);
    assert_numbers(&hq, "notes", 9);

    // The hidden copies of all nine become journal copies.
    hq.run("receive payments --all");
    let journal = shop.await_messages("system:journal", 9);
    let mut copies = column(&journal, "text");
    copies.sort();
    assert_eq!(copies, Vec::from_iter(numbered(1..10).lines()));
    eventually(|| shop.json("outgoing list").iter().all(|queue| queue["bytes"] == 0), true);
    assert_eq!([shop.depth("system:deadxact"), shop.depth("system:deadletter")], [0, 0]);
    assert_eq!([hq.depth("payments"), hq.depth("notes")], [0, 9]);

    // These keys have no digest, so they cover whatever is sent under them.
    let again = shop.command("send notes@hq --lines --idempotency-key notes-7").stdin("x\n").json();
    assert_has(&again[0], json!({ "id": hq.messages("notes")[6]["id"], "repeated": true }));
    shop.refuses("send notes@hq cardNumber", "plugin_refused");

    postroad("peek notes --profile").arg(fixture("clerk.profile")).run();
    let token = fs::read_to_string(fixture("clerk.token")).unwrap();
    let request = crate::http::WEB.get(hq.url("/v1/queues/notes"));
    assert_eq!(request.bearer_auth(token.trim()).send().unwrap().status(), 200);
    let listed = hq.one("user tokens clerk");
    assert!(listed["id"].is_string() && listed["last_used_at"].is_string(), "{listed}");

    let depot = Computer::blank("depot").flags("--via hub --join depot.invite");
    copy(&fixture("depot.invite"), &depot.path("depot.invite"));
    depot.start();
    depot.send("notes@hq 10 --authenticate");
    assert_numbers(&hq, "notes", 10);

    hq.kill();
    fs::remove_dir_all(hq.data()).unwrap();
    hq.command("restore --credentials keep").arg(fixture("backup")).run();
    hq.start();
    assert_numbers(&hq, "payments", 3);
    postroad("peek notes --profile").arg(fixture("clerk.profile")).run();
}
