//! The directory: how it spreads and lasts, and how members come and go.

mod replacement;

use std::ops::Range;

use serde_json::{Value, json};

use crate::{cluster_copies::copy, support::*};

/// Sends one message for each number. `arguments` are the destination and flags.
#[track_caller]
pub(crate) fn send_numbers(from: &Computer, arguments: &str, numbers: Range<usize>) {
    from.command(&format!("send {arguments} --lines")).stdin(numbered(numbers)).run();
}

/// Waits until the queue holds just these numbers, each once and in order.
#[track_caller]
pub(crate) fn await_numbers(on: &Computer, queue: &str, numbers: Range<usize>) {
    let messages = on.await_messages(queue, numbers.len() as u64);
    assert_eq!(column(&messages, "text"), numbered(numbers).lines().collect::<Vec<_>>());
}

/// The outgoing queue whose destination contains this text; null if there is none.
#[track_caller]
pub(crate) fn outgoing(on: &Computer, destination: &str) -> Value {
    let fits = |queue: &Value| queue["destination"].as_str().unwrap().contains(destination);
    on.json("outgoing list").into_iter().find(fits).unwrap_or_default()
}

/// Waits until an outgoing queue explains itself with these words, and returns it.
#[track_caller]
pub(crate) fn await_explanation(on: &Computer, destination: &str, words: &str) -> Value {
    let mut queue = Value::Null;
    let mut look = || {
        queue = outgoing(on, destination);
        let error = queue["last_error"].as_str().unwrap_or_default();
        if error.contains(words) { words.to_owned() } else { queue.to_string() }
    };
    eventually(&mut look, words);
    queue
}

/// Waits until the computer reports a problem with this code, and returns its words.
#[track_caller]
pub(crate) fn await_problem(on: &Computer, code: &str) -> String {
    wait_for(&format!("{} to report {code}", on.name), || {
        let status = on.one("computer show");
        let problem = status["problems"].as_array()?.iter().find(|p| p["warning"] == code)?;
        problem["message"].as_str().map(str::to_owned)
    })
}

/// Checks that a computer refuses remote sends with these words and the cure, and takes local ones.
#[track_caller]
pub(crate) fn assert_sends_only_locally(on: &Computer, words: &str) {
    for flags in ["", "--transactional"] {
        let error = on.refuses(&format!("send orders@elsewhere x {flags}"), "computer_unreachable");
        assert_says(&error, &[words, "postroad computer reidentify"]);
    }
    on.run("queue create local");
    on.send("local here");
    assert_eq!(on.receive("local")["text"], "here");
    on.run("queue delete local --yes");
}

fn names(on: &Computer) -> Vec<String> {
    column(&on.json("computer list"), "name").into_iter().map(str::to_owned).collect()
}

#[test]
fn a_public_queue_is_found_from_anywhere_even_after_a_restart_while_cut_off() {
    let Chain { a, r, b } = Chain::start();
    let created = b.one(r"queue create .\orders --label Orders");
    let by_guid = created["format_name"].as_str().unwrap();
    assert!(by_guid.starts_with("PUBLIC="), "{by_guid}");
    wait_until("a to learn of the queue", || {
        a.command(&format!("queue show {by_guid}")).output().status == Some(0)
    });

    r.stop();
    a.crash_and_restart();
    assert_eq!(names(&a), ["a", "b", "r"]);
    for (number, name) in [by_guid, "Label:orders", r"b\orders"].iter().enumerate() {
        assert_eq!(a.run(&format!("send {name} {number}")).stderr, "");
    }
    a.run("queue create local");
    a.send("local here");
    assert_eq!(a.receive("local")["text"], "here");
    r.start();
    await_numbers(&b, r".\orders", 0..3);
}

#[test]
fn the_cluster_works_and_takes_in_an_invited_computer_while_the_founder_is_down() {
    let hq = Computer::alone();
    let north = hq.invite("north", "--router").started();
    Computer::await_cluster(&[&hq, &north]);
    let [a, b] = ["a", "b"].map(|name| hq.invite(name, "").flags("--via north"));
    hq.stop();
    Computer::start_all(&[&a, &b]);
    Computer::await_cluster(&[&a, &north, &b]);
    b.run("queue create orders");
    a.send("orders@b hello");
    assert_eq!(b.receive("orders")["text"], "hello");
    assert_says(&north.refuses("invite c --out c", "unsupported_operation"), &["founder, hq"]);
}

#[test]
fn a_member_and_a_router_can_each_change_their_address() {
    let hq = Computer::alone();
    let [a, b] = ["a", "b"].map(|name| hq.invite(name, ""));
    Computer::start_all(&[&a, &b]);
    Computer::await_cluster(&[&a, &hq, &b]);
    for (moving, port) in [(&b, Port::reserve()), (&hq, Port::reserve())] {
        moving.run("queue create orders");
        moving.stop();
        a.send(&format!("orders@{} waited", moving.name));
        let address = format!("localhost:{}", port.address.port());
        moving.set_flags(&format!("--listen {} --advertise {address}", port.address));
        moving.start();
        assert_eq!(moving.receive("orders")["text"], "waited");
        let known = || a.one(&format!("computer show {}", moving.name))["addresses"].clone();
        eventually(known, json!([address]));
    }
}

#[test]
fn a_removed_computer_is_shut_out_everywhere_and_what_waits_for_it_is_refused() {
    let hq = Computer::alone();
    let north = hq.invite("north", "--router").started();
    Computer::await_cluster(&[&hq, &north]);
    let [a, b] = ["a", "b"].map(|name| hq.invite(name, "").flags("--via north"));
    Computer::start_all(&[&a, &b]);
    Computer::await_cluster(&[&a, &hq, &b]);
    a.run("queue create orders");
    b.stop();
    a.send("orders@b plain");
    a.send("payments@b transactional --transactional");
    eventually(|| outgoing(&north, "orders")["unsent"].clone(), 1);

    hq.run("computer remove b --yes");
    for queue in ["system:deadletter", "system:deadxact"] {
        let letter = a.receive(queue);
        assert_eq!(letter["class"], "nack_bad_dst_q");
        assert_says(letter["reason"].as_str().unwrap(), &["b was removed"]);
    }
    assert_eq!(names(&a), ["a", "hq", "north"]);
    assert_says(&a.refuses("send orders@b late", "computer_not_found"), &["b was removed"]);

    // The removal is stored, and needs no founder to enforce it.
    hq.stop();
    north.crash_and_restart();
    b.start();
    await_problem(&b, "removed");
    assert_sends_only_locally(&b, "removed from the cluster");
    b.refuses("queue list --computer a", "computer_unreachable");
    assert_says(&b.command("health --json").output().expect(1).text(), &["shut_out"]);
    assert_eq!(a.depth("orders"), 0);

    north.stop();
    b.crash_and_restart();
    assert_sends_only_locally(&b, "removed from the cluster");
}

#[test]
fn removing_a_name_also_revokes_its_unused_invites() {
    let hq = Computer::alone();
    let holder = hq.invite("shop", "");
    hq.restart();
    hq.run("computer remove shop --yes");
    holder.start();
    await_problem(&holder, "removed");
    assert_eq!(names(&hq), ["hq"]);
    hq.refuses("computer remove never --yes", "computer_not_found");
    hq.refuses("computer remove hq --yes", "unsupported_operation");

    let successor = hq.invite("shop", "").started();
    Computer::await_cluster(&[&hq, &successor]);
}

#[test]
fn a_name_that_two_members_claim_fails_the_send_until_one_is_removed() {
    let hq = Computer::alone();
    // A founder that is put back from a copy has forgotten whom it invited since.
    hq.stop();
    copy(&hq.data(), &hq.path("older"));
    hq.start();
    let stray = hq.invite("shop", "");
    hq.stop();
    copy(&hq.path("older"), &hq.data());
    hq.start();
    let shop = hq.invite("shop", "");
    Computer::start_all(&[&shop, &stray]);
    eventually(|| names(&hq), ["hq", "shop", "shop"]);
    shop.run("queue create orders");
    hq.refuses("send orders@shop early", "ambiguous_name");
    hq.refuses("computer remove shop --yes", "ambiguous_name");
    hq.refuses("computer show shop", "ambiguous_name");

    let id = stray.one("computer show")["id"].clone();
    hq.run(&format!("computer remove {} --yes", id.as_str().unwrap()));
    hq.send("orders@shop late");
    assert_eq!(shop.receive("orders")["text"], "late");
}
